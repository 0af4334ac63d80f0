"""Takes words and statements out of a command or a script, and leaves the rest as it is written."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from lwsboot.core.model.command import Call
from lwsboot.tools.inject import source_positions
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands
from lwsboot.tools.inject.source_positions import SourcePosition, SourceText
from lwsboot.tools.manifest.editable import TextChange
from lwsboot.tools.plan.container import Container

_QUOTED = r"""\\[^\n]|'[^']*'|"(?:\\.|[^"\\])*["]"""
_EXPANSION = r"\$\(\((?:[^()]|\([^()]*\))*\)\)|\$\([^()]*\)|\$\{[^{}]*\}|\$(?![({])"
WORD = rf"""(?:{_QUOTED}|{_EXPANSION}|[^\s;&|<>()`'"\\$])+"""  # Text matches it in one way only, so it fails quickly.
_WORD = re.compile(WORD, re.DOTALL)
_NAME = re.compile(r"[A-Za-z_]\w*")
_SEPARATOR = re.compile(r"[ \t]*(?:;(?!;)|&&|\n)(?:\s|\\\n)*")
_LEADS_ON = re.compile(r"(?:[&|!\\]|(?<![^\s;])(?:if|elif|while|until|exec|time))\Z")
_STARTS_ONE = re.compile(r"(?:^|[;{()]|(?<![^\s;])(?:then|else|do))[ \t]*\Z")
_ENDS_A_BLOCK = re.compile(r"(?:#.*\n\s*)*(?:(?:#.*)?\Z|[)}]|;;|(?:fi|else|elif|done|esac)\b)")


def word_end(script: str, start: int) -> int:
    match = _WORD.match(script, start)
    return match.end() if match else start


def statement(script: str, start: int, end: int) -> TextChange | None:
    """Removes it with what parts it from the next. None unless it stands by itself, and has a next in its block."""
    separator = _SEPARATOR.match(script, end)
    line_before = script[:start].rstrip().rpartition("\n")[2]
    is_a_comment = line_before.lstrip().startswith("#")
    if not _STARTS_ONE.search(script[:start].rpartition("\n")[2]):
        return None
    if not separator or _ENDS_A_BLOCK.match(script, separator.end()):
        return None
    return None if _LEADS_ON.search(line_before) and not is_a_comment else TextChange(start, separator.end())


def words(run: ContainerCommand, call: Call, span: range) -> list[tuple[SourceText, TextChange | None]] | None:
    """For `Cuts.add`. None if they aren't written out, each by itself."""
    spots = [run.spot(call, at) for at in span]
    found = [each for each in spots if each]
    if len(found) < len(span):
        return None
    if not call.place:
        return [(each.text, None) for each in found]
    offsets = call.place.offsets
    if any(offsets.count(offsets[at]) > 1 for at in span):
        return None
    script, start, last = found[0].text.value(run.container), found[0].offset or 0, found[-1].offset or 0
    if not script[start:].lstrip("\"'").startswith(call.words[span.start].partition("=")[0]):
        return None
    while script[start - 1 : start] in (" ", "\t") or script[start - 2 : start] == "\\\n":
        start -= 2 if script[start - 1] == "\n" else 1
    return [(found[0].text, TextChange(start, word_end(script, last)))]


class PendingRemovals:
    """Gathered from all pods, each of which may come to the same place. A change of None removes the item."""

    def __init__(self) -> None:
        self._changes: dict[tuple[Container, SourceText], set[TextChange | None]] = defaultdict(set)
        self._insertions: dict[tuple[Container, SourceText], tuple[str, ...]] = {}

    def __bool__(self) -> bool:
        return bool(self._changes)

    def add(self, container: Container, changes: Iterable[tuple[SourceText, TextChange | None]]) -> None:
        for text, change in changes:
            self._changes[container, text].add(change)

    def insert(self, container: Container, before: SourcePosition, *added: str) -> None:
        if before.offset is None:
            self._insertions[container, before.text] = added
        else:
            self.add(container, [(before.text, TextChange(before.offset, before.offset, " ".join(added) + " "))])

    def apply(self, editor: ManifestEditor, job: JobCommands) -> bool:
        """False, with nothing changed, if a file is not the job's alone."""
        files = [(container, text.path) for container, text in self._changes if text.path]
        if not self or any(editor.config_maps.why_fixed(*each, job.containers) for each in files):
            return False
        for container, text in sorted({*self._changes, *self._insertions}, key=lambda each: -each[1].at):
            changes, script = self._changes.get((container, text), set()), text.value(container)
            within = [each for each in changes if each]
            gone: Sequence[str] = [script] if None in changes else [script[start:end] for start, end, _ in within]
            job.about_to_free.update(name for each in gone if "$" in each for name in _NAME.findall(each))
            if None in changes:
                del editor.container(container)[text.field][text.at]
            elif within:
                source_positions.amend(editor, container, text, *within)
            if added := self._insertions.get((container, text)):
                editor.container(container)[text.field][text.at : text.at] = added
        return True
