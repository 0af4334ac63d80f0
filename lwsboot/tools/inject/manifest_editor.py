"""A file that is being edited: its objects as they are written, and their drafts."""

from collections.abc import Iterator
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
from lwsboot.tools.plan.admission import admit
from lwsboot.tools.plan.container import Container

_RUNTIME = "TrainingRuntime"


class _Copy(NamedTuple):
    original: KubeObject
    job: KubeObject
    data: Data


class ManifestEditor:
    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text if text.endswith("\n") else text + new_objects.newline_of(text), file
        self._documents = yaml_parser.parse(self.text, file, exact_spans=True)
        self.objects = list(loading.objects(self._documents))
        self.admitted = admit(self.objects)
        self.start_over()

    def start_over(self) -> None:
        self._drafts = [editable.from_node(document) for document in self._documents]
        self._data = dict(zip(map(id, self.objects), _objects_in(self._drafts), strict=True))
        self.new_objects: dict[object, Data] = {}
        self._copies: dict[object, _Copy] = {}

    @cached_property
    def config_maps(self) -> ConfigMaps:
        return ConfigMaps(self.objects, self.admitted.related)

    @property
    def workloads(self) -> list[Workload]:
        """Those with ranks. Of several that are made from one spec, the first stands for all."""
        found: dict[object, Workload] = {}
        for each in self.admitted.workloads:
            found.setdefault((id(each.source), each.spec_path), each)
        return [each for each in found.values() if not each.ranks.missing_setting()]

    @property
    def first_document(self) -> Data:
        found: Data = self._drafts[0]
        return found

    def data(self, source: KubeObject) -> Data:
        return self._data[id(source)]

    def spec(self, workload: Workload) -> Data:
        if workload.spec_source is workload.source:
            return data_at(self.data(workload.source), workload.spec_path)
        return data_at(self._own(workload.spec_source, workload, _RUNTIME), workload.spec_path)

    def own_config_map(self, container: Container, path: str) -> Data:
        """Returns the job's own copy of the ConfigMap that gives this file, and makes the pod mount that."""
        original = self.config_maps.holding(container, path)
        own = self._own(original, container.workload, original.kind)
        for volume in editable.items(self.template(container.workload, container.template)["spec"], "volumes"):
            for source in (volume, *editable.items(volume.get("projected") or {}, "sources")):
                reference = source.get("configMap") or {}
                if str(reference.get("name")) == original.name:
                    reference["name"] = own["metadata"]["name"]
        return own

    def _own(self, original: KubeObject, workload: Workload, kind: str) -> Data:
        if copies.is_own(original, workload.source):
            return self.data(original)
        key = id(original), id(workload.source), workload.spec_path
        if key not in self._copies:
            taken = {each.name for each in self.objects if each.kind == kind}
            taken.update(each.data["metadata"]["name"] for each in self._copies.values())
            self._copies[key] = _Copy(original, workload.source, copies.make(original, workload.source, kind, taken))
        return self._copies[key].data

    def _needed_copies(self) -> list[_Copy]:
        """A runtime's is needed only if it differs from the original."""
        return [
            each
            for each in self._copies.values()
            if each.data["kind"] != _RUNTIME or each.data["spec"] != self.data(each.original)["spec"]
        ]

    @property
    def copies_in_words(self) -> list[str]:
        return [
            f"gave {job.kind} {job.name} the {data['kind']} {data['metadata']['name']}, a changed copy of the "
            f"{original.kind} {original.name}; run `inject` on your own files again when that changes"
            for original, job, data in self._needed_copies()
        ]

    def template(self, workload: Workload, template: Template) -> Data:
        return data_at(self.spec(workload), template.path)

    def container(self, container: Container) -> Data:
        spec = self.template(container.workload, container.template)["spec"]
        every = (*editable.items(spec, "containers"), *editable.items(spec, "initContainers"))
        found: Data = next(each for each in every if str(each.get("name") or "") == container.name)
        workload = container.workload
        if path := workload.editing.override_path(container.template, container.name):
            holder = data_at(self.data(workload.source), path[:-1])
            return cast(Data, OverriddenContainer(found, editable.mapping(holder, str(path[-1]))))
        return found

    def result(self) -> str:
        """Returns the edited text. A copy comes before its job, since a TrainJob is refused without its runtime."""
        placed = [NewObject(each, before=None) for each in self.new_objects.values()]
        for _, job, data in self._needed_copies():
            placed.append(NewObject(data, before=self.data(job)))
            if data["kind"] == _RUNTIME:
                self.data(job)["spec"]["runtimeRef"] |= {"kind": _RUNTIME, "name": data["metadata"]["name"]}
        return new_objects.write(self.text, self.file, self._documents, self._drafts, placed)


def _objects_in(documents: list[Any]) -> Iterator[Data]:
    """The same objects, in the same order, as loading.objects gives."""
    for data in documents:
        if isinstance(data, list):
            yield from _objects_in(data)
        elif isinstance(data, dict) and data.get("kind") and not isinstance(data["kind"], dict | list):
            is_list = str(data["kind"]).endswith("List") and isinstance(data.get("items"), list)
            yield from _objects_in(data["items"]) if is_list else [data]
