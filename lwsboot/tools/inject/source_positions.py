"""Traces a word that a pod is given back to where it stands in the file, and edits it there."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.core.model.command import Call
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.editable import EditedText, TextChange
from lwsboot.tools.plan import kubelet
from lwsboot.tools.plan.container import Container

_REFERENCE = re.compile(r"\$\$|\$\([^)]*\)")


class SourceText(NamedTuple):
    """An item of a container's `command` or `args`, or a file that a ConfigMap gives it."""

    field: str = ""  # For an item, this is "command" or "args".
    at: int = 0  # This is the item's index in that field.
    path: str = ""  # For a file, this is its path in the container.

    def value(self, container: Container) -> str:
        """Returns the text as it is written, before any edit."""
        if self.path:
            return container.files[self.path].text()
        return container.node[self.field].texts()[self.at]


class SourcePosition(NamedTuple):
    """The place where a word is written."""

    text: SourceText
    offset: int | None = None  # This counts from the start of a script. It is None where the word is the whole item.


def of_argument(container: Container, index: int) -> SourceText | None:
    """Returns the item at this index of the whole command line, or None for a word of the image's ENTRYPOINT."""
    entrypoint_length = len(containers.entrypoint(container.node) or ())
    if index >= entrypoint_length:
        return SourceText("args", index - entrypoint_length)
    if container.node["command"]:
        return SourceText("command", index)
    return None


def of_word(container: Container, env: Mapping[str, str], call: Call, word_index: int) -> SourcePosition | None:
    """Returns where a word of a call in a script is written.

    Returns None if the word has passed through another shell, or comes from a $(REFERENCE).
    """
    assert call.place
    script, path, offsets = call.place
    if path:
        if container.read_file(path) != script:
            return None
        return SourcePosition(SourceText(path=path), offsets[word_index])
    for index, written in enumerate(containers.argv(container.node)):
        if kubelet.expand(written, env, container.node) != script:
            continue
        if text := of_argument(container, index):
            offset = _offset_before_expansion(container, written, env, offsets[word_index])
            if offset is None:
                return None
            return SourcePosition(text, offset)
    return None


def _offset_before_expansion(container: Container, written: str, env: Mapping[str, str], offset: int) -> int | None:
    """Returns the offset in `written` for one in the kubelet's expansion of it, or None inside a reference's value."""
    end = len(written)
    if "$$" not in written:
        end = written.rfind(")") + 1  # No reference ends later, and many unclosed ones would make the search slow.
    for reference in _REFERENCE.finditer(written, 0, end):
        if offset <= reference.start():
            break
        expanded_length = len(kubelet.expand(reference[0], env, container.node))
        if offset < reference.start() + expanded_length:
            return None
        offset += len(reference[0]) - expanded_length
    return offset


def edit(editor: ManifestEditor, container: Container, text: SourceText, *changes: TextChange) -> None:
    """Applies the changes to the text's draft. A file is changed in the job's own copy of its ConfigMap."""
    if text.path:
        files = editor.own_config_map(container, text.path)["data"]
        key = container.files[text.path].key
        files[key] = EditedText.of(files[key], changes)
    else:
        words = editor.container(container)[text.field]
        words[text.at] = EditedText.of(words[text.at], changes)
