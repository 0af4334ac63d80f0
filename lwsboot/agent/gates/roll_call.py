"""The gate `roll_call`: every pod has checked in with the leader, and all agree."""

from lwsboot.agent.gates.context import WaitContext
from lwsboot.agent.roll_call.session import Session


def wait(context: WaitContext) -> None:
    """Takes part in the roll call until the leader lets all pods start."""
    session = Session(context.launch, context.deadline, context.may_readdress)
    context.launch, context.addresses, context.confirmed_leader = session.run()
