"""A worker's further checks on its leader: that the address is the current one, and that its port is open."""

import socket

from lwsboot.agent import late_values, sockets
from lwsboot.agent.dns.replaced_pods import FRESH_SECONDS
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.wait.address import AddressWait
from lwsboot.agent.wait.leader_search import LeaderSearch, LeaderSearchResult
from lwsboot.core.model.group import LeaderAddress, StaleAddress
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import Deadline

_API_GRACE = 0.5  # A slow API adds at most this much to a start that gives no cause for doubt.
_API_TIMEOUT = 3.0


class LeaderWait(AddressWait):
    """The wait for the leader's current address, which asks the API too where it can."""

    def __init__(self, launch: Launch, resolver: Resolver, deadline: Deadline, may_readdress: bool) -> None:
        """With `may_readdress`, the workload needs no name, so an address will do that DNS doesn't give yet."""
        super().__init__(launch.group.leader, resolver, deadline)
        self.port = launch.wait_port
        self.confirmed: LeaderAddress | None = None
        self._search = LeaderSearch(launch, resolver, deadline)
        self._launch = launch
        self._may_readdress = may_readdress

    def _attempt(self) -> tuple[str, ...]:
        self.confirmed = None
        addresses = super()._attempt()
        if self.confirmed:
            addresses = (self.confirmed.address,)
        if self.port:
            self._require_open_port(addresses, self.port)
        return addresses

    def _check_staleness(self, addresses: tuple[str, ...], age: int | None) -> StaleAddress | None:
        if not self._search.pod and (known := self._known_staleness(addresses, age)):
            return known
        cached_for = age or 0
        api_timeout = _API_GRACE
        if cached_for > FRESH_SECONDS or self._search.pod:
            api_timeout = max(_API_GRACE, _API_TIMEOUT)
        result = self._search.find(addresses, api_timeout, FRESH_SECONDS, lambda: self._may_be_stale(addresses, age))
        if result.newest_in_dns:
            self._last_check = {addresses: result.stale}
        self.confirmed = self._confirmed_address(addresses, result)
        if self.confirmed:
            return None
        if result.stale:
            return result.stale
        predates_this_pod = cached_for > self._deadline.elapsed + FRESH_SECONDS
        if predates_this_pod and late_values.needs_leaders_address(self._launch, addresses[0]):
            reason = f"the workload needs its address, and DNS cached {addresses[0]} before this pod started"
            return StaleAddress(reason)
        return None

    def _confirmed_address(self, in_dns: tuple[str, ...], result: LeaderSearchResult) -> LeaderAddress | None:
        if not result.confirmed:
            return None
        if not result.stale:
            return LeaderAddress(next(address for address in in_dns if address in result.confirmed))
        if self._may_readdress:
            return LeaderAddress(result.confirmed[0], result.stale.reason)
        return None

    def _require_open_port(self, addresses: tuple[str, ...], port: int) -> None:
        for address in addresses:
            try:
                socket.create_connection((address, port), timeout=1).close()
                return
            except OSError as error:
                problem = f"port {port} at {address}: {sockets.describe_error(error)}"
        raise self._not_yet("port-closed", problem)
