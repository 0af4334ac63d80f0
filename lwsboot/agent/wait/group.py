"""The whole wait of one pod: first for the names, and then until the addresses behind them are current."""

from math import inf

from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.wait.address import AddressWait
from lwsboot.agent.wait.leader import LeaderWait
from lwsboot.agent.wait.names import NameWait
from lwsboot.agent.wait.progress import Progress
from lwsboot.agent.wait.state import State
from lwsboot.core.model.group import LeaderAddress
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import Deadline

_MAX_PEERS_CHECKED = 64  # Beyond this, only the leader's address is checked.


class GroupWait:
    """The wait for all the peers that this pod needs."""

    def __init__(self, launch: Launch, deadline: Deadline, may_readdress: bool = False) -> None:
        """`may_readdress` is for a caller that will give the workload a confirmed address in place of the name."""
        group = launch.group
        self._launch = launch
        self._deadline = deadline
        self._progress = Progress(launch, deadline)
        self.resolver = Resolver(launch)
        self.names = NameWait(launch.awaited, self.resolver, deadline)

        self._address_waits: dict[str, AddressWait] = {}
        if len(launch.awaited) <= _MAX_PEERS_CHECKED:
            for peer in launch.awaited:
                if peer not in (group.me, group.leader):
                    self._address_waits[peer.name] = AddressWait(peer, self.resolver, deadline)
        self._leader_wait: LeaderWait | None = None
        if group.rank and (group.leader in launch.awaited or launch.wait_port):
            self._leader_wait = LeaderWait(launch, self.resolver, deadline, may_readdress and launch.needs_no_names)
            self._address_waits[group.leader.name] = self._leader_wait

    @property
    def confirmed_leader(self) -> LeaderAddress | None:
        """The leader's address, if the API has confirmed it."""
        if not self._leader_wait:
            return None
        return self._leader_wait.confirmed

    def run(self, leader_port: int | None = None) -> dict[str, str]:
        """Returns the address of each awaited pod, by its name. Raises WaitTimeoutError at the deadline."""
        if self._leader_wait:
            self._leader_wait.port = leader_port
        tolerated_delays: set[State] = set()
        while True:
            resolved = self._wait_once()
            was_delayed = any(wait.delayed_by - tolerated_delays for wait in self._address_waits.values())
            if len(resolved) == 1 or not was_delayed:
                return {name: addresses[0] for name, addresses in resolved.items()}
            # The other pods may have moved during the delay, so the wait starts over. It does so only once for an
            # outage, or flapping DNS would never let it end.
            tolerated_delays = {"dns-down"}
            self.names = NameWait(self._launch.awaited, self.resolver, self._deadline)

    def _wait_once(self) -> dict[str, tuple[str, ...]]:
        if not self.names.run(self._progress):
            raise self._progress.timed_out(self.names.status())
        resolved = dict(self.names.resolved)
        for name, wait in self._address_waits.items():
            resolved[name] = wait.run(self._progress, self.names.missed_at.get(name, -inf))
        return resolved
