"""Takes words and statements out of a command or a script, and leaves the rest as it is written."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lwsboot.core.model.command import Call
from lwsboot.tools.inject import source_positions
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands
from lwsboot.tools.inject.source_positions import SourcePosition, SourceText
from lwsboot.tools.manifest.editable import TextChange
from lwsboot.tools.plan.container import Container

_QUOTED = r"""\\[^\n]|'[^']*'|"(?:\\.|[^"\\])*["]"""
_EXPANSION = r"\$\(\((?:[^()]|\([^()]*\))*\)\)|\$\([^()]*\)|\$\{[^{}]*\}|\$(?![({])"
# This is one word of a shell script. A text matches it in one way only, so a match fails quickly.
WORD = rf"""(?:{_QUOTED}|{_EXPANSION}|[^\s;&|<>()`'"\\$])+"""
_WORD = re.compile(WORD, re.DOTALL)
VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")
_SEPARATOR = re.compile(r"[ \t]*(?:;(?!;)|&&|\n)(?:\s|\\\n)*")
_NEEDS_A_COMMAND = re.compile(r"(?:[&|!\\]|(?<![^\s;])(?:if|elif|while|until|exec|time))\Z")
_STARTS_A_STATEMENT = re.compile(r"(?:^|[;{()]|(?<![^\s;])(?:then|else|do))[ \t]*\Z")
_ENDS_A_BLOCK = re.compile(r"(?:#.*\n\s*)*(?:(?:#.*)?\Z|[)}]|;;|(?:fi|else|elif|done|esac)\b)")


class SourceEdit(NamedTuple):
    """A change to a script, or the removal of a whole item of `command` or `args`."""

    text: SourceText
    change: TextChange | None  # None removes the item.


def word_end(script: str, start: int) -> int:
    """Returns the offset after the word that begins at `start`, or `start` if none begins there."""
    if match := _WORD.match(script, start):
        return match.end()
    return start


def of_statement(script: str, start: int, end: int) -> TextChange | None:
    """Returns the change that removes a statement, with the separator after it.

    Returns None unless the statement stands by itself, and another follows it in its block.
    """
    before = script[:start]
    if not _STARTS_A_STATEMENT.search(_last_line(before)):
        return None
    separator = _SEPARATOR.match(script, end)
    if not separator or _ENDS_A_BLOCK.match(script, separator.end()):
        return None
    preceding_line = _last_line(before.rstrip())
    is_a_comment = preceding_line.lstrip().startswith("#")
    if _NEEDS_A_COMMAND.search(preceding_line) and not is_a_comment:
        return None
    return TextChange(start, separator.end())


def _last_line(text: str) -> str:
    return text.rpartition("\n")[2]


def of_words(command: ContainerCommand, call: Call, indexes: range) -> list[SourceEdit]:
    """Returns the removals for these words of a call. There are none unless each word is written out by itself."""
    positions = []
    for index in indexes:
        position = command.position_of(call, index)
        if not position:
            return []
        positions.append(position)
    if not call.place:
        return [SourceEdit(position.text, None) for position in positions]

    offsets = call.place.offsets
    if any(offsets.count(offsets[index]) > 1 for index in indexes):  # One expansion has given several words.
        return []
    text = positions[0].text
    script = text.value(command.container)
    start = positions[0].offset or 0
    flag = call.words[indexes.start].partition("=")[0]
    if not script[start:].lstrip("\"'").startswith(flag):
        return []
    end = word_end(script, positions[-1].offset or 0)
    return [SourceEdit(text, TextChange(_start_of_space_before(script, start), end))]


def _start_of_space_before(script: str, offset: int) -> int:
    """Returns where the blanks and line continuations in front of the offset begin."""
    while True:
        if script.endswith((" ", "\t"), 0, offset):
            offset -= 1
        elif script.endswith("\\\n", 0, offset):
            offset -= 2
        else:
            return offset


class PendingRemovals:
    """The edits of one step. They are gathered from all pods first, since several pods may come to the same place."""

    def __init__(self) -> None:
        self._changes: dict[tuple[Container, SourceText], set[TextChange | None]] = defaultdict(set)
        self._inserted_items: dict[tuple[Container, SourceText], tuple[str, ...]] = {}

    def add(self, container: Container, removals: Iterable[SourceEdit]) -> None:
        """Records removals from the container's command or files."""
        for text, change in removals:
            self._changes[container, text].add(change)

    def insert(self, container: Container, before: SourcePosition, *words: str) -> None:
        """Records words that go in front of a position, as items of their own or as text in a script."""
        if before.offset is None:
            self._inserted_items[container, before.text] = words
        else:
            insertion = TextChange(before.offset, before.offset, " ".join(words) + " ")
            self._changes[container, before.text].add(insertion)

    def apply(self, editor: ManifestEditor, job: JobCommands) -> bool:
        """Edits the drafts. Returns False and edits nothing if there is no change, or a file isn't the job's alone."""
        if not self._changes:
            return False
        for container, text in self._changes:
            if text.path and editor.config_maps.why_not_editable(container, text.path, job.by_container):
                return False
        # Later items come first, so that the indexes of the others stay valid.
        places = sorted({*self._changes, *self._inserted_items}, key=lambda place: -place[1].at)
        for container, text in places:
            for removed in self._remove_from(editor, container, text):
                if "$" in removed:
                    job.about_to_free.update(VARIABLE_NAME.findall(removed))
            if words := self._inserted_items.get((container, text)):
                editor.container(container)[text.field][text.at : text.at] = words
        return True

    def _remove_from(self, editor: ManifestEditor, container: Container, text: SourceText) -> list[str]:
        """Applies the changes to one item or file. Returns the pieces that it has lost."""
        changes = self._changes.get((container, text), set())
        written = text.value(container)
        if None in changes:
            del editor.container(container)[text.field][text.at]
            return [written]
        text_changes = [change for change in changes if change]
        if text_changes:
            source_positions.edit(editor, container, text, *text_changes)
        return [written[change.start : change.end] for change in text_changes]
