"""A job's own copy of an object that others may use. `inject` edits the copy, and never the original."""

from collections.abc import Collection
from hashlib import sha256

from lwsboot.tools.inject.additions import free_name
from lwsboot.tools.manifest import editable
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import COPY_OF

_MADE_FOR = "inject.lwsboot/for"
_CONTENT_FIELDS = ("data", "binaryData", "spec")
_ORDERING_ANNOTATIONS = ("helm.sh/hook", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave")
_TRAINER_LABEL_PREFIX = "trainer.kubeflow.org/"
_LONGEST_NAME_PART = 22  # A runtime's name may have 63 characters.


def is_made_for(source: KubeObject, job: KubeObject) -> bool:
    """Returns whether an earlier run made `source` as a copy for this job."""
    return source.node["metadata"]["annotations"][_MADE_FOR].text() == _title(job)


def make(original: KubeObject, job: KubeObject, kind: str, taken: Collection[str]) -> Data:
    """Returns the copy. It has the job's labels and hooks, so that tools which select the job select it too."""
    content = {key: editable.from_node(original.node[key]) for key in _CONTENT_FIELDS if original.node[key]}
    metadata: Data = {"name": free_name(_name(original, job, content), taken)}
    if namespace := job.node["metadata"]["namespace"]:
        metadata["namespace"] = editable.from_node(namespace)
    if labels := _labels(original, job):
        metadata["labels"] = labels
    metadata["annotations"] = _annotations(original, job)
    return {"apiVersion": original.node["apiVersion"].text(), "kind": kind, "metadata": metadata, **content}


def _labels(original: KubeObject, job: KubeObject) -> Data:
    original_labels = original.node["metadata"]["labels"].mapping()
    labels = {key: value for key, value in original_labels.items() if key.startswith(_TRAINER_LABEL_PREFIX)}
    labels.update(job.node["metadata"]["labels"].mapping())
    return {key: editable.from_node(value) for key, value in labels.items()}


def _annotations(original: KubeObject, job: KubeObject) -> Data:
    annotations: Data = {COPY_OF: _title(original), _MADE_FOR: _title(job)}
    for key, value in job.node["metadata"]["annotations"].mapping().items():
        if key.startswith(_ORDERING_ANNOTATIONS):
            annotations[key] = editable.from_node(value)
    return annotations


def _name(original: KubeObject, job: KubeObject, content: Data) -> str:
    """Returns the copy's name.

    It stays the same when the original's content changes, unless each run of the job is an object of its own.
    """
    metadata = job.node["metadata"]
    version = ""
    if not metadata["name"]:
        version = editable.flow(content)
    identity = "\n".join([_title(job), _title(original), version])
    digest = sha256(identity.encode(errors="replace")).hexdigest()[:6]
    job_name = metadata["name"].text() or metadata["generateName"].text()
    return f"{_name_part(job_name)}-{_name_part(original.name)}-{digest}-lwsboot"


def _name_part(name: str) -> str:
    return name[:_LONGEST_NAME_PART].replace(".", "-").rstrip("-")


def _title(source: KubeObject) -> str:
    return f"{source.kind}/{source.name}"
