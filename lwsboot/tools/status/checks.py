"""Runs the checks on a group. Their order puts causes before their effects, and the first that applies wins."""

from collections.abc import Callable, Sequence
from functools import partial

from lwsboot.core.base.wording import format_duration, shorten
from lwsboot.tools.status import (
    admission,
    blame,
    endpoints,
    gangs,
    late_pods,
    lint_errors,
    missing_pods,
    peer_waits,
    removals,
    restart_loops,
    rollouts,
    stalls,
)
from lwsboot.tools.status.failures import ContainerFailure
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.verdict import State, Verdict

_Check = Callable[[GroupStatus], Verdict | None]
_ROLLOUT_CODES = ("mixed-revisions", "rollout")


def _checks_for(group: GroupStatus, failures: Sequence[ContainerFailure]) -> list[_Check]:
    culprit = partial(blame.culprit, failures)
    lost_peer = partial(blame.lost_peer, failures)
    if group.live.outcome:  # The job has failed and won't be retried, so only the reason is of interest.
        return [removals.evicted, stalls.ended_by_probe, culprit, lost_peer, _job_failed]
    return [
        admission.suspended,
        admission.refused,
        gangs.not_admitted,
        late_pods.blocked,
        late_pods.stuck_terminating,
        removals.evicted,
        culprit,
        restart_loops.by_controller,
        restart_loops.by_restart_rule,
        peer_waits.roll_call_blocked,
        missing_pods.deadlock,
        late_pods.slow,
        missing_pods.start_order,
        missing_pods.not_created,
        endpoints.no_dns_name,
        rollouts.mixed_revisions,
        peer_waits.lwsboot_waits,
        stalls.stalled,
        lost_peer,
        late_pods.helper_runs_on,
        late_pods.unready,
        rollouts.old_group,
        late_pods.helper_may_run_on,
    ]


def judge(group: GroupStatus, failures: Sequence[ContainerFailure], patience: float) -> tuple[State, Verdict | None]:
    """Returns the group's state, and the verdict if there is anything to report. `patience` is that of --patience."""
    if _has_finished(group):
        return "finished", None
    verdict = _first_verdict(group, failures)
    if not verdict or (verdict.state == "starting" and verdict.code != "helper-running"):
        verdict = lint_errors.cannot_work(group) or verdict
    if not verdict:
        return "running", None
    verdict = _with_remarks(verdict, group)
    if verdict.state == "starting" and verdict.code != "rollout":  # That waits for other groups, which are judged too.
        verdict = _apply_timeout(verdict, group.unchanged_for, patience)
    return verdict.state, verdict.for_display(group.secrets)


def judge_without_pods(group: GroupStatus) -> Verdict | None:
    """Returns what the workload's own object shows, for a user who may not read its pods."""
    verdict = _job_failed(group) or admission.suspended(group)
    if not verdict:
        return None
    return verdict.for_display(secrets=set())


def _has_finished(group: GroupStatus) -> bool:
    if outcome := group.live.outcome:
        return outcome.is_success
    return all(pod.stage == "finished" for pod in group.pods)


def _first_verdict(group: GroupStatus, failures: Sequence[ContainerFailure]) -> Verdict | None:
    for check in _checks_for(group, failures):
        if verdict := check(group):
            return verdict
    return None


def _with_remarks(verdict: Verdict, group: GroupStatus) -> Verdict:
    """Adds that the job has failed or that a rollout is under way, unless the verdict is about just that."""
    message = verdict.message
    if group.live.outcome and verdict.code != "failed":
        message += f"; {group.title} has failed and won't be retried"
    if verdict.code not in _ROLLOUT_CODES:
        message += rollouts.remark_on(verdict, group)
    return verdict._replace(message=message)


def _apply_timeout(verdict: Verdict, unchanged_for: float, patience: float) -> Verdict:
    """Turns `starting` into `stuck` once the group has made no progress for too long."""
    timeouts = [timeout for timeout in (verdict.stuck_after, patience) if timeout]  # A --patience of 0 is forever.
    if timeouts and unchanged_for > min(timeouts):
        message = f"{verdict.message}; there has been no progress for over {format_duration(min(timeouts))}"
        return verdict._replace(state="stuck", message=message)
    if verdict.stuck_after and not verdict.fix_says_to_wait:
        return verdict._replace(fix=f"wait; if it doesn't change, {verdict.fix}")
    return verdict


def _job_failed(group: GroupStatus) -> Verdict | None:
    outcome = group.live.outcome
    if not outcome or outcome.is_success:
        return None
    fix = "fix the cause, then delete it and create it again"
    if group.pods_at("gone"):
        fix += (
            "; pods that are gone take their logs with them, so use `lwsboot status --watch` or the monitor next time"
        )
    return Verdict("failed", None, f"{group.title} has failed ({shorten(outcome.why, 300)})", fix, "failing")
