"""TPU slices: how many hosts they have, and the TPU_* variables that LeaderWorkerSet's webhook gives."""

import re
from functools import lru_cache
from math import prod
from typing import NamedTuple

from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.tree import Node

TOPOLOGY = "cloud.google.com/gke-tpu-topology"
_DYNAMIC_TOPOLOGY = "cloud.google.com/gke-tpu-slice-topology"  # This is for a slice that is put together on demand.
_RESOURCE = "google.com/tpu"
_FIRST_PORT = 8476
_CHIPS_PER_HOST = 4  # This is so in every slice of several hosts.


def chips(spec: Node) -> int:
    """Returns how many TPU chips the pod's containers ask for together."""
    return sum(accelerators(container, re.escape(_RESOURCE)) for container in spec["containers"])


def topology_of(template: Node) -> Node:
    """Returns the annotation or node selector that gives the slice's shape, such as 2x2x4."""
    return template["metadata"]["annotations"][_DYNAMIC_TOPOLOGY] or template["spec"]["nodeSelector"][TOPOLOGY]


def hosts_in_slice(template: Node) -> int:
    """Returns the number of hosts in the pod's slice, or 0 if the pod doesn't say."""
    topology = topology_of(template).text()
    if not re.fullmatch(r"[0-9]{1,3}(x[0-9]{1,3}){1,2}", topology):
        return 0
    chips_in_pod = chips(template["spec"])
    if not chips_in_pod:
        return 0
    if chips_in_pod != _CHIPS_PER_HOST:
        return 1
    chips_in_slice = prod(map(int, topology.split("x")))
    return max(chips_in_slice // _CHIPS_PER_HOST, 1)


class TpuRequests(NamedTuple):
    """The containers of one pod template that ask for TPUs."""

    names: tuple[str, ...]
    ports: tuple[str, ...]
    set_by_hand: bool  # The user has set the variables, so the webhook adds nothing.


def requests_of(spec: Node) -> TpuRequests:
    """Returns the pod's containers that ask for TPUs, each with the port of its TPU process."""
    all_containers = [*spec["containers"], *spec["initContainers"]]
    tpu_containers = [container for container in all_containers if _asks_for_tpus(container)]
    envs = [_literal_env(container) for container in tpu_containers]
    return TpuRequests(
        names=tuple(container["name"].text() for container in tpu_containers),
        ports=tuple(env.get("TPU_PROCESS_PORT", str(_FIRST_PORT + index)) for index, env in enumerate(envs)),
        set_by_hand=bool(envs) and ("TPU_WORKER_HOSTNAMES" in envs[0] or "TPU_WORKER_ID" in envs[0]),
    )


def _asks_for_tpus(container: Node) -> bool:
    return any(container["resources"][field][_RESOURCE].text("0") != "0" for field in ("limits", "requests"))


def _literal_env(container: Node) -> dict[str, str]:
    return {entry["name"].text(): entry["value"].text() for entry in container["env"]}


def slice_of(index: int, size: int, subgroup: int, subgroup_size: int, leader_has_tpus: bool) -> tuple[range, int]:
    """Returns the worker indices that the webhook takes for this pod's slice, and the pod's position among them."""
    first_index = 0 if leader_has_tpus else 1
    position = index - first_index
    if not subgroup_size:
        return range(first_index, size), position
    if not leader_has_tpus:
        subgroup = position // subgroup_size
    start = first_index + subgroup_size * subgroup
    return range(start, start + subgroup_size), position % subgroup_size


def variables(
    claimed: TpuRequests, leader: str, subdomain: str, indices: range, place: int, in_subgroups: bool
) -> dict[str, dict[str, str]]:
    """Returns the webhook's variables for the pod at position `place` of a slice, by container name.

    With subgroups, only the first container that asks for TPUs gets them.
    """
    if claimed.set_by_hand or not claimed.names:
        return {}
    ports = claimed.ports
    if in_subgroups:
        ports = ports[:1]
    hostnames, addresses = _hostnames_and_addresses(leader, subdomain, indices, ports)
    by_container = {}
    for container_index, (name, port) in enumerate(zip(claimed.names, ports, strict=False)):
        by_container[name] = {
            "TPU_WORKER_HOSTNAMES": hostnames,
            "TPU_WORKER_ID": str(place * len(ports) + container_index),
            "TPU_NAME": leader,
            "TPU_PROCESS_ADDRESSES": addresses,
            "TPU_PROCESS_PORT": port,
        }
    return by_container


@lru_cache(maxsize=2)
def _hostnames_and_addresses(leader: str, subdomain: str, indices: range, ports: tuple[str, ...]) -> tuple[str, str]:
    """Returns both lists, with an entry for each process. The pods of a slice share them, so planning stays linear."""
    hostnames = []
    addresses = []
    for index in indices:
        hostname = _hostname(leader, subdomain, index)
        for port in ports:
            hostnames.append(hostname)
            addresses.append(f"{hostname}:{port}")
    return ",".join(hostnames), ",".join(addresses)


def _hostname(leader: str, subdomain: str, index: int) -> str:
    if index == 0:
        return f"{leader}.{subdomain}"
    return f"{leader}-{index}.{subdomain}"
