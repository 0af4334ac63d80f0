"""The leader's side of the connectivity check, in which each pod connects to the pod of the next rank."""

import time
from collections.abc import Iterator
from math import inf

from lwsboot.agent.connections.server import Server
from lwsboot.agent.roll_call import verdicts
from lwsboot.agent.roll_call.messages import ConnectivityReport, ConnectivityRequest, PeerAddresses, encode
from lwsboot.agent.roll_call.registry import Registration, Registry
from lwsboot.agent.roll_call.verdicts import BrokenLink

_SLOW_CHECK = 4.0  # A pod that hasn't reported after this long is named in the logs.


class RingCheck:
    """The requests and reports of the current round. Any change in the registry starts a new round."""

    def __init__(self, registry: Registry, server: Server, size: int, blocks_on_conflict: bool) -> None:
        self._registry = registry
        self._server = server
        self._size = size
        self._blocks_on_conflict = blocks_on_conflict
        self._round = 0
        self._started_at: float | None = None
        self._retry_at = inf
        self._unanswered: set[Registration] = set()
        self._problems: dict[Registration, list[BrokenLink]] = {}  # A pod that only awaits a name has an empty list.
        self._encoded_addresses: dict[tuple[int, ...] | None, bytes] = {}  # By the wanted ranks. None is all ranks.

    def reset(self) -> None:
        """Drops the current round, if one has started."""
        if self._started_at is None:
            return
        self._round += 1
        self._started_at = None
        self._retry_at = inf
        self._unanswered = set()
        self._problems = {}
        self._encoded_addresses = {}

    def advance(self, now: float) -> bool:
        """Sends the requests that are due, and returns whether every pod has passed. The registry must be full."""
        if self._started_at is None:
            self._started_at = now
            self._send_requests([same_rank[-1] for same_rank in self._registry.by_rank.values()])
            return False
        if now >= self._retry_at:
            self._retry_at = inf
            blocking = [pod for pod in self._problems if self._blocks_start(pod)]
            self._send_requests([pod for pod in blocking if pod not in self._unanswered])
            return False
        return not self._unanswered and not any(self._blocks_start(pod) for pod in self._problems)

    def take_report(self, pod: Registration, report: ConnectivityReport, now: float) -> None:
        """Records the report if it answers an open request, and schedules a retry if it blocks the start."""
        if report.round != self._round or pod not in self._unanswered:
            return
        self._unanswered.remove(pod)
        pod.report = report
        self._problems[pod] = list(verdicts.broken_links(pod, self._next_in_ring(pod)))
        if self._blocks_start(pod):
            round_seconds = now - (self._started_at or now)
            pause = min(0.2 + round_seconds / 60, 5)
            self._retry_at = min(self._retry_at, time.monotonic() + pause)
        elif not self._problems[pod]:
            del self._problems[pod]

    def broken_links(self) -> Iterator[BrokenLink]:
        """Yields the failed connections in the pods' latest reports."""
        for links in self._problems.values():
            yield from links

    def causes_of_delay(self, now: float) -> list[str]:
        """Returns a few lines on the pods that wait for a name, or that are slow to report."""
        waits = []
        for pod in self._problems:
            if pod.report and pod.report.awaits:
                waits.append(f"{pod.check_in.name} waits for {pod.report.awaits[:300]}")
        causes = sorted(waits)[:3]
        if self._started_at is not None and now - self._started_at > _SLOW_CHECK:
            silent = sorted(pod.check_in.name for pod in self._unanswered if pod not in self._problems)
            causes += [f"{name} has checked in, but not finished its checks" for name in silent[:3]]
        return causes

    def _next_in_ring(self, pod: Registration) -> Registration:
        return self._registry.by_rank[(pod.check_in.rank + 1) % self._size][-1]

    def _send_requests(self, pods: list[Registration]) -> None:
        self._unanswered.update(pods)
        for pod in pods:
            if pod.report is None or pod.report.round != self._round:
                self._send_peer_addresses(pod)
            target = self._next_in_ring(pod).check_in
            addresses = [route.address for route in target.routes if route.address]
            request = ConnectivityRequest(self._round, target.name, target.port, addresses)
            self._server.send(pod.connection, encode(request))

    def _send_peer_addresses(self, pod: Registration) -> None:
        if pod.check_in.dials_all:
            wanted_ranks = None
        elif pod.check_in.dials:
            wanted_ranks = tuple(pod.check_in.dials)
        else:
            return
        if wanted_ranks not in self._encoded_addresses:
            by_rank = self._registry.by_rank
            ranks = [rank for rank in wanted_ranks or by_rank if rank in by_rank]
            addresses = {str(rank): by_rank[rank][-1].check_in.addresses for rank in ranks}
            self._encoded_addresses[wanted_ranks] = encode(PeerAddresses(addresses))
        self._server.send(pod.connection, self._encoded_addresses[wanted_ranks])

    def _blocks_start(self, pod: Registration) -> bool:
        if pod.report and pod.report.awaits:
            return True
        return self._blocks_on_conflict and any(link.route.if_unreachable == "hold" for link in self._problems[pod])
