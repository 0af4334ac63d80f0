"""Checks for restarts that have left no exit code and no log behind."""

from collections.abc import Sequence

from lwsboot.core.base.wording import counted, some_of
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.failures import time_until_stable
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.objects import last_seen, seconds, times_seen
from lwsboot.tools.status.verdict import Verdict

_ASSUMED_RUN_SECONDS = 300  # This is used where the API doesn't show how long a run lasted.


def by_controller(group: GroupStatus) -> Verdict | None:
    """Reports a group that its controller keeps restarting. That deletes the pods, so only its events are left."""
    events = [restart.event for restart in group.restarts]
    count = sum(map(times_seen, events))
    if count < 2 or _is_stable_since(events[-2:], group.now):
        return None
    event, pod = group.restarts[-1]
    blamed = group.live.blamed_for_restart(event)
    message = (
        f"the group was restarted {counted(count, 'time')}, most recently because {blamed} failed or was deleted; "
        "that pod may not be the cause, and the logs were deleted with the pods"
    )
    pod_name = None  # The event may blame a whole part.
    if blamed == pod.expected.host:
        pod_name = pod.name
    return Verdict("restart-loop", pod_name, message, _advice_to_watch(group), "failing")


def _is_stable_since(events: Sequence[Data], now: float) -> bool:
    """Returns whether the current run has lasted well beyond the average time between these restarts."""
    times = []
    for event in events:
        times.append(seconds(event.get("firstTimestamp") or event.get("eventTime")))
        times.append(last_seen(event))
    runs = max(sum(map(times_seen, events)) - 1, 1)
    average_run = (max(times) - min(times)) / runs
    return now - max(times) > time_until_stable(average_run, is_repeated=True)


def by_restart_rule(group: GroupStatus) -> Verdict | None:
    """Reports a recent restart in place. It leaves neither an exit code nor a log of the container that set it off."""
    pods = [pod for pod in group.pods if pod.restarted_in_place_at]
    if not pods:
        return None
    last_restart = max(pod.restarted_in_place_at for pod in pods)
    is_repeated = any(pod.restarts_in_place > 1 for pod in pods)
    if group.now - last_restart >= time_until_stable(_ASSUMED_RUN_SECONDS, is_repeated):
        return None
    names = some_of([pod.name for pod in pods], limit=3)
    message = f"a restart rule has restarted all containers of {names}, and the API no longer shows which one failed"
    pod_name = None
    if len(pods) == 1:
        pod_name = pods[0].name
    return Verdict("restart-loop", pod_name, message, _advice_to_watch(group), "failing")


def _advice_to_watch(group: GroupStatus) -> str:
    if group.is_watched:
        return "keep watching, to get the next failure's log"
    return "run `lwsboot status --watch`, to get the next failure's log"
