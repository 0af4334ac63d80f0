"""From a word that a pod is given, back to where it stands in the file."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from lwsboot.core.model.command import Call
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.editable import EditedText, TextChange
from lwsboot.tools.plan import kubelet
from lwsboot.tools.plan.container import Container

_REFERENCE = re.compile(r"\$\$|\$\([^)]*\)")


class SourceText(NamedTuple):
    """An item of a container's `command` or `args`, or a file that a ConfigMap gives it."""

    field: str = ""
    at: int = 0
    path: str = ""

    def value(self, container: Container) -> str:
        return container.files[self.path].text() if self.path else container.node[self.field].texts()[self.at]


class SourcePosition(NamedTuple):
    text: SourceText
    offset: int | None = None  # In a script. None where the word is the whole item.


def argument(container: Container, at: int) -> SourceText | None:
    """By its place in the whole command line. None for a word of the image's ENTRYPOINT."""
    first = len(containers.entrypoint(container.node) or ())
    if at >= first:
        return SourceText("args", at - first)
    return SourceText("command", at) if container.node["command"] else None


def spot_of(container: Container, env: Mapping[str, str], call: Call, word: int) -> SourcePosition | None:
    """Of a call in a script. None if the word has passed through another shell, or comes from a $(REFERENCE)."""
    assert call.place
    script, path, offsets = call.place
    if path:
        return SourcePosition(SourceText(path=path), offsets[word]) if container.read_file(path) == script else None
    for at, written in enumerate(containers.argv(container.node)):
        if kubelet.expand(written, env, container.node) == script and (text := argument(container, at)):
            offset = _before_expansion(container, written, env, offsets[word])
            return None if offset is None else SourcePosition(text, offset)
    return None


def _before_expansion(container: Container, written: str, env: Mapping[str, str], offset: int) -> int | None:
    for reference in _REFERENCE.finditer(written, 0, written.rfind(")") + 1 if "$$" not in written else len(written)):
        if offset <= reference.start():
            break
        length = len(kubelet.expand(reference[0], env, container.node))
        if offset < reference.start() + length:
            return None
        offset += len(reference[0]) - length
    return offset


def amend(editor: ManifestEditor, container: Container, text: SourceText, *changes: TextChange) -> None:
    holder: Any
    if text.path:
        holder = editor.own_config_map(container, text.path)["data"]
        key: str | int = container.files[text.path].key
    else:
        holder, key = editor.container(container)[text.field], text.at
    holder[key] = EditedText.of(holder[key], changes)
