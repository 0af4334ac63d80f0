"""Decides whether a pod with `--roll-call on` really holds one, and on which ports."""

from collections.abc import Mapping

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model.group import Member
from lwsboot.core.model.roll_call import DEFAULT_PORT, PORTS, RollCall
from lwsboot.core.model.saved_state import SavedState


def choose(draft: LaunchDraft, awaited: tuple[Member, ...], outer: SavedState) -> RollCall | None:
    """Returns the pod's roll call, or None if it would only get in the framework's way."""
    options = draft.inputs.options
    # Not every pod need run an inner lwsboot, so only a flag on that call asks for a second roll call.
    follows_outer = options.source("roll-call") != "--roll-call"
    if follows_outer and outer.workload.get("roll-call") == "none":
        return None
    if draft.peers.rejoining == "at any time":
        why = "this framework lets pods join at any time, so no pod waits for the others"
        draft.note("info", "no-roll-call", f"no roll call: {why}")
        return None
    port = options.roll_call_port or DEFAULT_PORT
    rendezvous_ports = _rendezvous_ports(draft)
    _check_ports_are_free(port, workloads_ports(draft))
    connected = awaited
    if len(awaited) == 1:
        connected = tuple(dict.fromkeys((*awaited, *draft.peers.also_connects_to)))
    is_over = follows_outer and "roll-call" in outer.workload
    return RollCall(port, connected, draft.peers.rejoining, _running_port(draft, rendezvous_ports), is_over)


def workloads_ports(draft: LaunchDraft) -> set[int | None]:
    """Returns the ports that the workload is known to use."""
    options = draft.inputs.options
    return {options.port, options.wait_port, draft.workload.serve_port, *_rendezvous_ports(draft).values()}


def _rendezvous_ports(draft: LaunchDraft) -> dict[str, int | None]:
    """Returns each framework's port, which is None where a script hides it."""
    ports = {}
    for config in draft.framework_configs:
        if config.port:
            ports[config.framework] = whole_number(config.port.value.rpartition(":")[2])
    return ports


def _check_ports_are_free(first: int, workloads_ports: set[int | None]) -> None:
    other_port = DEFAULT_PORT + 100 if first == DEFAULT_PORT else DEFAULT_PORT
    for port in range(first, first + PORTS):
        if port in workloads_ports:
            cause = f"the workload has port {port}, and the roll call needs {first} to {first + PORTS - 1}"
            raise Error(cause, set_option("roll-call-port", other_port))


def _running_port(draft: LaunchDraft, ports: Mapping[str, int | None]) -> int | None:
    """Returns the rendezvous port that shows a running leader. Where a script hides it, the usual one is tried."""
    for name, port in ports.items():
        if port and port < 65536 and frameworks.named(name).ports.early:
            return port
    if draft.peers.rejoining == "never":
        return None
    return draft.peers.usual_port
