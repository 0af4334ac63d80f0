"""Works out whether a pod stays unready until its peers run, which several rules on deadlocks depend on."""

from typing import Literal

from lwsboot.core import frameworks, gates
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import container_probes
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

Answer = Literal["yes", "maybe", "no"]  # It is "maybe" where that depends on what the workload does.

_NO_PORT = -1  # Unlike None, this doesn't equal the port of a probe that has none.


def is_init_container(container: PlannedContainer) -> bool:
    """Returns whether the container is among the pod's initContainers, as a sidecar is too."""
    return any(node is container.node for node in container.template.spec["initContainers"])


def needs_peers_to_be_ready(container: PlannedContainer, launch: Launch) -> Answer:
    """Returns whether the pod stays unready until its peers run."""
    waits_for_all = bool(container.mode) and gates.need_every_pod(launch)
    is_init = is_init_container(container)
    # A sidecar delays the main containers only if it has a startup probe.
    if is_init and waits_for_all and (container.mode != "sidecar" or container.node["startupProbe"]):
        return "yes"

    answers: set[Answer] = set()
    for node in container.template.spec["containers"]:
        for probe in container_probes.gating_probes(node):
            if is_init or node is container.node or container_probes.asks_server(probe, node, launch):
                answers.add(_fails_without_peers(probe, node, launch, waits_for_all))
    if "yes" in answers:
        return "yes"
    if "maybe" in answers:
        return "maybe"
    return "no"


def _fails_without_peers(probe: Node, container: Node, launch: Launch, waits_for_all: bool) -> Answer:
    port = container_probes.port_of(probe, container)
    lwsboot_arguments = container_probes.lwsboot_arguments(probe)
    if container_probes.always_passes(probe) or _opens_before_peers_join(port, launch):
        return "no"
    if waits_for_all:
        return "yes"
    if lwsboot_arguments:
        checks_server = launch.serve_port or any("--serve-port" in word for word in lwsboot_arguments)
        if not checks_server:
            return "no"
    asks_workload = lwsboot_arguments or not probe["exec"] or container_probes.runs_http_client(probe)
    if launch.frameworks and asks_workload:
        return "yes"
    return "maybe"


def _opens_before_peers_join(port: int | None, launch: Launch) -> bool:
    if launch.wait == "all" or launch.roll_call:
        return False
    return port in _early_ports(launch) or _is_in_a_peer_list(port, launch)


def _early_ports(launch: Launch) -> set[int]:
    """Returns the ports that a framework may open before the peers have joined."""
    ports = {launch.options.port or _NO_PORT}
    # Every framework counts, since a script may start another one beside the pod's own.
    for framework in frameworks.every():
        ports.update(framework.ports.early)
    for config in launch.framework_configs:
        if config.port and frameworks.named(config.framework).ports.early:
            given_port = whole_number(config.port.value.rpartition(":")[2])
            ports.add(given_port or _NO_PORT)
    return ports


def _is_in_a_peer_list(port: int | None, launch: Launch) -> bool:
    """Returns whether a variable such as TF_CONFIG gives the peers this port, so that it is open before they join."""
    for framework in frameworks.of(launch):
        for name in framework.variables.peer_lists:
            if f':{port}"' in launch.pod.env.get(name, ""):
                return True
    return False
