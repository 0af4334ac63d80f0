"""Parses YAML or JSON into the nodes of `tree.py`. It goes by parser events, so no tag ever constructs an object."""

import json
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import yaml

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import scalars
from lwsboot.tools.manifest.tree import Node, TemplateError, is_merge

_TAG_PREFIX = "tag:yaml.org,2002:"
_STRING_TAG = _TAG_PREFIX + "str"
_TEXT_TAGS = (None, "!", _STRING_TAG)
_NON_TEXT_TAGS = tuple(_TAG_PREFIX + name for name in ("int", "float", "bool", "null"))
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_NOT_JSON_WHITESPACE = re.compile(r"[^ \t\r\n]")
_TEMPLATE = re.compile(r"(?m)^(?:[^#\n'\"]*[:-] +|[ \t]*)\{\{")
_CHANGE_OF_DEPTH = {
    yaml.MappingStartEvent: 1,
    yaml.SequenceStartEvent: 1,
    yaml.MappingEndEvent: -1,
    yaml.SequenceEndEvent: -1,
}
_BYTES_PER_VALUE = 64  # A long text counts as several values, or aliases could multiply it freely.


def parse(text: str, file: str, exact_spans: bool = False, unread_kinds: Collection[str] = ()) -> list[Node]:
    """Returns the documents that aren't empty, from YAML or JSON. Editing the text needs `exact_spans`.

    An object of one of the `unread_kinds` gets an empty `spec`, which is then only checked for its syntax.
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
            events = yaml.parse(text[start:end], loader)
            for event in events:
                builder.take(event)
                if type(event) is yaml.MappingStartEvent and builder.has_opened_the_spec_of(unread_kinds):
                    builder.skip_to_the_end_of_collection(events)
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

    def has_opened_the_spec_of(self, kinds: Collection[str]) -> bool:
        """Returns whether the mapping that has just begun is the `spec` of a document of one of these kinds."""
        if len(self._open_collections) != 2:
            return False
        document, _ = self._open_collections[0]
        key = self._pending_keys[0]
        if key is None or key.value != "spec":
            return False
        kind = document["kind"].value
        return isinstance(kind, str) and kind in kinds

    def skip_to_the_end_of_collection(self, events: Iterator[Any]) -> None:
        """Closes the collection that has just begun, without building what it holds."""
        depth = 1
        for event in events:
            depth += _CHANGE_OF_DEPTH.get(type(event), 0)
            if depth == 0:
                self.take(event)
                return
            if depth > limits.MANIFEST_DEPTH:
                raise self._limit_error(f"it nests more than {limits.MANIFEST_DEPTH} levels deep")
            if getattr(event, "anchor", None):  # A later field of the document may refer to it.
                self._anchors.setdefault(event.anchor, Node({}, self._file, self.line))

    def _add_scalar(self, event: Any) -> None:
        text = event.value
        node = self._new_node(event, weight=1 + len(text) // _BYTES_PER_VALUE, depth=1)
        node.is_bare = (not event.style and event.tag != _STRING_TAG) or event.tag in _NON_TEXT_TAGS
        if event.tag not in _TEXT_TAGS:
            node.tag = event.tag
        if not text.isascii():  # The round trip joins surrogate pairs, and replaces lone surrogates.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if not (node.is_bare and text in scalars.NULLS):
            node.value = text
        last_line = event.end_mark.line + self.first_line
        if last_line > self.line:
            node.source_lines = (self.line, "\n".join(self._lines[self.line - 1 : last_line]))
        self._attach(node, event.anchor)

    def _add_alias(self, event: Any) -> None:
        target = self._anchors.get(event.anchor or "")
        if target is None:
            raise ValueError("an alias refers to an anchor that isn't defined before it")
        node = self._new_node(event, target.weight, target.depth)
        node.target = target
        node.value = target.value
        node.is_bare = target.is_bare
        node.tag = target.tag
        node.source_lines = target.source_lines
        self._attach(node, None)

    def _open_collection(self, event: Any) -> None:
        node = self._new_node(event, weight=1, depth=1)
        if isinstance(event, yaml.MappingStartEvent):
            node.value = {}
        else:
            node.value = []
        node.is_bare = not event.flow_style
        if self._exact_spans:
            node.entries = []
        self._open_collections.append((node, event.anchor))
        self._pending_keys.append(None)

    def _close_collection(self, event: Any) -> None:
        self._pending_keys.pop()
        node, anchor = self._open_collections.pop()
        if not node.is_bare:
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
        if parent.is_bare and (node.end > node.start or isinstance(parent.value, list)):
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
