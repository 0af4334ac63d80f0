"""The verdict for a group whose watchdog has logged that it stands still."""

from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.peer_waits import first_pod_named
from lwsboot.tools.status.verdict import Verdict

_VERDICT_LASTS = 180  # The watchdog repeats it each minute. If that stops, the watchdog has ended.


def stalled(group: GroupStatus) -> Verdict | None:
    """Quotes the first log that has a current verdict. That is the leader's, which has seen the most."""
    for stall in group.stalls:
        if group.now - stall.time > _VERDICT_LASTS:
            continue
        name = f"{group.workload.shown_as.kubectl_name}/{group.live.workload.name}"
        fix = f"if that is no long step of the job, compare the stacks: lwsboot stacks {name} -n {group.namespace}"
        pod = first_pod_named(group, stall.finding)
        return Verdict("stalled", pod.name if pod else None, stall.message, fix, "stuck", fix_ends_in_command=True)
    return None
