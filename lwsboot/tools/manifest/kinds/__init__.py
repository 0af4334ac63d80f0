"""The table of workload kinds, and the way from an object in a manifest to its workloads.

To add a kind, start with the docstring of `contract/__init__.py`.
"""

from importlib import import_module

from lwsboot.tools.manifest.kinds.contract.kind import Kind
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError

# Each line names a module or a package in this folder that defines `KIND`.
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
    """Returns the object's kind, or None if it is no workload that lwsboot knows.

    Raises FieldError if the kind's name is known, and the object's API group can only be a mistake.
    """
    candidates = [kind for kind in KINDS if source.kind in (kind.name, *kind.naming.aliases)]
    for kind in candidates:
        if kind.api_group != source.api_group:
            continue
        if source.node["apiVersion"].text().rpartition("/")[2] in kind.naming.other_versions:
            return None
        return kind
    if candidates and not candidates[0].naming.is_in_other_groups:
        raise FieldError(source.node["apiVersion"], f"in the group {candidates[0].api_group}")
    return None


def expand(source: KubeObject, related: RelatedObjects | None = None) -> list[Workload]:
    """Returns the workloads of an object. Most kinds have exactly one, and an unknown kind has none."""
    kind = kind_of(source)
    if not kind:
        return []
    if kind.expansion.combine:
        return kind.expansion.combine(source, related or RelatedObjects([source]))
    if kind.expansion.split:
        return kind.expansion.split(source)
    return [kind.workload(source)]


def in_words() -> str:
    """Returns the kinds that a user can run as "A, B or C", for a message."""
    *others, last = (kind.naming.in_messages or kind.label for kind in KINDS if kind.is_runnable)
    return f"{', '.join(others)} or {last}"
