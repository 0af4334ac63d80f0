"""Splits a command's text into words, and those into quoted text and expansions.

The tree-sitter grammar has nodes for these too, but it drops escaped spaces, and reads `[ a = b ]` and `${a%$b}` by
other rules than the shell. So only its statements are used, and the spans of its command substitutions.
"""

import re
from collections.abc import Callable

from lwsboot.core.base import limits
from lwsboot.core.shell import values
from lwsboot.core.shell.syntax import (
    LENGTH,
    UNSUPPORTED,
    Arithmetic,
    Assignment,
    CommandSubstitution,
    Parameter,
    Part,
    PlainText,
    Statement,
    Word,
)

# Takes the offset where a command substitution starts, and returns its body and the offset where it ends.
SubstitutionParser = Callable[[int], tuple[Statement, int]]

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_BLANKS_AND_COMMENTS = re.compile(r"(?:[ \t\n]|\\\n|#.*)*")
_REDIRECTION = re.compile(r"(?:\d*(?:<<<|>>|>\||[<>]&|<>|[<>])|&>>?)(?!\()")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^\]\n]*\])?(\+?)=", re.ASCII)
_NAME = r"[A-Za-z_]\w*|[-@*#?$!0-9]"
_UNBRACED_NAME = re.compile(_NAME, re.ASCII)
_BRACED_NAME = re.compile(rf"([#!](?=[\w@*]))?([0-9]+|{_NAME})", re.ASCII)
_CONTINUED_NAME = re.compile(r"(\\\n)+\w")
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:")
_ANSI_C_QUOTED = re.compile(r"\$'((?:\\.|[^\\'])*)'", re.DOTALL)
_ORDINARY_TEXT = re.compile(r"[-\w./,=+@%]+")
_METACHARACTERS = " \t\n;&|<>()"


class UnreadableError(Exception):
    """A statement has syntax that isn't understood. The parser turns it into a `syntax.Unreadable`."""


class Scanner:
    """A cursor over one span of a script. Its methods raise UnreadableError for text that they don't understand.

    An argument named `ends` holds the characters that end the current word.
    """

    def __init__(self, text: str, start: int, end: int, parse_substitution: SubstitutionParser) -> None:
        self._text = text
        self._at = start
        self._end = end
        self._parse_substitution = parse_substitution
        self._depth = 0
        self.saw_redirection = False

    def command(self, is_declaration: bool = False) -> tuple[list[Assignment], list[Word | Assignment]]:
        """Reads a simple command, and returns its leading assignments and its words, without the redirections.

        The arguments of a declaration command, such as `export`, may be assignments too.
        """
        assignments: list[Assignment] = []
        words: list[Word | Assignment] = []
        while self._has_more_after(_BLANKS):
            if self._take(_REDIRECTION):
                self.saw_redirection = True
                self._take(_BLANKS)
                self._required_word(_METACHARACTERS)
            elif not words and (target := self._take(_ASSIGNMENT)):
                assignments.append(self._assignment(target))
            elif is_declaration and (target := self._take(_ASSIGNMENT)):
                words.append(self._assignment(target))
            else:
                words.append(self._required_word(_METACHARACTERS))
        return assignments, words

    def words(self, ends: str = _METACHARACTERS) -> list[Word]:
        """Reads a list of words, which may span lines and have comments between them."""
        words = []
        while self._has_more_after(_BLANKS_AND_COMMENTS):
            words.append(self._required_word(ends))
        return words

    def expression(self) -> Word:
        """Reads the whole span as an arithmetic expression, which is expanded as if it stood in double quotes."""
        return self._word("", in_quotes=True)

    def _has_more_after(self, pattern: re.Pattern[str]) -> bool:
        """Moves past the pattern, and returns whether any text is left."""
        self._take(pattern)
        return self._at < self._end

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Moves past the pattern if it matches here."""
        match = pattern.match(self._text, self._at, self._end)
        if match:
            self._at = match.end()
        return match

    def _accept(self, text: str) -> bool:
        """Moves past the text if it comes next, and returns whether it did."""
        if not self._text.startswith(text, self._at, self._end):
            return False
        self._at += len(text)
        return True

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            raise UnreadableError

    def _assignment(self, target: re.Match[str]) -> Assignment:
        """Reads the value that follows `name=`."""
        name, subscript, plus = target.groups()
        value = self._assigned_value()
        if subscript:
            return Assignment(name, None, appends=bool(plus))
        return Assignment(name, value, appends=bool(plus))

    def _assigned_value(self) -> Word | list[Word]:
        """Reads one word, or the elements of an array in parentheses."""
        if not self._accept("("):
            return self._word(_METACHARACTERS)
        elements = []
        while self._has_more_after(_BLANKS_AND_COMMENTS) and not self._text.startswith(")", self._at):
            elements.append(self._required_word(_METACHARACTERS))
        self._expect(")")
        return elements

    def _required_word(self, ends: str) -> Word:
        word = self._word(ends)
        if not word.parts:
            raise UnreadableError
        return word

    def _word(self, ends: str, in_quotes: bool = False) -> Word:
        """Reads a word, which may be empty."""
        self._depth += 1
        if self._depth > limits.SCRIPT_DEPTH:
            raise UnreadableError
        start = self._at
        open_parentheses = 0  # They are counted only in $((...)), where they nest.
        parts: list[Part] = []
        while self._at < self._end:
            char = self._text[self._at]
            if ends == _METACHARACTERS and self._text.startswith(("<(", ">("), self._at):
                process_substitution = self._substitution(is_quoted=True)
                parts.append(process_substitution._replace(label="a pipe"))
                continue
            if char in ends and not open_parentheses:
                break
            if ends == ")" and char == "(":
                open_parentheses += 1
            elif ends == ")" and char == ")":
                open_parentheses -= 1
            for part in self._next_parts(in_quotes, ends):
                _append_part(parts, part)
        self._depth -= 1
        return Word(tuple(parts), start)

    def _next_parts(self, in_quotes: bool, ends: str) -> tuple[Part, ...]:
        """Reads some ordinary text, one expansion, one escape or one quoted string."""
        if "/" not in ends and (match := self._take(_ORDINARY_TEXT)):
            return (PlainText(match[0], in_quotes),)
        char = self._text[self._at]
        if char == "`" or (char == "$" and self._at + 1 < self._end):
            return (self._expansion(in_quotes),)
        self._at += 1
        if char == "\\" and self._at < self._end:
            return self._escape(in_quotes, ends)
        if char == '"':
            quoted = self._word('"', in_quotes=True)
            self._expect('"')
            return quoted.parts or (PlainText("", is_quoted=True),)
        if char == "'" and not in_quotes:
            return (self._single_quoted(),)
        if char == "'" and ends != '"':
            raise UnreadableError  # Within "${a:-'b'}", the single quotes hide a brace, and yet stay in the value.
        return (PlainText(char, in_quotes),)

    def _escape(self, in_quotes: bool, ends: str) -> tuple[Part, ...]:
        """Reads the character after a backslash."""
        char = self._text[self._at]
        self._at += 1
        if char == "\n":
            return ()
        special_in_quotes = '$`"\\' + ends[:1].strip(")]")
        if in_quotes and char not in special_in_quotes:
            return (PlainText("\\" + char, is_quoted=True),)
        return (PlainText(char, is_quoted=True),)

    def _single_quoted(self) -> PlainText:
        closing_quote = self._text.find("'", self._at, self._end)
        if closing_quote < 0:
            raise UnreadableError
        text = self._text[self._at : closing_quote]
        self._at = closing_quote + 1
        return PlainText(values.mark_hidden_values(text), is_quoted=True)

    def _expansion(self, is_quoted: bool) -> Part:
        """Reads what starts with a dollar sign or a backquote."""
        if self._accept("$(("):
            expression = self._word(")", in_quotes=True)
            self._expect("))")
            return Arithmetic(expression, is_quoted)
        if self._text.startswith(("$(", "`"), self._at):
            return self._substitution(is_quoted)
        if self._accept("${"):
            return self._braced_parameter(is_quoted)
        if not is_quoted and (match := self._take(_ANSI_C_QUOTED)):
            return _decode_ansi_c(match[1])
        self._at += 1
        return self._unbraced_parameter(is_quoted)

    def _unbraced_parameter(self, is_quoted: bool) -> Part:
        """Reads the name after a dollar sign. Without a name, the sign is plain text."""
        if self._text.startswith(("[", "\\\n"), self._at):
            raise UnreadableError  # This is the old form of arithmetic, $[...], or a continued line.
        if not is_quoted and self._text.startswith('"', self._at):
            raise UnreadableError  # $"..." is translated according to the locale.
        name = self._take(_UNBRACED_NAME)
        if not name:
            return PlainText("$", is_quoted)
        if _CONTINUED_NAME.match(self._text, self._at, self._end):
            raise UnreadableError  # The name goes on in the next line.
        return Parameter(name[0], is_quoted)

    def _substitution(self, is_quoted: bool) -> CommandSubstitution:
        start = self._at
        body, self._at = self._parse_substitution(start)
        program = re.search(r"[A-Za-z_][-\w.]{0,60}(?![-\w./])", self._text[start : self._at], re.ASCII)
        if program:
            return CommandSubstitution(body, program[0], is_quoted)
        return CommandSubstitution(body, "a command", is_quoted)

    def _braced_parameter(self, is_quoted: bool) -> Parameter:
        """Reads what follows `${`."""
        match = self._take(_BRACED_NAME)
        if not match:
            raise UnreadableError
        prefix, name = match.groups()

        subscript = None
        if self._accept("["):
            subscript = self._word("]", in_quotes=True)
            self._expect("]")

        operator = ""
        if match := self._take(_OPERATOR):
            operator = match[0]
        separator = _operand_separator(operator)
        takes_a_pattern = operator.startswith(("#", "%", "/"))
        in_quotes = is_quoted and not takes_a_pattern
        operands = [self._word("}" + separator, in_quotes)]
        if separator and self._accept(separator):
            operands.append(self._word("}", in_quotes))
        self._expect("}")

        has_unknown_operator = not operator and bool(operands[0].parts)
        if prefix == "!" or (prefix and operator) or has_unknown_operator:
            operator = UNSUPPORTED
        elif prefix == "#":
            operator = LENGTH
        return Parameter(name, is_quoted, subscript, operator, tuple(operands))


def _append_part(parts: list[Part], part: Part) -> None:
    """Appends a part, or joins it to the last one if both are text with the same quoting."""
    if parts and isinstance(part, PlainText):
        last = parts[-1]
        if isinstance(last, PlainText) and last.is_quoted == part.is_quoted:
            parts[-1] = PlainText(last.text + part.text, part.is_quoted)
            return
    parts.append(part)


def _decode_ansi_c(written: str) -> PlainText:
    """Returns the value of $'...', which is unknown if it has other escapes than those for a newline and a tab."""
    text = written.replace("\\n", "\n").replace("\\t", "\t")
    if "\\" in text:
        text = values.unknown("an escape")
    return PlainText(text, is_quoted=True)


def _operand_separator(operator: str) -> str:
    """Returns what stands between the two operands of ${name/old/new} or ${name:offset:length}."""
    if operator.startswith("/") or operator == ":":
        return operator[0]
    return ""
