"""What a pod says of itself when it checks in."""

import time
from contextlib import suppress

from lwsboot.agent.pod import network
from lwsboot.agent.roll_call.messages import CheckIn, Route
from lwsboot.agent.roll_call.registry import MOST_ADDRESSES
from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_ip, is_loopback
from lwsboot.core.command.calls import calls, is_python
from lwsboot.core.launch import interfaces
from lwsboot.core.launch.interfaces import GLOO, NCCL, Interfaces
from lwsboot.core.model.launch import Launch
from lwsboot.core.roll_call import fingerprint
from lwsboot.core.system import installed
from lwsboot.core.system.files import read_text


def fill_in(launch: Launch, identity: str, port: int, is_in_workloads_container: bool) -> CheckIn:
    """`launch` has its addresses. From another container, the workload's GPUs, packages and env can't be seen."""
    assert launch.roll_call
    group, dialled, running = launch.group, launch.roll_call.dialled, network.running_interfaces()
    gpus = installed.count_gpus(launch.environment()) if is_in_workloads_container else None
    traits = {
        "MTU": network.mtu_of(launch.pod_ip),
        "GPU count": None if not gpus and _may_lead_without_gpus(launch) else gpus,
        **(_versions(launch) if is_in_workloads_container else {}),
    }
    dials_all = len(dialled) > MOST_ADDRESSES
    return CheckIn(
        identity=identity,
        name=group.me.host,
        rank=group.rank,
        leader=group.leader.name,
        port=port,
        routes=_routes(launch, running, gpus),
        addresses=_addresses(launch, running),
        dials=[] if dials_all else [group.members.index(each) for each in dialled if each != group.leader],
        dials_all=dials_all,
        clock=time.time(),
        terms=fingerprint.of(launch, {name: str(value) for name, value in traits.items() if value is not None}),
    )


def _may_lead_without_gpus(launch: Launch) -> bool:
    computes = any(each.processes.one_per_gpu for each in frameworks.of(launch)) and not launch.needs_ray
    return launch.group.rank == 0 and not computes


def _versions(launch: Launch) -> dict[str, str]:
    command = launch.command or ()
    launcher = next((call for _, call in launch.job_calls), None)
    call = launcher or next(calls(command), None)
    program = call.words[call.start] if call else ""
    program = program if launcher or is_python(program) else "python3"
    versions = {}
    for package in filter(None, (each.distribution.package for each in frameworks.of(launch))):
        if version := installed.version(package, program, launch.environment()):
            versions[f"{package.partition('(')[0]} version"] = version
    return versions


def _addresses(launch: Launch, running: Interfaces) -> list[str]:
    entry = launch.pod.own_entry()
    others = (each for addresses in running.values() for each in addresses)
    usable = (each for each in others if not is_loopback(each) and not each.startswith("fe80"))
    return list(filter(is_ip, dict.fromkeys((launch.pod_ip, *(entry or ())[:1], *usable))))[:MOST_ADDRESSES]


def _routes(launch: Launch, running: Interfaces, gpus: int | None) -> list[Route]:
    """A library's address holds the start only where the workload is sure to use that library."""
    routes, used = [Route(launch.pod_ip, "", "hold")], frameworks.of(launch)
    if launch.pod.port_offsets or not used:
        return routes

    def add(interface: str | None, chosen_by: str, if_unreachable: str) -> None:
        if interface is not None and (address := running.get(interface, [""])[0]) != launch.pod_ip:
            routes.append(Route(address, chosen_by, if_unreachable))  # type: ignore[arg-type]

    ways = {each.roll_call.uses_gloo for each in used}
    if ways != {"never"} and (interface := interfaces.gloos_interface(launch)):
        is_on_cpus = gpus == 0 and not installed.has_other_accelerators(launch.environment())
        add(interface, f"{GLOO} {interface}", "hold" if "always" in ways or is_on_cpus else "warn")
    interface = interfaces.nccls_interface(launch, running)
    if not interfaces.nccl_is_free(launch):
        add(interface, f"{NCCL} {interface or ''}".strip(), "hold" if gpus else "warn")
    elif steering_nccl(launch):
        add(interface, "NCCL's own choice", "steer")
    return routes


def steering_nccl(launch: Launch) -> str | None:
    with suppress(Error):
        if NCCL in (read_text("/etc/nccl.conf") or ""):
            return None
    return interfaces.steering_nccl(launch, network.running_interfaces())
