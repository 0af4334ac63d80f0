"""Finds out which files are Kustomize's patches, and which objects they change. `plan` doesn't apply them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import loading, yaml_parser
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

FILE_NAMES = ("kustomization.yaml", "kustomization.yml")
_PATCH_FIELDS = ("patches", "patchesStrategicMerge", "patchesJson6902")


class Patches(NamedTuple):
    """The patches that concern the planned files."""

    files: set[str]  # The absolute paths of the patches of any kustomization above the planned files.
    # The kinds and names that are patched by a kustomization among the planned files. An empty one stands for any.
    targets: set[tuple[str, str]]

    def apply_to(self, source: KubeObject) -> bool:
        """Returns whether any patch changes the object."""
        matching_targets = {(source.kind, source.name), (source.kind, ""), ("", source.name), ("", "")}
        return not self.targets.isdisjoint(matching_targets)


def patches_around(files: Sequence[str]) -> Patches:
    """Returns the patches of the kustomizations in the files' directories, and in all directories above those."""
    patches = Patches(files=set(), targets=set())
    planned_files = {os.path.abspath(path) for path in files}
    for kustomization in _kustomizations_above(planned_files):
        try:
            entries = _patch_entries(kustomization)
            paths = [_patch_path(entry, kustomization.parent) for entry in entries]
            patches.files.update(paths)
            if str(kustomization) in planned_files:
                for entry, path in zip(entries, paths, strict=True):
                    patches.targets.update(_targets(entry, path))
        except Error:  # Kustomize will say what is wrong with it.
            continue
    return patches


def _kustomizations_above(files: set[str]) -> list[Path]:
    folders = {folder for path in files for folder in Path(path).parents}
    candidates = [folder / name for folder in folders for name in FILE_NAMES]
    return [path for path in candidates if os.path.isfile(path)]


def _patch_entries(kustomization: Path) -> list[Node]:
    entries: list[Node] = []
    for document in _parse_file(str(kustomization)):
        for field in _PATCH_FIELDS:
            entries.extend(document[field])
    return entries


def _patch_path(entry: Node, folder: Path) -> str:
    """Returns the path that an entry names. For an inline patch, that is no file's path."""
    if isinstance(entry.value, dict):
        entry = entry["path"]
    return os.path.normpath(folder / entry.text())


def _targets(entry: Node, path: str) -> Iterator[tuple[str, str]]:
    """Yields the kind and name in the entry's `target`, or else those of each object in the patch itself."""
    inline_patch = entry
    if isinstance(entry.value, dict):
        if target := entry["target"]:
            yield target["kind"].text(), target["name"].text()
            return
        inline_patch = entry.value.get("patch", entry)
    for patch in loading.objects(_patch_documents(path, inline_patch)):
        yield patch.kind, patch.name


def _patch_documents(path: str, inline_patch: Node) -> list[Node]:
    if os.path.isfile(path):
        return _parse_file(path)
    return yaml_parser.parse(inline_patch.text(), inline_patch.file)


def _parse_file(path: str) -> list[Node]:
    return yaml_parser.parse(loading.read(path), path)
