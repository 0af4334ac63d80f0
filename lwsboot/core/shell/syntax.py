"""A script's parts, as far as they matter to what it starts."""

from dataclasses import dataclass
from typing import NamedTuple


class PlainText(NamedTuple):
    text: str
    is_quoted: bool


class Parameter(NamedTuple):
    """$name, or ${name[subscript] operator operands}."""

    name: str
    is_quoted: bool
    subscript: "Word | None" = None
    operator: str = ""  # As written; "length" for ${#name}, and "unread" for a form that isn't worked out.
    operands: "tuple[Word, ...]" = ()


class Arithmetic(NamedTuple):
    expression: "Word"
    is_quoted: bool


class CommandSubstitution(NamedTuple):
    """$(body)"""

    body: "Statement"
    label: str
    is_quoted: bool


Part = PlainText | Parameter | Arithmetic | CommandSubstitution


class Word(NamedTuple):
    parts: tuple[Part, ...]
    offset: int  # In the script.

    @property
    def bare(self) -> str:
        """Its text, if it has neither quotes nor expansions."""
        only = self.parts[0] if len(self.parts) == 1 else None
        return only.text if isinstance(only, PlainText) and not only.is_quoted else ""


class Assignment(NamedTuple):
    name: str
    value: Word | list[Word] | None  # A list makes an array. None sets one of its elements.
    appends: bool


# Statements are no NamedTuples, since mypy takes minutes over a recursive union of those.


@dataclass(frozen=True)
class SimpleCommand:
    assignments: tuple[Assignment, ...]
    words: tuple[Word | Assignment, ...]  # Only `export` and its kin have assignments here.
    is_redirected: bool
    document: "tuple[SimpleCommand, ...]" = ()  # Those that can be made out in its here-document, if a shell may get that.


@dataclass(frozen=True)
class Block:
    statements: "tuple[Statement, ...]"


@dataclass(frozen=True)
class AndOrList:
    """first && second || third"""

    first: "Statement"
    rest: "tuple[tuple[str, Statement], ...]"


@dataclass(frozen=True)
class Pipeline:
    stages: "tuple[Statement, ...]"


@dataclass(frozen=True)
class Negation:
    body: "Statement"


@dataclass(frozen=True)
class Subshell:
    body: "Statement"
    in_background: bool = False


@dataclass(frozen=True)
class IfStatement:
    branches: "tuple[tuple[Statement, Statement], ...]"  # Each with its condition.
    otherwise: "Statement"


@dataclass(frozen=True)
class CaseStatement:
    subject: Word
    arms: "tuple[tuple[tuple[Word, ...], Statement], ...]"


@dataclass(frozen=True)
class ForLoop:
    name: str
    words: tuple[Word, ...]
    body: "Statement"


@dataclass(frozen=True)
class WhileLoop:
    condition: "Statement"
    body: "Statement"
    step: "Statement" = Block(())


@dataclass(frozen=True)
class FunctionDefinition:
    name: str
    body: "Statement"


@dataclass(frozen=True)
class Condition:
    """[[ words ]]"""

    words: tuple[Word, ...]


@dataclass(frozen=True)
class ArithmeticCommand:
    """(( expression ))"""

    expression: Word


@dataclass(frozen=True)
class Unreadable:
    commands: tuple[SimpleCommand, ...]  # Those that can still be made out in it.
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
