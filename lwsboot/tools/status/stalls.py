"""The verdict for a group whose watchdog has logged that it stands still."""

from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.logs import LoggedStall
from lwsboot.tools.status.peer_waits import first_pod_named
from lwsboot.tools.status.verdict import Verdict

_VERDICT_LASTS = 180  # The watchdog repeats it each minute. If that stops, the watchdog has ended.


def stalled(group: GroupStatus) -> Verdict | None:
    """Reports the watchdog's verdict, if it has a current one."""
    if stall := current_stall(group):
        return verdict_on(stall, group)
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
