"""Every pod has checked in with the leader, and all agree. That covers the names and the leader's port too."""

from lwsboot.base.wording import counted
from lwsboot.model.launch import Launch
from lwsboot.runtime.gates.contract import Gate
from lwsboot.runtime.gates.passage import Passage


def _waits_for(launch: Launch) -> str:
    port = f" and the leader's port {launch.wait_port}" if launch.wait_port else ""
    return f"the roll call of {counted(launch.group.size, 'pod')}{port}"


def _wait(passage: Passage) -> None:
    from lwsboot.runtime.roll_call.attendance import Attendance

    attendance = Attendance(passage.launch, passage.deadline, passage.may_readdress)
    passage.launch, passage.addresses, passage.confirmed_leader = attendance.run()


GATE = Gate(
    applies=lambda launch: launch.roll_call is not None,
    waits_for=_waits_for,
    wait=_wait,
    needs_every_pod=lambda launch: True,
)
