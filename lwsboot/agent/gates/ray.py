"""The gate `ray`: Ray's head runs on the leader, and every pod has joined it."""

from lwsboot.agent.gates.context import WaitContext
from lwsboot.agent.wait import ray


def wait(context: WaitContext) -> None:
    """Starts the head, and waits until it has a node for every pod."""
    ray.start_head(context.launch, context.deadline)
