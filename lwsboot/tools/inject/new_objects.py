"""Writes an edited file with the objects that `inject` adds, in the file's own form: YAML, JSON or a list."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from lwsboot.tools.manifest import editable, text_edits, yaml_parser
from lwsboot.tools.manifest.editable import TextChange
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.tree import Node

_LIST = '{{\n  "apiVersion": "v1",\n  "kind": "List",\n  "items": [\n{}\n  ]\n}}\n'
_MARKER = re.compile(r"(?m)^---(?=\s)")


class NewObject(NamedTuple):
    data: Data
    before: Data | None  # The draft that it must precede. Without one, it goes to the end.


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def write(text: str, file: str, documents: Sequence[Node], drafts: Sequence[Any], new: Sequence[NewObject]) -> str:
    """Returns the text with each document changed to its draft, and with the new objects."""
    left = [each for each in new if not _join_a_list(drafts, each)]
    text = text_edits.rewritten(text, file, documents, drafts)
    if not left:
        return text
    values = yaml_parser.json_values(text)
    if len(values) == 1:
        return _as_json_list(text, left)
    starts = dict(
        zip(map(id, drafts), (each.start for each in yaml_parser.parse(text, file, exact_spans=True)), strict=True)
    )
    changes = []
    for data, before in left:
        start = len(text) if before is None else starts[id(before)]
        if values:
            at, added = start, editable.flow(data) + "\n"
        else:
            at, added = _as_yaml(text, data, start)
        changes.append(TextChange(at, at, added.replace("\n", newline_of(text))))
    return editable.apply_changes(text, sorted(changes, key=lambda each: each.start))


def _join_a_list(drafts: Sequence[Any], new: NewObject) -> bool:
    """Adds it to the list that holds its successor, or to one that is the whole file. Returns whether there is one."""
    for items in filter(None, map(_items_of, drafts)):
        if new.before is None and len(drafts) == 1:
            items.append(new.data)
            return True
        for at, item in enumerate(items):
            if new.before is not None and item is new.before:
                items.insert(at, new.data)
                return True
        if new.before is not None and _join_a_list(items, new):
            return True
    return False


def _items_of(data: Any) -> list[Any] | None:
    if isinstance(data, dict) and str(data.get("kind")).endswith("List"):
        data = data.get("items")
    return data if isinstance(data, list) else None


def _as_json_list(text: str, new: Sequence[NewObject]) -> str:
    """One JSON object becomes a list, to stay JSON."""
    first = [editable.flow(each.data) for each in new if each.before is not None]
    last = [editable.flow(each.data) for each in new if each.before is None]
    items = ",\n".join([*first, text.strip().replace("\r\n", "\n"), *last])
    return _LIST.format(textwrap.indent(items, "    ")).replace("\n", newline_of(text))


def _as_yaml(text: str, data: Data, start: int) -> tuple[int, str]:
    """Returns the offset and the text of a document that comes before the one at `start`, and before its comments."""
    if start == len(text):
        return start, "---\n" + editable.dump(data)
    markers = [match.start() for match in _MARKER.finditer(text, 0, start)]
    if markers:
        return markers[-1], "---\n" + editable.dump(data)
    return 0, editable.dump(data) + "---\n"
