"""Keeps what a watch has seen between reports: above all the failures, since a restart deletes pods and their logs."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import blame
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.container_exits import exits_of
from lwsboot.tools.status.failures import ContainerFailure, is_recent, read_failure, recent_failures, time_until_stable
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.live_lint import LiveLintResult
from lwsboot.tools.status.objects import HostKey, host_key, secrets_of
from lwsboot.tools.status.verdict import Verdict

_MAX_LOGS_PER_PERIOD = 64
_LOG_PERIOD_SECONDS = 10
_LINT_CACHE_SECONDS = 30
_FAILURES_KEPT_SECONDS = 1200
_FAILURES_KEPT_PER_HOST = 4


class _CachedLint(NamedTuple):
    time: float
    result: LiveLintResult


class WatchHistory:
    """The state of one watch. The threads that follow the pods share the failures in it with the main thread."""

    def __init__(self) -> None:
        self.may_watch = True  # It turns False if RBAC forbids watching pods.
        self._lock = threading.Lock()
        # The failures are kept by their host, and then by the key of their exit.
        self._failures: dict[HostKey, dict[Hashable, ContainerFailure]] = defaultdict(dict)
        self._log_read_times: deque[float] = deque([-_LOG_PERIOD_SECONDS], _MAX_LOGS_PER_PERIOD)
        self._first_incidents: dict[Hashable, list[ContainerFailure]] = {}
        self._first_evictions: dict[Hashable, Verdict] = {}
        self._lint_cache: dict[Hashable, _CachedLint] = {}

    def record_exits(self, pod: Data, cluster: ApiClient) -> None:
        """Reads the logs of the pod's new failures. Another thread calls this the moment that a pod changes."""
        for exit in exits_of(pod):
            with self._lock:
                is_known = exit.key in self._failures.get(host_key(pod), {})
                if is_known or self._is_rate_limited() or not is_recent(exit, cluster.now()):
                    continue
                self._log_read_times.append(time.monotonic())
            self._store([read_failure(exit, ClusterReader(cluster, None))])

    def _is_rate_limited(self) -> bool:
        times = self._log_read_times
        return len(times) == _MAX_LOGS_PER_PERIOD and time.monotonic() - times[0] < _LOG_PERIOD_SECONDS

    def _store(self, failures: Sequence[ContainerFailure]) -> None:
        """Keeps the first version of each exit, which shows best whether its pod was deleted, and the first log."""
        with self._lock:
            for failure in failures:
                of_host = self._failures[host_key(failure.exit.pod)]
                stored = of_host.setdefault(failure.exit.key, failure)
                if not stored.log:
                    of_host[failure.exit.key] = failure._replace(exit=stored.exit)

    def _stored_failures(self, group: GroupStatus) -> list[ContainerFailure]:
        """Returns the group's failures, without those of an earlier object that had the same name."""
        failures: list[ContainerFailure] = []
        with self._lock:
            for host in group.by_host:
                failures += self._failures.get((group.namespace, host), {}).values()
        created = group.live.data["metadata"]["creationTimestamp"]
        return [failure for failure in failures if failure.exit.pod["metadata"]["creationTimestamp"] >= created]

    def update_failures(self, group: GroupStatus) -> list[ContainerFailure]:
        """Stores and returns the failures of the group's pods, plus those of a start that was deleted a moment ago."""
        current = recent_failures(group, known=self._stored_failures(group))
        self._store(current)
        stored = sorted(self._stored_failures(group), key=lambda failure: failure.exit.time)
        real_failures = [failure for failure in stored if not failure.was_only_deleted]
        if not real_failures:
            return current
        key = _group_key(group)
        first_incident = self._first_incidents.get(key) or real_failures[:1]
        self._first_incidents[key] = _distinct([*first_incident, *_incident_of(first_incident[0], stored)])
        if _is_over(real_failures, group):
            return current
        return _distinct([*current, *_incident_of(real_failures[-1], stored)])

    def first_failure(self, group: GroupStatus, current: Verdict | None) -> Verdict | None:
        """Returns the verdict on the first incident that this watch has seen in the group.

        An eviction shows in no log, so if the `current` verdict is one, it is kept as it is.
        """
        key = _group_key(group)
        if current and current.code == "evicted":
            self._first_evictions.setdefault(key, current)
        incident = self._first_incidents.get(key, [])
        eviction = self._first_evictions.get(key)
        culprit = blame.culprit(incident, group)
        if eviction and (not culprit or culprit.pod == eviction.pod):
            return eviction
        verdict = culprit or blame.lost_peer(incident, group)
        if not verdict:
            return None
        return verdict.for_display(group.secrets | secrets_of(failure.exit.pod for failure in incident))

    def forget_old(self, now: float) -> None:
        """Drops all but the last few recent failures of each host, so that a long watch doesn't grow."""
        with self._lock:
            for host, of_host in list(self._failures.items()):
                newest = sorted(of_host.values(), key=lambda failure: failure.exit.time)[-_FAILURES_KEPT_PER_HOST:]
                recent = [failure for failure in newest if now - failure.exit.time < _FAILURES_KEPT_SECONDS]
                if recent:
                    self._failures[host] = {failure.exit.key: failure for failure in recent}
                else:
                    del self._failures[host]

    def cached_lint(self, data: Data, run_lint: Callable[[], LiveLintResult]) -> LiveLintResult:
        """Returns the lint's result for this object. It runs the lint only if the spec is new or the result is old."""
        now = time.monotonic()
        self._lint_cache = {
            key: cached for key, cached in self._lint_cache.items() if now - cached.time < _LINT_CACHE_SECONDS
        }
        key = data["metadata"]["uid"], data["metadata"].get("generation")
        if key not in self._lint_cache:
            self._lint_cache[key] = _CachedLint(now, run_lint())
        return self._lint_cache[key].result


def _group_key(group: GroupStatus) -> Hashable:
    return group.key, group.live.data["metadata"]["uid"]


def _is_over(failures: Sequence[ContainerFailure], group: GroupStatus) -> bool:
    """Returns whether the last of these failures is long ago, or was of a revision that has been superseded."""
    first = failures[0].exit
    last = failures[-1].exit
    is_repeated = last.restarts > 1 or first.time < last.began
    if group.now - last.time >= time_until_stable(last.time - last.began, is_repeated):
        return True
    return group.live.revision(last.pod) != group.live.wanted_revision


def _incident_of(failure: ContainerFailure, candidates: Sequence[ContainerFailure]) -> list[ContainerFailure]:
    """Returns the failures whose runs overlapped with that of this one."""
    exit = failure.exit
    return [other for other in candidates if other.exit.began <= exit.time and other.exit.time >= exit.began]


def _distinct(failures: Sequence[ContainerFailure]) -> list[ContainerFailure]:
    """Returns one failure for each exit. Of duplicates, it keeps the last one at the position of the first."""
    by_key = {failure.exit.key: failure for failure in failures}
    return list(by_key.values())
