"""The monitor's main thread. It judges every group from the cache whenever something has changed."""

import threading
import time
from collections.abc import Hashable

from lwsboot.core.base.errors import Error
from lwsboot.core.system import log
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.monitor.cache import ClusterCache
from lwsboot.tools.monitor.client import MonitorClient
from lwsboot.tools.monitor.exit_log import ExitLog
from lwsboot.tools.monitor.gaps import WATCHED_UNTIL, Gaps
from lwsboot.tools.monitor.group_tracker import GroupTracker
from lwsboot.tools.monitor.ledger import Ledger
from lwsboot.tools.monitor.metrics import Metrics
from lwsboot.tools.monitor.writer import Writer
from lwsboot.tools.status import incidents
from lwsboot.tools.status.api_client import PODS, RefusedError
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.discovery import Query, find_workloads
from lwsboot.tools.status.group_status import GroupStatus, groups_of

_TURN_SECONDS = 0.5
_CLOCK_SECONDS = 3.0  # A group in trouble is judged this often, even if nothing changes.
_RETRY_SECONDS = 3.0
_FLUSH_SECONDS = 10.0
_SECONDS_TO_JUDGE = 90.0  # An exit has become an incident by then, if it ever does.
_HOLD_NO_DEVICES = ("finished", "failed")


class Monitor:
    """One monitor, for a namespace or for all."""

    def __init__(self, client: MonitorClient, namespace: str | None, patience: float, metrics: Metrics) -> None:
        self.stopping = threading.Event()
        self._client = client
        self._query = Query(None, "", namespace)
        self._patience = patience
        self._metrics = metrics
        self._exit_log = ExitLog(client, on_ready=lambda: self._cache.changed.set())
        self._cache: ClusterCache = ClusterCache(client, namespace, self._exit_log.on_pod)
        self._writer = Writer(client)
        self._gaps = Gaps(namespace)
        self._ledger = Ledger((), self._writer, metrics)
        self._trackers: dict[Hashable, GroupTracker] = {}
        self._idle_accelerators: dict[str, int] = {}  # By namespace.
        self._judged_at = 0.0
        self._misjudged: set[Hashable] = set()

    def run(self) -> None:
        """Runs until `stopping` is set, and then writes what it has seen. Raises Error if it can't start at all."""
        if not self.start():
            return
        next_look_at = 0.0
        last_turn_at = time.monotonic()
        while not self.stopping.wait(_TURN_SECONDS):
            now = time.monotonic()
            for namespace, count in self._idle_accelerators.items():
                self._metrics.count_idle(namespace, count * (now - last_turn_at))
            last_turn_at = now
            self._metrics.lost_writes.set(self._writer.lost)
            self._check_watches()
            self._ledger.tidy(self._client.now())
            if now >= next_look_at and self._is_look_due(now):
                self.look()
                next_look_at = now + 3 * (time.monotonic() - now)  # So a large cluster takes a third of a core at most.
        self.finish()

    def start(self) -> bool:
        """Reads the stored incidents and fills the cache. Returns False if the monitor is stopped meanwhile."""
        stored = self._read_incidents()
        self._ledger = Ledger(filter(None, map(incidents.from_object, stored)), self._writer, self._metrics)
        last_sign = self._gaps.last_sign(stored)
        self._exit_log.judged_until = last_sign - _SECONDS_TO_JUDGE
        self._cache.start()
        while not self._cache.wait_until_filled(_TURN_SECONDS) and not self.stopping.is_set():
            self._check_watches()
        if self.stopping.is_set():
            return False
        self._gaps.report_start(last_sign, self._client.now())
        log.info("start", f"watching the jobs in {self._query.where}")
        return True

    def finish(self) -> None:
        """Writes the incidents that were still waiting for more exits, and until when the monitor has watched."""
        self.look()
        now = self._client.now()
        for tracker in self._trackers.values():
            tracker.collect(self._exit_log, now, is_last_call=True)
        self._ledger.tidy(now, is_last_call=True)
        if newest := self._ledger.newest:
            self._writer.annotate(newest, WATCHED_UNTIL, self._gaps.watched_until(now))
        self._writer.flush(_FLUSH_SECONDS)

    def _check_watches(self) -> None:
        self._metrics.watches_down.set(self._gaps.update(self._cache.informers, self._client.now()))

    def _read_incidents(self) -> list[Data]:
        while not self.stopping.is_set():
            try:
                return self._client.items(incidents.INCIDENTS, self._query.namespace)
            except Error as error:
                _raise_if_lasting(error, self._query)
                log.warning("monitor", f"{error.cause}; trying again")
            self.stopping.wait(_RETRY_SECONDS)
        return []

    def _is_look_due(self, now: float) -> bool:
        if self._cache.changed.is_set():
            return True
        return now - self._judged_at >= _CLOCK_SECONDS and any(each.needs_clock for each in self._trackers.values())

    def look(self) -> None:
        """Judges every group once. That makes no request."""
        self._cache.changed.clear()
        self._judged_at = time.monotonic()
        self._cache.watch_new_kinds()
        reader = ClusterReader(self._cache, self._query.namespace, has_limits=False)
        groups = [group for workload in find_workloads(reader, self._query) for group in groups_of(workload, reader)]
        self._cache.followers.follow(groups)
        gone = self._trackers
        self._trackers = {}
        for group in groups:
            key = group.key, group.live.data["metadata"]["uid"]
            if key not in gone:
                gone[key] = GroupTracker(group, self._ledger, self._patience)
            self._trackers[key] = gone.pop(key)
            self._update(key, group)
        self._publish()
        now = self._client.now()
        for gone_key, tracker in gone.items():  # A job may be deleted the moment that it has failed.
            tracker.collect(self._exit_log, now)
            if tracker.has_unwritten_failure:
                self._trackers[gone_key] = tracker
        self._exit_log.forget(self._cache.items(PODS, None), now)

    def _update(self, key: Hashable, group: GroupStatus) -> None:
        """One odd object must not end the monitoring of all others."""
        try:
            self._trackers[key].update(group, self._exit_log)
        except (LookupError, TypeError, ValueError, AttributeError, AssertionError, StopIteration) as error:
            if key not in self._misjudged:
                self._misjudged.add(key)
                log.warning("monitor", f"can't judge {group.title} in {group.namespace}: {type(error).__name__}")

    def _publish(self) -> None:
        trackers = self._trackers.values()
        self._metrics.set_states({tracker.group.key: tracker.state for tracker in trackers})
        self._idle_accelerators = {}
        for tracker in trackers:
            if not tracker.is_at_work and (count := _accelerators_held(tracker.group)):
                namespace = tracker.group.namespace
                self._idle_accelerators[namespace] = self._idle_accelerators.get(namespace, 0) + count


def _accelerators_held(group: GroupStatus) -> int:
    pods = [pod for pod in group.pods if pod.node and pod.stage not in _HOLD_NO_DEVICES]
    return sum(accelerators(container) for pod in pods for container in pod.expected.template.spec["containers"])


def _raise_if_lasting(error: Error, query: Query) -> None:
    if isinstance(error, RefusedError) and error.status == 404:
        fix = "Install it: kubectl apply -f integrations/monitor/crds/incidents.yaml"
        raise Error(f"this cluster has no CRD incidents.{incidents.GROUP}", fix)
    if isinstance(error, RefusedError) and error.status == 403:
        fix = "Install it with the chart, whose Role fits. With -A it needs `clusterWide: true`."
        raise Error(f"the monitor may not list incidents in {query.where}", fix)
