"""A group's verdict: the first cause that holds, in an order that puts causes before their effects."""

from collections.abc import Callable, Sequence
from functools import partial

from lwsboot.base.wording import shorten
from lwsboot.status import admission, blame, gangs, lateness, lint_errors, rollouts, waiting
from lwsboot.status.case import Case, State, Verdict
from lwsboot.status.failures import Failure
from lwsboot.status.timeline import span

_OF_REVISIONS = ("mixed-revisions", "rollout")


def judge(case: Case, failures: Sequence[Failure], patience: float) -> tuple[State, Verdict | None]:
    outcome = case.live.outcome
    if (outcome and outcome.is_success) or (not outcome and len(case.at("finished")) == len(case.rows)):
        return "finished", None
    culprit, lost_peer = partial(blame.culprit, failures), partial(blame.lost_peer, failures)
    checks: list[Callable[[Case], Verdict | None]] = [
        admission.suspended,
        admission.refused,
        gangs.not_admitted,
        lateness.blocked,
        lateness.never_deleted,
        lateness.evicted,
        culprit,
        blame.restart_loop,
        blame.restarted_in_place,
        waiting.roll_call_holds,
        waiting.deadlock,
        lateness.slow,
        waiting.start_order,
        waiting.not_created,
        waiting.endpoints,
        rollouts.mixed_revisions,
        waiting.lwsboot_waits,
        lost_peer,
        lateness.helper_runs_on,
        lateness.unready,
        rollouts.old_group,
        lateness.helper_may_run_on,
    ]
    if outcome:
        checks = [lateness.evicted, culprit, lost_peer, _given_up]
    verdict = next(filter(None, (check(case) for check in checks)), None)
    if not verdict or (verdict.state == "starting" and verdict.code != "helper-running"):
        verdict = lint_errors.cannot_work(case) or verdict
    if not verdict:
        return "running", None
    if outcome and verdict.code != "failed":
        verdict = verdict._replace(message=f"{verdict.message}; {case.title} has failed for good")
    if verdict.code not in _OF_REVISIONS:
        verdict = verdict._replace(message=verdict.message + rollouts.remark_on(verdict, case))
    if verdict.state == "starting" and verdict.code != "rollout":  # That waits for other groups, which are judged too.
        verdict = _with_patience(verdict, case.quiet_for, patience)
    return verdict.state, verdict.fit_to_show(case.secrets)


def _with_patience(verdict: Verdict, quiet_for: float, patience: float) -> Verdict:
    limit = min(filter(None, (verdict.patience, patience)), default=0)
    if limit and quiet_for > limit:
        return verdict._replace(state="stuck", message=f"{verdict.message}; nothing has moved for over {span(limit)}")
    is_hasty = verdict.patience and not verdict.fix.startswith("wait")
    return verdict._replace(fix=f"wait; if it stays, {verdict.fix}") if is_hasty else verdict


def without_pods(case: Case) -> Verdict | None:
    """What the object alone tells."""
    verdict = _given_up(case) or admission.suspended(case)
    return verdict and verdict.fit_to_show(set())


def _given_up(case: Case) -> Verdict | None:
    if not (outcome := case.live.outcome) or outcome.is_success:
        return None
    fix = "mend the cause, then delete it and create it again"
    return Verdict("failed", None, f"{case.title} has failed ({shorten(outcome.why, 300)})", fix, "failing")
