"""A file that is being edited: its objects as they are written, and their drafts."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

from lwsboot.inject.config_maps import ConfigMaps
from lwsboot.inject.overridden import Overridden
from lwsboot.manifest import draft, loading, splice, tree
from lwsboot.manifest.kinds.contract import Data, Template, Workload, data_at
from lwsboot.manifest.loading import Object
from lwsboot.plan.admitting import admit
from lwsboot.plan.container import Container

_LIST = '{{\n  "apiVersion": "v1",\n  "kind": "List",\n  "items": [\n{}\n  ]\n}}\n'


class Manuscript:
    def __init__(self, text: str, file: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self.text, self.file = text if text.endswith("\n") else text + self._newline, file
        self._documents = tree.parse(self.text, file, exact_spans=True)
        self.objects = list(loading.objects(self._documents))
        self.admitted = admit(self.objects)
        self.start_over()

    def start_over(self) -> None:
        self._drafts = [draft.of(document) for document in self._documents]
        self._data = dict(zip(map(id, self.objects), _objects_in(self._drafts), strict=True))
        self.new_objects: dict[object, Data] = {}

    @cached_property
    def config_maps(self) -> ConfigMaps:
        return ConfigMaps(self.objects, self.admitted.surroundings)

    @property
    def workloads(self) -> list[Workload]:
        """Those with ranks. Of several that are made from one spec, the first stands for all."""
        found: dict[object, Workload] = {}
        for each in self.admitted.workloads:
            found.setdefault((id(each.source), each.spec_path), each)
        return [each for each in found.values() if not each.needs_for_ranks()]

    @property
    def first_document(self) -> Data:
        found: Data = self._drafts[0]
        return found

    def data(self, source: Object) -> Data:
        return self._data[id(source)]

    def spec(self, workload: Workload) -> Data:
        return data_at(self.data(workload.spec_source), workload.spec_path)

    def template(self, workload: Workload, template: Template) -> Data:
        return data_at(self.spec(workload), template.path)

    def container(self, container: Container) -> Data:
        spec = self.template(container.workload, container.template)["spec"]
        every = (*draft.items(spec, "containers"), *draft.items(spec, "initContainers"))
        found: Data = next(each for each in every if str(each.get("name") or "") == container.name)
        workload = container.workload
        if path := workload.overrides(container.template, container.name):
            holder = data_at(self.data(workload.source), path[:-1])
            return cast(Data, Overridden(found, draft.mapping(holder, str(path[-1]))))
        return found

    def result(self) -> str:
        """New objects join a list that is the whole file. One JSON object becomes a list, to stay JSON."""
        new, values = list(self.new_objects.values()), tree.json_values(self.text)
        only = self._drafts[0] if len(self._drafts) == 1 else None
        is_a_list = isinstance(only, dict) and str(only.get("kind")).endswith("List") and only.get("items")
        if new and only and (is_a_list or isinstance(only, list)):
            (only["items"] if is_a_list else only).extend(new)
            new = []
        text = splice.rewritten(self.text, self.file, self._documents, self._drafts)
        if new and len(values) == 1:
            items = ",\n".join([text.strip().replace("\r\n", "\n"), *map(draft.flow, new)])
            return _LIST.format("    " + items.replace("\n", "\n    ")).replace("\n", self._newline)
        more = (draft.flow(each) + "\n" if values else "---\n" + draft.dump(each) for each in new)
        return text + "".join(more).replace("\n", self._newline)


def _objects_in(documents: list[Any]) -> Iterator[Data]:
    """The same objects, in the same order, as loading.objects gives."""
    for data in documents:
        if isinstance(data, list):
            yield from _objects_in(data)
        elif isinstance(data, dict) and data.get("kind") and not isinstance(data["kind"], dict | list):
            is_list = str(data["kind"]).endswith("List") and isinstance(data.get("items"), list)
            yield from _objects_in(data["items"]) if is_list else [data]
