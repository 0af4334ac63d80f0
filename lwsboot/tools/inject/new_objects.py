"""Writes an edited file with the objects that `inject` adds, in the file's own form: YAML, JSON or a list."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from lwsboot.tools.manifest import editable, text_edits, yaml_parser
from lwsboot.tools.manifest.editable import TextChange
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.tree import Node

_JSON_LIST = '{{\n  "apiVersion": "v1",\n  "kind": "List",\n  "items": [\n{}\n  ]\n}}\n'
_DOCUMENT_MARKER = re.compile(r"(?m)^---(?=\s)")


class NewObject(NamedTuple):
    """An object that `inject` adds, with its place in the file."""

    data: Data
    before: Data | None  # It must precede this draft. Without one, it goes to the end.


def newline_of(text: str) -> str:
    """Returns the line ending that the text uses."""
    if "\r\n" in text:
        return "\r\n"
    return "\n"


def write(
    text: str, file: str, documents: Sequence[Node], drafts: Sequence[Any], new_objects: Sequence[NewObject]
) -> str:
    """Returns the text with each document changed to its draft, and with the new objects."""
    new_documents = []
    for new in new_objects:
        if not _add_to_a_list(drafts, new):
            new_documents.append(new)
    text = text_edits.rewritten(text, file, documents, drafts)
    if not new_documents:
        return text
    json_values = yaml_parser.json_values(text)
    if len(json_values) == 1:
        return _as_json_list(text, new_documents)
    return _insert_documents(text, file, drafts, new_documents, is_json=bool(json_values))


def _add_to_a_list(drafts: Sequence[Any], new: NewObject) -> bool:
    """Adds the object to the list that has its successor, or that is the whole file. Returns whether there is one."""
    for draft in drafts:
        items = _items_of(draft)
        if not items:
            continue
        if new.before is None:
            if len(drafts) == 1:
                items.append(new.data)
                return True
            continue
        for index, item in enumerate(items):
            if item is new.before:
                items.insert(index, new.data)
                return True
        if _add_to_a_list(items, new):
            return True
    return False


def _items_of(draft: Any) -> list[Any] | None:
    """Returns the items of a plain list, or of an object of a List kind."""
    if isinstance(draft, dict) and str(draft.get("kind")).endswith("List"):
        draft = draft.get("items")
    if isinstance(draft, list):
        return draft
    return None


def _as_json_list(text: str, new_objects: Sequence[NewObject]) -> str:
    """Returns a List of the text's one JSON object and the new ones, so that the file stays JSON."""
    first = [editable.flow(new.data) for new in new_objects if new.before is not None]
    last = [editable.flow(new.data) for new in new_objects if new.before is None]
    original = text.strip().replace("\r\n", "\n")
    items = textwrap.indent(",\n".join([*first, original, *last]), "    ")
    return _JSON_LIST.format(items).replace("\n", newline_of(text))


def _insert_documents(
    text: str, file: str, drafts: Sequence[Any], new_objects: Sequence[NewObject], is_json: bool
) -> str:
    """Returns a stream of YAML documents or JSON values with one more for each new object."""
    documents = yaml_parser.parse(text, file, exact_spans=True)
    start_by_id = {id(draft): document.start for draft, document in zip(drafts, documents, strict=True)}
    newline = newline_of(text)
    changes = []
    for new in new_objects:
        offset = len(text)
        if new.before is not None:
            offset = start_by_id[id(new.before)]
        if is_json:
            added = editable.flow(new.data) + "\n"
        else:
            offset, added = _as_yaml(text, new.data, offset)
        changes.append(TextChange(offset, offset, added.replace("\n", newline)))
    return editable.apply_changes(text, sorted(changes, key=lambda change: change.start))


def _as_yaml(text: str, data: Data, start: int) -> tuple[int, str]:
    """Returns the offset and the text of a document that comes before the one at `start`, and before its comments."""
    document = editable.dump(data)
    if start == len(text):
        return start, "---\n" + document
    markers = [match.start() for match in _DOCUMENT_MARKER.finditer(text, 0, start)]
    if markers:
        return markers[-1], "---\n" + document
    return 0, document + "---\n"
