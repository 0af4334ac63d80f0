"""The leader accepts connections. It may be replaced meanwhile, so its address is checked again at each try."""

from lwsboot.runtime.gates.contract import Gate
from lwsboot.runtime.gates.passage import Passage


def _wait(passage: Passage) -> None:
    passage.addresses = passage.peers.run(leaders_port=passage.launch.wait_port)
    passage.confirmed_leader = passage.peers.confirmed_leader


GATE = Gate(
    applies=lambda launch: bool(launch.wait_port) and not launch.roll_call,
    waits_for=lambda launch: f"the leader's port {launch.wait_port}",
    wait=_wait,
)
