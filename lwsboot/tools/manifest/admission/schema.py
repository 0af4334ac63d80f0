"""Checks an object's fields and their types, as the API server does when kubectl sends it."""

import re
from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple

from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.tree import FieldError, Node

QUANTITY = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?")


class Scalar(NamedTuple):
    kind: str  # text, number, boolean, number or text, or quantity.
    choices: tuple[str, ...] = ()
    low: float = -inf
    high: float = inf


class ListOf(NamedTuple):
    item: "Type"
    keys: tuple[str, ...] = ()  # The fields that tell items apart.
    only_custom: bool = False  # A built-in kind takes items with equal keys, and a custom one doesn't.
    fewest: int = 0
    most: float = inf


class MapOf(NamedTuple):
    value: "Type"


class Fields(NamedTuple):
    known: Mapping[str, "Type"]
    required: tuple[str, ...]


Type = Scalar | ListOf | MapOf | Fields | None  # None is not looked into.


def fields(table: Mapping[str, Type]) -> Fields:
    """Each key of `table` lists names. A star marks one that is required."""
    named = {name: wanted for names, wanted in table.items() for name in names.split()}
    return Fields(
        {name.rstrip("*"): wanted for name, wanted in named.items()},
        tuple(name[:-1] for name in named if name.endswith("*")),
    )


def check(node: Node, wanted: Type, custom: bool) -> Iterator[Finding]:
    """`custom` is for the kinds that a CRD defines, which tell the items of more lists apart."""
    if node.value is None:
        return
    try:
        if isinstance(wanted, Fields):
            yield from _fields(node, wanted, custom)
        elif isinstance(wanted, ListOf):
            yield from _list(node, wanted, custom)
        elif isinstance(wanted, MapOf):
            for each in node.mapping().values():
                yield from check(each, wanted.value, custom)
        elif wanted:
            yield from _scalar(node, wanted)
    except FieldError as wrong:
        yield error("invalid-field", wrong.node, wrong.cause, wrong.fix)


def _fields(node: Node, wanted: Fields, custom: bool) -> Iterator[Finding]:
    for key, each in node.mapping().items():
        if key in wanted.known:
            yield from check(each, wanted.known[key], custom)
        elif each.value is not None:
            yield _unknown(key, each, node, wanted)
    for key in wanted.required:
        if node[key].value is None:
            yield error("invalid-field", node, f"{node.key or 'this item'} lacks {key}, which is required", "Add it.")


def _unknown(key: str, node: Node, parent: Node, wanted: Fields) -> Finding:
    homes = [name for name, child in wanted.known.items() if isinstance(child, Fields) and key in child.known]
    hint = f" (it belongs under {homes[0]})" if homes else did_you_mean(key[:60], wanted.known)
    return error(
        "unknown-field",
        node,
        f"{parent.key or 'this item'} has no field {quoted(key)}{hint}",
        "Check its spelling and its indentation. If your cluster is newer than lwsboot, use --ignore unknown-field.",
    )


def _list(node: Node, wanted: ListOf, custom: bool) -> Iterator[Finding]:
    items = list(node)
    for each in items:
        yield from check(each, wanted.item, custom)
    if isinstance(wanted.item, Fields) and wanted.item.required and isinstance(node.value, list):
        for each in (each for each in node.value if each.value is None):
            yield error("invalid-field", each, f"{node.key} has an empty item", "Remove it.")
    if not wanted.fewest <= len(items) <= wanted.most:
        bound = f"at least {wanted.fewest}" if len(items) < wanted.fewest else f"at most {wanted.most}"
        yield error("invalid-field", node, f"{node.key} must list {bound}, and has {len(items)}", "Correct it.")
    seen = set()
    for each in items if wanted.keys and (custom or not wanted.only_custom) else ():
        identity = tuple(each[key].text("TCP" if key == "protocol" else "") for key in wanted.keys)
        if identity in seen:
            message = f"{node.key} has two entries with the {wanted.keys[0]} {quoted(identity[0])}"
            yield error("duplicate-entry", each, message, "Keep one of them.")
        seen.add(identity)


def _scalar(node: Node, wanted: Scalar) -> Iterator[Finding]:
    if isinstance(node.value, dict | list):
        raise FieldError(node, "text" if wanted.kind == "text" else f"a {wanted.kind}")
    text, read_as = node.text(), node.read_as()
    if wanted.kind == "quantity":
        if not QUANTITY.fullmatch(text):
            raise FieldError(node, "a quantity such as 2, 500m or 16Gi")
    elif wanted.kind == "boolean":
        node.is_true()
        yield from _quoted(node, read_as)
    elif wanted.kind == "number":
        _check_range(node, wanted)
        yield from _quoted(node, read_as)
    elif read_as != "text" and not (wanted.kind == "number or text" and read_as == "number"):
        what = "a boolean" if read_as == "boolean" else "a number"
        message = f"YAML reads this as {what}, and Kubernetes accepts only text here"
        yield error("unquoted-value", node, message, "Put it in quotes.")
    elif wanted.choices and text and text not in wanted.choices:
        raise FieldError(node, f"one of {', '.join(wanted.choices)}" if wanted.choices[1:] else wanted.choices[0])


def _check_range(node: Node, wanted: Scalar) -> None:
    if re.fullmatch(r"-?[0-9]{1,20}(\.0)?", node.text()):
        if not wanted.low <= float(node.text()) <= wanted.high:
            raise FieldError(node, f"from {wanted.low} to {wanted.high}")
    elif node.read_as() != "number":
        raise FieldError(node, "a whole number")


def _quoted(node: Node, read_as: str) -> Iterator[Finding]:
    if read_as == "text":
        yield error("invalid-field", node, f"{node.key or 'an item'} is in quotes, which make it text", "Remove them.")
