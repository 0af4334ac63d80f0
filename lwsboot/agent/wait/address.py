"""The last step for one peer whose name resolves: an address that is true now, and not only cached."""

import time
from math import inf

from lwsboot.agent.dns import replaced_pods, uncached
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.wait.names import poll_interval
from lwsboot.agent.wait.progress import Progress
from lwsboot.agent.wait.state import State, WaitState
from lwsboot.core.model.group import Member, StaleAddress
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall, Deadline

_LONGEST_TTL = 60.0
_LAST_CHANCE = 1.0  # For a try that is under way at the deadline.


class NotYetError(Exception):
    pass


class AddressWait:
    def __init__(self, peer: Member, resolver: Resolver, deadline: Deadline) -> None:
        self.held_up_by: set[State] = set()  # The states that it had to wait in.
        self._peer, self._resolver, self._deadline = peer, resolver, deadline
        self._missed_at = -inf
        self._last_objection: dict[tuple[str, ...], StaleAddress | None] = {}  # By the addresses that it was to.
        self._status = WaitState("resolving", (peer,))
        self._disputed_since = inf
        self._overruled = False

    def run(self, progress: Progress, missed_at: float = -inf) -> tuple[str, ...]:
        """`missed_at` is when the name was last seen not to exist. A second run doesn't wait out the same doubt."""
        self.held_up_by, self._missed_at = set(), max(self._missed_at, missed_at)
        attempts = BackgroundCall(self._keep_trying)
        while not attempts.finishes_within(self._deadline.clip(0.25)) and not self._deadline.expired:
            progress.update(lambda: self._status)
        addresses = attempts.result(_LAST_CHANCE)
        if not addresses:
            raise progress.timed_out(self._status)
        return addresses

    def _keep_trying(self) -> tuple[str, ...]:
        while True:
            try:
                return self._try()
            except NotYetError:
                if self._deadline.expired:
                    return ()
                time.sleep(self._deadline.clip(poll_interval(self._deadline.elapsed)))

    def _not_yet(self, state: State, detail: str = "", advice: str = "") -> NotYetError:
        self._status = WaitState(state, (self._peer,), detail=detail, advice=advice)
        self.held_up_by.add(state)
        return NotYetError()

    def _try(self) -> tuple[str, ...]:
        age = self._resolver.age_of(self._peer.address)  # First, so that the answer is at least as new.
        answer = self._resolver.look_up(self._peer)  # Every time: a recreated pod has a new address.
        if not answer.addresses:
            self._missed_at = self._missed_at if answer.dns_down else self._deadline.elapsed
            raise self._not_yet("dns-down" if answer.dns_down else "absent")
        is_settled = self._overruled or not self._resolver.is_in_dns(self._peer.address)  # /etc/hosts is the user's.
        objection = None if is_settled else self._objection_to(answer.addresses, age)
        if not objection or objection.lasts:
            self._disputed_since = inf
        else:
            self._disputed_since = min(self._disputed_since, self._deadline.elapsed)
        if objection and self._deadline.elapsed - self._disputed_since > _LONGEST_TTL:
            self._overruled = True
            log.warning(
                "stale-leader", f"going on after {_LONGEST_TTL:g}s with {self._peer.host}, although {objection.reason}"
            )
        elif objection:
            raise self._not_yet("stale", objection.reason, objection.advice)
        return answer.addresses

    def _objection_to(self, addresses: tuple[str, ...], age: int | None) -> StaleAddress | None:
        if known := self._known_objection(addresses, age):
            return known
        if not self._is_in_doubt(addresses, age):
            return None
        objection = replaced_pods.objection(
            addresses, uncached.newest_answer(self._resolver, self._peer, replaced_pods.YOUNG)
        )
        self._keep_objection(addresses, objection)
        return objection

    def _is_in_doubt(self, addresses: tuple[str, ...], age: int | None) -> bool:
        return replaced_pods.is_in_doubt(self._peer, addresses, age, self._deadline.elapsed - self._missed_at)

    def _keep_objection(self, addresses: tuple[str, ...], objection: StaleAddress | None) -> None:
        self._last_objection = {addresses: objection}

    def _known_objection(self, addresses: tuple[str, ...], age: int | None) -> StaleAddress | None:
        """An objection from DNS holds until the cache renews the answer, so it needs no further queries."""
        if age is None or age <= replaced_pods.YOUNG:
            return None
        return self._last_objection.get(addresses)
