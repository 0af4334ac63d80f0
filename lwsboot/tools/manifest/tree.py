"""YAML as a tree that knows its lines. It is built from parser events, so no tag ever constructs an object."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import yaml

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.core.base.masking import mask_text
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import quoted

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {  # YAML 1.1, as Kubernetes reads it.
    spelling: meaning
    for words, meaning in (("true yes on y", True), ("false no off n", False))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]+|0[bB][01]+|[0-9]+)")
_NOT_DECIMAL = re.compile(r"0([0-7]{1,20})|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,20}|0[bB][01]{1,63}")
_FRACTION = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TAG = "tag:yaml.org,2002:"
_NO_TEXT = tuple(_TAG + name for name in ("int", "float", "bool", "null"))
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_BLANKS = re.compile(r"[ \t\r\n]*")
_BYTES_PER_VALUE = 64  # A long text counts as several values, or aliases could multiply it freely.
_TEMPLATE = re.compile(r"(?m)^(?:[^#\n'\"]*[:-] +|[ \t]*)\{\{")
RENDER_FIRST = "Render it first: helm template CHART | lwsboot plan -"


class FieldError(Error):
    """A field of the wrong type."""

    def __init__(self, node: "Node", expected: str) -> None:
        found = (
            quoted(mask_text(node.value, keep_code=False))
            if isinstance(node.value, str)
            else "missing"
            if node.value is None
            else "a collection"
        )
        unrendered = "{{" in found or "${" in found
        super().__init__(
            f"{node.key or 'an item'} is {found}, but must be {expected}", RENDER_FIRST if unrendered else "Correct it."
        )
        self.node = node

    def with_place(self) -> Error:
        """For a command that ends on it, where `plan` would make it a finding."""
        return Error(f"{self.node.place}: {self.cause}", self.fix)


class TemplateError(Error):
    def __init__(self, file: str, line: int) -> None:
        super().__init__(f"{file}:{line}: this is an unrendered template, with {{{{ ... }}}}", RENDER_FIRST)
        self.line = line


class Node:
    """A mapping, a list, text, or None. A key that is absent gives a None node at its parent's line."""

    __slots__ = (
        *("bare", "column", "depth", "end", "entries", "file", "key", "key_node"),
        *("line", "start", "tag", "target", "value", "weight", "written"),
    )

    def __init__(self, value: "dict[str, Node] | list[Node] | str | None", file: str, line: int, key: str = "") -> None:
        self.value, self.file, self.line, self.key = value, file, line, key
        self.start = self.end = self.column = 0  # The span in the text, and the column of a mapping's keys.
        self.bare = True  # A scalar without quotes, or a collection without brackets.
        self.tag = ""  # A scalar's, unless it only says that this is text.
        self.target: Node | None = None  # Of an alias.
        self.written: tuple[int, str] | None = None  # The first line's number and the lines, of a long text.
        self.weight = self.depth = 1  # Its nodes and levels, with aliases expanded.
        # Only with exact spans.
        self.entries: Sequence[tuple[Node, Node]] = ()  # A mapping's keys and values as written, `<<` too.
        self.key_node: Node | None = None

    @property
    def is_alias(self) -> bool:
        return self.target is not None

    @property
    def own(self) -> dict[str, "Node"]:
        return {child.key: child for _, child in self.entries}

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def where(self, word: str, skipped: int = 0) -> "Node | None":
        """A stand-in at the line of this text on which the word stands, after `skipped` others like it."""
        first, text = self.written or (self.line, self.value if isinstance(self.value, str) else "")
        *before, _ = text.split(word, skipped + 1)
        if len(before) <= skipped:
            return None
        return Node(word, self.file, first + (word.join(before).count("\n") if self.written else 0), self.key)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __getitem__(self, key: str) -> "Node":
        found = self.mapping().get(key)
        return Node(None, self.file, self.line, key) if found is None else found

    def __iter__(self) -> Iterator["Node"]:
        if self.value is not None and not isinstance(self.value, list):
            raise FieldError(self, "a list")
        return (item for item in self.value or () if item.value is not None)

    def mapping(self) -> dict[str, "Node"]:
        if self.value is not None and not isinstance(self.value, dict):
            raise FieldError(self, "a mapping")
        return self.value or {}

    def text(self, default: str = "") -> str:
        if self.value is not None and not isinstance(self.value, str):
            raise FieldError(self, "text")
        return self.value or default

    def texts(self) -> list[str]:
        """Kubernetes reads a null among them as empty text."""
        return [item.text() for item in (self.value if isinstance(self.value, list) else self)]

    def text_map(self) -> dict[str, str]:
        return {key: node.text() for key, node in self.mapping().items() if node.value is not None}

    def number(self, default: int) -> int:
        if self.value is None:
            return default
        text = self.text()
        digits = text.replace("_", "").removeprefix("+") if self.bare and not text.startswith("_") else text
        if self.bare and (match := _NOT_DECIMAL.fullmatch(digits)):
            return int(match[1], 8) if match[1] else int(digits, 0)
        number = whole_number(digits.removesuffix(".0"))
        if number is None:
            raise FieldError(self, "a whole number")
        return number

    def bounded(self, default: int, low: int, high: int) -> int:
        if not low <= self.number(default) <= high:
            raise FieldError(self, f"from {low} to {high}")
        return self.number(default)

    def is_true(self, default: bool = False) -> bool:
        if self.value is not None and self.text() not in _BOOLEANS:
            raise FieldError(self, "true or false")
        return _BOOLEANS.get(self.text(), default)

    def read_as(self) -> str:
        """What kubectl takes this scalar for: text, boolean, number (a whole one) or fraction."""
        text = self.text()
        if not self.bare or text.startswith("_"):
            return "text"
        digits = text.replace("_", "")
        if _INTEGER.fullmatch(digits):
            return "number"
        if _FRACTION.fullmatch(digits) and math.isfinite(float(digits)):
            return "number" if float(digits).is_integer() else "fraction"
        return "boolean" if text in _BOOLEANS else "text"

    def plain(self) -> Any:
        """As JSON would hold it, without the nulls in mappings."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items() if node.value is not None}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        if self.value is None or not self.bare:
            return self.value
        if re.fullmatch(r"-?(0|[1-9][0-9]{0,18})|0[0-7]{1,18}", self.value):
            return int(self.value, 8 if self.value[0] == "0" else 10)
        return (
            float(self.value)
            if re.fullmatch(r"-?[0-9]+\.[0-9]+", self.value)
            else _BOOLEANS.get(self.value, self.value)
        )


def parse(text: str, file: str, exact_spans: bool = False) -> list[Node]:
    """The documents that aren't empty."""
    values = json_values(text)
    text = text.replace("\t", " ") if values else text  # JSON may be indented with tabs.
    # libyaml is ten times faster, but refuses JSON's surrogate pairs.
    has_pairs = re.search(r"(?i)\\ud[89ab]..\\ud[c-f]", text) or (values and re.search(r"(?i)\\ud[89a-f]", text))
    loader = yaml.SafeLoader if has_pairs else getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    builder = _Builder(file, text, exact_spans)
    try:
        for start, end in values or [(0, len(text))]:
            builder.begin(start, end)
            for event in yaml.parse(text[start:end], loader):
                builder.take(event)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line, cause = (
            (mark.line if mark else 0) + builder.first_line,
            " ".join(filter(None, (error.context, error.problem))),
        )
        if "\t" in re.match(r"\s*", "".join(text.split("\n")[line - 1 : line]))[0]:  # type: ignore[index]
            cause = "the line is indented with a tab"
        elif "\xa0" in "".join(text.split("\n")[max(line - 2, 0) : line]):
            cause = "it has a no-break space, as text copied from a web page does"
        elif text.lstrip().startswith("```"):
            cause = "it is still inside a Markdown fence"
        raise _syntax_error(text, file, line, cause) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise _syntax_error(text, file, line, "it holds a control character") from None
    except (ValueError, OverflowError) as error:
        raise _syntax_error(text, file, builder.line, str(error)) from None
    return [document for document in builder.documents if document]


def json_values(text: str) -> list[tuple[int, int]]:
    """The span of each, if the text is JSON. Like kubectl, it takes several in a row."""
    spans, end = [], 0
    while (start := _BLANKS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            if text[start] not in "{[":
                return []
            end = json.JSONDecoder().raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            return []
        spans.append((start, end))
    return spans


def _syntax_error(text: str, file: str, line: int, cause: str) -> Error:
    # The parser's excerpt is left out, since it could show a Secret.
    if template := _TEMPLATE.search(text):
        return TemplateError(file, text.count("\n", 0, template.end()) + 1)
    return Error(f"{file}:{line}: broken YAML: {cause}", "Correct that line, or the one before it.")


class _Builder:
    def __init__(self, file: str, text: str, exact_spans: bool) -> None:
        self.documents: list[Node] = []
        self.line = self.first_line = 1
        self._file, self._text, self._is_exact = file, text, exact_spans
        self._first_offset, self._line_starts = 0, list[int]()
        self._open: list[tuple[Node, str | None]] = []  # Each with its anchor.
        self._keys: list[Node | None] = []  # For each open collection, the key that awaits its value.
        self._anchors: dict[str, Node] = {}
        self._weight = 0

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    def begin(self, start: int, end: int) -> None:
        """The part of the text from which the next events come."""
        self.first_line += self._text.count("\n", self._first_offset, start)
        self._first_offset = start
        if self._is_exact:
            self._line_starts = [start, *(each.end() for each in _LINE_BREAK.finditer(self._text, start, end)), end]

    def _offset(self, mark: Any) -> int:
        """Whether a mark's own index counts bytes or characters depends on libyaml's version."""
        offset: int = self._line_starts[mark.line] + mark.column if self._is_exact else self._first_offset + mark.index
        return offset

    def take(self, event: Any) -> None:
        self.line = event.start_mark.line + self.first_line
        if isinstance(event, yaml.DocumentStartEvent):
            self._anchors.clear()
        elif isinstance(event, yaml.CollectionEndEvent):
            self._keys.pop()
            node, anchor = self._open.pop()
            if not node.bare:
                node.end = self._offset(event.end_mark)
            self._attach(node, anchor)
        elif isinstance(event, yaml.NodeEvent):
            self._start(event)

    def _start(self, event: Any) -> None:
        last_line = event.end_mark.line + self.first_line
        node = Node({} if isinstance(event, yaml.MappingStartEvent) else None, self._file, self.line)
        if isinstance(event, yaml.ScalarEvent):
            node.weight += len(event.value) // _BYTES_PER_VALUE
        node.start, node.end = self._offset(event.start_mark), self._offset(event.end_mark)
        node.column = event.start_mark.column
        if isinstance(event, yaml.AliasEvent):
            if (target := self._anchors.get(event.anchor or "")) is None:
                raise ValueError("an alias refers to no finished anchor")
            node.value, node.bare, node.weight, node.target = target.value, target.bare, target.weight, target
            node.depth, node.written, node.tag = target.depth, target.written, target.tag
        self._weight += node.weight
        if self._weight > limits.MANIFEST_NODES:
            raise self._past_limit(f"it has more than {limits.MANIFEST_NODES} values once aliases are expanded")
        if len(self._open) + node.depth > limits.MANIFEST_DEPTH:
            raise self._past_limit(f"it nests more than {limits.MANIFEST_DEPTH} levels deep")
        if isinstance(event, yaml.CollectionStartEvent):
            node.value, node.bare = [] if node.value is None else node.value, not event.flow_style
            node.entries = [] if self._is_exact else ()
            self._open.append((node, event.anchor))
            self._keys.append(None)
        elif isinstance(event, yaml.ScalarEvent):
            node.bare = (not event.style and event.tag != _TAG + "str") or event.tag in _NO_TEXT
            node.tag = "" if event.tag in (None, "!", _TAG + "str") else event.tag
            text = (
                event.value
                if event.value.isascii()
                else event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            )
            node.value = None if node.bare and text in _NULLS else text
            if last_line > self.line:
                node.written = self.line, "\n".join(self._lines[self.line - 1 : last_line])
            self._attach(node, event.anchor)
        else:
            self._attach(node, None)

    def _past_limit(self, cause: str) -> Error:
        return Error(f"{self._file}:{self.line}: {cause}, which is the limit", "Simplify the file, or split it.")

    def _attach(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        if not self._open:
            self.documents.append(node)
            return
        parent, key = self._open[-1][0], self._keys[-1]
        parent.weight, parent.depth = parent.weight + node.weight, max(parent.depth, node.depth + 1)
        if parent.bare and (node.end > node.start or isinstance(parent.value, list)):
            parent.end = node.end
        if isinstance(parent.value, list):
            parent.value.append(node)
        elif key is None:
            if isinstance(node.value, dict | list):
                raise ValueError("a key must be text")
            parent.column = parent.column if parent.value else node.column
            self._keys[-1] = node
        else:
            node.key, node.line, self._keys[-1] = key.text(), key.line, None
            self._enter(parent, key, node)

    def _enter(self, parent: Node, key: Node, node: Node) -> None:
        """As kubectl has it, whichever comes later wins: a key, or a `<<` that brings the same one."""
        assert isinstance(parent.value, dict)
        if isinstance(parent.entries, list):
            node.key_node = key
            parent.entries.append((key, node))
        if is_merge(key):
            for source in merge_sources({"<<": node}):
                parent.value |= source.mapping()
        else:
            parent.value[node.key] = node


def is_merge(key: Node) -> bool:
    return key.value == "<<" and not key.is_alias and (key.bare or key.tag == _TAG + "merge")


def merge_sources(own: dict[str, Node]) -> list[Node]:
    """The mappings that `<<` brings in, the weakest first."""
    merge = own.get("<<")
    sources = [] if merge is None else merge.value[::-1] if isinstance(merge.value, list) else [merge]
    if not all(isinstance(source.value, dict) for source in sources):
        raise ValueError("`<<` must name a mapping, or a list of them")
    return sources
