"""A YAML document as a tree whose nodes know their lines. `yaml_parser.py` builds it."""

from collections.abc import Iterator, Sequence
from typing import Any

from lwsboot.core.base.errors import Error
from lwsboot.core.base.masking import mask_text
from lwsboot.core.base.wording import quoted
from lwsboot.tools.manifest import scalars

RENDER_FIRST = "Render it first: helm template CHART | lwsboot plan -"

_MERGE_TAG = "tag:yaml.org,2002:merge"


class FieldError(Error):
    """A field whose value has the wrong type, or is out of range."""

    def __init__(self, node: "Node", expected: str) -> None:
        fix = "Correct it."
        if isinstance(node.value, str):
            actual = quoted(mask_text(node.value, keep_code=False))
            if "{{" in actual:
                fix = RENDER_FIRST
            elif "${" in actual:
                fix = "Fill in the placeholder first."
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
        *("is_bare", "depth", "end", "entries", "file", "key", "key_node"),
        *("line", "source_lines", "start", "tag", "target", "value", "was_placeholder", "weight"),
    )

    def __init__(self, value: "dict[str, Node] | list[Node] | str | None", file: str, line: int, key: str = "") -> None:
        self.value = value
        self.file = file
        self.line = line
        self.key = key
        self.start = 0  # The node is written at text[start:end].
        self.end = 0
        self.is_bare = True  # It is a scalar without quotes, or a collection without brackets.
        self.tag = ""  # A scalar's tag, unless that only says that this is text.
        self.target: Node | None = None  # The anchored node, if this is an alias.
        self.source_lines: tuple[int, str] | None = None  # A multi-line scalar's first line number, and its lines.
        self.weight = 1  # The number of nodes in it, with aliases expanded.
        self.depth = 1  # The number of levels in it, with aliases expanded.
        self.was_placeholder = False  # Its text has a stand-in for a placeholder.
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

    def find_word(self, word: str, skipped: int = 0) -> "Node | None":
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

    def all_texts(self) -> Iterator[str]:
        """Yields the text of each scalar in this node, at any depth. Keys are left out."""
        if isinstance(self.value, str):
            yield self.value
        elif isinstance(self.value, dict):
            for child in self.value.values():
                yield from child.all_texts()
        else:
            for child in self.value or ():
                yield from child.all_texts()

    def number(self, default: int) -> int:
        """Returns the whole number that a scalar spells, or the default if it is absent."""
        if self.value is None:
            return default
        number = scalars.to_whole_number(self.text(), self.is_bare)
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

    def scalar_type(self) -> str:
        """Returns what kubectl takes this scalar for: "text", "boolean", "number" (a whole one) or "fraction"."""
        text = self.text()
        if not self.is_bare:
            return "text"
        return scalars.type_of(text)

    def plain(self) -> Any:
        """Returns the value as JSON would hold it, without the nulls in mappings."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items() if node.value is not None}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        if self.value is None or not self.is_bare:
            return self.value
        return scalars.to_json_value(self.value)


def is_merge(key: Node) -> bool:
    """Returns whether a mapping's key is the merge key `<<`, and not just text that looks like it."""
    return key.value == "<<" and not key.is_alias and (key.is_bare or key.tag == _MERGE_TAG)
