"""Finds the workloads that the user means, with their parts and pods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.base.wording import did_you_mean, quoted, shorten, some_of
from lwsboot.tools.manifest import kinds
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.manifest.kinds.contract.kind import Kind
from lwsboot.tools.manifest.kinds.contract.live import LiveWorkload
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.status.api_client import PODS, RefusedError, Resource
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.objects import as_object

Key = tuple[str, str]  # A namespace and a name.


class NotFoundError(Error):
    """A watch goes on for a while, since the object may be applied anew."""


class Query(NamedTuple):
    kind: Kind | None
    name: str
    namespace: str | None  # None for all.

    @property
    def where(self) -> str:
        return f"the namespace {self.namespace}" if self.namespace else "any namespace"


class FoundWorkload(NamedTuple):
    kind: Kind
    live: LiveWorkload
    is_surmised: bool  # From its parts, since the object itself is forbidden.
    pods_are_hidden: bool

    @property
    def shown_as(self) -> Kind:
        """A TrainJob's JobSet, say, goes by the kind that the user has written."""
        owners = {each["kind"] for each in self.live.data["metadata"].get("ownerReferences", [])}
        return next(
            (each for each in kinds.KINDS if each.expansion.wraps == self.kind.name and each.name in owners), self.kind
        )

    @property
    def title(self) -> str:
        return f"{self.shown_as.label} {self.live.workload.name}"

    @property
    def key(self) -> tuple[str, str, str]:
        return self.shown_as.label, self.live.workload.namespace, self.live.workload.name


def read_target(target: str) -> tuple[Kind | None, str]:
    word, slash, name = target.rpartition("/")
    spellings = {spelling: kind for kind in reversed(kinds.KINDS) for spelling in _spellings(kind)}
    if slash and word.lower() not in spellings:
        cause = f"there is no kind {quoted(word)}{did_you_mean(word.lower(), spellings)}"
        raise Error(cause, f"Name a {kinds.in_words()}.")
    if target and not all(map(is_dns_label, name.split("."))):
        raise Error(f"{quoted(name)} can't be an object's name", "Give NAME or KIND/NAME, such as lws/llm.")
    return spellings.get(word.lower()), name


def _spellings(kind: Kind) -> Iterator[str]:
    for word in (kind.name.lower(), kind.plural) if kind.is_runnable else ():
        yield from (word, f"{word}.{kind.api_group}")
    yield from kind.live.short_names if kind.has_own_pods else ()


def _live_kinds() -> list[Kind]:
    return [kind for kind in kinds.KINDS if kind.has_own_pods]


def _resource(kind: Kind) -> Resource:
    return Resource(kind.api_version, kind.plural)


def _not_of_others(kind: Kind) -> list[str]:
    """A LeaderWorkerSet's StatefulSets, say, are shown as part of it, and so are their pods."""
    return [f"!{each.live.pod_label}" for each in _live_kinds() if each.live.part_kind == kind.label]


def pod_selectors(query: Query) -> list[str]:
    """They cover every pod that the query may mean, also of an object that doesn't exist yet."""
    chosen = [query.kind] if query.kind and query.kind.has_own_pods else _live_kinds()
    return [*dict.fromkeys(",".join(filter(None, [kind.live.pod_label, *_not_of_others(kind)])) for kind in chosen)]


def survey(reader: ClusterReader, query: Query) -> list[FoundWorkload]:
    """A name that no workload has may be that of their owner, such as a DisaggregatedSet."""
    chosen = [kind for kind in _live_kinds() if query.kind in (None, kind)]
    found = [each for kind in chosen for each in _subjects(reader, query, kind, query.name)]
    if not found and reader.failed:
        raise next(iter(reader.failed.values()))
    if not found and query.namespace and not reader.has_namespace(query.namespace):
        raise NotFoundError(f"there is no namespace {query.namespace}", "Correct -n, or the context.")
    if not query.name:
        return [each for each in found if each.live.is_listed]
    if found:
        return found
    if query.kind and not query.kind.has_own_pods:
        _objects(reader, query, query.kind, query.name)  # Says so if its CRD is missing.
    every = [each for kind in _live_kinds() for each in _subjects(reader, query, kind, "")]
    if found := [each for each in every if _is_owned(each.live, query)]:
        return found
    _check_wrappers(reader, query)
    names = [each.live.workload.name for each in every]
    what = query.kind.label if query.kind else "workload"
    could_be = [query.kind] if query.kind else _live_kinds()
    if any(_plural(kind) in reader.forbidden and not kind.live.part_kind for kind in could_be):
        cause = f"{query.name} wasn't found, and reading {some_of(reader.forbidden)} is forbidden in {query.where}"
        raise Error(cause, "Ask for the `view` role there.")
    cause = (
        f"there is no {what} {quoted(query.name)} in {query.where}{did_you_mean(query.name, set(names) - {query.name})}"
    )
    titles = [f"{each.shown_as.kubectl_name}/{each.live.workload.name}" for each in every]
    raise NotFoundError(cause, f"It has: {some_of(titles)}." if titles else "Name another with -n, or use -A.")


def _check_wrappers(reader: ClusterReader, query: Query) -> None:
    """Raises if the object is there, and has made nothing."""
    for kind in (each for each in kinds.KINDS if each.expansion.wraps and query.kind in (None, each)):
        for data in _objects(reader, query, kind, query.name) or []:
            said = [shorten(each.get("message", ""), 400) for each in data.get("status", {}).get("conditions", [])]
            cause = ": ".join([f"{kind.label} {query.name} has made no {kind.expansion.wraps}", *said[-1:]])
            raise NotFoundError(
                cause, f"Check its controller, and see `kubectl describe {kind.kubectl_name} {query.name}`."
            )


def _is_owned(live: LiveWorkload, query: Query) -> bool:
    """The pods of a kind that holds several workloads name it in a label, which also shows where that is forbidden."""
    owners = [(each["kind"], each["name"]) for each in live.data["metadata"].get("ownerReferences", [])]
    for kind in (each for each in kinds.KINDS if each.expansion.split):
        owners += [(kind.name, labels_of(pod).get(f"{kind.api_group}/name")) for pod in live.pods[:1]]
    return any(name == query.name and (not query.kind or kind == query.kind.name) for kind, name in owners)


def _objects(reader: ClusterReader, query: Query, kind: Kind, name: str) -> list[Data] | None:
    """None if they are forbidden."""
    try:
        fields = f"metadata.name={name}" if name else ""
        return reader.cluster.items(_resource(kind), query.namespace, ",".join(_not_of_others(kind)), fields)
    except RefusedError as error:
        if error.status == 403:
            if kind is query.kind or _may_be_in_use(reader, kind):
                reader.was_forbidden(_plural(kind))
            return None
        if error.status != 404 and kind is query.kind:
            raise
        if error.status != 404:  # Such as a CRD whose conversion webhook is down. The other kinds can still be read.
            reader.note_failure(_plural(kind), error)
            reader.lacks_vital |= not name
    if kind is query.kind:
        cause = f"this cluster has no {kind.label}: the CRD of {kind.api_version} isn't installed"
        raise Error(cause, "Install its controller, or check the context.")
    return []


def _plural(kind: Kind) -> str:
    return f"{kind.plural}.{kind.api_group}" if kind.naming.label else kind.plural


def _may_be_in_use(reader: ClusterReader, kind: Kind) -> bool:
    """The API forbids a kind before it looks whether that exists, and most clusters have few of them."""
    if not kind.is_custom or kind.live.part_kind or kind.expansion.split:
        return True
    return kind.has_own_pods and bool(reader.items(PODS, kind.live.kind_selector()))


def _subjects(reader: ClusterReader, query: Query, kind: Kind, name: str) -> Iterator[FoundWorkload]:
    objects, live = _objects(reader, query, kind, name), kind.live
    if objects is None and kind.is_custom and not live.part_kind and _plural(kind) in reader.forbidden:
        reader.lacks_vital |= not name
    if objects == [] or (objects is None and not live.part_kind):
        return
    if objects and len(objects) == 1:
        labels = live.selector(objects[0])
    else:
        labels = f"{live.pod_label}={name}" if name and live.label_is_name else live.pod_label
    part_kinds = [each for each in _live_kinds() if each.label == live.part_kind]
    parts = _by_owner(kind, (part for each in part_kinds for part in reader.vital_items(_resource(each), labels) or []))
    if objects is None and not parts:
        return
    listed = reader.vital_items(PODS, ",".join(filter(None, [labels, *_not_of_others(kind)])))
    pods = _by_owner(kind, listed or [])
    for data in objects or _surmised(kind, parts, pods):
        key = data["metadata"]["namespace"], data["metadata"]["name"]
        title = f"{kind.label} {key[1]}"
        try:
            workload = kind.workload(as_object(kind.name, kind.api_version, data))
            if workload.count() > limits.PLAN_PODS:
                reader.miss(f"{title} has more pods than the limit of {limits.PLAN_PODS}", is_vital=True)
            else:
                yield FoundWorkload(kind, live(workload, data, parts[key], pods[key]), objects is None, listed is None)
        except FieldError as error:
            reader.miss(f"{title} can't be read: {error.cause}", is_vital=True)


def _by_owner(kind: Kind, items: Iterable[Data]) -> dict[Key, list[Data]]:
    found = defaultdict(list)
    for item in items:
        metadata = item["metadata"]
        owners = (each["name"] for each in metadata.get("ownerReferences", []) if each["kind"] == kind.name)
        name = labels_of(item).get(kind.live.pod_label, "") if kind.live.label_is_name else next(owners, "")
        found[metadata["namespace"], name].append(item)
    return found


def _surmised(kind: Kind, parts: dict[Key, list[Data]], pods: dict[Key, list[Data]]) -> Iterator[Data]:
    for (namespace, name), own in parts.items():
        if content := kind.live.reconstruct(name, own, pods[namespace, name]):
            owners = (each for part in own for each in part["metadata"].get("ownerReferences", []))
            metadata = {
                "name": name,
                "namespace": namespace,
                "uid": next((each["uid"] for each in owners if each["kind"] == kind.name), ""),
                "lastChange": next(
                    (each["metadata"]["lastChange"] for each in own if each["metadata"]["name"] == name), ""
                ),
                "creationTimestamp": min(part["metadata"]["creationTimestamp"] for part in own),
            }
            yield {"metadata": metadata, **content}
