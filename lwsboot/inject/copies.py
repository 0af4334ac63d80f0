"""A job's own copy of an object that others may use. `inject` edits the copy, and never the original."""

from collections.abc import Collection

from lwsboot.inject.additions import free_name
from lwsboot.manifest import draft
from lwsboot.manifest.kinds.contract import Data
from lwsboot.manifest.loading import Object
from lwsboot.manifest.surroundings import COPY_OF

_MADE_FOR = "inject.lwsboot/for"
_CONTENT = ("data", "binaryData", "spec")
_ORDERING = ("helm.sh/hook", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave")
_LONGEST_STEM = 50  # A runtime's name may have 63 characters.


def is_own(source: Object, job: Object) -> bool:
    """Whether an earlier run made `source` for this job."""
    return source.node["metadata"]["annotations"][_MADE_FOR].text() == _title(job)


def make(original: Object, job: Object, kind: str, taken: Collection[str]) -> Data:
    """Returns the copy. It has the job's labels and hooks, so that tools which select the job select it too."""
    own = job.node["metadata"]
    stem = f"{job.name.rstrip('-')}-{original.name}"[:_LONGEST_STEM].replace(".", "-").rstrip("-")
    metadata: Data = {"name": free_name(f"{stem}-lwsboot", taken)}
    for key in ("namespace", "labels"):
        if own[key]:
            metadata[key] = draft.of(own[key])
    metadata["annotations"] = {COPY_OF: _title(original), _MADE_FOR: _title(job)}
    for key, value in own["annotations"].mapping().items():
        if key.startswith(_ORDERING):
            metadata["annotations"][key] = draft.of(value)
    content = {key: draft.of(original.node[key]) for key in _CONTENT if original.node[key]}
    return {"apiVersion": original.node["apiVersion"].text(), "kind": kind, "metadata": metadata, **content}


def _title(source: Object) -> str:
    return f"{source.kind}/{source.name}"
