"""The syntax tree of a script, as far as it matters to which programs the script starts."""

from dataclasses import dataclass
from typing import NamedTuple

# These two stand in `Parameter.operator`, beside the operators that are kept as they were written.
LENGTH = "length"  # The form ${#name}.
UNSUPPORTED = "unsupported"  # A form that isn't evaluated, such as ${!name}.


class PlainText(NamedTuple):
    """Text without expansions. If it is quoted, it is neither split into words nor taken for a pattern."""

    text: str
    is_quoted: bool


class Parameter(NamedTuple):
    """A parameter expansion: `$name`, or `${name[subscript] operator operands}`."""

    name: str
    is_quoted: bool
    subscript: "Word | None" = None
    operator: str = ""
    operands: "tuple[Word, ...]" = ()


class Arithmetic(NamedTuple):
    """An arithmetic expansion: `$((expression))`."""

    expression: "Word"
    is_quoted: bool


class CommandSubstitution(NamedTuple):
    """A command substitution: `$(body)`, or the same in backquotes."""

    body: "Statement"
    label: str  # What its output is called if it is unknown.
    is_quoted: bool


Part = PlainText | Parameter | Arithmetic | CommandSubstitution


class Word(NamedTuple):
    """One word as it was written, before expansion."""

    parts: tuple[Part, ...]
    offset: int  # Its position in the script.

    @property
    def literal(self) -> str:
        """The word's text if it has neither quotes nor expansions, and otherwise an empty string."""
        if len(self.parts) != 1:
            return ""
        part = self.parts[0]
        if isinstance(part, PlainText) and not part.is_quoted:
            return part.text
        return ""


class Assignment(NamedTuple):
    """A variable assignment: `name=value` or `name+=value`."""

    name: str
    value: Word | list[Word] | None  # A list makes an array. None sets one element of an array.
    appends: bool


# Statements are not NamedTuples, because mypy takes minutes over a recursive union of those.


@dataclass(frozen=True)
class SimpleCommand:
    """A command with its arguments, and the assignments in front of it."""

    assignments: tuple[Assignment, ...]
    words: tuple[Word | Assignment, ...]  # Only declaration commands, such as `export`, have assignments here.
    is_redirected: bool
    # The commands that can be recognised in its here-document, if a shell may run that.
    here_document: "tuple[SimpleCommand, ...]" = ()


@dataclass(frozen=True)
class Block:
    """Statements that run one after another."""

    statements: "tuple[Statement, ...]"


@dataclass(frozen=True)
class AndOrList:
    """A list of the form `first && second || third`."""

    first: "Statement"
    rest: "tuple[tuple[str, Statement], ...]"  # Each statement comes with the operator before it.


@dataclass(frozen=True)
class Pipeline:
    """Two or more commands that are joined by `|`."""

    stages: "tuple[Statement, ...]"


@dataclass(frozen=True)
class Negation:
    """A statement whose exit status is inverted: `! body`."""

    body: "Statement"


@dataclass(frozen=True)
class Subshell:
    """A statement that runs in a copy of the shell: `( body )` or `body &`."""

    body: "Statement"
    in_background: bool = False


@dataclass(frozen=True)
class IfStatement:
    """An `if` with all of its `elif` and `else` branches."""

    branches: "tuple[tuple[Statement, Statement], ...]"  # Each is a condition and a body.
    otherwise: "Statement"


@dataclass(frozen=True)
class CaseStatement:
    """A statement of the form `case subject in pattern) body;; esac`."""

    subject: Word
    clauses: "tuple[tuple[tuple[Word, ...], Statement], ...]"  # Each has its patterns and a body.


@dataclass(frozen=True)
class ForLoop:
    """A loop of the form `for name in words; do body; done`."""

    name: str
    words: tuple[Word, ...]
    body: "Statement"


@dataclass(frozen=True)
class WhileLoop:
    """A `while` loop. An `until` loop and a `for ((...))` loop are turned into one too."""

    condition: "Statement"
    body: "Statement"
    step: "Statement" = Block(())  # It runs after each iteration, even one that ends in `continue`.


@dataclass(frozen=True)
class FunctionDefinition:
    """A definition of the form `name() body`."""

    name: str
    body: "Statement"


@dataclass(frozen=True)
class Condition:
    """A conditional command: `[[ words ]]`."""

    words: tuple[Word, ...]


@dataclass(frozen=True)
class ArithmeticCommand:
    """An arithmetic command: `(( expression ))`."""

    expression: Word


@dataclass(frozen=True)
class Unreadable:
    """A statement whose syntax isn't understood."""

    commands: tuple[SimpleCommand, ...]  # The commands that can still be recognised in it.
    offset: int


Statement = (
    SimpleCommand
    | Block
    | AndOrList
    | Pipeline
    | Negation
    | Subshell
    | IfStatement
    | CaseStatement
    | ForLoop
    | WhileLoop
    | FunctionDefinition
    | Condition
    | ArithmeticCommand
) | Unreadable
