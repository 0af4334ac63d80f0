"""YAML as a tree that knows its lines. It is built from parser events, so no tag ever constructs an object."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import yaml

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.core.base.masking import mask_text
from lwsboot.core.base.wording import quoted
from lwsboot.tools.manifest import scalars

RENDER_FIRST = "Render it first: helm template CHART | lwsboot plan -"

_TAG_PREFIX = "tag:yaml.org,2002:"
_STRING_TAG = _TAG_PREFIX + "str"
_MERGE_TAG = _TAG_PREFIX + "merge"
_TEXT_TAGS = (None, "!", _STRING_TAG)
_NON_TEXT_TAGS = tuple(_TAG_PREFIX + name for name in ("int", "float", "bool", "null"))
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_NOT_JSON_WHITESPACE = re.compile(r"[^ \t\r\n]")
_TEMPLATE = re.compile(r"(?m)^(?:[^#\n'\"]*[:-] +|[ \t]*)\{\{")
_BYTES_PER_VALUE = 64  # A long text counts as several values, or aliases could multiply it freely.


class FieldError(Error):
    """A field whose value has the wrong type, or is out of range."""

    def __init__(self, node: "Node", expected: str) -> None:
        fix = "Correct it."
        if isinstance(node.value, str):
            actual = quoted(mask_text(node.value, keep_code=False))
            if "{{" in actual or "${" in actual:
                fix = RENDER_FIRST
        elif node.value is None:
            actual = "missing"
        else:
            actual = "a collection"
        super().__init__(f"{node.key or 'an item'} is {actual}, but must be {expected}", fix)
        self.node = node

    def with_place(self) -> Error:
        """Returns this error with its file and line, for a command that ends on it. `plan` makes it a finding."""
        return Error(f"{self.node.place}: {self.cause}", self.fix)


class TemplateError(Error):
    """A file that can't be parsed because it is an unrendered template."""

    def __init__(self, file: str, line: int) -> None:
        super().__init__(f"{file}:{line}: this is an unrendered template, with {{{{ ... }}}}", RENDER_FIRST)
        self.line = line


class Node:
    """A mapping, a list, text or None, with its place in a file.

    A key that is absent gives a None node at its parent's line, so lookups can be chained. A method that expects one
    type of value accepts None too, and raises FieldError for any other type.
    """

    __slots__ = (
        *("bare", "depth", "end", "entries", "file", "key", "key_node"),
        *("line", "source_lines", "start", "tag", "target", "value", "weight"),
    )

    def __init__(self, value: "dict[str, Node] | list[Node] | str | None", file: str, line: int, key: str = "") -> None:
        self.value = value
        self.file = file
        self.line = line
        self.key = key
        self.start = 0  # The node is written at text[start:end].
        self.end = 0
        self.bare = True  # It is a scalar without quotes, or a collection without brackets.
        self.tag = ""  # A scalar's tag, unless that only says that this is text.
        self.target: Node | None = None  # The anchored node, if this is an alias.
        self.source_lines: tuple[int, str] | None = None  # A multi-line scalar's first line number, and its lines.
        self.weight = 1  # The number of nodes in it, with aliases expanded.
        self.depth = 1  # The number of levels in it, with aliases expanded.
        # These two are set only when parsing with exact spans.
        self.entries: Sequence[tuple[Node, Node]] = ()  # A mapping's keys and values as written, `<<` too.
        self.key_node: Node | None = None

    @property
    def is_alias(self) -> bool:
        """Whether the node is written as `*anchor`."""
        return self.target is not None

    @property
    def place(self) -> str:
        """The node's position, as FILE:LINE."""
        return f"{self.file}:{self.line}"

    def where(self, word: str, skipped: int = 0) -> "Node | None":
        """Returns a node at the line on which this text has the word, after `skipped` earlier occurrences, or None."""
        if self.source_lines:
            line, text = self.source_lines
        elif isinstance(self.value, str):
            line, text = self.line, self.value
        else:
            line, text = self.line, ""
        *pieces_before, _ = text.split(word, skipped + 1)
        if len(pieces_before) <= skipped:
            return None
        if self.source_lines:
            line += word.join(pieces_before).count("\n")
        return Node(word, self.file, line, self.key)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __getitem__(self, key: str) -> "Node":
        child = self.mapping().get(key)
        if child is None:
            return Node(None, self.file, self.line, key)
        return child

    def __iter__(self) -> Iterator["Node"]:
        """Returns the items of a list, without the nulls."""
        if self.value is not None and not isinstance(self.value, list):
            raise FieldError(self, "a list")
        return (item for item in self.value or () if item.value is not None)

    def mapping(self) -> dict[str, "Node"]:
        """Returns the children of a mapping, by key."""
        if self.value is not None and not isinstance(self.value, dict):
            raise FieldError(self, "a mapping")
        return self.value or {}

    def text(self, default: str = "") -> str:
        """Returns the text of a scalar, or the default if it is absent or empty."""
        if self.value is not None and not isinstance(self.value, str):
            raise FieldError(self, "text")
        return self.value or default

    def texts(self) -> list[str]:
        """Returns the texts in a list. Kubernetes reads a null among them as empty text."""
        if self.value is None:
            return []
        if not isinstance(self.value, list):
            raise FieldError(self, "a list")
        return [item.text() for item in self.value]

    def text_map(self) -> dict[str, str]:
        """Returns a mapping of texts, such as labels, without the nulls."""
        return {key: node.text() for key, node in self.mapping().items() if node.value is not None}

    def number(self, default: int) -> int:
        """Returns the whole number that a scalar spells, or the default if it is absent."""
        if self.value is None:
            return default
        number = scalars.to_whole_number(self.text(), self.bare)
        if number is None:
            raise FieldError(self, "a whole number")
        return number

    def bounded(self, default: int, low: int, high: int) -> int:
        """Returns the same as `number`, but raises FieldError unless that is from `low` to `high`."""
        number = self.number(default)
        if not low <= number <= high:
            raise FieldError(self, f"from {low} to {high}")
        return number

    def is_true(self, default: bool = False) -> bool:
        """Returns the boolean that a scalar spells, or the default if it is absent."""
        if self.value is None:
            return default
        if self.text() not in scalars.BOOLEANS:
            raise FieldError(self, "true or false")
        return scalars.BOOLEANS[self.text()]

    def read_as(self) -> str:
        """Returns what kubectl takes this scalar for: "text", "boolean", "number" (a whole one) or "fraction"."""
        text = self.text()
        if not self.bare:
            return "text"
        return scalars.type_of(text)

    def plain(self) -> Any:
        """Returns the value as JSON would hold it, without the nulls in mappings."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items() if node.value is not None}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        if self.value is None or not self.bare:
            return self.value
        return scalars.to_json_value(self.value)


def is_merge(key: Node) -> bool:
    """Returns whether a mapping's key is the merge key `<<`, and not just text that looks like it."""
    return key.value == "<<" and not key.is_alias and (key.bare or key.tag == _MERGE_TAG)


def parse(text: str, file: str, exact_spans: bool = False) -> list[Node]:
    """Returns the documents that aren't empty, from YAML or JSON. Editing the text needs `exact_spans`.

    Raises Error if the text is broken or passes a limit, and TemplateError if it is an unrendered template.
    """
    json_spans = json_values(text)
    if json_spans:
        text = text.replace("\t", " ")  # JSON may be indented with tabs, but YAML may not.
    loader = _choose_loader(text, is_json=bool(json_spans))
    builder = _TreeBuilder(file, text, exact_spans)
    try:
        for start, end in json_spans or [(0, len(text))]:
            builder.begin(start, end)
            for event in yaml.parse(text[start:end], loader):
                builder.take(event)
    except yaml.MarkedYAMLError as error:
        line = builder.first_line
        if mark := error.problem_mark or error.context_mark:
            line += mark.line
        cause = _common_mistake(text, line) or " ".join(filter(None, (error.context, error.problem)))
        raise _syntax_error(text, file, line, cause) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise _syntax_error(text, file, line, "it holds a control character") from None
    except (ValueError, OverflowError) as error:
        raise _syntax_error(text, file, builder.line, str(error)) from None
    return [document for document in builder.documents if document]


def json_values(text: str) -> list[tuple[int, int]]:
    """Returns the span of each top-level value, or none if the text isn't JSON. Like kubectl, it takes several."""
    spans = []
    end = 0
    while first_character := _NOT_JSON_WHITESPACE.search(text, end):
        if first_character[0] not in "{[":
            return []
        start = first_character.start()
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            return []
        spans.append((start, end))
    return spans


def _choose_loader(text: str, is_json: bool) -> Any:
    """Returns libyaml's loader where possible. It is ten times faster, but refuses JSON's surrogate pairs."""
    if re.search(r"(?i)\\ud[89ab]..\\ud[c-f]", text) or (is_json and re.search(r"(?i)\\ud[89a-f]", text)):
        return yaml.SafeLoader
    return getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _common_mistake(text: str, line: int) -> str:
    """Returns the likely cause of a syntax error at this line, or nothing if the parser's own words must do."""
    lines = text.split("\n")
    broken_line = "".join(lines[line - 1 : line])
    indentation = broken_line.removesuffix(broken_line.lstrip())
    if "\t" in indentation:
        return "the line is indented with a tab"
    if "\xa0" in "".join(lines[max(line - 2, 0) : line]):
        return "it has a no-break space, as text copied from a web page does"
    if text.lstrip().startswith("```"):
        return "it is still inside a Markdown fence"
    return ""


def _syntax_error(text: str, file: str, line: int, cause: str) -> Error:
    if template := _TEMPLATE.search(text):
        return TemplateError(file, text.count("\n", 0, template.end()) + 1)
    # The parser's excerpt is left out, since it could show a Secret.
    return Error(f"{file}:{line}: broken YAML: {cause}", "Correct that line, or the one before it.")


class _TreeBuilder:
    """Builds nodes from the parser's events. It raises ValueError for broken YAML that the parser lets pass."""

    def __init__(self, file: str, text: str, exact_spans: bool) -> None:
        self.documents: list[Node] = []
        self.line = 1  # The line of the latest event.
        self.first_line = 1  # The line at which the part that is being parsed starts.
        self._file = file
        self._text = text
        self._exact_spans = exact_spans
        self._first_offset = 0
        self._line_starts: list[int] = []
        self._open_collections: list[tuple[Node, str | None]] = []  # Each comes with its anchor.
        self._pending_keys: list[Node | None] = []  # For each open collection, the key that awaits its value.
        self._anchors: dict[str, Node] = {}
        self._total_weight = 0

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    def begin(self, start: int, end: int) -> None:
        """Notes that the next events come from text[start:end]."""
        self.first_line += self._text.count("\n", self._first_offset, start)
        self._first_offset = start
        if self._exact_spans:
            line_breaks = _LINE_BREAK.finditer(self._text, start, end)
            self._line_starts = [start, *(line_break.end() for line_break in line_breaks), end]

    def take(self, event: Any) -> None:
        """Adds one event to the tree."""
        self.line = event.start_mark.line + self.first_line
        if isinstance(event, yaml.ScalarEvent):
            self._add_scalar(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._open_collection(event)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close_collection(event)
        elif isinstance(event, yaml.AliasEvent):
            self._add_alias(event)
        elif isinstance(event, yaml.DocumentStartEvent):
            self._anchors.clear()

    def _add_scalar(self, event: Any) -> None:
        text = event.value
        node = self._new_node(event, weight=1 + len(text) // _BYTES_PER_VALUE, depth=1)
        node.bare = (not event.style and event.tag != _STRING_TAG) or event.tag in _NON_TEXT_TAGS
        if event.tag not in _TEXT_TAGS:
            node.tag = event.tag
        if not text.isascii():  # The round trip joins surrogate pairs, and replaces lone surrogates.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if not (node.bare and text in scalars.NULLS):
            node.value = text
        last_line = event.end_mark.line + self.first_line
        if last_line > self.line:
            node.source_lines = (self.line, "\n".join(self._lines[self.line - 1 : last_line]))
        self._attach(node, event.anchor)

    def _add_alias(self, event: Any) -> None:
        target = self._anchors.get(event.anchor or "")
        if target is None:
            raise ValueError("an alias refers to no finished anchor")
        node = self._new_node(event, target.weight, target.depth)
        node.target = target
        node.value = target.value
        node.bare = target.bare
        node.tag = target.tag
        node.source_lines = target.source_lines
        self._attach(node, None)

    def _open_collection(self, event: Any) -> None:
        node = self._new_node(event, weight=1, depth=1)
        if isinstance(event, yaml.MappingStartEvent):
            node.value = {}
        else:
            node.value = []
        node.bare = not event.flow_style
        if self._exact_spans:
            node.entries = []
        self._open_collections.append((node, event.anchor))
        self._pending_keys.append(None)

    def _close_collection(self, event: Any) -> None:
        self._pending_keys.pop()
        node, anchor = self._open_collections.pop()
        if not node.bare:
            node.end = self._offset(event.end_mark)
        self._attach(node, anchor)

    def _new_node(self, event: Any, weight: int, depth: int) -> Node:
        """Returns a None node at the event's place. Raises Error if it takes the file past a limit."""
        node = Node(None, self._file, self.line)
        node.start = self._offset(event.start_mark)
        node.end = self._offset(event.end_mark)
        node.weight = weight
        node.depth = depth
        self._total_weight += weight
        if self._total_weight > limits.MANIFEST_NODES:
            raise self._limit_error(f"it has more than {limits.MANIFEST_NODES} values once aliases are expanded")
        if len(self._open_collections) + depth > limits.MANIFEST_DEPTH:
            raise self._limit_error(f"it nests more than {limits.MANIFEST_DEPTH} levels deep")
        return node

    def _offset(self, mark: yaml.Mark) -> int:
        # Whether a mark's own index counts bytes or characters depends on libyaml's version.
        if self._exact_spans:
            return self._line_starts[mark.line] + mark.column
        return self._first_offset + mark.index

    def _limit_error(self, cause: str) -> Error:
        return Error(f"{self._file}:{self.line}: {cause}, which is the limit", "Simplify the file, or split it.")

    def _attach(self, node: Node, anchor: str | None) -> None:
        """Makes a finished node the next document, list item, key or value."""
        if anchor:
            self._anchors[anchor] = node
        if not self._open_collections:
            self.documents.append(node)
            return
        parent, _ = self._open_collections[-1]
        parent.weight += node.weight
        if node.depth >= parent.depth:
            parent.depth = node.depth + 1
        if parent.bare and (node.end > node.start or isinstance(parent.value, list)):
            parent.end = node.end

        key = self._pending_keys[-1]
        if isinstance(parent.value, list):
            parent.value.append(node)
        elif key is None:
            if isinstance(node.value, dict | list):
                raise ValueError("a key must be text")
            self._pending_keys[-1] = node
        else:
            self._pending_keys[-1] = None
            _add_entry(parent, key, node)


def _add_entry(parent: Node, key: Node, child: Node) -> None:
    """Adds to a mapping. As with kubectl, whichever comes later wins: a key, or a `<<` that brings the same one."""
    assert isinstance(parent.value, dict)
    child.key = key.text()
    child.line = key.line
    if isinstance(parent.entries, list):
        child.key_node = key
        parent.entries.append((key, child))
    if is_merge(key):
        for source in _merge_sources(child):
            parent.value |= source.mapping()
    else:
        parent.value[child.key] = child


def _merge_sources(merge_value: Node) -> list[Node]:
    """Returns the mappings that `<<` brings in, the weakest first."""
    sources = [merge_value]
    if isinstance(merge_value.value, list):
        sources = merge_value.value[::-1]
    if not all(isinstance(source.value, dict) for source in sources):
        raise ValueError("`<<` must name a mapping, or a list of them")
    return sources
