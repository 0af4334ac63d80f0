"""Which ports a pod's NetworkPolicies close. What the files can't tell, such as an ipBlock's reach, counts as open."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class PolicyPeer(NamedTuple):
    """A pod in the policy's own namespace."""

    labels: Mapping[str, str]
    namespace: str


def closing(
    policies: Iterable[KubeObject],
    labels: Mapping[str, str],
    direction: str,
    port: int,
    peer: PolicyPeer | None = None,
    protocol: str = "TCP",
) -> KubeObject | None:
    """`direction` is Ingress or Egress. Policies add up, so a port is closed only if none of them opens it."""
    binding = [each for each in policies if _binds(each.node["spec"], labels, direction)]
    rules = (rule for each in binding for rule in each.node["spec"][direction.lower()])
    is_open = any(_opens(rule, port, protocol) and (not peer or _admits(rule, peer)) for rule in rules)
    return binding[0] if binding and not is_open else None


def _binds(spec: Node, labels: Mapping[str, str], direction: str) -> bool:
    directions = spec["policyTypes"].texts() or ["Ingress", *(["Egress"] if list(spec["egress"]) else [])]
    return direction in directions and _selects(spec["podSelector"], labels)


def _selects(selector: Node, labels: Mapping[str, str]) -> bool:
    has_labels = selector["matchLabels"].text_map().items() <= labels.items()
    return has_labels and all(_holds(each, labels) for each in selector["matchExpressions"])


def _admits(rule: Node, peer: PolicyPeer) -> bool:
    entries = [*rule["from"], *rule["to"]]
    return not entries or any(
        _selects(each["podSelector"], peer.labels)
        and each["namespaceSelector"]["matchLabels"][_NAMESPACE_NAME].text(peer.namespace) == peer.namespace
        for each in entries
    )


def _holds(expression: Node, labels: Mapping[str, str]) -> bool:
    value, operator = labels.get(expression["key"].text()), expression["operator"].text()
    if operator in ("In", "NotIn"):
        return (value in expression["values"].texts()) == (operator == "In")
    return (value is not None) == (operator == "Exists")


def _opens(rule: Node, port: int, protocol: str) -> bool:
    entries = list(rule["ports"])
    return not entries or any(each["protocol"].text("TCP") == protocol and _covers(each, port) for each in entries)


def _covers(entry: Node, port: int) -> bool:
    """A named port is the workload's own."""
    if not entry["port"].text().isdecimal():
        return not entry["port"]
    first = entry["port"].number(0)
    return first <= port <= entry["endPort"].number(first)
