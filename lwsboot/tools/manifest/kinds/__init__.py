"""An object in a manifest -> its workloads."""

from importlib import import_module

from lwsboot.tools.manifest.kinds.contract import Kind, Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError

_TABLE = (
    "leaderworkerset",
    "disaggregatedset",
    "jobset",
    "job",
    "statefulset",
    "volcano",
    "pytorchjob",
    "tfjob",
    "mpijob",
    "trainjob",
    "trainingruntime",
)
KINDS: list[Kind] = [import_module(f"{__name__}.{name}").KIND for name in _TABLE]


def kind_of(source: KubeObject) -> Kind | None:
    namesakes = [kind for kind in KINDS if source.kind in (kind.name, *kind.other_names)]
    for kind in namesakes:
        if kind.api_group == source.api_group:
            is_another = kind.other_versions_differ and source.node["apiVersion"].value != kind.api_version
            return None if is_another else kind
    if namesakes and not namesakes[0].has_namesakes:
        raise FieldError(source.node["apiVersion"], f"in the group {namesakes[0].api_group}")
    return None


def expand(source: KubeObject, related: RelatedObjects | None = None) -> list[Workload]:
    if not (kind := kind_of(source)):
        return []
    if kind.combine:
        return kind.combine(source, related or RelatedObjects([source]))
    return kind.split(source) if kind.split else [kind.workload(source)]


def in_words() -> str:
    *others, last = (kind.called or kind.label for kind in KINDS if kind.wraps or not kind.combine)
    return f"{', '.join(others)} or {last}"
