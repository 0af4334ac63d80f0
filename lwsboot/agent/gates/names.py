"""The gate `names`: the peers' names resolve, to addresses that are current."""

from lwsboot.agent.gates.context import WaitContext


def wait(context: WaitContext) -> None:
    """Waits until every awaited name resolves."""
    context.addresses = context.peers.run()
    context.confirmed_leader = context.peers.confirmed_leader
