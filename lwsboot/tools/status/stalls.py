"""The verdict for a group whose watchdog has logged that it stands still."""

from lwsboot.core import log_lines
from lwsboot.core.base.wording import shorten
from lwsboot.tools.status import removals
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.logs import LoggedStall
from lwsboot.tools.status.objects import created, last_seen
from lwsboot.tools.status.peer_waits import first_pod_named
from lwsboot.tools.status.verdict import Verdict

_VERDICT_LASTS = 180  # The watchdog repeats it each minute. If that stops, the watchdog has ended.
_PROBE_FAILED = "lwsboot: not live: "


def stalled(group: GroupStatus) -> Verdict | None:
    """Reports the watchdog's verdict, if it has a current one."""
    if stall := current_stall(group):
        return verdict_on(stall, group)
    return None


def ended_by_probe(group: GroupStatus) -> Verdict | None:
    """Reports the stall for which a liveness probe has ended the job. The logs may be gone, but its event quotes it."""
    for event in reversed(group.reader.events("reason=Unhealthy")):
        message = event.get("message", "").partition(_PROBE_FAILED)[2].strip()
        fields = log_lines.STALL.match(message)
        pod_name = event["involvedObject"].get("name", "")
        is_own = event["metadata"].get("namespace") == group.namespace and removals.is_pod_of(group, pod_name)
        is_recent = last_seen(event) >= max(group.failed_at - _VERDICT_LASTS, created(group.live.data))
        if fields and is_own and is_recent:
            pod = first_pod_named(group, fields["finding"])
            fix = "fix the cause, then delete it and create it again; raise --stall-after if a step takes that long"
            message = f"{shorten(message, 1200)}; the liveness probe ended the container"
            return Verdict("stalled", pod.name if pod else None, message, fix, "failing")
    return None


def current_stall(group: GroupStatus) -> LoggedStall | None:
    """Returns that of the first log which has one. That is the leader's, which has seen the most."""
    return next((stall for stall in group.stalls if group.now - stall.time <= _VERDICT_LASTS), None)


def verdict_on(stall: LoggedStall, group: GroupStatus) -> Verdict:
    """Quotes the watchdog, and blames the first pod that it names."""
    name = f"{group.workload.shown_as.kubectl_name}/{group.live.workload.name}"
    fix = f"unless a step of the job takes that long, compare the stacks: lwsboot stacks {name} -n {group.namespace}"
    pod = first_pod_named(group, stall.finding)
    return Verdict("stalled", pod.name if pod else None, stall.message, fix, "stuck", fix_ends_in_command=True)
