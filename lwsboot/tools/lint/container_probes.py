"""What a container's probes ask for, and how long they may fail."""

from lwsboot.core.command.calls import calls
from lwsboot.core.model.launch import Launch
from lwsboot.tools.manifest.containers import GATING_PROBES
from lwsboot.tools.manifest.tree import Node


def port_of(probe: Node, container: Node) -> int | None:
    """Returns the port that an HTTP, TCP or gRPC probe connects to, or None if that isn't known."""
    handler = probe["httpGet"] or probe["tcpSocket"] or probe["grpc"]
    if not handler:
        return None
    return resolve_port(handler["port"], container)


def resolve_port(port: Node, container: Node) -> int | None:
    """Returns the number of a port that is given by number or name, or None if the container has no such name."""
    if port.text().isdecimal():
        return port.number(0)
    for declared in container["ports"]:
        if declared["name"].text() == port.text():
            return declared["containerPort"].number(0)
    return None


def asks_server(probe: Node, container: Node, launch: Launch) -> bool:
    """Returns whether the probe connects to the port on which the workload serves requests."""
    return bool(launch.serve_port) and port_of(probe, container) == launch.serve_port


def gating_probes(container: Node) -> list[Node]:
    """Returns the probes that must pass before the container is ready."""
    return [container[key] for key in GATING_PROBES if container[key]]


def lwsboot_arguments(probe: Node) -> tuple[str, ...]:
    """Returns the arguments of `lwsboot probe`, starting with "probe". They are empty if it runs something else."""
    for call in calls(probe["exec"]["command"].texts()):
        if call.program == "lwsboot" and call.arguments[:1] == ("probe",):
            return call.arguments
    return ()


def always_passes(probe: Node) -> bool:
    """Returns whether the probe passes even while the workload hasn't started."""
    programs = _programs(probe)
    if programs and programs <= {"true", "echo", ":"}:
        return True
    return "live" in lwsboot_arguments(probe)


def runs_http_client(probe: Node) -> bool:
    """Returns whether an exec probe runs curl or wget."""
    return bool(_programs(probe) & {"curl", "wget"})


def _programs(probe: Node) -> set[str]:
    return {call.program for call in calls(probe["exec"]["command"].texts())}


def seconds_until_kill(probe: Node) -> int:
    """Returns how long a startup or liveness probe may fail before the container is killed."""
    delay = probe["initialDelaySeconds"].number(0)
    # Kubernetes replaces a 0 in these two fields with the default.
    period = probe["periodSeconds"].number(10) or 10
    failures = probe["failureThreshold"].number(3) or 3
    return delay + period * failures
