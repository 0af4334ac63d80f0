"""Changes a YAML document by editing its text, so that comments, order and formatting survive.

What can't be changed where it stands, such as an alias that must now differ from its anchor, is written anew.
A collection that is `bare` has block style. Any other has flow style, with brackets and commas.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import editable, list_alignment, scalar_edits, tree, yaml_parser
from lwsboot.tools.manifest.editable import EditedText, TextChange, dump, flow
from lwsboot.tools.manifest.tree import Node

_Span = tuple[int, int]  # The start and end in the text of an entry: a key with its value, or a list item.
_BEFORE_A_DASH = re.compile(r"(?:\s|#.*\n|[&!]\S*)*")
_GONE = object()  # The value of a node that has been removed or written anew.


def rewritten(text: str, file: str, documents: Sequence[Node], drafts: Sequence[Any]) -> str:
    """Returns the text with each document changed to its draft.

    The result is parsed again to be sure. If it differs from the drafts, the changed documents are laid out anew.
    Raises Error if that fails too.
    """
    drafts = editable.as_read_back(list(drafts))
    for editor in (TextEditor(text), _WholeDocumentEditor(text)):
        for document, draft in zip(documents, drafts, strict=True):
            editor.change(document, draft)
        result = editor.result()
        if result == text or _parses_as(result, file, drafts):
            return result
    raise Error(
        f"{file} is laid out in a way that lwsboot can't edit safely",
        f"Flatten it first: kubectl create --dry-run=client -o yaml -f {file} | lwsboot inject -",
    )


def _parses_as(text: str, file: str, drafts: Sequence[Any]) -> bool:
    try:
        documents = yaml_parser.parse(text, file, exact_spans=True)
    except Error:
        return False
    return [editable.from_node(document) for document in documents] == drafts


class TextEditor:
    """Collects the smallest edits that give documents their new values. The text must end in a line break."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._edits: list[TextChange] = []
        # This has, by id, what each node that stays holds after the edits. Its aliases hold that too.
        self._new_values: dict[int, Any] = {}

    def change(self, node: Node, new: Any) -> None:
        """Adds the edits that give a document its new value. It must have been parsed with exact spans."""
        if not self._edit_in_place(node, new):
            self._replace_document(node, new)

    def result(self) -> str:
        """Returns the text with all edits applied."""
        # The sort is stable, so at one place the inner edits come first.
        ordered = sorted(self._edits, key=lambda edit: (edit.start, edit.end))
        return editable.apply_changes(self._text, ordered)

    # These methods compare a node with its new value.

    def _edit_in_place(self, node: Node, new: Any) -> bool:
        """Edits the node where it stands. Returns False, with nothing changed, if it must be written anew."""
        if node.is_alias:
            return bool(self._value_after_edits(node) == new)
        edit_count = len(self._edits)
        value_count = len(self._new_values)
        if self._edit_by_type(node, new):
            self._new_values[id(node)] = new
            return True
        del self._edits[edit_count:]
        while len(self._new_values) > value_count:
            self._new_values.popitem()
        return False

    def _edit_by_type(self, node: Node, new: Any) -> bool:
        if not isinstance(node.value, dict | list):
            return self._edit_scalar(node, new)
        if not isinstance(new, type(node.value)):
            return False
        if node.is_bare and not new:  # Block style can't spell an empty collection.
            return False
        if isinstance(new, list):
            self._edit_list(node, new)
            return True
        return self._edit_mapping(node, new)

    def _value_after_edits(self, node: Node) -> Any:
        return self._new_values.get(id(_resolve_alias(node)), _GONE)

    def _edit_scalar(self, node: Node, new: Any) -> bool:
        if new == editable.from_node(node) or (isinstance(new, int | float) and new == node.plain()):
            return True
        if not isinstance(new, EditedText):
            return False
        changes = scalar_edits.changes_in(self._text, node.start, node.end, new)
        if changes is None:
            return False
        self._edits += changes
        return True

    def _edit_mapping(self, node: Node, new: dict[Any, Any]) -> bool:
        spans = [self._entry_span(key, child) for key, child in node.entries]
        kept_spans = []
        contents: dict[Any, Any] = {}  # What the entries that are kept amount to, after their edits.
        for (key, child), span in zip(node.entries, spans, strict=True):
            name = editable.from_node(key)
            if key.is_alias and self._value_after_edits(key) is _GONE:
                return False
            if tree.is_merge(key):
                if not self._edit_in_place(child, self._merge_value(child)):
                    return False
                contents |= _flatten_merge(self._value_after_edits(child))
                kept_spans.append(span)
            elif name in new or child.value is None:
                contents[name] = _wanted_value(node, child, new.get(name))
                self._new_values[id(_resolve_alias(key))] = name
                if not self._edit_in_place(child, contents[name]):
                    self._replace_entry(node, span, {name: contents[name]})
                kept_spans.append(span)
        if _has_unwanted_key(contents, new) or (node.is_bare and not kept_spans):
            return False

        self._remove_entries(node, spans, kept_spans)
        if added := _missing_entries(contents, new):
            self._append_entries(node, spans, kept_spans, added)
        return True

    def _merge_value(self, node: Node) -> Any:
        """Returns what `<<` will bring in. An alias stays, whatever has become of its anchor."""
        if isinstance(node.value, list) and not node.is_alias:
            return [self._merge_value(source) for source in node.value]
        if node.is_alias and self._value_after_edits(node) is not _GONE:
            return self._value_after_edits(node)
        return editable.from_node(node)

    def _edit_list(self, node: Node, new: list[Any]) -> None:
        assert isinstance(node.value, list)
        items = node.value
        spans = list(self._item_spans(node, items))
        kept_spans = []
        added = []  # These values go before the next item that is kept, or else at the end.
        for index, value in list_alignment.align(items, new):
            if index is None:
                added.append(value)
                continue
            if added:
                self._insert_entries(node, spans[index][0], added)
                added = []
            kept_spans.append(spans[index])
            if not self._edit_in_place(items[index], value):
                self._replace_entry(node, spans[index], [value])
        self._remove_entries(node, spans, kept_spans)
        if added:
            self._append_entries(node, spans, kept_spans, added)

    # These methods write text. New entries are given as a mapping or a list that holds just them.

    def _replace_document(self, node: Node, new: Any) -> None:
        if not node.is_bare:
            self._edits.append(TextChange(node.start, node.end, flow(new)))
            return
        text = self._block(new, 0)
        if self._column(node.start) > 0:
            text = self._newline + text
        self._edits.append(TextChange(node.start, self._line_end(node.end), text))

    def _replace_entry(self, parent: Node, span: _Span, entry: object) -> None:
        """Writes one entry anew. A comment after the old one moves to the first line of the new one."""
        start, end = span
        if not parent.is_bare:
            self._edits.append(TextChange(start, end, _flow_entries(entry)))
            return
        column = self._column(start)
        line_end = self._line_end(end)
        first_line, _, other_lines = self._block(entry, column)[column:].partition(self._newline)
        if comment := re.fullmatch(r"([ \t]+#.*?)\r?\n", self._text[end:line_end]):
            first_line += comment[1]
        self._edits.append(TextChange(start, line_end, first_line + self._newline + other_lines))

    def _insert_entries(self, parent: Node, offset: int, added: object) -> None:
        """Writes entries before the one that starts at the offset."""
        if parent.is_bare:
            column = self._column(offset)
            text = self._block(added, column)[column:] + " " * column
        else:
            text = _flow_entries(added) + ", "
        self._edits.append(TextChange(offset, offset, text))

    def _append_entries(self, parent: Node, spans: list[_Span], kept_spans: list[_Span], added: object) -> None:
        if parent.is_bare:
            offset = self._line_end(spans[-1][1])
            text = self._block(added, self._column(spans[0][0]))
        else:
            offset = parent.end - 1  # The closing bracket is here.
            if spans:
                offset = spans[-1][1]
            text = _flow_entries(added)
            if kept_spans:
                text = ", " + text
        self._edits.append(TextChange(offset, offset, text))

    def _remove_entries(self, parent: Node, spans: list[_Span], kept_spans: list[_Span]) -> None:
        """Removes the entries that aren't kept. In flow style, each takes a neighbouring comma with it."""
        kept = set(kept_spans)
        for index, (start, end) in enumerate(spans):
            if (start, end) in kept:
                continue
            if parent.is_bare:
                self._remove_lines(start, end)
            elif kept_spans and start < kept_spans[-1][0]:
                self._edits.append(TextChange(start, spans[index + 1][0]))
            elif index > 0:
                self._edits.append(TextChange(spans[index - 1][1], end))
            else:
                self._edits.append(TextChange(start, end))

    def _remove_lines(self, start: int, end: int) -> None:
        line_start = start - self._column(start)
        line_end = self._line_end(end)
        if self._text[line_start:start].strip():  # The entry shares its line with a dash, which must stay.
            self._edits.append(TextChange(start, line_end, self._newline))
        else:
            self._edits.append(TextChange(line_start, line_end))

    def _block(self, value: object, column: int) -> str:
        """Returns the value in block style, indented to the column, with this text's line breaks."""
        lines = []
        for line in dump(value).split("\n")[:-1]:
            if line:
                line = " " * column + line
            lines.append(line + self._newline)
        return "".join(lines)

    # These methods find positions in the text.

    def _entry_span(self, key: Node, child: Node) -> _Span:
        """Returns the span of a key and its value, with the `?` that may come before the key."""
        start = key.start
        if question_mark := re.search(r"\?[ \t]+$", self._text[max(start - 16, 0) : start]):
            start -= len(question_mark[0])
        return start, max(key.end, child.end)

    def _item_spans(self, node: Node, items: list[Node]) -> Iterator[_Span]:
        """Yields the span of each item of a list. In block style, it starts at the dash."""
        position = node.start
        for item in items:
            if node.is_bare and (gap := _BEFORE_A_DASH.match(self._text, position)):
                yield gap.end(), item.end
            else:
                yield item.start, item.end
            position = item.end

    def _column(self, offset: int) -> int:
        return offset - self._text.rfind("\n", 0, offset) - 1

    def _line_end(self, offset: int) -> int:
        """Returns the offset after the next line break, or the offset itself if it is right after one."""
        return self._text.index("\n", offset - 1) + 1


class _WholeDocumentEditor(TextEditor):
    """The fallback editor, which writes each document that has changed anew."""

    def change(self, node: Node, new: Any) -> None:
        if new != editable.from_node(node):
            self._replace_document(node, new)


def _resolve_alias(node: Node) -> Node:
    if node.target is None:
        return node
    return node.target


def _wanted_value(parent: Node, child: Node, new_value: Any) -> Any:
    """Returns what an entry should hold. One that a later key or merge overrides stays as it is."""
    if parent.mapping().get(child.key) is child:
        return new_value
    return editable.from_node(child)


def _flatten_merge(merge_value: Any) -> dict[Any, Any]:
    """Returns the value of `<<` as one mapping. In a list of mappings, the earlier ones win."""
    sources = merge_value
    if not isinstance(merge_value, list):
        sources = [merge_value]
    contents: dict[Any, Any] = {}
    for source in reversed(sources):
        contents |= source
    return contents


def _has_unwanted_key(contents: dict[Any, Any], new: dict[Any, Any]) -> bool:
    """Returns whether a merge brings in a key that must go. No edit of the mapping's own entries can remove it."""
    return any(name not in new and value is not None for name, value in contents.items())


def _missing_entries(contents: dict[Any, Any], new: dict[Any, Any]) -> dict[Any, Any]:
    """Returns the entries to add: the new keys, and those for which a merge brings in another value."""
    return {name: value for name, value in new.items() if contents.get(name, _GONE) != value}


def _flow_entries(collection: object) -> str:
    """Returns the entries of a mapping or list in flow style, without the brackets."""
    return flow(collection)[1:-1]
