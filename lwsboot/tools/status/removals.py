"""Pods that were deleted or evicted. The API shows when, and that outranks the wording of a later error."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lwsboot.core.base.wording import shorten
from lwsboot.core.pod_causes import condition
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.objects import deleted, last_seen, seconds
from lwsboot.tools.status.pod_status import exits_of


class Removal(NamedTuple):
    time: float
    name: str
    uid: str
    eviction: str = ""  # The API's reason and message. It is empty for a plain deletion.
    node: str = ""
    is_by_rollout: bool = False


def of(case: GroupStatus, remembered: Iterable[Data]) -> list[Removal]:
    """Returns the group's, the earliest first. `remembered` are pods that a watch has seen, and that may be gone."""
    pods = {pod["metadata"]["uid"]: pod for pod in (*remembered, *(pod for row in case.rows for pod in row.attempts))}
    found = [removal for pod in pods.values() if (removal := _of_pod(pod, case))]
    found += (each for each in _in_events(case) if each.uid not in pods)
    return sorted(found)


def eviction_of(pod: Data) -> str:
    """Returns why the pod was evicted or preempted, or an empty text."""
    status, disruption = pod["status"], condition(pod, "DisruptionTarget")
    if status.get("phase") == "Failed" and status.get("reason"):
        return f"{status['reason']}: {shorten(status.get('message', ''), 300)}"
    if disruption.get("status") == "True":
        return f"{disruption.get('reason')}: {shorten(disruption.get('message', ''), 300)}"
    return ""


def _of_pod(pod: Data, case: GroupStatus) -> Removal | None:
    eviction = eviction_of(pod)
    if pod["status"].get("phase") == "Succeeded" and not deleted(pod):
        return None
    # Each of these is stamped at the removal or later.
    times = [deleted(pod), *(each.time for each in exits_of(pod) if each.follows_deletion)]
    if eviction:
        times.append(seconds(condition(pod, "DisruptionTarget").get("lastTransitionTime")))
        times += (each.time for each in exits_of(pod) if not each.was_restarted)
    if not any(times):
        return None
    is_outdated = case.live.revision(pod) != case.live.wanted_revision and bool(case.live.wanted_revision)
    metadata, node = pod["metadata"], pod["spec"].get("nodeName", "")
    return Removal(min(filter(None, times)), metadata["name"], metadata["uid"], eviction, node, is_outdated)


def _in_events(case: GroupStatus) -> Iterator[Removal]:
    """For pods that are gone. The kubelet reports each container that it stops."""
    namespace = case.live.workload.namespace
    for event in case.reader.events("reason=Killing"):
        pod = event["involvedObject"]
        is_stopped = event.get("message", "").startswith("Stopping container")
        if not is_stopped or "initContainers" in pod.get("fieldPath", ""):
            continue
        name = pod.get("name", "")
        row = case.by_host.get(name)
        if not row and (row := case.by_host.get(name.rpartition("-")[0])) and not row.seat.template.batch:
            continue  # Only a Job's pods have a random suffix.
        if row and event["metadata"].get("namespace") == namespace:
            yield Removal(seconds(event.get("firstTimestamp")) or last_seen(event), name, pod.get("uid", ""))
