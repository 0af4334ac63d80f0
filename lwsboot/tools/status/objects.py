"""The API's JSON in the forms that the rest of lwsboot reads."""

from datetime import datetime
from typing import Any

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

_METADATA = ("name", "namespace", "labels", "annotations")


def as_object(kind: str, api_version: str, data: Data) -> KubeObject:
    """It has no lines, so each value is numbered instead; see `field_at`."""
    metadata = {key: data["metadata"][key] for key in _METADATA if key in data["metadata"]}
    content = {key: value for key, value in data.items() if key != "status"}
    name, namespace = metadata["name"], metadata.get("namespace", "")
    file, count = f"{namespace}/{kind.lower()}/{name}".lstrip("/"), 0

    def node(value: Any, key: str) -> Node:
        nonlocal count
        count += 1
        made = Node(None, file, count, key)
        if isinstance(value, dict):
            made.value = {key: node(each, key) for key, each in value.items()}
        elif isinstance(value, list):
            made.value = [node(each, "") for each in value]
        elif isinstance(value, str):
            made.value, made.is_bare = value, False
        elif value is not None:
            made.value = str(value).lower()
        return made

    root = node({**content, "apiVersion": api_version, "kind": kind, "metadata": metadata}, "")
    return KubeObject(kind, api_version.rpartition("/")[0], name, namespace, root)


def field_at(node: Node, number: int) -> str:
    """The path to the value that has this number."""
    path = ""
    while node.line != number and isinstance(node.value, dict | list):
        steps = node.value.items() if isinstance(node.value, dict) else enumerate(node.value)
        step, node = [(step, child) for step, child in steps if child.line <= number][-1]
        path += f"[{step}]" if isinstance(step, int) else f".{step}"
    return path.removeprefix(".")


def seconds(stamp: str | None) -> float:
    """0 without one. Python 3.10 reads neither nanoseconds nor the Z."""
    if not stamp:
        return 0.0
    whole, _, rest = stamp.replace("Z", "+00:00").partition(".")
    zone = rest.lstrip("0123456789")
    return datetime.fromisoformat(whole + zone).timestamp() + float(f"0.{rest.removesuffix(zone)}0")


def created(item: Data) -> float:
    return seconds(item["metadata"].get("creationTimestamp"))


def deleted(item: Data) -> float:
    """Returns when its deletion began, or 0.

    The stamp is the end of the grace period. The kubelet's last delete moves it, and sets the period to 0.
    """
    metadata = item["metadata"]
    if not metadata.get("deletionTimestamp"):
        return 0
    return seconds(metadata["deletionTimestamp"]) - int(metadata.get("deletionGracePeriodSeconds", 0))


def last_seen(event: Data) -> float:
    stamps = (event.get("lastTimestamp"), event.get("eventTime"), (event.get("series") or {}).get("lastObservedTime"))
    return max(map(seconds, stamps))


def times_seen(event: Data) -> int:
    return int((event.get("series") or {}).get("count") or event.get("count") or 1)
