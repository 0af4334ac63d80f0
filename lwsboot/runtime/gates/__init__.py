"""What a pod waits for before it starts its workload."""

from collections.abc import Iterable
from importlib import import_module

from lwsboot.base import log
from lwsboot.model.launch import Launch
from lwsboot.runtime import binding
from lwsboot.runtime.gates.contract import Gate
from lwsboot.runtime.gates.passage import Passage

_TABLE = (  # In the order of passing.
    "roll_call",
    "names",
    "leader_port",
    "ray",
)
GATES: list[Gate] = [import_module(f"{__name__}.{name}").GATE for name in _TABLE]


def of(launch: Launch) -> list[Gate]:
    return [gate for gate in GATES if gate.applies(launch)]


def describe(launch: Launch) -> str:
    return _in_words(of(launch), launch) or "nothing"


def wait_for_a_peer(launch: Launch) -> bool:
    return any(gate.waits_for(launch) for gate in of(launch))


def need_every_pod(launch: Launch) -> bool:
    return any(gate.needs_every_pod(launch) for gate in of(launch))


def pass_all(passage: Passage) -> Launch:
    """The Launch with its placeholders filled."""
    gates = of(passage.launch)
    if wait_for_a_peer(passage.launch):
        binding.get_ready(passage.launch)
    _pass([gate for gate in gates if not gate.needs_addresses], passage)
    leader = passage.confirmed_leader if passage.may_readdress else None
    if leader and leader.why_not_the_name:
        message = f"giving the workload {leader.address} in place of the leader's name: {leader.why_not_the_name}"
        log.info("readdressed", message, address=leader.address)
        passage.launch = passage.launch.readdressed(leader.address)
    if not leader:
        passage.launch = binding.keep_leaders_name(passage.launch, passage.addresses)
    passage.launch = binding.bind(passage.launch, passage.addresses)
    _pass([gate for gate in gates if gate.needs_addresses], passage)
    return passage.launch


def _pass(gates: list[Gate], passage: Passage) -> None:
    for gate in gates:
        gate.wait(passage)
    if passage.launch.group.size > 1 and (what := _in_words(gates, passage.launch)):
        from lwsboot.runtime.wait.progress import Progress

        Progress(passage.launch, passage.deadline).done(what)


def _in_words(gates: Iterable[Gate], launch: Launch) -> str:
    return " and ".join(filter(None, (gate.waits_for(launch) for gate in gates)))
