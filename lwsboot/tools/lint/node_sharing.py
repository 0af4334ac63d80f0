"""Whether the scheduler may put two pods of a job on one node."""

from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.tree import Node

HOSTNAME = "kubernetes.io/hostname"
_GPUS_OF_A_WHOLE_NODE = 4  # With fewer, two pods fit the smaller of the usual nodes.


def keeps_pods_apart(spec: Node) -> bool:
    """Returns whether the pod asks for a node without its peers."""
    anti_affinities = spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    required_spreads = [
        spread for spread in spec["topologySpreadConstraints"] if spread["whenUnsatisfiable"].text() != "ScheduleAnyway"
    ]
    return any(term["topologyKey"].text() == HOSTNAME for term in (*anti_affinities, *required_spreads))


def keeps_pods_together(spec: Node) -> bool:
    """Returns whether the pod names its node, or asks for that of other pods."""
    affinity = spec["affinity"]
    with_pods = affinity["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    if any(term["topologyKey"].text() == HOSTNAME for term in with_pods):
        return True
    return bool(spec["nodeName"] or spec["nodeSelector"][HOSTNAME])


def may_share_a_node(spec: Node) -> bool:
    """Returns whether two such pods fit on one node, as far as their ports and devices show."""
    # Under hostNetwork a declared port is a host's port, which the scheduler gives to only one pod.
    declares_ports = any(container["ports"] for container in spec["containers"])
    if (declares_ports and spec["hostNetwork"].is_true()) or spec["resourceClaims"] or tpu.chips(spec):
        return False
    return sum(accelerators(container) for container in spec["containers"]) < _GPUS_OF_A_WHOLE_NODE
