"""TPU slices: how many hosts they have, and the TPU_* variables that LeaderWorkerSet's webhook gives."""

import re
from functools import lru_cache
from math import prod
from typing import NamedTuple

from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.tree import Node

_RESOURCE = "google.com/tpu"
_FIRST_PORT = 8476
_CHIPS_IN_A_HOST = 4  # In every slice of several hosts.
TOPOLOGY = "cloud.google.com/gke-tpu-topology"
_DYNAMIC_TOPOLOGY = "cloud.google.com/gke-tpu-slice-topology"  # For a slice that is put together on demand.


def chips(spec: Node) -> int:
    return sum(accelerators(each, re.escape(_RESOURCE)) for each in spec["containers"])


def topology_of(template: Node) -> Node:
    return template["metadata"]["annotations"][_DYNAMIC_TOPOLOGY] or template["spec"]["nodeSelector"][TOPOLOGY]


def hosts_in_slice(template: Node) -> int:
    """0 where the pod doesn't say."""
    spec, topology = template["spec"], topology_of(template).text()
    if not re.fullmatch(r"[0-9]{1,3}(x[0-9]{1,3}){1,2}", topology) or not chips(spec):
        return 0
    return max(prod(map(int, topology.split("x"))) // _CHIPS_IN_A_HOST, 1) if chips(spec) == _CHIPS_IN_A_HOST else 1


class TpuRequests(NamedTuple):
    """The containers of one pod template that ask for TPUs."""

    names: tuple[str, ...]
    ports: tuple[str, ...]
    set_by_hand: bool  # Then the webhook adds nothing.


def requests_of(spec: Node) -> TpuRequests:
    asking = [each for each in (*spec["containers"], *spec["initContainers"]) if _asks(each)]
    envs = [{entry["name"].text(): entry["value"].text() for entry in each["env"]} for each in asking]
    return TpuRequests(
        tuple(each["name"].text() for each in asking),
        tuple(env.get("TPU_PROCESS_PORT", str(_FIRST_PORT + place)) for place, env in enumerate(envs)),
        bool(envs and envs[0].keys() & {"TPU_WORKER_HOSTNAMES", "TPU_WORKER_ID"}),
    )


def _asks(container: Node) -> bool:
    return any(container["resources"][kind][_RESOURCE].text("0") != "0" for kind in ("limits", "requests"))


def slice_of(index: int, size: int, subgroup: int, subgroup_size: int, leader_has_tpus: bool) -> tuple[range, int]:
    """The worker indices that the webhook takes for this pod's slice, and the pod's place among them."""
    first = 0 if leader_has_tpus else 1
    if not subgroup_size:
        return range(first, size), index - first
    start = first + subgroup_size * (subgroup if leader_has_tpus else (index - 1) // subgroup_size)
    return range(start, start + subgroup_size), (index - first) % subgroup_size


def variables(
    claimed: TpuRequests, leader: str, subdomain: str, indices: range, place: int, in_subgroups: bool
) -> dict[str, dict[str, str]]:
    """By container. With subgroups, only the first that asks gets them."""
    if claimed.set_by_hand or not claimed.names:
        return {}
    ports = claimed.ports[:1] if in_subgroups else claimed.ports
    hostnames, addresses = _lists(leader, subdomain, indices, ports)
    return {
        name: {
            "TPU_WORKER_HOSTNAMES": hostnames,
            "TPU_WORKER_ID": str(place * len(ports) + number),
            "TPU_NAME": leader,
            "TPU_PROCESS_ADDRESSES": addresses,
            "TPU_PROCESS_PORT": port,
        }
        for number, (name, port) in enumerate(zip(claimed.names, ports, strict=False))
    }


@lru_cache(maxsize=2)
def _lists(leader: str, subdomain: str, indices: range, ports: tuple[str, ...]) -> tuple[str, str]:
    """The pods of a slice share these, which keeps planning linear."""
    hosts = [f"{leader}-{index}.{subdomain}" if index else f"{leader}.{subdomain}" for index in indices]
    return ",".join(host for host in hosts for _ in ports), ",".join(
        f"{host}:{port}" for host in hosts for port in ports
    )
