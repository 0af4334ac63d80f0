"""A job's own copy of an object that others may use. `inject` edits the copy, and never the original."""

from collections.abc import Collection
from hashlib import sha256

from lwsboot.tools.inject.additions import free_name
from lwsboot.tools.manifest import editable
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import COPY_OF

_MADE_FOR = "inject.lwsboot/for"
_CONTENT = ("data", "binaryData", "spec")
_ORDERING = ("helm.sh/hook", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave")
_OF_TRAINER = "trainer.kubeflow.org/"
_LONGEST_PART = 22  # A runtime's name may have 63 characters.


def is_own(source: KubeObject, job: KubeObject) -> bool:
    """Whether an earlier run made `source` for this job."""
    return source.node["metadata"]["annotations"][_MADE_FOR].text() == _title(job)


def make(original: KubeObject, job: KubeObject, kind: str, taken: Collection[str]) -> Data:
    """Returns the copy. It has the job's labels and hooks, so that tools which select the job select it too."""
    own = job.node["metadata"]
    content = {key: editable.from_node(original.node[key]) for key in _CONTENT if original.node[key]}
    metadata: Data = {"name": free_name(_name(original, job, content), taken)}
    if own["namespace"]:
        metadata["namespace"] = editable.from_node(own["namespace"])
    given = original.node["metadata"]["labels"].mapping()
    labels = {key: value for key, value in given.items() if key.startswith(_OF_TRAINER)} | dict(own["labels"].mapping())
    if labels:
        metadata["labels"] = {key: editable.from_node(value) for key, value in labels.items()}
    metadata["annotations"] = {COPY_OF: _title(original), _MADE_FOR: _title(job)}
    for key, value in own["annotations"].mapping().items():
        if key.startswith(_ORDERING):
            metadata["annotations"][key] = editable.from_node(value)
    return {"apiVersion": original.node["apiVersion"].text(), "kind": kind, "metadata": metadata, **content}


def _name(original: KubeObject, job: KubeObject, content: Data) -> str:
    """It stays the same when the original's content changes, unless each run of the job is an object of its own."""
    metadata = job.node["metadata"]
    identity = [_title(job), _title(original), "" if metadata["name"] else editable.flow(content)]
    digest = sha256("\n".join(identity).encode(errors="replace")).hexdigest()[:6]
    names = (metadata["name"].text() or metadata["generateName"].text(), original.name)
    return "-".join([*(name[:_LONGEST_PART].replace(".", "-").rstrip("-") for name in names), digest, "lwsboot"])


def _title(source: KubeObject) -> str:
    return f"{source.kind}/{source.name}"
