"""The last step for a peer whose name resolves: waits for an address that is current, and not only cached."""

import time
from math import inf

from lwsboot.agent.dns import replaced_pods, uncached
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.wait.names import poll_interval
from lwsboot.agent.wait.progress import Progress
from lwsboot.agent.wait.state import State, WaitState, unresolved_state
from lwsboot.core.model.group import Member, StaleAddress
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall, Deadline

_LONGEST_TTL = 60.0
_LAST_ATTEMPT_TIMEOUT = 1.0  # An attempt that is under way at the deadline gets this much more time.


class NotYetError(Exception):
    """One attempt has failed, and the wait goes on."""


class AddressWait:
    """The wait for one peer's current address."""

    def __init__(self, peer: Member, resolver: Resolver, deadline: Deadline) -> None:
        self.delayed_by: set[State] = set()  # The states in which the last run had to wait.
        self._peer = peer
        self._resolver = resolver
        self._deadline = deadline
        self._status = WaitState("resolving", (peer,))
        self._missed_at = -inf
        self._last_check: dict[tuple[str, ...], StaleAddress | None] = {}  # Its result, by the addresses checked.
        self._stale_since = inf
        self._accepts_stale = False

    def run(self, progress: Progress, missed_at: float = -inf) -> tuple[str, ...]:
        """Returns the peer's addresses. Raises WaitTimeoutError at the deadline.

        `missed_at` is when the name was last seen not to exist. If one run has waited out an address that looks stale,
        a second run doesn't do so again.
        """
        self.delayed_by = set()
        self._missed_at = max(self._missed_at, missed_at)
        attempts = BackgroundCall(self._keep_trying)
        while not attempts.finishes_within(self._deadline.clip(0.25)) and not self._deadline.expired:
            progress.update(lambda: self._status)
        addresses = attempts.result(_LAST_ATTEMPT_TIMEOUT)
        if not addresses:
            raise progress.timed_out(self._status)
        return addresses

    def _keep_trying(self) -> tuple[str, ...]:
        while True:
            try:
                return self._attempt()
            except NotYetError:
                if self._deadline.expired:
                    return ()
                time.sleep(self._deadline.clip(poll_interval(self._deadline.elapsed)))

    def _not_yet(self, state: State, detail: str = "", advice: str = "") -> NotYetError:
        """Records why this attempt fails, and returns the error to raise."""
        self._status = WaitState(state, (self._peer,), detail=detail, advice=advice)
        self.delayed_by.add(state)
        return NotYetError()

    def _attempt(self) -> tuple[str, ...]:
        """Returns the peer's current addresses, or raises NotYetError."""
        age = self._resolver.age_of(self._peer.address)  # This comes first, so that the answer is at least as new.
        answer = self._resolver.look_up(self._peer)  # Every attempt looks it up, as a recreated pod has a new address.
        if not answer.addresses:
            if not answer.dns_down:
                self._missed_at = self._deadline.elapsed
            raise self._not_yet(unresolved_state(answer.dns_down))
        stale = None
        if not self._accepts_stale and self._resolver.is_in_dns(self._peer.address):  # /etc/hosts is the user's choice.
            stale = self._check_staleness(answer.addresses, age)
        if not stale or stale.lasts:
            self._stale_since = inf
        else:
            self._stale_since = min(self._stale_since, self._deadline.elapsed)
        if stale:
            self._delay_or_accept(stale)
        return answer.addresses

    def _delay_or_accept(self, stale: StaleAddress) -> None:
        """Raises NotYetError, unless the address has looked stale for longer than any cache would keep it."""
        if self._deadline.elapsed - self._stale_since <= _LONGEST_TTL:
            raise self._not_yet("stale", stale.reason, stale.advice)
        self._accepts_stale = True
        log.warning("stale-leader", f"going on after {_LONGEST_TTL:g}s with {self._peer.host}, although {stale.reason}")

    def _check_staleness(self, addresses: tuple[str, ...], age: int | None) -> StaleAddress | None:
        """Returns why the addresses, which DNS has cached for `age` seconds, are stale. It is None if they aren't."""
        if known := self._known_staleness(addresses, age):
            return known
        if not self._may_be_stale(addresses, age):
            return None
        newest = uncached.newest_answer(self._resolver, self._peer, replaced_pods.FRESH_SECONDS)
        stale = replaced_pods.staleness(addresses, newest)
        self._last_check = {addresses: stale}
        return stale

    def _may_be_stale(self, addresses: tuple[str, ...], age: int | None) -> bool:
        return replaced_pods.may_be_stale(self._peer, addresses, age, self._deadline.elapsed - self._missed_at)

    def _known_staleness(self, addresses: tuple[str, ...], age: int | None) -> StaleAddress | None:
        """A result from DNS is valid until the cache renews the answer, so it needs no further queries."""
        if age is None or age <= replaced_pods.FRESH_SECONDS:
            return None
        return self._last_check.get(addresses)
