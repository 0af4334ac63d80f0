"""Finds a misspelt `kind` or `apiVersion`. The cluster refuses such an object, and `plan` would pass it unread."""

from difflib import get_close_matches

from lwsboot.tools.manifest.kinds import KINDS
from lwsboot.tools.manifest.kinds.contract.kind import Kind
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import FieldError

# These kinds are in the same API groups as lwsboot's, and have names like theirs.
_OTHER_KINDS = ("CronJob", "JAXJob", "MXJob", "PaddleJob", "XGBoostJob", "ReplicaSet", "DaemonSet")
_SIMILARITY = 0.8


def check_unknown_kind(source: KubeObject) -> None:
    """Raises FieldError if an object that is of no known kind was surely meant to be."""
    in_group = [kind for kind in KINDS if kind.api_group == source.api_group]
    names = {name.lower(): name for kind in in_group for name in (kind.name, *kind.naming.aliases)}
    if in_group and source.kind not in (*names.values(), *_OTHER_KINDS):
        close = get_close_matches(source.kind.lower()[:60], names, n=1, cutoff=_SIMILARITY)
        if close:
            raise FieldError(source.node["kind"], names[close[0]])
        is_a_short_name = any(source.kind.lower() in kind.live.short_names for kind in in_group)
        if is_a_short_name or not source.kind:
            raise FieldError(source.node["kind"], " or ".join(names.values()))

    for kind in KINDS:
        if kind.name == source.kind and not in_group and _is_misspelling_of_group(source.api_group, kind):
            raise FieldError(source.node["apiVersion"], kind.api_version)


def _is_misspelling_of_group(group: str, kind: Kind) -> bool:
    """The group of a CRD has a dot, so one without a dot is a mistake."""
    return "." not in group or bool(get_close_matches(group[:60], [kind.api_group], cutoff=0.9))


def check_version(source: KubeObject, kind: Kind) -> None:
    """Raises FieldError unless the object has the kind's API version."""
    if source.node["apiVersion"].value != kind.api_version:
        raise FieldError(source.node["apiVersion"], kind.api_version)
