"""One pod's way through the gates."""

from functools import cached_property
from typing import TYPE_CHECKING

from lwsboot.core.model.group import LeaderAddress
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import Deadline

if TYPE_CHECKING:
    from lwsboot.agent.wait.group import GroupWait


class WaitContext:
    def __init__(self, launch: Launch, may_readdress: bool = False) -> None:
        """`may_readdress` lets the leader's address stand in for its name. That suits only a start that execs now."""
        self.launch = launch._replace(roll_call=None) if launch.roll_call and launch.roll_call.is_over else launch
        self.deadline = Deadline(launch.options.timeout)
        self.addresses: dict[str, str] = {}  # By each pod's full name.
        self.confirmed_leader: LeaderAddress | None = None
        self.may_readdress = may_readdress

    @cached_property
    def peers(self) -> "GroupWait":
        from lwsboot.agent.wait.group import GroupWait

        return GroupWait(self.launch, self.deadline, self.may_readdress)
