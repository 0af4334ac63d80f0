"""Checks an object's fields and their types, as the API server does when kubectl sends it."""

import re
from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple

from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.tree import FieldError, Node

QUANTITY = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?")
_KEY_DEFAULTS = {"protocol": "TCP"}  # The API server fills this in before it compares the keys of two ports.


class Scalar(NamedTuple):
    """The type of a single value, with the choices or the range that it is limited to."""

    kind: str  # One of "text", "number", "boolean", "number or text" and "quantity".
    choices: tuple[str, ...] = ()
    low: float = -inf
    high: float = inf


class ListOf(NamedTuple):
    """The type of a list, with the limits of its length."""

    item: "Type"
    keys: tuple[str, ...] = ()  # The fields that tell items apart.
    only_custom: bool = False  # If set, a built-in kind accepts items with equal keys, and a custom one doesn't.
    fewest: int = 0
    most: float = inf


class MapOf(NamedTuple):
    """The type of a mapping whose keys are free, such as labels."""

    value: "Type"


class Fields(NamedTuple):
    """The type of a mapping whose keys are fixed."""

    known: Mapping[str, "Type"]
    required: tuple[str, ...]


Type = Scalar | ListOf | MapOf | Fields | None  # None stands for a part that isn't checked.


def fields(table: Mapping[str, Type]) -> Fields:
    """Returns the fields of a hand-written table. Each key lists names, and a star marks a name that is required."""
    known = {}
    required = []
    for names, field_type in table.items():
        for marked_name in names.split():
            name = marked_name.removesuffix("*")
            known[name] = field_type
            if name != marked_name:
                required.append(name)
    return Fields(known, tuple(required))


def check(node: Node, expected: Type, is_custom: bool) -> Iterator[Finding]:
    """Yields each place where a node differs from its type. A null passes, since Kubernetes takes it for absent.

    `is_custom` is for the kinds that a CRD defines, which refuse equal keys in more lists than built-in kinds do.
    """
    if node.value is None:
        return
    try:
        if isinstance(expected, Fields):
            yield from _check_fields(node, expected, is_custom)
        elif isinstance(expected, ListOf):
            yield from _check_list(node, expected, is_custom)
        elif isinstance(expected, MapOf):
            for value in node.mapping().values():
                yield from check(value, expected.value, is_custom)
        elif isinstance(expected, Scalar):
            yield from _check_scalar(node, expected)
    except FieldError as wrong:
        yield error("invalid-field", wrong.node, wrong.cause, wrong.fix)


def _check_fields(node: Node, expected: Fields, is_custom: bool) -> Iterator[Finding]:
    title = node.key or "this item"
    for key, child in node.mapping().items():
        if key in expected.known:
            yield from check(child, expected.known[key], is_custom)
        elif child.value is not None:
            message = f"{title} has no field {quoted(key)}{_hint(key, expected)}"
            fix = (
                "Check its spelling and its indentation. "
                "If your cluster is newer than lwsboot, use --ignore unknown-field."
            )
            yield error("unknown-field", child, message, fix)
    for key in expected.required:
        if node[key].value is None:
            yield error("invalid-field", node, f"{title} lacks {key}, which is required", "Add it.")


def _hint(unknown_key: str, expected: Fields) -> str:
    """Returns where an unknown field belongs if that is one level deeper, or else the name that is most like it."""
    for name, child in expected.known.items():
        if isinstance(child, Fields) and unknown_key in child.known:
            return f" (it belongs under {name})"
    return did_you_mean(unknown_key[:60], expected.known)


def _check_list(node: Node, expected: ListOf, is_custom: bool) -> Iterator[Finding]:
    items = list(node)  # This leaves out the nulls.
    for item in items:
        yield from check(item, expected.item, is_custom)
    if isinstance(expected.item, Fields) and expected.item.required:
        yield from _check_empty_items(node)
    if len(items) < expected.fewest:
        message = f"{node.key} must list at least {expected.fewest}, and has {len(items)}"
        yield error("invalid-field", node, message, "Correct it.")
    elif len(items) > expected.most:
        message = f"{node.key} must list at most {expected.most}, and has {len(items)}"
        yield error("invalid-field", node, message, "Correct it.")
    if expected.keys and (is_custom or not expected.only_custom):
        yield from _check_duplicates(node, expected.keys)


def _check_empty_items(node: Node) -> Iterator[Finding]:
    if isinstance(node.value, list):
        for item in node.value:
            if item.value is None:
                yield error("invalid-field", item, f"{node.key} has an empty item", "Remove it.")


def _check_duplicates(node: Node, keys: tuple[str, ...]) -> Iterator[Finding]:
    earlier_identities = set()
    for item in node:
        identity = tuple(item[key].text(_KEY_DEFAULTS.get(key, "")) for key in keys)
        if identity in earlier_identities:
            message = f"{node.key} has two entries with the {keys[0]} {quoted(identity[0])}"
            yield error("duplicate-entry", item, message, "Keep one of them.")
        earlier_identities.add(identity)


def _check_scalar(node: Node, expected: Scalar) -> Iterator[Finding]:
    """Yields a finding for missing or needless quotes. Raises FieldError if the value itself is wrong."""
    if isinstance(node.value, dict | list):
        if expected.kind == "text":
            raise FieldError(node, "text")
        raise FieldError(node, f"a {expected.kind}")
    if expected.kind == "quantity":
        if not QUANTITY.fullmatch(node.text()):
            raise FieldError(node, "a quantity such as 2, 500m or 16Gi")
    elif expected.kind == "boolean":
        node.is_true()  # This raises FieldError for anything but a boolean.
        yield from _check_unquoted(node)
    elif expected.kind == "number":
        _check_number(node, expected)
        yield from _check_unquoted(node)
    else:
        yield from _check_text(node, expected)


def _check_number(node: Node, expected: Scalar) -> None:
    if re.fullmatch(r"-?[0-9]{1,20}(\.0)?", node.text()):
        if not expected.low <= float(node.text()) <= expected.high:
            raise FieldError(node, f"from {expected.low} to {expected.high}")
    elif node.scalar_type() != "number":
        raise FieldError(node, "a whole number")


def _check_unquoted(node: Node) -> Iterator[Finding]:
    if node.scalar_type() == "text" and not node.was_placeholder:  # A template engine may need the quotes.
        yield error("invalid-field", node, f"{node.key or 'an item'} is in quotes, which make it text", "Remove them.")


def _check_text(node: Node, expected: Scalar) -> Iterator[Finding]:
    read_as = node.scalar_type()
    is_allowed_number = read_as == "number" and expected.kind == "number or text"
    if read_as == "text" or is_allowed_number or node.was_placeholder:
        _check_choice(node, expected.choices)
        return
    what = "a number"
    if read_as == "boolean":
        what = "a boolean"
    message = f"YAML reads this as {what}, and Kubernetes accepts only text here"
    yield error("unquoted-value", node, message, "Put it in quotes.")


def _check_choice(node: Node, choices: tuple[str, ...]) -> None:
    text = node.text()
    if not choices or not text or text in choices:
        return
    if len(choices) == 1:
        raise FieldError(node, choices[0])
    raise FieldError(node, f"one of {', '.join(choices)}")
