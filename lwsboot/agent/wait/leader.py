"""A worker's further checks on its leader: that the address is the current one, and that its port is open."""

import os
import socket

from lwsboot.agent import late_values
from lwsboot.agent.dns import replaced_pods
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.wait.address import AddressWait
from lwsboot.agent.wait.leader_search import LeaderSearch
from lwsboot.core.model.group import LeaderAddress, StaleAddress
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import Deadline

_API_GRACE = 0.5  # All that a slow API can add to a start that gives no cause for doubt.
_API_PATIENCE = 3.0


class LeaderWait(AddressWait):
    def __init__(self, launch: Launch, resolver: Resolver, deadline: Deadline, may_readdress: bool) -> None:
        """With `may_readdress`, the workload needs no name, so an address will do that DNS doesn't give yet."""
        super().__init__(launch.group.leader, resolver, deadline)
        self.port = launch.wait_port
        self.confirmed: LeaderAddress | None = None
        self._search = LeaderSearch(launch, resolver, deadline)
        self._launch, self._may_readdress = launch, may_readdress

    def _try(self) -> tuple[str, ...]:
        self.confirmed = None
        addresses = super()._try()
        if self.confirmed:
            addresses = (self.confirmed.address,)
        if self.port:
            self._connect(addresses, self.port)
        return addresses

    def _objection_to(self, addresses: tuple[str, ...], age: int | None) -> StaleAddress | None:
        is_cached = (age or 0) > replaced_pods.YOUNG
        patience = max(_API_GRACE, _API_PATIENCE) if is_cached or self._search.pod else _API_GRACE
        if not self._search.pod and (known := self._known_objection(addresses, age)):
            return known
        finding = self._search.find(addresses, patience, replaced_pods.YOUNG, lambda: self._is_in_doubt(addresses, age))
        if finding.newest_in_dns:
            self._keep_objection(addresses, finding.objection)
        if finding.confirmed and not finding.objection:
            self.confirmed = LeaderAddress(next(each for each in addresses if each in finding.confirmed))
        elif finding.confirmed and finding.objection and self._may_readdress:
            self.confirmed = LeaderAddress(finding.confirmed[0], finding.objection.reason)
        if self.confirmed:
            return None
        predates_this_pod = (age or 0) > self._deadline.elapsed + replaced_pods.YOUNG
        if (
            predates_this_pod
            and not finding.objection
            and late_values.needs_leaders_address(self._launch, addresses[0])
        ):
            return StaleAddress(
                f"the workload needs its address, and DNS cached {addresses[0]} before this pod started"
            )
        return finding.objection

    def _connect(self, addresses: tuple[str, ...], port: int) -> None:
        for address in addresses:
            try:
                socket.create_connection((address, port), timeout=1).close()
                return
            except OSError as error:
                problem = f"port {port} at {address}: {os.strerror(error.errno) if error.errno else 'no reply'}"
        raise self._not_yet("port-closed", problem)
