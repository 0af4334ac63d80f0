"""Waits until every name resolves, at a query rate that doesn't grow with the group.

The wait can't end before any one missing peer appears, so one is watched closely. The rest are swept in turn under a
budget that only misses use up: peers that exist are found at full speed.
"""

import threading
from collections import deque
from collections.abc import Iterable
from itertools import islice
from math import inf
from queue import Empty, SimpleQueue

from lwsboot.agent.dns import existence
from lwsboot.agent.dns.resolver import LookupResult, Resolver
from lwsboot.agent.wait.progress import Progress
from lwsboot.agent.wait.state import State, WaitState
from lwsboot.core.model.group import Member
from lwsboot.core.system.background import Deadline

_THREADS = 16
_BURST = 16.0
_STUCK_AFTER = 1.0
_CURRENT_FOR = 1.0
_LAST_LOOK = 0.5


def poll_interval(elapsed: float) -> float:
    return existence.SLOT if elapsed < 30 else 0.4 if elapsed < 600 else 1.0


class NameWait:
    def __init__(self, peers: Iterable[Member], resolver: Resolver, deadline: Deadline) -> None:
        self.found: dict[str, tuple[str, ...]] = {}
        self.ever_missing: set[str] = set()
        self.missed_at: dict[str, float] = {}
        self._peers, self._resolver, self._deadline = tuple(peers), resolver, deadline
        self._found_at: dict[str, float] = {}
        self._held_up_at = -inf
        self._has_looked_again = False
        self._queue = deque((0.0, peer) for peer in self._peers)  # Each with the time from which it may be asked for.
        self._total = len(self._queue)
        self._missing: dict[Member, None] = {}
        self._dns_down, self._answered_at = False, deadline.elapsed
        self._watched: Member | None = None
        self._watch_at = 0.0
        self._budget, self._budget_at = _BURST, deadline.elapsed
        self._requests: SimpleQueue[tuple[Member, bool] | None] = SimpleQueue()
        self._answers: SimpleQueue[tuple[Member, LookupResult]] = SimpleQueue()
        self._asked: list[Member] = []  # And not answered yet.
        self._threads = 0

    def run(self, progress: Progress) -> bool:
        """False at the deadline."""
        while len(self.found) < self._total and not self._deadline.expired:
            self._ask_what_is_due(self._deadline.elapsed)
            until_watch = self._watch_at - self._deadline.elapsed if self._watched else 1
            self._receive(self._deadline.clip(min(max(until_watch, 0.005), 0.1)))
            progress.update(self.status)
            if len(self.found) == self._total and not self._deadline.expired:
                self._forget_early_finds()
        if len(self.found) < self._total:
            self._last_look()
        for _ in range(self._threads):
            self._requests.put(None)
        return len(self.found) == self._total

    def _forget_early_finds(self) -> None:
        """While another peer held the wait up, those found before it may have moved or gone."""
        now = self._deadline.elapsed
        for peer in self._peers:
            if self._found_at[peer.name] < min(self._held_up_at, now - _CURRENT_FOR):
                del self.found[peer.name]
                self._queue.appendleft((0.0, peer))
                self._budget, self._has_looked_again = _BURST, True

    def status(self) -> WaitState:
        unresolved = self._total - len(self.found)
        silent = bool(self._asked) and self._deadline.elapsed - self._answered_at > 2 * _STUCK_AFTER
        state: State = "dns-down" if self._dns_down or silent else "absent" if self._missing else "resolving"
        return WaitState(
            state,
            tuple(islice(self._missing or dict.fromkeys(self._asked), 10)),
            unresolved,
            unresolved - len(self._missing),
        )

    def _ask_what_is_due(self, now: float) -> None:
        interval = poll_interval(now)
        if self._watched and now >= self._watch_at and len(self._asked) < _THREADS:
            self._ask(self._watched)
            self._watch_at = now + _STUCK_AFTER
        self._budget = min(_BURST, self._budget + (now - self._budget_at) / (2 * interval))
        self._budget_at = now
        while self._queue and self._queue[0][0] <= now and self._budget >= 1 and len(self._asked) < _THREADS - 1:
            _, peer = self._queue.popleft()
            if peer.name not in self.found:
                self._budget -= 1
                self._ask(peer)

    def _ask(self, peer: Member, doubt: bool = False) -> None:
        self._asked.append(peer)
        if self._threads < len(self._asked):
            self._threads += 1
            threading.Thread(target=self._answer_requests, daemon=True).start()
        self._requests.put((peer, doubt))

    def _answer_requests(self) -> None:
        while request := self._requests.get():
            self._answers.put((request[0], self._resolver.look_up(*request)))

    def _receive(self, patience: float) -> None:
        try:
            peer, answer = self._answers.get(timeout=patience)
        except Empty:
            return
        self._asked.remove(peer)
        self._dns_down = answer.dns_down
        now = self._answered_at = self._deadline.elapsed
        if answer.addresses:
            self.found[peer.name], self._found_at[peer.name] = answer.addresses, now
            self._missing.pop(peer, None)
            self._budget += 1.25  # A little more than it cost: when peers are arriving, look harder.
            if peer == self._watched:
                self._watched, self._watch_at = next(iter(self._missing), None), now
        elif peer.name not in self.found:
            self._missing[peer] = None
            if not answer.dns_down:
                self.ever_missing.add(peer.name)
                self.missed_at[peer.name] = now
            if not (answer.dns_down and self._has_looked_again):  # Or flapping DNS would keep the wait going round.
                self._held_up_at = now
            if self._watched in (None, peer):
                self._watched, self._watch_at = peer, now + poll_interval(now)
            else:
                self._queue.append((now + poll_interval(now), peer))

    def _last_look(self) -> None:
        """So that a server that misleads the probe can't cause a timeout."""
        if len(self._missing) == self._total - len(self.found) <= _THREADS:
            for peer in tuple(self._missing):
                self._ask(peer, doubt=True)
            grace = Deadline(_LAST_LOOK)
            while self._asked and not grace.expired:
                self._receive(grace.clip(1))
