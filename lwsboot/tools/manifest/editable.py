"""A document as data that can be edited and written out again, with nothing lost on the way.

Whatever may not be text keeps its spelling, so no rule for reading numbers has to match kubectl's.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from lwsboot.tools.manifest.tree import Node

_MAY_BE_NO_TEXT = re.compile(r"[-+.0-9][-+.\w]*|(?i:y|n|yes|no|on|off|true|false|null)|~|")
_NEEDS_AN_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class WrittenScalar:
    """A scalar as it was written: a number, a boolean, or one with a tag."""

    text: str
    tag: str = ""

    def __str__(self) -> str:
        return self.text


class TextChange(NamedTuple):
    start: int
    end: int
    text: str = ""


class EditedText(str):
    """Text that remembers how it was changed, so that the rest can stay as it is written."""

    before: str
    changes: list[TextChange]

    @classmethod
    def of(cls, text: str, changes: Iterable[TextChange]) -> "EditedText":
        """The changes count from the file's own text, also where that is amended already. They must not overlap."""
        before, earlier = (text.before, text.changes) if isinstance(text, EditedText) else (text, [])
        ordered = sorted({*earlier, *changes})
        amended = cls(changed(before, ordered))
        amended.before, amended.changes = before, ordered
        return amended


def changed(text: str, changes: Iterable[TextChange]) -> str:
    pieces, position = [], 0
    for start, end, new in changes:
        pieces += [text[position:start], new]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def of(node: Node) -> Any:
    """Each alias becomes a copy of its own."""
    if isinstance(node.value, dict):
        return {key_of(child): of(child) for child in node.value.values()}
    if isinstance(node.value, list):
        return [of(item) for item in node.value]
    if node.value is not None and (node.tag or (node.bare and _may_be_no_text(node.value))):
        return WrittenScalar(node.value, node.tag)
    return node.value


def _may_be_no_text(text: str) -> bool:
    is_a_flag = text[:1] == "-" and not re.match(r"-[_.0-9]", text)
    return not is_a_flag and _MAY_BE_NO_TEXT.fullmatch(text) is not None


def spelt(data: Any) -> Any:
    """With the numbers and booleans that an edit has put in as they will be read back."""
    if isinstance(data, dict):
        return {key: spelt(value) for key, value in data.items()}
    if isinstance(data, list):
        return [spelt(value) for value in data]
    return WrittenScalar(json.dumps(data)) if isinstance(data, int | float) else data


def key_of(child: Node) -> Any:
    """To kubectl, the key `on` is `true`."""
    return child.key if child.key_node is None else of(child.key_node)


def mapping(data: dict[Any, Any], key: str) -> dict[Any, Any]:
    """Like `setdefault`, but it replaces a null too."""
    data[key] = data.get(key) or {}
    found: dict[Any, Any] = data[key]
    return found


def sequence(data: dict[Any, Any], key: str) -> list[Any]:
    data[key] = data.get(key) or []
    found: list[Any] = data[key]
    return found


def items(data: dict[Any, Any], key: str) -> list[Any]:
    """For reading. As in a Node, nulls are left out."""
    return [each for each in data.get(key) or () if each is not None]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Kubernetes reads y, n and 1e3 as other types, though PyYAML doesn't.
        is_ambiguous = _may_be_no_text(data) or data[:1].isdigit() or not data.isprintable()
        has_lines = "\n" in data.strip() and data.replace("\n", "").isprintable() and not data.endswith("\n\n")
        style = "|" if has_lines and data[0] not in " \n" else '"' if is_ambiguous else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(data), style)

    def represent_literal(self, data: WrittenScalar) -> yaml.ScalarNode:
        untagged = self.resolve(yaml.ScalarNode, data.text, (True, False))  # type: ignore[no-untyped-call]
        return self.represent_scalar(data.tag or untagged, data.text, '"' if data.tag else None)


_Dumper.add_multi_representer(str, _Dumper.represent_str)
_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(WrittenScalar, _Dumper.represent_literal)


def dump(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=2**30, allow_unicode=True)


def flow(value: object) -> str:
    """On one line. What came from JSON is JSON again."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, WrittenScalar):
        return f"!<{value.tag}> {flow(value.text)}" if value.tag else value.text
    return _NEEDS_AN_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
