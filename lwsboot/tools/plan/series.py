"""Continues a series of values whose numbers count up evenly, such as the names and ranks of a group's workers."""

import re
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")

_NUMBER = re.compile(r"(?<![0-9])(0|[1-9][0-9]{0,17})(?![0-9])")


class IrregularError(Exception):
    """Two values differ in more than their numbers."""


def extend(first: T, second: T, steps: int) -> T:
    """Returns the value that comes `steps` places after `first`, if `second` comes one place after it.

    It works on whole numbers, on the numbers in a text, and on tuples and dicts of those.
    """
    return extend_like(first, first, second, steps)


def extend_like(start: T, first: T, second: T, steps: int) -> T:
    """Returns the value that comes `steps` places after `start`, in a series that counts up as the other two do."""
    extended: T = _extend(start, first, second, steps)
    return extended


def is_regular(first: T, second: T, steps: int, later: T) -> bool:
    """Returns whether `later` is what `extend` gives."""
    try:
        return extend(first, second, steps) == later
    except IrregularError:
        return False


def _extend(start: Any, first: Any, second: Any, steps: int) -> Any:
    if first is second or first == second:
        return start
    if not type(start) is type(first) is type(second):
        raise IrregularError
    if type(first) is int:
        return start + (second - first) * steps
    if isinstance(first, str):
        return _extend_text(start, first, second, steps)
    if isinstance(first, dict) and start.keys() == first.keys() == second.keys():
        return {key: _extend(value, first[key], second[key], steps) for key, value in start.items()}
    if isinstance(first, tuple) and len(start) == len(first) == len(second):
        items = [_extend(*values, steps) for values in zip(start, first, second, strict=True)]
        return tuple.__new__(type(first), items)  # A NamedTuple keeps its class.
    raise IrregularError


def _extend_text(start: str, first: str, second: str, steps: int) -> str:
    parts = list(_split(start))
    first_parts = _split(first)
    second_parts = _split(second)
    if not tuple(parts[::2]) == first_parts[::2] == second_parts[::2]:
        raise IrregularError
    for at in range(1, len(parts), 2):
        if first_parts[at] != second_parts[at]:
            parts[at] = str(int(parts[at]) + (int(second_parts[at]) - int(first_parts[at])) * steps)
    return "".join(parts)


@lru_cache(maxsize=128)
def _split(text: str) -> tuple[str, ...]:
    """Returns the numbers at the odd places, and the texts around them at the even ones."""
    return tuple(_NUMBER.split(text))
