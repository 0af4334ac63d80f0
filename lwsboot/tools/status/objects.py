"""Reads values from the API's JSON objects, and converts them to the form that the lint reads."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import count
from typing import Any

from lwsboot.core.base.masking import secrets_in
from lwsboot.core.base.secret_values import secret_values
from lwsboot.tools.manifest.kinds.contract.data import Data, host_of
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

HostKey = tuple[str, str]  # The namespace and the host name.

_METADATA_KEPT = ("name", "namespace", "labels", "annotations")


def as_object(kind: str, api_version: str, data: Data) -> KubeObject:
    """Returns a live object as if it had been read from a manifest.

    It has no lines, so each value gets a serial number as its line. `field_at` turns that into the value's path.
    """
    metadata = {key: data["metadata"][key] for key in _METADATA_KEPT if key in data["metadata"]}
    content = {key: value for key, value in data.items() if key != "status"}
    content |= {"apiVersion": api_version, "kind": kind, "metadata": metadata}
    name = metadata["name"]
    namespace = metadata.get("namespace", "")
    file = f"{namespace}/{kind.lower()}/{name}".lstrip("/")
    root = _to_node(content, "", file, count(1))
    return KubeObject(kind, api_version.rpartition("/")[0], name, namespace, root)


def _to_node(value: Any, key: str, file: str, numbers: Iterator[int]) -> Node:
    node = Node(None, file, next(numbers), key)
    if isinstance(value, dict):
        node.value = {name: _to_node(child, name, file, numbers) for name, child in value.items()}
    elif isinstance(value, list):
        node.value = [_to_node(child, "", file, numbers) for child in value]
    elif isinstance(value, str):
        node.value = value
        node.is_bare = False
    elif value is not None:
        node.value = str(value).lower()
    return node


def field_at(node: Node, number: int) -> str:
    """Returns the path to the value to which `as_object` has given this number."""
    path = ""
    while node.line != number and isinstance(node.value, dict | list):
        if isinstance(node.value, dict):
            children = [(f".{key}", child) for key, child in node.value.items()]
        else:
            children = [(f"[{index}]", child) for index, child in enumerate(node.value)]
        earlier_children = [(step, child) for step, child in children if child.line <= number]
        step, node = earlier_children[-1]
        path += step
    return path.removeprefix(".")


def seconds(stamp: str | None) -> float:
    """Returns an RFC 3339 timestamp as seconds since the epoch, or 0 if there is none."""
    if not stamp:
        return 0.0
    # Python 3.10 reads neither nanoseconds nor the Z.
    whole_seconds, _, rest = stamp.replace("Z", "+00:00").partition(".")
    zone = rest.lstrip("0123456789")
    fraction = float(f"0.{rest.removesuffix(zone)}0")
    return datetime.fromisoformat(whole_seconds + zone).timestamp() + fraction


def created(item: Data) -> float:
    """Returns when the object was created, or 0."""
    return seconds(item["metadata"].get("creationTimestamp"))


def deleted(item: Data) -> float:
    """Returns when the object's deletion began, or 0.

    The timestamp is the end of the grace period. The kubelet's last delete moves it, and sets the period to 0.
    """
    metadata = item["metadata"]
    if not metadata.get("deletionTimestamp"):
        return 0
    return seconds(metadata["deletionTimestamp"]) - int(metadata.get("deletionGracePeriodSeconds", 0))


def host_key(pod: Data) -> HostKey:
    """Returns what identifies the pod in the cluster, and stays the same when the pod is replaced."""
    return pod["metadata"]["namespace"], host_of(pod)


def owners_of(item: Data) -> list[Data]:
    """Returns the object's owner references, if it has any."""
    return list(item["metadata"].get("ownerReferences", []))


def last_seen(event: Data) -> float:
    """Returns when the event last occurred, from whichever of the API's three fields is latest."""
    series = event.get("series") or {}
    stamps = (event.get("lastTimestamp"), event.get("eventTime"), series.get("lastObservedTime"))
    return max(map(seconds, stamps))


def times_seen(event: Data) -> int:
    """Returns how often the event has occurred."""
    series = event.get("series") or {}
    return int(series.get("count") or event.get("count") or 1)


def containers_of(pod: Data) -> list[Data]:
    """Returns the specs of all the pod's containers, the init containers first."""
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def secrets_of(pods: Iterable[Data]) -> set[str]:
    """Returns the secrets that the pods' specs show. A value from a Secret can only be recognized by its form."""
    secrets: set[str] = set()
    for pod in pods:
        for container in containers_of(pod):
            secrets |= secret_values({entry["name"]: entry.get("value", "") for entry in container.get("env", [])})
            secrets |= secrets_in(" ".join([*container.get("command", []), *container.get("args", [])]))
    return secrets
