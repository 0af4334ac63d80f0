"""Finds the pods that were deleted or evicted, and whether that made the others fail.

The API shows when a pod was removed, and that counts for more than the wording of a later error.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lwsboot.core.base.wording import format_duration, shorten
from lwsboot.core.pod_causes import condition
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.container_exits import exits_of
from lwsboot.tools.status.failures import ContainerFailure
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.objects import deleted, last_seen, seconds
from lwsboot.tools.status.verdict import Verdict

_EVICTION_FIX = "see that node, and the pod's requests and priority"
LONGEST_TIMEOUT = 35 * 60  # A collective gives up on a peer after 30 minutes at most, by default.
_USUAL_TIMEOUT = 6 * 60  # vLLM gives up after 5 minutes.
_TIMEOUT = re.compile(r"(?i)timed out|timeout|deadline")
_SAME_RESTART_SECONDS = 5  # A deletion that is this close to a restart of the group is part of it.


class Removal(NamedTuple):
    """The deletion or eviction of one pod."""

    time: float
    name: str
    uid: str
    eviction: str = ""  # The API's reason and message. It is empty for a plain deletion.
    node: str = ""
    is_by_rollout: bool = False


def evicted(group: GroupStatus) -> Verdict | None:
    """Reports a pod that was evicted or preempted, and hasn't been replaced."""
    for pod in group.pods_at("failed", "terminating"):
        assert pod.data
        if eviction := eviction_of(pod.data):
            message = f"{pod.name} was stopped on {pod.node} ({eviction})"
            return Verdict("evicted", pod.name, message, _EVICTION_FIX, "failing")
    return None


def cause_of(failures: Sequence[ContainerFailure], group: GroupStatus) -> Removal | None:
    """Returns a removal that came before every failure of another pod, while that pod ran."""
    real_failures = [failure for failure in failures if not failure.was_only_deleted]
    if not real_failures:
        return None
    for removal in _all_removals(group, failures):
        of_removed_pod = [failure for failure in real_failures if failure.uid == removal.uid]
        of_other_pods = [failure for failure in real_failures if failure.uid != removal.uid]
        if any(_is_independent_of(removal, failure) for failure in of_removed_pod):
            continue
        if not of_other_pods:
            return removal
        first = min(of_other_pods, key=lambda failure: failure.began_to_fail)
        if _is_caused_by(removal, first):
            if first.exit.is_out_of_memory:
                return None
            return removal
    return None


def _is_independent_of(removal: Removal, failure: ContainerFailure) -> bool:
    """Returns whether the removed pod had failed by itself. Only an eviction explains a real failure in it."""
    return not removal.eviction or failure.exit.time < removal.time or failure.exit.is_out_of_memory


def _is_caused_by(removal: Removal, failure: ContainerFailure) -> bool:
    """Any failure soon after a removal is attributed to it. A later one is only if it may be a timeout."""
    delay = failure.began_to_fail - removal.time
    if delay < 0 or failure.exit.began >= removal.time:
        return False
    if delay < 1 and not removal.eviction:  # The timestamps are whole seconds, so the failure may have come first.
        return False
    errors = failure.errors
    may_be_a_timeout = errors.lost_peer or not errors.own_error or has_timed_out(failure)
    if may_be_a_timeout:
        return delay < LONGEST_TIMEOUT
    return delay < _USUAL_TIMEOUT


def has_timed_out(failure: ContainerFailure) -> bool:
    """Returns whether the container's own error tells of a timeout."""
    return _TIMEOUT.search(failure.errors.own_error) is not None


def verdict_on(removal: Removal, failures: Sequence[ContainerFailure], group: GroupStatus) -> Verdict | None:
    """Returns the verdict on a removal that has caused these failures, or None if it was nobody's fault."""
    victims = (failure for failure in failures if failure.uid != removal.uid and not failure.was_only_deleted)
    first = min(victims, key=lambda failure: failure.exit.time, default=None)
    effect = ""
    lines: Sequence[str] = ()
    if first:
        delay = max(first.exit.time - removal.time, 0)
        effect = f", and {format_duration(delay)} later {first.name} failed"
        lines = first.errors.lines
    if removal.eviction:
        message = f"{removal.name} was stopped on {removal.node} ({removal.eviction}){effect}"
        return Verdict("evicted", removal.name, message, _EVICTION_FIX, "failing", lines)
    if not first or _is_by_the_controller(removal, first, group):
        return None
    fix = f"find out who deleted it; see `kubectl get events -n {group.namespace}`, or the audit log"
    return Verdict("deleted", removal.name, f"{removal.name} was deleted{effect}", fix, "failing", lines)


def _is_by_the_controller(removal: Removal, failure: ContainerFailure, group: GroupStatus) -> bool:
    """A rollout, a restart and the end of a job delete pods too, and the failed one with them."""
    failed_pod = failure.exit.pod
    if removal.is_by_rollout or deleted(failed_pod) or is_outdated(failed_pod, group):
        return True
    for event, blamed_pod in group.restarts:
        if abs(last_seen(event) - removal.time) < _SAME_RESTART_SECONDS and blamed_pod.name != removal.name:
            return True
    return False


def is_outdated(pod: Data, group: GroupStatus) -> bool:
    """Returns whether a rollout is yet to replace the pod."""
    wanted = group.live.wanted_revision
    return bool(wanted) and group.live.revision(pod) != wanted


def _all_removals(group: GroupStatus, failures: Sequence[ContainerFailure]) -> list[Removal]:
    """Returns the group's removals, the earliest first. A watch remembers failures whose pods may be gone."""
    pods_by_uid = {failure.uid: failure.exit.pod for failure in failures}
    for pod in group.pods:
        for attempt in pod.attempts:
            pods_by_uid[attempt["metadata"]["uid"]] = attempt
    removals = []
    for data in pods_by_uid.values():
        if removal := removal_of(data, group):
            removals.append(removal)
    removals += (removal for removal in _removals_in_events(group) if removal.uid not in pods_by_uid)
    return sorted(removals)


def eviction_of(pod: Data) -> str:
    """Returns why the pod was evicted or preempted, or an empty text."""
    status = pod["status"]
    if status.get("phase") == "Failed" and status.get("reason"):
        return f"{status['reason']}: {shorten(status.get('message', ''), 300)}"
    disruption = condition(pod, "DisruptionTarget")
    if disruption.get("status") == "True":
        return f"{disruption.get('reason')}: {shorten(disruption.get('message', ''), 300)}"
    return ""


def removal_of(pod: Data, group: GroupStatus) -> Removal | None:
    """Returns when and how the pod was deleted or evicted, or None if it wasn't."""
    if pod["status"].get("phase") == "Succeeded" and not deleted(pod):
        return None
    eviction = eviction_of(pod)
    # Each of these times is that of the removal, or later. One that the API doesn't show is 0.
    times = [deleted(pod), *(exit.time for exit in exits_of(pod) if exit.follows_deletion)]
    if eviction:
        times.append(seconds(condition(pod, "DisruptionTarget").get("lastTransitionTime")))
        times += (exit.time for exit in exits_of(pod) if not exit.was_restarted)
    if not any(times):
        return None
    return Removal(
        time=min(time for time in times if time),
        name=pod["metadata"]["name"],
        uid=pod["metadata"]["uid"],
        eviction=eviction,
        node=pod["spec"].get("nodeName", ""),
        is_by_rollout=is_outdated(pod, group),
    )


def _removals_in_events(group: GroupStatus) -> Iterator[Removal]:
    """Finds pods that are gone. The kubelet reports each container that it stops."""
    for event in group.reader.events("reason=Killing"):
        pod = event["involvedObject"]
        is_stopped = event.get("message", "").startswith("Stopping container")
        if not is_stopped or "initContainers" in pod.get("fieldPath", ""):
            continue
        name = pod.get("name", "")
        if is_pod_of(group, name) and event["metadata"].get("namespace") == group.namespace:
            yield Removal(seconds(event.get("firstTimestamp")) or last_seen(event), name, pod.get("uid", ""))


def is_pod_of(group: GroupStatus, name: str) -> bool:
    """Returns whether a pod of this name, which may be gone, has belonged to the group."""
    if name in group.by_host:
        return True
    pod = group.by_host.get(name.rpartition("-")[0])
    return bool(pod and pod.expected.template.batch)  # Only a Job's pods have a random suffix.
