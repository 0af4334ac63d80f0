"""A document as plain data that can be edited and written out again, with nothing lost on the way.

A scalar that may not be text keeps its spelling, so no rule for reading numbers has to match kubectl's.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import quoted
from lwsboot.tools.manifest.tree import Node

_MAY_NOT_BE_TEXT = re.compile(r"[-+.0-9][-+.\w]*|(?i:y|n|yes|no|on|off|true|false|null)|~|")
_NEEDS_AN_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@dataclass(frozen=True)
class WrittenScalar:
    """A scalar as it was written: a number, a boolean, or one with a tag."""

    text: str
    tag: str = ""

    def __str__(self) -> str:
        return self.text


class TextChange(NamedTuple):
    """The replacement of the characters from `start` to `end` by `text`."""

    start: int
    end: int
    text: str = ""


class EditedText(str):
    """Text that remembers how it was changed, so that the rest can stay as it is written."""

    before: str
    changes: list[TextChange]

    @classmethod
    def of(cls, text: str, changes: Iterable[TextChange]) -> "EditedText":
        """Returns the text with the changes applied. They must not overlap.

        Their offsets refer to the file's own text, even if `text` has been edited already.
        """
        original = text
        all_changes = set(changes)
        if isinstance(text, EditedText):
            original = text.before
            all_changes.update(text.changes)
        ordered = sorted(all_changes)
        edited = cls(apply_changes(original, ordered))
        edited.before = original
        edited.changes = ordered
        return edited


def apply_changes(text: str, changes: Iterable[TextChange]) -> str:
    """Returns the text with the changes applied. They must be sorted by position."""
    pieces = []
    position = 0
    for start, end, replacement in changes:
        pieces += [text[position:start], replacement]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def from_node(node: Node) -> Any:
    """Returns the node as editable data. Each alias becomes a copy of its own."""
    if isinstance(node.value, dict):
        return {_key_of(child): from_node(child) for child in node.value.values()}
    if isinstance(node.value, list):
        return [from_node(item) for item in node.value]
    if node.value is not None and (node.tag or (node.is_bare and _may_not_be_text(node.value))):
        return WrittenScalar(node.value, node.tag)
    return node.value


def _key_of(child: Node) -> Any:
    """Returns the child's key, which keeps its spelling too. To kubectl, the key `on` is `true`."""
    if child.key_node is None:
        return child.key
    if child.key_node.tag and not _may_not_be_text(child.key):  # An edit could not find such a field by its name.
        raise Error(
            f"{child.place}: the key {quoted(child.key)} has a YAML tag, so it can't be edited", "Remove the tag."
        )
    return from_node(child.key_node)


def _may_not_be_text(text: str) -> bool:
    """Returns whether kubectl might read this as a number, a boolean or null, if it has no quotes."""
    is_a_flag = text.startswith("-") and not re.match(r"-[_.0-9]", text)
    return not is_a_flag and _MAY_NOT_BE_TEXT.fullmatch(text) is not None


def as_read_back(data: Any) -> Any:
    """Returns the data as `of` will give it once it is written, with an edit's numbers and booleans spelt out."""
    if isinstance(data, dict):
        return {key: as_read_back(value) for key, value in data.items()}
    if isinstance(data, list):
        return [as_read_back(value) for value in data]
    if isinstance(data, int | float):
        return WrittenScalar(json.dumps(data))
    return data


def mapping(data: dict[Any, Any], key: str) -> dict[Any, Any]:
    """Returns the mapping under the key, for editing. It is like `setdefault`, but replaces a null too."""
    child: dict[Any, Any] = data.get(key) or {}
    data[key] = child
    return child


def sequence(data: dict[Any, Any], key: str) -> list[Any]:
    """Returns the list under the key, for editing. It is like `setdefault`, but replaces a null too."""
    child: list[Any] = data.get(key) or []
    data[key] = child
    return child


def items(data: dict[Any, Any], key: str) -> list[Any]:
    """Returns the items of the list under the key, for reading. As in a Node, nulls are left out."""
    return [item for item in data.get(key) or () if item is not None]


class _Dumper(yaml.SafeDumper):
    """Writes editable data without aliases, so that Kubernetes reads each scalar as the type that it has here."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", str(data), _style_for(data))

    def represent_written_scalar(self, data: WrittenScalar) -> yaml.ScalarNode:
        if data.tag:
            return self.represent_scalar(data.tag, data.text, '"')
        # With the tag that PyYAML itself would infer, it writes neither a tag nor quotes.
        implicit_tag = self.resolve(yaml.ScalarNode, data.text, (True, False))
        return self.represent_scalar(implicit_tag, data.text)


_Dumper.add_multi_representer(str, _Dumper.represent_str)
_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(WrittenScalar, _Dumper.represent_written_scalar)


def _style_for(text: str) -> str | None:
    """Returns the YAML style in which to write the text, or None to let PyYAML choose."""
    has_lines = "\n" in text.strip() and text.replace("\n", "").isprintable() and not text.endswith("\n\n")
    if has_lines and text[0] not in " \n":
        return "|"
    # Kubernetes reads y, n and 1e3 as other types, though PyYAML doesn't.
    if _may_not_be_text(text) or text[:1].isdigit() or not text.isprintable():
        return '"'
    return None


def dump(value: object) -> str:
    """Returns the value as block-style YAML, with keys in their order and no line folded."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=2**30, allow_unicode=True)


def flow(value: object) -> str:
    """Returns the value as flow-style YAML on one line. What came from JSON is JSON again."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, WrittenScalar):
        if value.tag:
            return f"!<{value.tag}> {flow(value.text)}"
        return value.text
    as_json = json.dumps(value, ensure_ascii=False)
    return _NEEDS_AN_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", as_json)
