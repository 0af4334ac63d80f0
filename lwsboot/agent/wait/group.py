"""The whole wait of one pod: first the names, then that the addresses behind them are current."""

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

_MOST_PEERS_CHECKED = 64  # Beyond this, only the leader's address is checked.


class GroupWait:
    def __init__(self, launch: Launch, deadline: Deadline, may_readdress: bool = False) -> None:
        """`may_readdress` is for a caller that will give the workload a confirmed address in place of the name."""
        group = launch.group
        self._launch, self._deadline = launch, deadline
        self._progress = Progress(launch, deadline)
        self.resolver = Resolver(launch)
        self.names = NameWait(launch.awaited, self.resolver, deadline)

        self._checks = {
            peer.name: AddressWait(peer, self.resolver, deadline)
            for peer in (launch.awaited if len(launch.awaited) <= _MOST_PEERS_CHECKED else ())
            if peer not in (group.me, group.leader)
        }
        self._leader: LeaderWait | None = None
        if group.rank and (group.leader in launch.awaited or launch.wait_port):
            self._leader = LeaderWait(launch, self.resolver, deadline, may_readdress and launch.needs_no_names)
            self._checks[group.leader.name] = self._leader

    @property
    def confirmed_leader(self) -> LeaderAddress | None:
        return self._leader.confirmed if self._leader else None

    def run(self, leaders_port: int | None = None) -> dict[str, str]:
        """The address of each awaited pod, by its name."""
        if self._leader:
            self._leader.port = leaders_port
        excused: set[State] = set()
        while True:
            if not self.names.run(self._progress):
                raise self._progress.timed_out(self.names.status())
            found = dict(self.names.found)
            for name, check in self._checks.items():
                found[name] = check.run(self._progress, self.names.missed_at.get(name, -inf))
            if len(found) == 1 or all(check.held_up_by <= excused for check in self._checks.values()):
                return {name: addresses[0] for name, addresses in found.items()}
            excused = {"dns-down"}  # From now on, or flapping DNS would keep the wait going round.
            # The others may have moved meanwhile.
            self.names = NameWait(self._launch.awaited, self.resolver, self._deadline)
