"""The monitor's Prometheus metrics. Each has a bounded number of series, and none holds text from a log."""

import socket
from collections.abc import Hashable, Mapping

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    start_http_server,
)

from lwsboot.core.base.errors import Error
from lwsboot.tools.status.history import GroupKey
from lwsboot.tools.status.incidents import STUCK_START, Incident
from lwsboot.tools.status.verdict import State

MAX_SERIES = 2000
_OTHER = "other"
_STATES_BY_URGENCY = ("failing", "stuck", "starting", "running", "finished")


class Metrics:
    """The metrics, and the server for them."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        # The label `job` is Prometheus's own.
        labels = ("kind", "namespace", "name", "group", "state")
        self._states = Gauge("lwsboot_group_state", "1 for a group's current state.", labels, registry=registry)
        self._incidents = Counter("lwsboot_incidents", "Incidents.", ("cause", "node"), registry=registry)
        self._idle = Counter(
            "lwsboot_idle_accelerator_seconds",
            "The time for which accelerators were held by groups that weren't at work.",
            ("namespace",),
            registry=registry,
        )
        self.watches_down = Gauge("lwsboot_monitor_watches_down", "Watches that are interrupted.", registry=registry)
        self.lost_writes = Gauge("lwsboot_monitor_lost_writes", "Writes that were given up on.", registry=registry)
        self._state_series: set[tuple[str, ...]] = set()
        self._incident_series: set[Hashable] = set()
        self._idle_series: set[Hashable] = set()

    def serve(self, port: int) -> None:
        """Starts the server. Raises Error if it can't listen."""
        address = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"
        try:
            start_http_server(port, address, self.registry)
        except OSError as error:
            raise Error(f"can't listen on port {port}: {error.strerror}", "Give another --metrics-port.") from None

    def set_states(self, states: Mapping[GroupKey, State]) -> None:
        """Replaces all groups' states. If there are too many, those in trouble are kept."""
        by_urgency = sorted(states.items(), key=lambda item: _STATES_BY_URGENCY.index(item[1]))
        series = {(*key, state) for key, state in by_urgency[:MAX_SERIES]}
        for labels in self._state_series - series:
            self._states.remove(*labels)
        for labels in series - self._state_series:
            self._states.labels(*labels).set(1)
        self._state_series = set(series)

    def count_incident(self, incident: Incident) -> None:
        """Counts one incident."""
        node = incident.node or ""
        if incident.type == STUCK_START:  # A mistyped image is no reason to suspect the node.
            node = ""
        if not _has_room(self._incident_series, (incident.code, node)):
            node = _OTHER
        self._incidents.labels(incident.code, node).inc()

    def count_idle(self, namespace: str, accelerator_seconds: float) -> None:
        """Adds to a namespace's idle time."""
        if not _has_room(self._idle_series, namespace):
            namespace = _OTHER
        self._idle.labels(namespace).inc(accelerator_seconds)


def _has_room(series: set[Hashable], key: Hashable) -> bool:
    if len(series) < MAX_SERIES:
        series.add(key)
    return key in series
