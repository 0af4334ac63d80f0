"""Finds the workloads that the user means, or explains why there are none."""

from collections.abc import Iterator
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.base.wording import did_you_mean, quoted, shorten, some_of
from lwsboot.tools.manifest import kinds
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.manifest.kinds.contract.kind import Kind
from lwsboot.tools.manifest.kinds.contract.live import LiveWorkload
from lwsboot.tools.status.api_client import PODS, RefusedError
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.found_workloads import FoundWorkload, assemble, kinds_with_pods, resource_of, without_parts
from lwsboot.tools.status.objects import owners_of


class NotFoundError(Error):
    """The workload doesn't exist. A watch goes on for a while, since it may be applied again."""


class Query(NamedTuple):
    """What the user has asked about. A field that is empty or None matches everything."""

    kind: Kind | None
    name: str
    namespace: str | None

    @property
    def where(self) -> str:
        """The namespace, in words."""
        if self.namespace:
            return f"the namespace {self.namespace}"
        return "any namespace"


def read_target(target: str) -> tuple[Kind | None, str]:
    """Returns the kind and the name from an argument of the form `[[KIND/]NAME]`. Raises Error if one is invalid."""
    word, slash, name = target.rpartition("/")
    by_spelling = {}
    for kind in reversed(kinds.KINDS):  # Of two kinds with one spelling, such as `job`, the first in the table wins.
        for spelling in _spellings(kind):
            by_spelling[spelling] = kind
    if slash and word.lower() not in by_spelling:
        cause = f"there is no kind {quoted(word)}{did_you_mean(word.lower(), by_spelling)}"
        raise Error(cause, f"Name a {kinds.in_words()}.")
    if target and not all(map(is_dns_label, name.split("."))):
        raise Error(f"{quoted(name)} can't be an object's name", "Give NAME or KIND/NAME, such as lws/llm.")
    return by_spelling.get(word.lower()), name


def _spellings(kind: Kind) -> Iterator[str]:
    """Yields the words that kubectl accepts for this kind."""
    if kind.is_runnable:
        for word in (kind.name.lower(), kind.plural):
            yield word
            yield f"{word}.{kind.api_group}"
    if kind.has_own_pods:
        yield from kind.live.short_names


def pod_selectors(query: Query) -> list[str]:
    """Returns label selectors that cover every pod that the query may mean, even of an object that is yet to come."""
    candidates = kinds_with_pods()
    if query.kind and query.kind.has_own_pods:
        candidates = [query.kind]
    return list(dict.fromkeys(without_parts(kind, kind.live.pod_label) for kind in candidates))


def find_workloads(reader: ClusterReader, query: Query) -> list[FoundWorkload]:
    """Returns the workloads that match the query. Raises Error if it has a name that matches nothing."""
    matching_kinds = [kind for kind in kinds_with_pods() if query.kind in (None, kind)]
    workloads = _list_workloads(reader, query, matching_kinds, query.name)
    if not workloads:
        if reader.failed:
            raise next(iter(reader.failed.values()))
        if query.namespace and not reader.has_namespace(query.namespace):
            raise NotFoundError(f"there is no namespace {query.namespace}", "Correct -n, or the context.")
    if not query.name:
        return [workload for workload in workloads if workload.live.is_listed]
    return workloads or _find_by_owner(reader, query)


def _find_by_owner(reader: ClusterReader, query: Query) -> list[FoundWorkload]:
    """A name that no workload has may be that of their owner, such as a DisaggregatedSet."""
    if query.kind and not query.kind.has_own_pods:
        _list_objects(reader, query, query.kind, query.name)  # This raises if the CRD is missing.
    all_workloads = _list_workloads(reader, query, kinds_with_pods(), name="")
    owned = [workload for workload in all_workloads if _is_owned(workload.live, query)]
    if owned:
        return owned
    _check_wrappers(reader, query)
    raise _not_found_error(reader, query, all_workloads)


def _is_owned(live: LiveWorkload, query: Query) -> bool:
    """Returns whether the query names an owner of this workload."""
    owners = [(owner["kind"], owner["name"]) for owner in owners_of(live.data)]
    # A kind that holds several workloads puts its name in a label of the pods, which shows even if it is forbidden.
    for kind in kinds.KINDS:
        if kind.expansion.split and live.pods:
            owners.append((kind.name, labels_of(live.pods[0]).get(f"{kind.api_group}/name")))
    return any(name == query.name and (not query.kind or kind_name == query.kind.name) for kind_name, name in owners)


def _check_wrappers(reader: ClusterReader, query: Query) -> None:
    """Raises NotFoundError if the name is that of a wrapper, such as a TrainJob, which has created nothing."""
    for kind in kinds.KINDS:
        if not kind.expansion.wraps or query.kind not in (None, kind):
            continue
        if wrappers := _list_objects(reader, query, kind, query.name):
            cause = f"{kind.label} {query.name} has made no {kind.expansion.wraps}"
            if conditions := wrappers[0].get("status", {}).get("conditions"):
                cause += f": {shorten(conditions[-1].get('message', ''), 400)}"
            fix = f"Check its controller, and see `kubectl describe {kind.kubectl_name} {query.name}`."
            raise NotFoundError(cause, fix)


def _not_found_error(reader: ClusterReader, query: Query, all_workloads: list[FoundWorkload]) -> Error:
    what = "workload"
    candidates = kinds_with_pods()
    if query.kind:
        what = query.kind.label
        candidates = [query.kind]
    if any(_plural(kind) in reader.forbidden and not kind.live.part_kind for kind in candidates):
        cause = f"{query.name} wasn't found, and reading {some_of(reader.forbidden)} is forbidden in {query.where}"
        return Error(cause, "Ask for the `view` role there.")
    other_names = {workload.live.workload.name for workload in all_workloads} - {query.name}
    cause = f"there is no {what} {quoted(query.name)} in {query.where}{did_you_mean(query.name, other_names)}"
    if not all_workloads:
        return NotFoundError(cause, "Name another with -n, or use -A.")
    targets = [f"{workload.shown_as.kubectl_name}/{workload.live.workload.name}" for workload in all_workloads]
    return NotFoundError(cause, f"It has: {some_of(targets)}.")


def _list_workloads(reader: ClusterReader, query: Query, of_kinds: list[Kind], name: str) -> list[FoundWorkload]:
    """Returns the workloads of these kinds: those with this name, or all if it is empty."""
    workloads: list[FoundWorkload] = []
    for kind in of_kinds:
        objects = _list_objects(reader, query, kind, name)
        is_forbidden = objects is None and _plural(kind) in reader.forbidden
        if is_forbidden and kind.is_custom and not kind.live.part_kind and not name:
            reader.is_incomplete = True
        workloads += assemble(reader, kind, name, objects)
    return workloads


def _list_objects(reader: ClusterReader, query: Query, kind: Kind, name: str) -> list[Data] | None:
    """Returns the objects of one kind, or None if they are forbidden. Only the query's own kind must be readable."""
    fields = ""
    if name:
        fields = f"metadata.name={name}"
    try:
        return reader.cluster.items(resource_of(kind), query.namespace, without_parts(kind), fields)
    except RefusedError as error:
        if error.status == 403:
            if kind is query.kind or _may_be_in_use(reader, kind):
                reader.note_forbidden(_plural(kind))
            return None
        if error.status != 404:
            if kind is query.kind:
                raise
            # A CRD's conversion webhook may be down, say. The other kinds can still be read.
            reader.note_failure(_plural(kind), error)
            reader.is_incomplete |= not name
    if kind is query.kind:
        cause = f"this cluster has no {kind.label}: the CRD of {kind.api_version} isn't installed"
        raise Error(cause, "Install its controller, or check the context.")
    return []


def _plural(kind: Kind) -> str:
    """Returns the resource's name for messages, with its API group if the kind's own name is ambiguous."""
    if kind.naming.label:
        return f"{kind.plural}.{kind.api_group}"
    return kind.plural


def _may_be_in_use(reader: ClusterReader, kind: Kind) -> bool:
    """The API forbids a kind before it checks whether that exists, and most clusters have few of the kinds."""
    if not kind.is_custom or kind.live.part_kind or kind.expansion.split:
        return True
    return kind.has_own_pods and bool(reader.items(PODS, kind.live.kind_selector()))
