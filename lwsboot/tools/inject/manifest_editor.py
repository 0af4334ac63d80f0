"""A file that is being edited: its objects as they are written, and their drafts.

A draft is a document as plain dicts and lists. `inject` reads the written objects, and changes only the drafts.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, cast

from lwsboot.tools.inject import copies, new_objects
from lwsboot.tools.inject.config_maps import ConfigMaps
from lwsboot.tools.inject.new_objects import NewObject
from lwsboot.tools.inject.trainjob_overrides import OverriddenContainer
from lwsboot.tools.manifest import editable, loading, yaml_parser
from lwsboot.tools.manifest.kinds.contract.data import Data, data_at
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.admission import admit
from lwsboot.tools.plan.container import Container

_RUNTIME = "TrainingRuntime"


class _Copy(NamedTuple):
    original: KubeObject
    job: KubeObject
    data: Data


class ManifestEditor:
    """One file with its drafts. The methods return parts of the drafts, which the caller changes in place."""

    def __init__(self, text: str, file: str) -> None:
        if not text.endswith("\n"):
            text += new_objects.newline_of(text)
        self.text = text
        self.file = file
        self._documents = yaml_parser.parse(text, file, exact_spans=True)
        self.objects = list(loading.objects(self._documents))
        self.admitted = admit(self.objects)
        self.start_over()

    def start_over(self) -> None:
        """Discards all edits."""
        self._drafts = [editable.from_node(document) for document in self._documents]
        drafts_of_objects = _drafts_of_objects(self._documents, self._drafts)
        self._draft_by_id = dict(zip(map(id, self.objects), drafts_of_objects, strict=True))
        self.new_objects: dict[object, Data] = {}  # These go to the end of the file.
        self._copies: dict[object, _Copy] = {}

    @cached_property
    def config_maps(self) -> ConfigMaps:
        """The file's ConfigMaps as they are written."""
        return ConfigMaps(self.objects, self.admitted.related)

    @property
    def workloads(self) -> list[Workload]:
        """The workloads that have ranks. Of several that are made from one spec, the first stands for all."""
        first_by_spec: dict[object, Workload] = {}
        for workload in self.admitted.workloads:
            first_by_spec.setdefault((id(workload.source), workload.spec_path), workload)
        return [workload for workload in first_by_spec.values() if not workload.ranks.missing_setting()]

    @property
    def first_document(self) -> Data:
        """The draft of the file's first document."""
        draft: Data = self._drafts[0]
        return draft

    def spec(self, workload: Workload) -> Data:
        """Returns the draft of the workload's spec. If a runtime has that spec, it is in the job's own copy of it."""
        if workload.spec_source is workload.source:
            holder = self._draft_of(workload.source)
        else:
            holder = self._copy_for(workload, workload.spec_source, _RUNTIME)
        return data_at(holder, workload.spec_path)

    def template(self, workload: Workload, template: Template) -> Data:
        """Returns the draft of a pod template."""
        return data_at(self.spec(workload), template.path)

    def container(self, container: Container) -> Data:
        """Returns the draft of a container or an init container, with its TrainJob's overrides if it has those."""
        workload = container.workload
        spec = self.template(workload, container.template)["spec"]
        drafts = (*editable.items(spec, "containers"), *editable.items(spec, "initContainers"))
        draft: Data = next(data for data in drafts if str(data.get("name") or "") == container.name)
        path = workload.editing.override_path(container.template, container.name)
        if not path:
            return draft
        parent = data_at(self._draft_of(workload.source), path[:-1])
        overrides = editable.mapping(parent, str(path[-1]))
        return cast(Data, OverriddenContainer(draft, overrides))

    def own_config_map(self, container: Container, path: str) -> Data:
        """Returns the job's own copy of the ConfigMap that gives this file, and makes the pod mount that."""
        original = self.config_maps.source_of(container, path)
        copy = self._copy_for(container.workload, original, original.kind)
        spec = self.template(container.workload, container.template)["spec"]
        for volume in editable.items(spec, "volumes"):
            projected_sources = editable.items(volume.get("projected") or {}, "sources")
            for source in (volume, *projected_sources):
                reference = source.get("configMap") or {}
                if str(reference.get("name")) == original.name:
                    reference["name"] = copy["metadata"]["name"]
        return copy

    def describe_copies(self) -> list[str]:
        """Returns a line for the user about each copy that the result has."""
        return [
            f"gave {job.kind} {job.name} the {data['kind']} {data['metadata']['name']}, a changed copy of the "
            f"{original.kind} {original.name}; run `inject` on your own files again when that changes"
            for original, job, data in self._needed_copies()
        ]

    def result(self) -> str:
        """Returns the edited text. A copy comes before its job, since a TrainJob is refused without its runtime."""
        added = [NewObject(data, before=None) for data in self.new_objects.values()]
        for _, job, data in self._needed_copies():
            job_draft = self._draft_of(job)
            added.append(NewObject(data, before=job_draft))
            if data["kind"] == _RUNTIME:
                job_draft["spec"]["runtimeRef"] |= {"kind": _RUNTIME, "name": data["metadata"]["name"]}
        return new_objects.write(self.text, self.file, self._documents, self._drafts, added)

    def _draft_of(self, source: KubeObject) -> Data:
        return self._draft_by_id[id(source)]

    def _copy_for(self, workload: Workload, original: KubeObject, kind: str) -> Data:
        """Returns the workload's own copy of an object, which is the object itself if an earlier run made it."""
        job = workload.source
        if copies.is_made_for(original, job):
            return self._draft_of(original)
        key = (id(original), id(job), workload.spec_path)
        if key not in self._copies:
            taken = {source.name for source in self.objects if source.kind == kind}
            taken.update(copy.data["metadata"]["name"] for copy in self._copies.values())
            self._copies[key] = _Copy(original, job, copies.make(original, job, kind, taken))
        return self._copies[key].data

    def _needed_copies(self) -> list[_Copy]:
        """Returns the copies to write. That of a runtime is needed only if it differs from the original."""
        needed = []
        for copy in self._copies.values():
            if copy.data["kind"] != _RUNTIME or copy.data["spec"] != self._draft_of(copy.original)["spec"]:
                needed.append(copy)
        return needed


def _drafts_of_objects(nodes: Iterable[Node], drafts: list[Any]) -> Iterator[Data]:
    """Yields the drafts of the same objects, in the same order, as `loading.objects` gives for the nodes."""
    for node, draft in zip(nodes, drafts, strict=True):
        if isinstance(node.value, list):
            yield from _drafts_of_objects(node.value, draft)
        elif loading.is_list_object(node):
            yield from _drafts_of_objects(node["items"], editable.items(draft, "items"))
        elif loading.is_object(node):
            yield draft
