"""Waits until every name resolves, at a query rate that doesn't grow with the group.

The wait can't end before any one missing peer appears, so one is watched closely. The rest are looked up in turn under
a budget that only misses use up, so peers that exist are found at full speed.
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

_MAX_THREADS = 16
_MAX_BUDGET = 16.0
_STUCK_AFTER = 1.0  # A lookup of the watched peer that takes longer than this is started again.
_CURRENT_FOR = 1.0  # An address that was found at most this long ago needs no second lookup.
_FINAL_LOOKUP_TIMEOUT = 0.5


def poll_interval(elapsed: float) -> float:
    """Returns the seconds between two lookups of one name, for a wait of this age."""
    if elapsed < 30:
        return existence.SLOT_SECONDS
    if elapsed < 600:
        return 0.4
    return 1.0


def next_poll_at(first_missed_at: float, now: float) -> float:
    """Returns when to look up a missing name again.

    Without the existence probe, the first miss leaves a denial in the cache for a whole number of seconds. The polls
    are timed from that miss, so that one of them comes as the denial expires.
    """
    interval = poll_interval(now)
    since_last_poll = (now - first_missed_at) % interval
    return now - since_last_poll + interval


class NameWait:
    """One wait for a set of names. The lookups run in a small pool of daemon threads."""

    def __init__(self, peers: Iterable[Member], resolver: Resolver, deadline: Deadline) -> None:
        self.resolved: dict[str, tuple[str, ...]] = {}
        self.missed_at: dict[str, float] = {}  # The time at which each name was last seen not to exist.
        self._peers = tuple(peers)
        self._resolver = resolver
        self._deadline = deadline
        self._resolved_at: dict[str, float] = {}
        self._missing: dict[Member, float] = {}  # The peers that have no address, with the time of their first miss.
        self._delayed_at = -inf
        self._has_rechecked = False
        self._dns_down = False
        self._answered_at = deadline.elapsed

        self._queue = deque((0.0, peer) for peer in self._peers)  # Each peer comes with the time at which it is due.
        self._watched: Member | None = None
        self._watch_at = 0.0
        self._budget = _MAX_BUDGET
        self._budget_at = deadline.elapsed

        self._requests: SimpleQueue[tuple[Member, bool] | None] = SimpleQueue()  # None ends a thread.
        self._answers: SimpleQueue[tuple[Member, LookupResult]] = SimpleQueue()
        self._in_flight: list[Member] = []
        self._thread_count = 0

    @property
    def _unresolved_count(self) -> int:
        return len(self._peers) - len(self.resolved)

    def run(self, progress: Progress) -> bool:
        """Returns True once every name resolves, and False at the deadline."""
        while self._unresolved_count and not self._deadline.expired:
            self._start_due_lookups(self._deadline.elapsed)
            self._receive_answer(self._deadline.clip(self._receive_timeout()))
            if self._unresolved_count:
                progress.update(self.status)
            elif not self._deadline.expired:
                self._recheck_early_results()
        if self._unresolved_count:
            self._final_lookups()
        for _ in range(self._thread_count):
            self._requests.put(None)
        return not self._unresolved_count

    def status(self) -> WaitState:
        """Returns the state of the wait, with the first few peers that are missing or being looked up."""
        peers = tuple(islice(self._missing or dict.fromkeys(self._in_flight), 10))
        unresolved = self._unresolved_count
        return WaitState(self._state(), peers, total=unresolved, unasked=unresolved - len(self._missing))

    def _state(self) -> State:
        is_dns_silent = self._in_flight and self._deadline.elapsed - self._answered_at > 2 * _STUCK_AFTER
        if self._dns_down or is_dns_silent:
            return "dns-down"
        if self._missing:
            return "absent"
        return "resolving"

    def _receive_timeout(self) -> float:
        if not self._watched:
            return 0.1
        until_watch = self._watch_at - self._deadline.elapsed
        return min(max(until_watch, 0.005), 0.1)

    def _recheck_early_results(self) -> None:
        """Queues the peers again that were found before another one delayed the wait. They may have moved or gone."""
        cutoff = min(self._delayed_at, self._deadline.elapsed - _CURRENT_FOR)
        for peer in self._peers:
            if self._resolved_at[peer.name] < cutoff:
                del self.resolved[peer.name]
                self._queue.appendleft((0.0, peer))
                self._budget = _MAX_BUDGET
                self._has_rechecked = True

    def _start_due_lookups(self, now: float) -> None:
        if self._watched and now >= self._watch_at and len(self._in_flight) < _MAX_THREADS:
            self._start_lookup(self._watched)
            self._watch_at = now + _STUCK_AFTER
        earned = (now - self._budget_at) / (2 * poll_interval(now))
        self._budget = min(_MAX_BUDGET, self._budget + earned)
        self._budget_at = now
        # One thread is kept free for the watched peer.
        while self._queue and self._budget >= 1 and len(self._in_flight) < _MAX_THREADS - 1:
            due_at, peer = self._queue[0]
            if due_at > now:
                break
            self._queue.popleft()
            if peer.name not in self.resolved:
                self._budget -= 1
                self._start_lookup(peer)

    def _start_lookup(self, peer: Member, cross_check: bool = False) -> None:
        self._in_flight.append(peer)
        if self._thread_count < len(self._in_flight):
            self._thread_count += 1
            threading.Thread(target=self._serve_requests, daemon=True).start()
        self._requests.put((peer, cross_check))

    def _serve_requests(self) -> None:
        while request := self._requests.get():
            peer, cross_check = request
            self._answers.put((peer, self._resolver.look_up(peer, cross_check)))

    def _receive_answer(self, timeout: float) -> None:
        try:
            peer, answer = self._answers.get(timeout=timeout)
        except Empty:
            return
        now = self._deadline.elapsed
        self._in_flight.remove(peer)
        self._dns_down = answer.dns_down
        self._answered_at = now
        if answer.addresses:
            self._on_hit(peer, answer.addresses, now)
        elif peer.name not in self.resolved:
            self._on_miss(peer, answer.dns_down, now)

    def _on_hit(self, peer: Member, addresses: tuple[str, ...], now: float) -> None:
        self.resolved[peer.name] = addresses
        self._resolved_at[peer.name] = now
        self._missing.pop(peer, None)
        self._budget += 1.25  # This is a little more than it cost, so the rate rises while peers are arriving.
        if peer == self._watched:
            self._watched = next(iter(self._missing), None)
            self._watch_at = now

    def _on_miss(self, peer: Member, dns_down: bool, now: float) -> None:
        first_missed_at = self._missing.setdefault(peer, now)
        if not dns_down:
            self.missed_at[peer.name] = now
        if not (dns_down and self._has_rechecked):  # Otherwise flapping DNS would cause rechecks without end.
            self._delayed_at = now
        due_at = next_poll_at(first_missed_at, now)
        if self._watched in (None, peer):
            self._watched = peer
            self._watch_at = due_at
        else:
            self._queue.append((due_at, peer))

    def _final_lookups(self) -> None:
        """Cross-checks the last few missing names, so that a server that misleads the probe can't cause a timeout."""
        if len(self._missing) != self._unresolved_count or len(self._missing) > _MAX_THREADS:
            return
        for peer in tuple(self._missing):
            self._start_lookup(peer, cross_check=True)
        deadline = Deadline(_FINAL_LOOKUP_TIMEOUT)
        while self._in_flight and not deadline.expired:
            self._receive_answer(deadline.clip(1))
