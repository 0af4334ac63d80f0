"""Which ports a pod's NetworkPolicies close. What the files can't tell, such as an ipBlock's reach, counts as open."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

_NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"


class PolicyPeer(NamedTuple):
    """The pod at the other end of a connection. It is in the policy's own namespace."""

    labels: Mapping[str, str]
    namespace: str


def blocking_policy(
    policies: Iterable[KubeObject],
    labels: Mapping[str, str],
    direction: str,
    port: int,
    peer: PolicyPeer | None = None,
    protocol: str = "TCP",
) -> KubeObject | None:
    """Returns the first policy that isolates a pod with these labels, if the port is closed, and else None.

    `direction` is Ingress or Egress. Policies add up, so a port is closed only if none of them opens it.
    """
    isolating = [policy for policy in policies if _isolates(policy.node["spec"], labels, direction)]
    if not isolating:
        return None
    for policy in isolating:
        for rule in policy.node["spec"][direction.lower()]:
            if _allows_port(rule, port, protocol) and (peer is None or _allows_peer(rule, peer)):
                return None
    return isolating[0]


def _isolates(spec: Node, labels: Mapping[str, str], direction: str) -> bool:
    return direction in _policy_types(spec) and _selects(spec["podSelector"], labels)


def _policy_types(spec: Node) -> list[str]:
    """Returns the directions that a policy covers, with Kubernetes' default if it names none."""
    if policy_types := spec["policyTypes"].texts():
        return policy_types
    if list(spec["egress"]):
        return ["Ingress", "Egress"]
    return ["Ingress"]


def _selects(selector: Node, labels: Mapping[str, str]) -> bool:
    has_labels = selector["matchLabels"].text_map().items() <= labels.items()
    return has_labels and all(_matches(expression, labels) for expression in selector["matchExpressions"])


def _matches(expression: Node, labels: Mapping[str, str]) -> bool:
    value = labels.get(expression["key"].text())
    operator = expression["operator"].text()
    if operator == "In":
        return value in expression["values"].texts()
    if operator == "NotIn":
        return value not in expression["values"].texts()
    if operator == "Exists":
        return value is not None
    return value is None


def _allows_peer(rule: Node, peer: PolicyPeer) -> bool:
    entries = [*rule["from"], *rule["to"]]
    return not entries or any(_selects_peer(entry, peer) for entry in entries)


def _selects_peer(entry: Node, peer: PolicyPeer) -> bool:
    if not _selects(entry["podSelector"], peer.labels):
        return False
    namespace = entry["namespaceSelector"]["matchLabels"][_NAMESPACE_NAME_LABEL].text(peer.namespace)
    return namespace == peer.namespace


def _allows_port(rule: Node, port: int, protocol: str) -> bool:
    entries = list(rule["ports"])
    if not entries:
        return True
    return any(entry["protocol"].text("TCP") == protocol and _includes_port(entry, port) for entry in entries)


def _includes_port(entry: Node, port: int) -> bool:
    written_port = entry["port"].text()
    if not written_port:
        return True
    if not written_port.isdecimal():  # A named port is the workload's own.
        return False
    first = entry["port"].number(0)
    return first <= port <= entry["endPort"].number(first)
