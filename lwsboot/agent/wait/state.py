"""Where a wait stands."""

from typing import Literal, NamedTuple

from lwsboot.core.base.wording import some_of
from lwsboot.core.model.group import Member

State = Literal["resolving", "absent", "dns-down", "stale", "port-closed", "port-in-use", "no-roll-call", "joining"]
_WORDS = {
    "resolving": "being looked up",
    "absent": "not in DNS yet",
    "dns-down": "DNS is not answering",
}


class WaitState(NamedTuple):
    state: State
    peers: tuple[Member, ...]  # The first few that are awaited.
    total: int = 1
    unasked: int = 0
    detail: str = ""
    advice: str = ""  # For the diagnosis, where the wait itself knows the remedy.
    guess: str = ""  # Likewise, for when the API says nothing better.

    def describe(self) -> str:
        names = [peer.name for peer in self.peers[:1]] + [peer.host for peer in self.peers[1:]]
        known = self.total - self.unasked if self.state == "absent" else self.total
        unasked = f"; {self.unasked} more not asked for yet" if known < self.total else ""
        return (
            f"{some_of(names, known) if names else f'{self.total} pods'} ({self.detail or _WORDS[self.state]}){unasked}"
        )
