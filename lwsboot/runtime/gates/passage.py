"""One pod's way through the gates."""

from functools import cached_property
from typing import TYPE_CHECKING

from lwsboot.base.background import Deadline
from lwsboot.model.group import LeaderAddress
from lwsboot.model.launch import Launch

if TYPE_CHECKING:
    from lwsboot.runtime.wait.group import GroupWait


class Passage:
    def __init__(self, launch: Launch, may_readdress: bool = False) -> None:
        """`may_readdress` lets the leader's address stand in for its name. That suits only a start that execs now."""
        self.launch = launch._replace(roll_call=None) if launch.roll_call and launch.roll_call.is_over else launch
        self.deadline = Deadline(launch.options.timeout)
        self.addresses: dict[str, str] = {}  # By each pod's full name.
        self.confirmed_leader: LeaderAddress | None = None
        self.may_readdress = may_readdress

    @cached_property
    def peers(self) -> "GroupWait":
        from lwsboot.runtime.wait.group import GroupWait

        return GroupWait(self.launch, self.deadline, self.may_readdress)
