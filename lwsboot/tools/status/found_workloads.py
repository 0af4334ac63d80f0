"""Joins workload objects with their parts and their pods.

Parts are the objects through which some controllers create pods, such as the StatefulSets of a LeaderWorkerSet.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.tools.manifest import kinds
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.manifest.kinds.contract.kind import Kind
from lwsboot.tools.manifest.kinds.contract.live import LiveWorkload
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.status.api_client import PODS, Resource
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.objects import as_object, owners_of

WorkloadKey = tuple[str, str, str]  # The kind as it is shown, the namespace and the name.
_ByWorkload = dict[tuple[str, str], list[Data]]  # Objects by the namespace and the name of their workload.


class FoundWorkload(NamedTuple):
    """A workload in the cluster, and how much of it the user may read."""

    kind: Kind
    live: LiveWorkload
    is_reconstructed: bool  # The object itself is forbidden, so it has been pieced together from its parts.
    pods_are_forbidden: bool

    @property
    def shown_as(self) -> Kind:
        """The kind that the user has written. A JobSet that a TrainJob owns, say, is shown as a TrainJob."""
        owner_kinds = {owner["kind"] for owner in owners_of(self.live.data)}
        for kind in kinds.KINDS:
            if kind.expansion.wraps == self.kind.name and kind.name in owner_kinds:
                return kind
        return self.kind

    @property
    def title(self) -> str:
        """The kind and the name, as messages give them."""
        return f"{self.shown_as.label} {self.live.workload.name}"

    @property
    def key(self) -> WorkloadKey:
        """The values that identify the workload from one report to the next."""
        return self.shown_as.label, self.live.workload.namespace, self.live.workload.name


def kinds_with_pods() -> list[Kind]:
    """Returns the kinds that have pods of their own, unlike those that only create other workloads."""
    return [kind for kind in kinds.KINDS if kind.has_own_pods]


def resource_of(kind: Kind) -> Resource:
    """Returns the API resource that serves the objects of this kind."""
    return Resource(kind.api_version, kind.plural)


def without_parts(kind: Kind, labels: str = "") -> str:
    """Extends a label selector to leave out what belongs to a workload of another kind.

    A LeaderWorkerSet's StatefulSets, say, are shown as part of it, and so are their pods.
    """
    terms = [f"!{other.live.pod_label}" for other in kinds_with_pods() if other.live.part_kind == kind.label]
    return ",".join(term for term in (labels, *terms) if term)


def assemble(reader: ClusterReader, kind: Kind, name: str, objects: list[Data] | None) -> Iterator[FoundWorkload]:
    """Yields a workload for each object. `name` is the name that was asked for, if any.

    `objects` is None if the kind is forbidden. The workloads are then reconstructed from their parts, if they have any.
    """
    is_forbidden = objects is None
    if objects == [] or (is_forbidden and not kind.live.part_kind):
        return
    labels = _selector(kind, name, objects)
    parts = _by_workload(kind, _list_parts(reader, kind, labels))
    if is_forbidden and not parts:
        return
    listed_pods = reader.vital_items(PODS, without_parts(kind, labels))
    pods = _by_workload(kind, listed_pods or [])
    for data in objects or _reconstruct(kind, parts, pods):
        key = data["metadata"]["namespace"], data["metadata"]["name"]
        if live := _read_workload(reader, kind, data, parts[key], pods[key]):
            yield FoundWorkload(kind, live, is_reconstructed=is_forbidden, pods_are_forbidden=listed_pods is None)


def _selector(kind: Kind, name: str, objects: list[Data] | None) -> str:
    """Returns the narrowest label selector that covers the parts and pods of all these objects."""
    if objects and len(objects) == 1:
        return kind.live.selector(objects[0])
    if name and kind.live.label_is_name:
        return f"{kind.live.pod_label}={name}"
    return kind.live.pod_label


def _list_parts(reader: ClusterReader, kind: Kind, labels: str) -> Iterator[Data]:
    for part_kind in kinds_with_pods():
        if part_kind.label == kind.live.part_kind:
            yield from reader.vital_items(resource_of(part_kind), labels) or []


def _by_workload(kind: Kind, items: Iterable[Data]) -> _ByWorkload:
    by_workload = defaultdict(list)
    for item in items:
        if kind.live.label_is_name:
            name = labels_of(item).get(kind.live.pod_label, "")
        else:
            name = next((owner["name"] for owner in owners_of(item) if owner["kind"] == kind.name), "")
        by_workload[item["metadata"]["namespace"], name].append(item)
    return by_workload


def _read_workload(
    reader: ClusterReader, kind: Kind, data: Data, parts: list[Data], pods: list[Data]
) -> LiveWorkload | None:
    """Returns None, and notes why, if the object is malformed or too large."""
    title = f"{kind.label} {data['metadata']['name']}"
    try:
        workload = kind.workload(as_object(kind.name, kind.api_version, data))
        if workload.count() <= limits.PLAN_PODS:
            return kind.live(workload, data, parts, pods)
        reader.note_unchecked(f"{title} has more pods than the limit of {limits.PLAN_PODS}", is_vital=True)
    except FieldError as error:
        reader.note_unchecked(f"{title} can't be read: {error.cause}", is_vital=True)
    return None


def _reconstruct(kind: Kind, parts_by_workload: _ByWorkload, pods_by_workload: _ByWorkload) -> Iterator[Data]:
    """Yields a stand-in for each forbidden object whose parts show enough of it."""
    for (namespace, name), parts in parts_by_workload.items():
        content = kind.live.reconstruct(name, parts, pods_by_workload[namespace, name])
        if not content:
            continue
        changes = (part["metadata"]["lastChange"] for part in parts if part["metadata"]["name"] == name)
        metadata = {
            "name": name,
            "namespace": namespace,
            "uid": _owner_uid(kind, parts),
            "lastChange": next(changes, ""),
            "creationTimestamp": min(part["metadata"]["creationTimestamp"] for part in parts),
        }
        yield {"metadata": metadata, **content}


def _owner_uid(kind: Kind, parts: list[Data]) -> str:
    for part in parts:
        for owner in owners_of(part):
            if owner["kind"] == kind.name:
                return str(owner["uid"])
    return ""
