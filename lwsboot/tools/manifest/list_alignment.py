"""Matches the items of an edited list with those in the file, so that the ones that stay keep their text."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from lwsboot.tools.manifest.editable import EditedText
from lwsboot.tools.manifest.tree import Node


def align(items: list[Node], new_values: list[Any]) -> Iterator[tuple[int | None, Any]]:
    """Yields each new value after the index of the item that it comes from, which is None if it was added."""
    old_names = [_name_of_item(item) for item in items]
    new_names = [_name_of_value(value) for value in new_values]
    if old_names == new_names[: len(old_names)]:
        yield from _pair_up(range(len(items)), new_values)
        return
    matcher = SequenceMatcher(None, old_names, new_names, autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from _pair_up(range(old_start, old_end), new_values[new_start:new_end])


def _pair_up(indices: range, values: list[Any]) -> Iterator[tuple[int | None, Any]]:
    remaining_indices = iter(indices)
    for value in values:
        yield next(remaining_indices, None), value


def _name_of_item(item: Node) -> str:
    """Returns what identifies an item in the file: a mapping's `name`, or a scalar's text."""
    if isinstance(item.value, dict):
        item = item["name"]
    if isinstance(item.value, str):
        return item.value
    return ""


def _name_of_value(value: Any) -> str:
    """Returns what identifies a new value. Edited text goes by what it was before."""
    if isinstance(value, dict):
        value = value.get("name")
    if value is None or isinstance(value, dict | list):
        return ""
    if isinstance(value, EditedText):
        value = value.before
    return str(value)
