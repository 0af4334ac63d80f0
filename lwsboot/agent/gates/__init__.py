"""Waits at each gate of `core/gates.py`. A gate's module is loaded only if the gate applies to this pod."""

from collections.abc import Callable, Sequence
from importlib import import_module

from lwsboot.agent import late_values
from lwsboot.agent.gates.context import WaitContext
from lwsboot.core import gates
from lwsboot.core.gates import Gate
from lwsboot.core.system import log


def pass_all(context: WaitContext) -> None:
    """Waits at every gate, and fills the placeholders of `context.launch`. Raises WaitTimeoutError at the deadline."""
    own_gates = gates.of(context.launch)
    if gates.wait_for_a_peer(context.launch):
        late_values.get_ready(context.launch)
    _wait_at([gate for gate in own_gates if not gate.needs_addresses], context)
    _choose_leader_name_or_address(context)
    context.launch = late_values.bind(context.launch, context.addresses)
    _wait_at([gate for gate in own_gates if gate.needs_addresses], context)


def _wait_at(some_gates: Sequence[Gate], context: WaitContext) -> None:
    for gate in some_gates:
        wait: Callable[[WaitContext], None] = import_module(f"{__name__}.{gate.name}").wait
        wait(context)
    awaited = gates.in_words(some_gates, context.launch)
    if awaited and context.launch.group.size > 1:
        from lwsboot.agent.wait.progress import Progress

        Progress(context.launch, context.deadline).done(awaited)


def _choose_leader_name_or_address(context: WaitContext) -> None:
    """Only an address that the API or the leader itself has confirmed may reach the workload."""
    leader = context.confirmed_leader
    if not leader or not context.may_readdress:
        context.launch = late_values.keep_leaders_name(context.launch, context.addresses)
    elif leader.why_not_the_name:
        message = f"giving the workload {leader.address} in place of the leader's name: {leader.why_not_the_name}"
        log.info("readdressed", message, address=leader.address)
        context.launch = context.launch.readdressed(leader.address)
