"""The leader's record of the pods that have checked in."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from lwsboot.agent.connections.server import Connection
from lwsboot.agent.roll_call.messages import CheckIn, ConnectivityReport
from lwsboot.core.base.parsing import is_dns_label, is_ip
from lwsboot.core.base.wording import quoted
from lwsboot.core.model.fingerprint import Fingerprint
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.roll_call import PORTS
from lwsboot.core.roll_call.comparison import Participant
from lwsboot.core.roll_call.fingerprint import MAX_SETTINGS, SIZE

MAX_ADDRESSES = 16
_MAX_EXTRA_REGISTRATIONS = 64  # This many are allowed beyond one for each rank.


class Registration:
    """One pod that has checked in."""

    __slots__ = ("check_in", "clock_ahead", "connection", "last_message_at", "registered_at", "report")

    def __init__(self, connection: Connection, check_in: CheckIn, now: float, clock_ahead: float) -> None:
        self.connection = connection
        self.check_in = check_in
        self.clock_ahead = clock_ahead  # The seconds by which the pod's clock is ahead of the leader's.
        self.registered_at = now
        self.last_message_at = now
        self.report: ConnectivityReport | None = None

    @property
    def participant(self) -> Participant:
        """The pod in the form that the comparison takes."""
        check_in = self.check_in
        return Participant(check_in.name, check_in.rank, check_in.routes[0].address, check_in.terms)


def is_roll_call_port(port: int, pod: Member, first_port: int) -> bool:
    """Returns whether the pod may serve the roll call on this port. No message can make a pod connect to another."""
    return port - pod.port_offset in range(first_port, first_port + PORTS)


class Registry:
    """The registrations, indexed in three ways. Several pods may claim one rank, and the latest is then listed last."""

    def __init__(self, group: Group, first_port: int) -> None:
        self.by_connection: dict[Connection, Registration] = {}
        self.by_rank: dict[int, list[Registration]] = {}  # It leaves out ranks beyond the group's size.
        self.by_identity: dict[str, Registration] = {}
        self._group = group
        self._first_port = first_port
        self._last_fingerprint: Fingerprint | None = None

    @property
    def is_full(self) -> bool:
        """Whether every rank has checked in."""
        return len(self.by_rank) == self._group.size

    @property
    def _extra_count(self) -> int:
        return len(self.by_connection) - len(self.by_rank)

    def missing(self, limit: int) -> list[Member]:
        """Returns the first `limit` pods that haven't checked in."""
        absent = (pod for rank, pod in enumerate(self._group.members) if rank not in self.by_rank)
        return list(islice(absent, limit))

    def duplicate_ranks(self) -> Iterator[list[Registration]]:
        """Yields the registrations of each rank that has more than one."""
        if self._extra_count > 0:
            yield from (same_rank for same_rank in self.by_rank.values() if len(same_rank) > 1)

    def reason_to_reject(self, check_in: CheckIn) -> str | None:
        """Returns why the check-in can't be accepted, in words that complete "it ...", or None if it can."""
        group = self._group
        if check_in.leader != group.leader.name:
            return f"is {quoted(check_in.name)}, and looks for another leader, {quoted(check_in.leader)}"
        is_beyond_group = check_in.rank >= group.size
        # A pod that was made for a larger group is accepted, so that the comparison can name it.
        if is_beyond_group and check_in.terms.essentials.get(SIZE) in (None, str(group.size)):
            return f"claims rank {check_in.rank} in a group of {group.size}"
        if not _is_well_formed(check_in) or not self._has_valid_port(check_in):
            return "sent an invalid check-in"
        is_extra = is_beyond_group or check_in.rank in self.by_rank
        if is_extra and self._extra_count >= _MAX_EXTRA_REGISTRATIONS:
            return f"claims rank {check_in.rank}, and too many other pods already claim a rank that isn't free"
        return None

    def _has_valid_port(self, check_in: CheckIn) -> bool:
        if check_in.rank >= self._group.size:  # It is not in the ring, so nobody connects to it.
            return True
        return is_roll_call_port(check_in.port, self._group.members[check_in.rank], self._first_port)

    def add(self, registration: Registration) -> None:
        """Records the registration, and trims its check-in to save memory."""
        check_in = registration.check_in
        registration.check_in = check_in._replace(terms=self._deduplicated(check_in.terms), leader="")
        self.by_connection[registration.connection] = registration
        self.by_identity[check_in.identity] = registration
        if check_in.rank < self._group.size:
            self.by_rank.setdefault(check_in.rank, []).append(registration)

    def remove(self, registration: Registration) -> None:
        """Drops the registration from all three indexes."""
        del self.by_connection[registration.connection]
        del self.by_identity[registration.check_in.identity]
        rank = registration.check_in.rank
        if rank in self.by_rank:
            self.by_rank[rank].remove(registration)
            if not self.by_rank[rank]:
                del self.by_rank[rank]

    def _deduplicated(self, fingerprint: Fingerprint) -> Fingerprint:
        """Pods agree in nearly everything, so one copy of each text keeps a large group small."""
        if not self._last_fingerprint or fingerprint != self._last_fingerprint:
            settings = {_interned(name): _interned(value) for name, value in fingerprint.settings.items()}
            self._last_fingerprint = fingerprint._replace(settings=settings)
        return self._last_fingerprint


def _is_well_formed(check_in: CheckIn) -> bool:
    fingerprint = check_in.terms
    value_count = len(fingerprint.essentials) + len(fingerprint.traits) + len(fingerprint.settings)
    if not is_dns_label(check_in.name) or not 1 <= len(check_in.routes) <= 3:
        return False
    if max(len(check_in.addresses), len(check_in.dials)) > MAX_ADDRESSES or value_count > MAX_SETTINGS + 50:
        return False
    # Only a library's route may lack an address.
    addresses = {*check_in.addresses, check_in.routes[0].address}
    addresses.update(route.address for route in check_in.routes if route.address)
    return all(map(is_ip, addresses))


@lru_cache(maxsize=1024)
def _interned(text: Any) -> Any:
    """Returns an earlier copy of the same text, if a recent one is cached."""
    return text
