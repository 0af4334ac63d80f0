"""Splits a command's text into words, and those into quotes and expansions.

The grammar has nodes for these too, but it drops escaped spaces, and reads `[ a = b ]` and `${a%$b}` by other rules
than the shell. So only its statements are used, and the spans of its command substitutions.
"""

import re
from collections.abc import Callable

from lwsboot.core.base import limits
from lwsboot.core.shell import values
from lwsboot.core.shell.syntax import (
    Arithmetic,
    Assignment,
    CommandSubstitution,
    Parameter,
    Part,
    PlainText,
    Statement,
    Word,
)

Substitution = Callable[[int], tuple[Statement, int]]  # From where one starts, its body and where it ends.

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_LINES = re.compile(r"(?:[ \t\n]|\\\n|#.*)*")
_REDIRECT = re.compile(r"(?:\d*(?:<<<|>>|>\||[<>]&|<>|[<>])|&>>?)(?!\()")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^\]\n]*\])?(\+?)=", re.ASCII)
_NAME = r"[A-Za-z_]\w*|[-@*#?$!0-9]"
_SHORT = re.compile(_NAME, re.ASCII)
_BRACED = re.compile(rf"([#!](?=[\w@*]))?([0-9]+|{_NAME})", re.ASCII)
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:|")
_PLAIN = re.compile(r"[-\w./,=+@%]+")
_ENDS_A_WORD = " \t\n;&|<>()"


class UnreadableError(Exception):
    pass


class Scanner:
    def __init__(self, text: str, start: int, end: int, substitution: Substitution) -> None:
        self._text, self._at, self._end, self._substitution = text, start, end, substitution
        self._depth = 0
        self.saw_redirect = False

    def command(self, declares: bool = False) -> tuple[list[Assignment], list[Word | Assignment]]:
        assignments: list[Assignment] = []
        words: list[Word | Assignment] = []
        while self._skip(_BLANKS):
            if self._take(_REDIRECT):
                self.saw_redirect = True
                self._skip(_BLANKS)
                self._whole_word(_ENDS_A_WORD)
            elif (declares or not words) and (match := self._take(_ASSIGNMENT)):
                value = self._array() if self._next_is("(") else self._word(_ENDS_A_WORD)
                assignment = Assignment(match[1], None if match[2] else value, bool(match[3]))
                (words if words else assignments).append(assignment)
            else:
                words.append(self._whole_word(_ENDS_A_WORD))
        return assignments, words

    def words(self, ends: str = _ENDS_A_WORD) -> list[Word]:
        found = []
        while self._skip(_LINES):
            found.append(self._whole_word(ends))
        return found

    def expression(self) -> Word:
        return self._word("", in_quotes=True)

    def _skip(self, pattern: re.Pattern[str]) -> bool:
        """Whether anything is left."""
        self._take(pattern)
        return self._at < self._end

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at, self._end):
            self._at = match.end()
        return match

    def _next_is(self, text: str) -> bool:
        """And if so, passes it."""
        if found := self._text.startswith(text, self._at, self._end):
            self._at += len(text)
        return found

    def _expect(self, text: str) -> None:
        if not self._next_is(text):
            raise UnreadableError

    def _array(self) -> list[Word]:
        items = []
        while self._skip(_LINES) and not self._text.startswith(")", self._at):
            items.append(self._whole_word(_ENDS_A_WORD))
        self._expect(")")
        return items

    def _whole_word(self, ends: str) -> Word:
        word = self._word(ends)
        if not word.parts:
            raise UnreadableError
        return word

    def _word(self, ends: str, in_quotes: bool = False) -> Word:
        self._depth += 1
        if self._depth > limits.SCRIPT_DEPTH:
            raise UnreadableError
        start, brackets = self._at, 0
        parts: list[Part] = []
        while self._at < self._end:
            char = self._text[self._at]
            if ends == _ENDS_A_WORD and self._text.startswith(("<(", ">("), self._at):
                parts.append(self._output(is_quoted=True)._replace(label="a pipe"))
                continue
            if char in ends and not brackets:
                break
            brackets += (char == "(") - (char == ")") if ends == ")" else 0
            for part in self._parts(in_quotes, ends):
                last = parts[-1] if parts else None
                if isinstance(part, PlainText) and isinstance(last, PlainText) and last.is_quoted == part.is_quoted:
                    part = PlainText(last.text + part.text, part.is_quoted)
                    parts.pop()
                parts.append(part)
        self._depth -= 1
        return Word(tuple(parts), start)

    def _parts(self, in_quotes: bool, ends: str) -> tuple[Part, ...]:
        if "/" not in ends and (match := self._take(_PLAIN)):
            return (PlainText(match[0], in_quotes),)
        char = self._text[self._at]
        if char == "`" or (char == "$" and self._at + 1 < self._end):
            return (self._expansion(in_quotes),)
        self._at += 1
        if char == "\\" and self._at < self._end:
            escaped = self._text[self._at]
            self._at += 1
            stays = in_quotes and escaped not in '$`"\\' + ends[:1].strip(")]")
            return () if escaped == "\n" else (PlainText("\\" * stays + escaped, True),)
        if char == '"':
            inner = self._word('"', in_quotes=True)
            self._expect('"')
            return inner.parts or (PlainText("", True),)
        if char == "'" and in_quotes and ends != '"':
            raise UnreadableError  # Within "${a:-'b'}", the quotes both hide a brace and stay.
        if char == "'" and not in_quotes:
            start, self._at = self._at, self._text.find("'", self._at, self._end) + 1
            if not self._at:
                raise UnreadableError
            return (PlainText(values.from_outside(self._text[start : self._at - 1]), True),)
        return (PlainText(char, in_quotes),)

    def _expansion(self, is_quoted: bool) -> Part:
        if self._next_is("$(("):
            expression = self._word(")", in_quotes=True)
            self._expect("))")
            return Arithmetic(expression, is_quoted)
        if self._text.startswith(("$(", "`"), self._at):
            return self._output(is_quoted)
        if self._next_is("${"):
            return self._braced(is_quoted)
        if not is_quoted and (match := self._take(re.compile(r"\$'((?:\\.|[^\\'])*)'", re.DOTALL))):
            text = match[1].replace("\\n", "\n").replace("\\t", "\t")
            return PlainText(values.unknown("an escape") if "\\" in text else text, True)
        self._at += 1
        if self._text.startswith(("[", "\\\n") if is_quoted else ("[", "\\\n", '"'), self._at):
            raise UnreadableError
        if not (match := self._take(_SHORT)):
            return PlainText("$", is_quoted)
        if re.compile(r"(\\\n)+\w").match(self._text, self._at, self._end):
            raise UnreadableError  # The name goes on in the next line.
        return Parameter(match[0], is_quoted)

    def _output(self, is_quoted: bool) -> CommandSubstitution:
        start = self._at
        body, self._at = self._substitution(start)
        program = re.search(r"[A-Za-z_][-\w.]{0,60}(?![-\w./])", self._text[start : self._at], re.ASCII)
        return CommandSubstitution(body, program[0] if program else "a command", is_quoted)

    def _braced(self, is_quoted: bool) -> Parameter:
        if not (match := self._take(_BRACED)):
            raise UnreadableError
        subscript = None
        if self._next_is("["):
            subscript = self._word("]", in_quotes=True)
            self._expect("]")
        operator = found[0] if (found := self._take(_OPERATOR)) else ""
        is_pattern = operator[:1] in ("#", "%", "/")
        separator = operator[0] if operator[:1] == "/" or operator == ":" else ""
        operands = [self._word("}" + separator, in_quotes=is_quoted and not is_pattern)]
        if separator and self._next_is(separator):
            operands.append(self._word("}", in_quotes=is_quoted and not is_pattern))
        self._expect("}")
        if match[1] == "!" or (match[1] and operator) or (not operator and operands[0].parts):
            operator = "unread"
        return Parameter(match[2], is_quoted, subscript, operator or ("length" if match[1] else ""), tuple(operands))
