"""What a container's probes imply."""

from lwsboot.core.command.calls import calls
from lwsboot.tools.manifest.tree import Node


def port_of(probe: Node, container: Node) -> int | None:
    handler = probe["httpGet"] or probe["tcpSocket"] or probe["grpc"]
    return resolve_port(handler["port"], container) if handler else None


def resolve_port(port: Node, container: Node) -> int | None:
    """None for a name that the container doesn't declare."""
    if port.text().isdecimal():
        return port.number(0)
    return next(
        (each["containerPort"].number(0) for each in container["ports"] if each["name"].text() == port.text()), None
    )


def lwsboot_arguments(probe: Node) -> tuple[str, ...]:
    """Those of `lwsboot probe`, if that is what the probe runs."""
    found = (call.arguments for call in calls(probe["exec"]["command"].texts()) if call.program == "lwsboot")
    return next((arguments for arguments in found if arguments[:1] == ("probe",)), ())


def always_passes(probe: Node) -> bool:
    programs = {call.program for call in calls(probe["exec"]["command"].texts())}
    return (bool(programs) and programs <= {"true", "echo", ":"}) or "live" in lwsboot_arguments(probe)


def fetches(probe: Node) -> bool:
    return any(call.program in ("curl", "wget") for call in calls(probe["exec"]["command"].texts()))


def patience(probe: Node) -> int:
    """Seconds for which the probe may fail before the container is killed."""
    return probe["initialDelaySeconds"].number(0) + (probe["periodSeconds"].number(10) or 10) * (
        probe["failureThreshold"].number(3) or 3
    )
