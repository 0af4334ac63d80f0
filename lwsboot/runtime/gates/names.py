"""The peers' names resolve, to addresses that are current."""

from lwsboot.base.wording import counted
from lwsboot.model.launch import Launch
from lwsboot.runtime.gates.contract import Gate
from lwsboot.runtime.gates.passage import Passage


def _waits_for(launch: Launch) -> str:
    if launch.wait == "all":
        return f"the names of {counted(len(launch.awaited), 'pod')}"
    return "the leader's name" if launch.group.rank else ""


def _wait(passage: Passage) -> None:
    passage.addresses = passage.peers.run()
    passage.confirmed_leader = passage.peers.confirmed_leader


GATE = Gate(
    applies=lambda launch: launch.wait != "none" and not launch.roll_call,
    waits_for=_waits_for,
    wait=_wait,
    needs_every_pod=lambda launch: launch.wait == "all",
)
