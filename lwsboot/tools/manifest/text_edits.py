"""Changes a YAML document by editing its text, so that comments, order and formatting survive.

What can't be changed where it stands, such as an alias that must now differ from its anchor, is written anew.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import editable, scalar_edits, tree
from lwsboot.tools.manifest.editable import EditedText, TextChange, dump, flow
from lwsboot.tools.manifest.tree import Node

__all__ = ["TextEditor", "dump", "rewritten"]
_BEFORE_A_DASH = re.compile(r"(?:\s|#.*\n|[&!]\S*)*")
_GONE = object()


def rewritten(text: str, file: str, documents: Sequence[Node], drafts: Sequence[Any]) -> str:
    """The text with each document changed to its draft. It is read again to be sure, and else laid out anew."""
    drafts = editable.spelt(list(drafts))
    for splicer in (TextEditor(text), _Blunt(text)):
        for document, data in zip(documents, drafts, strict=True):
            splicer.change(document, data)
        result = splicer.result()
        try:
            if result == text or [editable.of(each) for each in tree.parse(result, file, exact_spans=True)] == drafts:
                return result
        except Error:
            continue
    raise Error(
        f"{file} is laid out in a way that lwsboot can't edit safely",
        f"Flatten it first: kubectl create --dry-run=client -o yaml -f {file} | lwsboot inject -",
    )


class TextEditor:
    def __init__(self, text: str) -> None:
        """The text ends in a line break."""
        self._text = text
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self._edits: list[TextChange] = []
        self._became: dict[int, Any] = {}  # What each node that stays holds after the edits: its aliases hold that too.

    def result(self) -> str:
        ordered = sorted(self._edits, key=lambda edit: (edit.start, edit.end))  # At one place, inner edits come first.
        return editable.changed(self._text, ordered)

    def change(self, node: Node, new: Any) -> None:
        if not self._in_place(node, new):
            self._write_document(node, new)

    def _write_document(self, node: Node, new: Any) -> None:
        if node.bare:
            line_break = self.newline if self._column(node.start) else ""
            self._edits.append(TextChange(node.start, self._line_end(node.end), line_break + self._block(new, 0)))
        else:
            self._edits.append(TextChange(node.start, node.end, flow(new)))

    def _in_place(self, node: Node, new: Any) -> bool:
        """False, with nothing changed, if the node must be written anew."""
        if node.is_alias:
            return bool(self._now(node) == new)
        edits, known = len(self._edits), len(self._became)
        if isinstance(node.value, dict | list):
            is_alike = isinstance(new, type(node.value)) and (bool(new) or not node.bare)
            done = is_alike and (self._list if isinstance(node.value, list) else self._mapping)(node, new)
        else:
            done = self._scalar(node, new)
        if done:
            self._became[id(node)] = new
        else:
            del self._edits[edits:]
            while len(self._became) > known:
                self._became.popitem()
        return done

    def _now(self, node: Node) -> Any:
        return self._became.get(id(_origin(node)), _GONE)

    def _scalar(self, node: Node, new: Any) -> bool:
        if new == editable.of(node) or (isinstance(new, int | float) and new == node.plain()):
            return True
        changes = (
            scalar_edits.changes_in(self._text, node.start, node.end, new) if isinstance(new, EditedText) else None
        )
        self._edits += changes or ()
        return changes is not None

    def _mapping(self, node: Node, new: dict[Any, Any]) -> bool:
        assert isinstance(node.value, dict)
        now: dict[Any, Any] = {}
        kept, spans = [], [(self._entry_start(key), max(key.end, child.end)) for key, child in node.entries]
        for (key, child), span in zip(node.entries, spans, strict=True):
            name = editable.of(key)
            is_final = node.value.get(child.key) is child
            if key.is_alias and self._now(key) is _GONE:
                return False
            if tree.is_merge(key):
                if not self._in_place(child, self._as_merged(child)):
                    return False
                sources = self._now(child)
                for source in reversed(sources) if isinstance(sources, list) else [sources]:
                    now |= source
            elif name in new or child.value is None:
                now[name] = new.get(name) if is_final else editable.of(child)
                self._became[id(_origin(key))] = name
                if not self._in_place(child, now[name]):
                    self._write(node, span, {name: now[name]})
            else:
                continue
            kept.append(span)
        if any(name not in new and value is not None for name, value in now.items()) or (node.bare and not kept):
            return False  # A merge brings it in.
        self._remove(node, spans, kept)
        if added := {name: value for name, value in new.items() if now.get(name, _GONE) != value}:
            self._append(node, spans, kept, added)
        return True

    def _as_merged(self, node: Node) -> Any:
        """What `<<` will bring in. An alias stays, whatever has become of its anchor."""
        if isinstance(node.value, list) and not node.is_alias:
            return [self._as_merged(each) for each in node.value]
        return self._now(node) if node.is_alias and self._now(node) is not _GONE else editable.of(node)

    def _list(self, node: Node, new: list[Any]) -> bool:
        assert isinstance(node.value, list)
        items, kept, waiting = node.value, [], []
        spans = list(self._item_spans(node, items))
        for old, value in _aligned(items, new):
            if old is None:
                waiting.append(value)
                continue
            if waiting:
                self._insert(node, spans[old][0], waiting)
                waiting = []
            kept.append(spans[old])
            if not self._in_place(items[old], value):
                self._write(node, spans[old], [value])
        self._remove(node, spans, kept)
        if waiting:
            self._append(node, spans, kept, waiting)
        return True

    # Entries and items, each by its span.

    def _entry_start(self, key: Node) -> int:
        mark = re.search(r"\?[ \t]+$", self._text[max(key.start - 16, 0) : key.start])
        return key.start - (len(mark[0]) if mark else 0)

    def _item_spans(self, node: Node, items: list[Node]) -> Iterator[tuple[int, int]]:
        position = node.start
        for item in items:
            before = _BEFORE_A_DASH.match(self._text, position) if node.bare else None
            yield before.end() if before else item.start, item.end
            position = item.end

    def _write(self, parent: Node, span: tuple[int, int], entry: object) -> None:
        start, end = span
        if not parent.bare:
            self._edits.append(TextChange(start, end, flow(entry)[1:-1]))
            return
        column, line_end = self._column(start), self._line_end(end)
        first, _, rest = self._block(entry, column)[column:].partition(self.newline)
        comment = re.fullmatch(r"([ \t]+#.*?)\r?\n", self._text[end:line_end])
        self._edits.append(TextChange(start, line_end, first + (comment[1] if comment else "") + self.newline + rest))

    def _insert(self, parent: Node, at: int, added: object) -> None:
        column = self._column(at) if parent.bare else 0
        text = self._block(added, column)[column:] + " " * column if parent.bare else flow(added)[1:-1] + ", "
        self._edits.append(TextChange(at, at, text))

    def _append(self, parent: Node, spans: list[tuple[int, int]], kept: list[tuple[int, int]], added: object) -> None:
        if parent.bare:
            at = self._line_end(spans[-1][1])
            self._edits.append(TextChange(at, at, self._block(added, self._column(spans[0][0]))))
        else:
            at = spans[-1][1] if spans else parent.end - 1
            self._edits.append(TextChange(at, at, (", " if kept else "") + flow(added)[1:-1]))

    def _remove(self, parent: Node, spans: list[tuple[int, int]], kept: list[tuple[int, int]]) -> None:
        staying = set(kept)
        for at, (start, end) in enumerate(spans):
            if (start, end) in staying:
                continue
            if parent.bare:
                line_start, line_end = start - self._column(start), self._line_end(end)
                shares_its_line = self._text[line_start:start].strip()  # With a dash.
                self._edits.append(
                    TextChange(start, line_end, self.newline) if shares_its_line else TextChange(line_start, line_end)
                )
            elif kept and start < kept[-1][0]:
                self._edits.append(TextChange(start, spans[at + 1][0]))
            else:
                self._edits.append(TextChange(spans[at - 1][1] if at else start, end))

    def _column(self, at: int) -> int:
        return at - self._text.rfind("\n", 0, at) - 1

    def _line_end(self, at: int) -> int:
        return self._text.index("\n", at - 1) + 1

    def _block(self, value: object, column: int) -> str:
        return "".join((line and " " * column + line) + self.newline for line in dump(value).split("\n")[:-1])


class _Blunt(TextEditor):
    """Writes each document that has changed anew."""

    def change(self, node: Node, new: Any) -> None:
        if new != editable.of(node):
            self._write_document(node, new)


def _origin(node: Node) -> Node:
    return node if node.target is None else node.target


def _aligned(items: list[Node], new: list[Any]) -> Iterator[tuple[int | None, Any]]:
    """Each new value, with the place of the item that it comes from."""
    before, after = [_identity_of_node(item) for item in items], [_identity(value) for value in new]
    if before == after[: len(before)]:
        yield from ((at if at < len(before) else None, value) for at, value in enumerate(new))
        return
    for _, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        for step, value in enumerate(new[new_start:new_end]):
            yield start + step if start + step < end else None, value


def _identity_of_node(item: Node) -> str:
    value = item["name"].value if isinstance(item.value, dict) else item.value
    return value if isinstance(value, str) else ""


def _identity(value: Any) -> str:
    value = value.get("name") if isinstance(value, dict) else value
    return "" if value is None or isinstance(value, dict | list) else str(getattr(value, "before", value))
