"""Which files are Kustomize's patches, and which objects they change. `plan` doesn't apply them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import loading, tree
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

FILE_NAMES = ("kustomization.yaml", "kustomization.yml")
_LISTS = ("patches", "patchesStrategicMerge", "patchesJson6902")


class Patches(NamedTuple):
    files: set[str]  # Absolute paths, named by any kustomization above the planned files.
    targets: set[tuple[str, str]]  # Kinds and names, by those among the files. An empty one stands for any.

    def change(self, source: KubeObject) -> bool:
        return any((kind, name) in self.targets for kind in (source.kind, "") for name in (source.name, ""))


def patches_around(files: Sequence[str]) -> Patches:
    found, given = Patches(set(), set()), {os.path.abspath(path) for path in files}
    above = {folder / name for path in given for folder in Path(path).parents for name in FILE_NAMES}
    for path in filter(os.path.isfile, above):
        try:
            entries = [each for document in _read(str(path)) for key in _LISTS for each in document[key]]
            named = [(each["path"] if isinstance(each.value, dict) else each).text() for each in entries]
            paths = [os.path.normpath(path.parent / name) for name in named]
            found.files.update(paths)
            for entry, file in zip(entries, paths, strict=True) if str(path) in given else ():
                found.targets.update(_targets(entry, file))
        except Error:  # Kustomize will say what is wrong with it.
            continue
    return found


def _read(path: str) -> list[Node]:
    return tree.parse(loading.read(path), path)


def _targets(entry: Node, file: str) -> Iterator[tuple[str, str]]:
    fields = entry.value if isinstance(entry.value, dict) else {}
    if target := fields.get("target"):
        yield target["kind"].text(), target["name"].text()
        return
    inline = fields.get("patch", entry)
    documents = _read(file) if os.path.isfile(file) else tree.parse(inline.text(), inline.file)
    yield from ((each.kind, each.name) for each in loading.objects(documents))
