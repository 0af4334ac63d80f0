"""Builds the check-in, in which a pod describes itself to its leader."""

import time
from contextlib import suppress

from lwsboot.agent.pod import network
from lwsboot.agent.roll_call.messages import CheckIn, IfUnreachable, Route
from lwsboot.agent.roll_call.registry import MAX_ADDRESSES
from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_ip, is_loopback
from lwsboot.core.command.calls import calls
from lwsboot.core.launch import interfaces
from lwsboot.core.launch.interfaces import GLOO, NCCL, Interfaces
from lwsboot.core.model.command import is_python
from lwsboot.core.model.launch import Launch
from lwsboot.core.roll_call import fingerprint
from lwsboot.core.system import installed
from lwsboot.core.system.files import read_text


def build(launch: Launch, identity: str, port: int, is_in_workloads_container: bool) -> CheckIn:
    """Returns this pod's check-in. The addresses in `launch` must have been filled in.

    From another container, the workload's GPUs, packages and environment can't be seen, so they are left out.
    """
    assert launch.roll_call
    group = launch.group
    network.wait_for_links([network.interface_of(launch.pod_ip) or "", interfaces.gloos_interface(launch) or ""])
    running = network.running_interfaces()
    gpus = None
    if is_in_workloads_container:
        gpus = installed.count_gpus(launch.environment())
    traits = _hardware_traits(launch, gpus)
    if is_in_workloads_container:
        traits.update(_package_versions(launch))

    needed_peers = launch.roll_call.connects_to
    needs_all_peers = len(needed_peers) > MAX_ADDRESSES
    needed_ranks = []
    if not needs_all_peers:
        needed_ranks = [group.members.index(peer) for peer in needed_peers if peer != group.leader]
    return CheckIn(
        identity=identity,
        name=group.me.host,
        rank=group.rank,
        leader=group.leader.name,
        port=port,
        routes=_routes(launch, running, gpus),
        addresses=_own_addresses(launch, running),
        dials=needed_ranks,
        dials_all=needs_all_peers,
        clock=time.time(),
        terms=fingerprint.of(launch, traits),
    )


def _hardware_traits(launch: Launch, gpus: int | None) -> dict[str, str]:
    traits = {}
    mtu = network.mtu_of(launch.pod_ip)
    if mtu is not None:
        traits["MTU"] = str(mtu)
    if gpus is not None and (gpus or not _may_lead_without_gpus(launch)):
        traits["GPU count"] = str(gpus)
    return traits


def _may_lead_without_gpus(launch: Launch) -> bool:
    has_process_per_gpu = any(framework.processes.one_per_gpu for framework in frameworks.of(launch))
    leader_computes = has_process_per_gpu and not launch.needs_ray
    return launch.group.rank == 0 and not leader_computes


def _package_versions(launch: Launch) -> dict[str, str]:
    program = _program_of_environment(launch)
    versions = {}
    for framework in frameworks.of(launch):
        package = framework.distribution.package
        if not package:
            continue
        if version := installed.version(package, program, launch.environment()):
            versions[f"{package.partition('(')[0]} version"] = version
    return versions


def _program_of_environment(launch: Launch) -> str:
    """Returns a program that belongs to the workload's Python environment."""
    launcher = next((call for _, call in launch.job_calls), None)
    if launcher:
        return launcher.words[launcher.start]
    call = next(calls(launch.command or ()), None)
    if call and is_python(call.words[call.start]):
        return call.words[call.start]
    return "python3"


def _own_addresses(launch: Launch, running: Interfaces) -> list[str]:
    """Returns the addresses to which this pod's name may resolve, the likeliest first."""
    candidates = [launch.pod_ip]
    if hosts_entry := launch.pod.own_entry():
        candidates.append(hosts_entry[0])
    for addresses in running.values():
        candidates += [address for address in addresses if not is_loopback(address) and not address.startswith("fe80")]
    return [address for address in dict.fromkeys(candidates) if is_ip(address)][:MAX_ADDRESSES]


def _routes(launch: Launch, running: Interfaces, gpus: int | None) -> list[Route]:
    """Returns the pod's own address, and those of Gloo and NCCL where they differ from it.

    A library's address blocks the start only if the workload is sure to use that library.
    """
    routes = [Route(launch.pod_ip, "", "hold")]
    if launch.pod.port_offsets or not frameworks.of(launch):
        return routes
    for route in (_gloo_route(launch, running, gpus), _nccl_route(launch, running, gpus)):
        if route and route.address != launch.pod_ip:
            routes.append(route)
    return routes


def _gloo_route(launch: Launch, running: Interfaces, gpus: int | None) -> Route | None:
    gloo_uses = {framework.roll_call.uses_gloo for framework in frameworks.of(launch)}
    if gloo_uses == {"never"}:
        return None
    interface = interfaces.gloos_interface(launch)
    if not interface:
        return None
    is_on_cpus = gpus == 0 and not installed.has_other_accelerators(launch.environment())
    if_unreachable: IfUnreachable = "warn"
    if "always" in gloo_uses or is_on_cpus:
        if_unreachable = "hold"
    return Route(_first_address(running, interface), f"{GLOO} {interface}", if_unreachable)


def _nccl_route(launch: Launch, running: Interfaces, gpus: int | None) -> Route | None:
    interface = interfaces.nccls_interface(launch, running)
    if interface is None:
        return None
    address = _first_address(running, interface)
    if not interfaces.nccl_is_free(launch):
        return Route(address, f"{NCCL} {interface}".strip(), "hold" if gpus else "warn")
    if interface_to_give_nccl(launch):
        return Route(address, "NCCL's own choice", "steer")
    return None


def _first_address(running: Interfaces, interface: str) -> str:
    return running.get(interface, [""])[0]


def interface_to_give_nccl(launch: Launch) -> str | None:
    """Returns the interface to set if peers can't reach NCCL's own choice, or None if lwsboot must not set one."""
    with suppress(Error):
        if NCCL in (read_text("/etc/nccl.conf") or ""):
            return None
    return interfaces.steering_nccl(launch, network.running_interfaces())
