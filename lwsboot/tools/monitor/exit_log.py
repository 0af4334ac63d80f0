"""Notes each container exit as a watch shows it, and reads the log at once: a controller deletes the pod in seconds."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from lwsboot.core.pod_causes import condition
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.monitor.client import MonitorClient
from lwsboot.tools.status import logs, removals
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.container_exits import ContainerExit, exits_of
from lwsboot.tools.status.failures import ContainerFailure, read_failure, without_log
from lwsboot.tools.status.found_workloads import kinds_with_pods
from lwsboot.tools.status.objects import HostKey, deleted, host_key, owners_of, seconds

_READERS = 8
_OLDEST_EXIT = 86400  # A monitor that starts looks back this far, at pods that still exist.
_AFTERMATH_SECONDS = 120  # Pods that are deleted so soon after a failure in their job may hold its cause.
_LOGS_FOR_EACH_JOB = 96
_LOG_PERIOD_SECONDS = 30
_KEPT_SECONDS = 300  # For what no group has taken.

EarlyLog = Future[logs.FinalError | None]  # The log of a container that still ran when its pod was deleted.


class SeenExit(NamedTuple):
    """An exit, with its log as far as that could be read."""

    failure: ContainerFailure
    is_spontaneous: bool  # The container ended before anybody deleted its pod. Only that begins an incident.
    seen_at: float


class SeenEviction(NamedTuple):
    """A pod that has been evicted or preempted."""

    pod: Data
    seen_at: float


class ExitLog:
    """The exits and evictions that no group has taken yet. `on_pod` is called by the threads of the watches."""

    def __init__(self, client: MonitorClient, on_ready: Callable[[], None]) -> None:
        self.judged_until = 0.0  # An earlier monitor has dealt with the exits up to then, and knew more about them.
        self._client = client
        self._on_ready = on_ready
        self._readers = ThreadPoolExecutor(_READERS)
        self._lock = threading.Lock()
        self._known: dict[str, set[Hashable]] = defaultdict(set)  # What has been noted of each pod, by its uid.
        self._untaken: dict[HostKey, list[SeenExit | SeenEviction]] = defaultdict(list)
        self._reading: dict[HostKey, int] = defaultdict(int)
        self._early_logs: dict[tuple[str, str], EarlyLog] = {}  # By a pod's uid and its container.
        self._failed_at: dict[Hashable, float] = {}  # By job.
        self._read_times: dict[Hashable, deque[float]] = defaultdict(lambda: deque(maxlen=_LOGS_FOR_EACH_JOB))

    def on_pod(self, pod: Data) -> None:
        """Notes what is new in this version of a pod."""
        now = self._client.now()
        with self._lock:
            if _was_evicted_while_running(pod) and self._is_new(pod, "eviction"):
                self._untaken[host_key(pod)].append(SeenEviction(pod, now))
            for exit in exits_of(pod):
                if exit.time > max(now - _OLDEST_EXIT, self.judged_until) and self._is_new(pod, exit.key):
                    self._note_exit(exit, now)
            if deleted(pod) and self._is_in_aftermath(pod, now) and self._is_new(pod, "deletion"):
                self._request_early_logs(pod, now)

    def _is_new(self, pod: Data, key: Hashable) -> bool:
        known = self._known[pod["metadata"]["uid"]]
        is_new = key not in known
        known.add(key)
        return is_new

    def _note_exit(self, exit: ContainerExit, now: float) -> None:
        is_spontaneous = _is_spontaneous(exit)
        if is_spontaneous:
            self._failed_at[_job_key(exit.pod)] = now
        seen = SeenExit(without_log(exit), is_spontaneous, now)
        # Take the early log now, because `forget` drops it as soon as the pod is gone.
        early_log = self._early_logs.pop((seen.failure.uid, exit.container), None)
        may_read = self._is_in_aftermath(exit.pod, now) and self._may_read_log(exit.pod, now)
        if may_read or early_log:
            self._reading[host_key(exit.pod)] += 1
            self._readers.submit(self._add_with_log, seen, may_read, early_log)
        else:
            self._untaken[host_key(exit.pod)].append(seen)

    def _is_in_aftermath(self, pod: Data, now: float) -> bool:
        return now - self._failed_at.get(_job_key(pod), 0) < _AFTERMATH_SECONDS

    def _may_read_log(self, pod: Data, now: float) -> bool:
        times = self._read_times[_job_key(pod)]
        if len(times) == times.maxlen and now - times[0] < _LOG_PERIOD_SECONDS:
            return False
        times.append(now)
        return True

    def _add_with_log(self, seen: SeenExit, may_read: bool, early_log: EarlyLog | None) -> None:
        failure = seen.failure
        key = host_key(failure.exit.pod)
        try:
            if may_read:
                failure = read_failure(failure.exit, ClusterReader(self._client, None))
            if early_log and not failure.log:
                errors = early_log.result()  # It was submitted earlier, so another reader has already begun it.
                if errors and failure.exit.time - errors.since <= _AFTERMATH_SECONDS:
                    failure = ContainerFailure(failure.exit, errors)
        finally:
            with self._lock:
                self._untaken[key].append(seen._replace(failure=failure))
                self._reading[key] -= 1
            self._on_ready()

    def _request_early_logs(self, pod: Data, now: float) -> None:
        """A culprit may take longer to end than its victims. Its pod is then deleted first, with its log."""
        for status in pod["status"].get("containerStatuses", []):
            is_first_run = "running" in status.get("state", {}) and not status.get("lastState")
            if is_first_run and self._may_read_log(pod, now):
                key = pod["metadata"]["uid"], status["name"]
                self._early_logs[key] = self._readers.submit(self._read_early_log, pod, status["name"])

    def _read_early_log(self, pod: Data, container: str) -> logs.FinalError | None:
        lines = ClusterReader(self._client, None).log(pod, container)
        if not lines:
            return None
        return logs.final_error(lines)

    # The main thread calls these.

    def take(self, namespace: str, hosts: Iterable[str]) -> list[SeenExit | SeenEviction]:
        """Returns what has happened to these hosts since the last call."""
        with self._lock:
            return [seen for host in hosts for seen in self._untaken.pop((namespace, host), ())]

    def is_reading(self, namespace: str, hosts: Iterable[str]) -> bool:
        """Returns whether the log of one of these hosts is still on its way."""
        with self._lock:
            return any(self._reading.get((namespace, host)) for host in hosts)

    def forget(self, existing_pods: Iterable[Data], now: float) -> None:
        """Drops what is of no more use, so that memory doesn't grow with time."""
        uids = {pod["metadata"]["uid"] for pod in existing_pods}
        with self._lock:
            for uid in self._known.keys() - uids:
                del self._known[uid]
            self._early_logs = {key: log for key, log in self._early_logs.items() if key[0] in uids}
            for key, untaken in list(self._untaken.items()):
                untaken[:] = [seen for seen in untaken if now - seen.seen_at < _KEPT_SECONDS]
                if not untaken:
                    del self._untaken[key]
            for key in [key for key, count in self._reading.items() if not count]:
                del self._reading[key]
            for job in [job for job, failed_at in self._failed_at.items() if now - failed_at > _KEPT_SECONDS]:
                del self._failed_at[job]
                self._read_times.pop(job, None)


def _job_key(pod: Data) -> Hashable:
    labels = labels_of(pod)
    names = [labels.get(kind.live.pod_label) for kind in kinds_with_pods() if kind.live.label_is_name]
    names += (owner["name"] for owner in owners_of(pod))
    return pod["metadata"]["namespace"], next(filter(None, names), "")


def _was_evicted_while_running(pod: Data) -> bool:
    """A drain also evicts the pods that a Job has kept after they ended."""
    if not removals.eviction_of(pod):
        return False
    status = pod["status"]
    if status.get("reason") or status.get("phase") not in ("Failed", "Succeeded"):
        return True
    evicted_at = seconds(condition(pod, "DisruptionTarget").get("lastTransitionTime"))
    states = [each.get("state", {}).get("terminated", {}) for each in status.get("containerStatuses", [])]
    return not 0 < max((seconds(state.get("finishedAt")) for state in states), default=0) < evicted_at


def _is_spontaneous(exit: ContainerExit) -> bool:
    """A watch shows every version of a pod, so an exit that came first is first seen on a pod that isn't deleted.

    The other two cases are for a pod that is first seen in a list.
    """
    metadata = exit.pod["metadata"]
    if not metadata.get("deletionTimestamp") or exit.was_restarted:
        return True
    return bool(metadata.get("deletionGracePeriodSeconds")) and exit.time < deleted(exit.pod)
