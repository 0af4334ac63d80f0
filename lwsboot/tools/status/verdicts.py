"""A group's verdict: the first cause that holds, in an order that puts causes before their effects."""

from collections.abc import Callable, Sequence
from functools import partial

from lwsboot.core.base.wording import shorten
from lwsboot.tools.status import admission, blame, gangs, late_pods, lint_errors, peer_waits, rollouts
from lwsboot.tools.status.failures import ContainerFailure
from lwsboot.tools.status.group_status import GroupStatus, State, Verdict
from lwsboot.tools.status.timeline import span

_OF_REVISIONS = ("mixed-revisions", "rollout")


def judge(case: GroupStatus, failures: Sequence[ContainerFailure], patience: float) -> tuple[State, Verdict | None]:
    outcome = case.live.outcome
    if (outcome and outcome.is_success) or (not outcome and len(case.at("finished")) == len(case.rows)):
        return "finished", None
    culprit, lost_peer = partial(blame.culprit, failures), partial(blame.lost_peer, failures)
    checks: list[Callable[[GroupStatus], Verdict | None]] = [
        admission.suspended,
        admission.refused,
        gangs.not_admitted,
        late_pods.blocked,
        late_pods.never_deleted,
        late_pods.evicted,
        culprit,
        blame.restart_loop,
        blame.restarted_in_place,
        peer_waits.roll_call_holds,
        peer_waits.deadlock,
        late_pods.slow,
        peer_waits.start_order,
        peer_waits.not_created,
        peer_waits.endpoints,
        rollouts.mixed_revisions,
        peer_waits.lwsboot_waits,
        lost_peer,
        late_pods.helper_runs_on,
        late_pods.unready,
        rollouts.old_group,
        late_pods.helper_may_run_on,
    ]
    if outcome:
        checks = [late_pods.evicted, culprit, lost_peer, _given_up]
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


def without_pods(case: GroupStatus) -> Verdict | None:
    """What the object alone tells."""
    verdict = _given_up(case) or admission.suspended(case)
    return verdict and verdict.fit_to_show(set())


def _given_up(case: GroupStatus) -> Verdict | None:
    if not (outcome := case.live.outcome) or outcome.is_success:
        return None
    fix = "mend the cause, then delete it and create it again"
    return Verdict("failed", None, f"{case.title} has failed ({shorten(outcome.why, 300)})", fix, "failing")
