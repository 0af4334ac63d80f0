"""Decides whether a client of the leader's port is the pod that it claims to be: its name must lead to its address."""

import queue
import threading
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from lwsboot.agent.connections.server import Connection
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.watchdog.messages import Join
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.core.base.parsing import is_ip, is_loopback

_THREADS = 4
_LOOKUP_LASTS = 2.0  # So a stranger can't make the leader flood DNS.
_CLAIMS_FOR_EACH_RANK = 4

# A client is `unproven` if its pod has no DNS name, or a service mesh's proxy hides its address.
Proof = Literal["proven", "unproven", "refused"]


class Claim(NamedTuple):
    """A client's request to join."""

    connection: Connection
    join: Join


class Admission:
    """Looks names up in background threads. Only the server's thread calls its methods."""

    def __init__(self, settings: WatchdogSettings) -> None:
        self._group = settings.group
        self._resolver = Resolver(settings)
        self._waiting: dict[int, list[Claim]] = {}
        self._decided: list[tuple[Claim, Proof]] = []
        self._addresses: dict[int, tuple[float, tuple[str, ...]]] = {}  # With the time of each look-up.
        self._to_look_up: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._looked_up: queue.SimpleQueue[tuple[int, tuple[str, ...]]] = queue.SimpleQueue()
        self._threads = 0

    @property
    def is_busy(self) -> bool:
        """Whether some claim awaits a look-up."""
        return bool(self._waiting)

    def add(self, claim: Claim) -> None:
        """Takes a claim, which `decisions` later returns."""
        rank = claim.join.rank
        if claim.join.leader != self._group.leader.name or not 0 < rank < self._group.size:
            self._decided.append((claim, "refused"))
            return
        member_address = self._group.members[rank].address
        looked_up_at, addresses = self._addresses.get(rank, (0, ()))
        if is_ip(member_address):
            self._decide(claim, (member_address,))
        elif not member_address or is_loopback(claim.connection.address):
            self._decided.append((claim, "unproven"))
        elif time.monotonic() - looked_up_at < _LOOKUP_LASTS:
            self._decide(claim, addresses)
        else:
            self._await_look_up(claim)

    def decisions(self) -> Iterator[tuple[Claim, Proof]]:
        """Yields each claim that has been decided since the last call."""
        while not self._looked_up.empty():
            rank, addresses = self._looked_up.get()
            self._addresses[rank] = (time.monotonic(), addresses)
            for claim in self._waiting.pop(rank):
                self._decide(claim, addresses)
        decided, self._decided = self._decided, []
        yield from decided

    def _decide(self, claim: Claim, addresses: tuple[str, ...]) -> None:
        if claim.connection.address in addresses:
            self._decided.append((claim, "proven"))
        else:
            self._decided.append((claim, "refused"))

    def _await_look_up(self, claim: Claim) -> None:
        rank = claim.join.rank
        if rank not in self._waiting:
            self._waiting[rank] = []
            self._to_look_up.put(rank)
        if len(self._waiting[rank]) < _CLAIMS_FOR_EACH_RANK:
            self._waiting[rank].append(claim)
        else:
            self._decided.append((claim, "refused"))
        if self._threads < min(_THREADS, len(self._waiting)):
            self._threads += 1
            threading.Thread(target=self._look_up_for_ever, daemon=True).start()

    def _look_up_for_ever(self) -> None:
        while True:
            rank = self._to_look_up.get()
            self._looked_up.put((rank, self._resolver.look_up(self._group.members[rank]).addresses))
