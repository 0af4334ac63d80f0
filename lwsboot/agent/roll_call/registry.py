"""Who has checked in with the leader."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from lwsboot.agent.roll_call.messages import Checked, CheckIn
from lwsboot.agent.roll_call.server import Connection
from lwsboot.core.base.parsing import is_dns_label, is_ip
from lwsboot.core.base.wording import quoted
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.roll_call import PORTS, Fingerprint
from lwsboot.core.roll_call.comparison import Participant
from lwsboot.core.roll_call.fingerprint import MOST_SETTINGS

MOST_ADDRESSES = 16
_MOST_EXTRA = 64  # Seats beyond one for each rank.


class Registration:
    __slots__ = ("card", "clock_ahead", "heard_at", "line", "report", "seated_at")

    def __init__(self, line: Connection, card: CheckIn, now: float, clock_ahead: float) -> None:
        self.line, self.card, self.clock_ahead = line, card, clock_ahead
        self.seated_at = self.heard_at = now
        self.report: Checked | None = None

    @property
    def participant(self) -> Participant:
        return Participant(self.card.name, self.card.rank, self.card.routes[0].address, self.card.terms)


def is_door_port(port: int, pod: Member | None, first_port: int) -> bool:
    """Nobody can make a pod dial another port."""
    return port - (pod.port_offset if pod else 0) in range(first_port, first_port + PORTS)


class Registry:
    def __init__(self, group: Group, first_port: int) -> None:
        self.by_line: dict[Connection, Registration] = {}
        self.by_rank: dict[int, list[Registration]] = {}  # Of the group's own ranks.
        self.by_identity: dict[str, Registration] = {}
        self._group, self._first_port = group, first_port
        self._last_terms: Fingerprint | None = None

    @property
    def is_full(self) -> bool:
        return len(self.by_rank) == self._group.size

    def missing(self, most: int) -> list[Member]:
        return list(islice((each for rank, each in enumerate(self._group.members) if rank not in self.by_rank), most))

    def contested(self) -> Iterator[list[Registration]]:
        has_extra = len(self.by_line) > len(self.by_rank)
        return (seats for seats in (self.by_rank.values() if has_extra else ()) if seats[1:])

    def objection_to(self, card: CheckIn) -> str | None:
        group, terms = self._group, card.terms
        if card.leader != group.leader.name:
            return f"is {quoted(card.name)}, and looks for another leader, {quoted(card.leader)}"
        is_of_a_larger_group = card.rank >= group.size and terms.essentials.get("size") not in (None, str(group.size))
        if card.rank >= group.size and not is_of_a_larger_group:
            return f"claims rank {card.rank} in a group of {group.size}"
        addresses = {*card.addresses, *(route.address for route in card.routes[:1])}
        addresses.update(route.address for route in card.routes if route.address)
        is_sound = (
            is_dns_label(card.name)
            and 1 <= len(card.routes) <= 3
            and max(len(card.addresses), len(card.dials)) <= MOST_ADDRESSES
            and len(terms.essentials) + len(terms.traits) + len(terms.settings) <= MOST_SETTINGS + 50
            and all(map(is_ip, addresses))
            and (is_of_a_larger_group or is_door_port(card.port, group.members[card.rank], self._first_port))
        )
        if not is_sound:
            return "sent a check-in that makes no sense"
        is_extra = is_of_a_larger_group or card.rank in self.by_rank
        if is_extra and len(self.by_line) - len(self.by_rank) >= _MOST_EXTRA:
            return f"claims rank {card.rank}, and too many others have no place already"
        return None

    def add(self, seat: Registration) -> None:
        seat.card = seat.card._replace(terms=self._shared(seat.card.terms), leader="")
        self.by_line[seat.line] = self.by_identity[seat.card.identity] = seat
        if seat.card.rank < self._group.size:
            self.by_rank.setdefault(seat.card.rank, []).append(seat)

    def remove(self, seat: Registration) -> None:
        del self.by_line[seat.line], self.by_identity[seat.card.identity]
        if (holders := self.by_rank.get(seat.card.rank)) is not None:
            holders.remove(seat)
            if not holders:
                del self.by_rank[seat.card.rank]

    def _shared(self, terms: Fingerprint) -> Fingerprint:
        """Pods agree in nearly everything, so one copy of each text keeps a large group small."""
        if terms != self._last_terms or not self._last_terms:
            settings = {_same(name): value and _same(value) for name, value in terms.settings.items()}
            self._last_terms = terms._replace(settings=settings)
        return self._last_terms


@lru_cache(maxsize=1024)
def _same(text: str) -> str:
    return text
