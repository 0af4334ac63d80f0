"""The gate `leader_port`: the leader accepts connections."""

from lwsboot.agent.gates.context import WaitContext


def wait(context: WaitContext) -> None:
    """Waits until the port is open. The leader may be replaced meanwhile, so each try checks its address again."""
    context.addresses = context.peers.run(leader_port=context.launch.wait_port)
    context.confirmed_leader = context.peers.confirmed_leader
