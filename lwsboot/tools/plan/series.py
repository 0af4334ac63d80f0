"""Continues a series of values whose numbers count up evenly, such as the names and ranks of a group's workers."""

import re
from typing import Any, TypeVar

T = TypeVar("T")

_NUMBER = re.compile(r"(?<![0-9])(0|[1-9][0-9]{0,17})(?![0-9])")


class IrregularError(Exception):
    """Two values differ in more than their numbers."""


def extend(first: T, second: T, steps: int) -> T:
    """Returns the value that comes `steps` places after `first`, if `second` comes one place after it.

    It works on whole numbers, on the numbers in a text, and on tuples and dicts of those.
    """
    extended: T = _extend(first, second, steps)
    return extended


def is_regular(first: T, second: T, steps: int, later: T) -> bool:
    """Returns whether `later` is what `extend` gives."""
    try:
        return extend(first, second, steps) == later
    except IrregularError:
        return False


def _extend(first: Any, second: Any, steps: int) -> Any:
    if first is second or first == second:
        return first
    if type(first) is not type(second):
        raise IrregularError
    if type(first) is int:
        return first + (second - first) * steps
    if isinstance(first, str):
        return _extend_text(first, second, steps)
    if isinstance(first, dict) and first.keys() == second.keys():
        return {key: _extend(value, second[key], steps) for key, value in first.items()}
    if isinstance(first, tuple) and len(first) == len(second):
        items = [_extend(one, other, steps) for one, other in zip(first, second, strict=True)]
        return tuple.__new__(type(first), items)  # A NamedTuple keeps its class.
    raise IrregularError


def _extend_text(first: str, second: str, steps: int) -> str:
    # The texts around the numbers are at the even places, and the numbers at the odd ones.
    parts = _NUMBER.split(first)
    other_parts = _NUMBER.split(second)
    if parts[::2] != other_parts[::2]:
        raise IrregularError
    for at in range(1, len(parts), 2):
        if parts[at] != other_parts[at]:
            parts[at] = str(_extend(int(parts[at]), int(other_parts[at]), steps))
    return "".join(parts)
