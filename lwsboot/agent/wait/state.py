"""The state of a wait, as the progress log and the diagnosis get it."""

from typing import Literal, NamedTuple

from lwsboot.core.base.wording import some_of
from lwsboot.core.model.group import Member

State = Literal["resolving", "absent", "dns-down", "stale", "port-closed", "port-in-use", "no-roll-call", "joining"]
_DEFAULT_DETAILS = {
    "resolving": "being looked up",
    "absent": "not in DNS yet",
    "dns-down": "DNS is not answering",
}


def unresolved_state(dns_down: bool) -> State:
    """Returns the state of a wait for a name whose lookup gave no address."""
    if dns_down:
        return "dns-down"
    return "absent"


class WaitState(NamedTuple):
    """The pods that a wait is for at this moment, and why."""

    state: State
    peers: tuple[Member, ...]  # Only the first few awaited pods are listed.
    total: int = 1
    unasked: int = 0  # This many of `total` haven't been looked up yet.
    detail: str = ""
    advice: str = ""  # The diagnosis gives this if the wait itself knows the fix.
    guess: str = ""  # The diagnosis gives this if the API says nothing better.

    def describe(self) -> str:
        """Returns the awaited pods and the reason, in words. The names come first, where `status` looks for them."""
        known_missing = self.total
        if self.state == "absent":
            known_missing -= self.unasked
        if self.peers:
            first, *others = self.peers
            pods = some_of([first.name, *(peer.host for peer in others)], known_missing)
        else:
            pods = f"{self.total} pods"
        text = f"{pods} ({self.detail or _DEFAULT_DETAILS[self.state]})"
        if known_missing < self.total:
            text += f"; {self.unasked} more not asked for yet"
        return text
