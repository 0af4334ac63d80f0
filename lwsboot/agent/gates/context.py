"""What the gates share while one pod passes them."""

from functools import cached_property
from typing import TYPE_CHECKING

from lwsboot.core.model.group import LeaderAddress
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import Deadline

if TYPE_CHECKING:
    from lwsboot.agent.wait.group import GroupWait


class WaitContext:
    """The Launch, the deadline, and the addresses that the gates have found so far."""

    def __init__(self, launch: Launch, may_readdress: bool = False) -> None:
        """`may_readdress` lets the leader's address stand in for its name. That suits only a start that execs now."""
        if launch.roll_call and launch.roll_call.is_over:
            launch = launch._replace(roll_call=None)
        self.launch = launch
        self.deadline = Deadline(launch.options.timeout)
        self.addresses: dict[str, str] = {}  # By each pod's full name.
        self.confirmed_leader: LeaderAddress | None = None
        self.may_readdress = may_readdress

    @cached_property
    def peers(self) -> "GroupWait":
        """The wait for the peers' names. It is made on first use, so a pod that doesn't wait never loads it."""
        from lwsboot.agent.wait.group import GroupWait

        return GroupWait(self.launch, self.deadline, self.may_readdress)
