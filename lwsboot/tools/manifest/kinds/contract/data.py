"""Kubernetes objects as plain data, the way that the API returns them and `inject` edits them."""

from typing import Any

Data = dict[str, Any]
Path = tuple[str | int, ...]  # It holds keys and list indices. A null in a list isn't counted.


def data_at(data: Any, path: Path) -> Data:
    """Returns what is at the end of a path through an object. A missing key gives an empty mapping."""
    for step in path:
        if isinstance(step, str):
            data = data.get(step, {})
            continue
        if None in data:
            data = [item for item in data if item is not None]
        data = data[step]
    target: Data = data
    return target


def labels_of(data: Data) -> Data:
    """Returns the labels in an object's metadata, which may have none."""
    labels: Data = data["metadata"].get("labels", {})
    return labels


def host_of(pod: Data) -> str:
    """Returns the pod's host name, which stays the same when the pod is replaced."""
    return str(pod["spec"].get("hostname") or pod["metadata"]["name"])
