"""Expands words as the shell does: parameters, arithmetic and command substitutions first, then word splitting.

In between, a word is a list of *pieces* of text, each of which is either quoted or not. The results of word splitting
are *fields*, which become a command's arguments.
"""

import re
from collections.abc import Callable

from lwsboot.core.base import limits
from lwsboot.core.shell import arithmetic, parameters, patterns, values
from lwsboot.core.shell.state import DEFAULT_IFS, ShellState, Value
from lwsboot.core.shell.symbols import SYMBOL
from lwsboot.core.shell.syntax import LENGTH, UNSUPPORTED, Arithmetic, CommandSubstitution, Parameter, PlainText, Word
from lwsboot.core.shell.values import HaltError, unknown

_FIELD_SEPARATOR = PlainText(" ", is_quoted=False)  # It stands between the elements of "$@".
_NEEDS_NO_EXPANSION = re.compile(rf"(?:[-\w./=:,+@%]|{SYMBOL.pattern})+|\[")
_NUMBER_RANGE = re.compile(r"\{(0|[1-9][0-9]{0,2})\.\.([1-9][0-9]{0,2})\}")
_BRACE_EXPANSION = re.compile(r"\{.*(,|\.\.).*\}", re.DOTALL)
_TILDE_PREFIX = re.compile(r"(^|[:=])~")
_TEXT_OR_BLANKS = re.compile(r"((?:\0[^\0]*\0|[^ \t\n\0])+)|[ \t\n]+")


class Expander:
    """Expands words on one path through a script. Side effects, such as that of ${name:=word}, change its state."""

    def __init__(
        self,
        state: ShellState,
        substitute_command: Callable[[CommandSubstitution, ShellState], str],
        count_steps: Callable[[int], None],
    ) -> None:
        self._state = state
        self._substitute_command = substitute_command
        self._count_steps = count_steps

    def fields(self, word: Word) -> list[str]:
        """Returns the arguments that a word becomes."""
        return [self._state.symbols.pin(field) for field in self.fields_to_copy(word)]

    def text(self, word: Word) -> str:
        """Returns what a word becomes where there is no word splitting, as in an assignment."""
        return self._state.symbols.pin(self.text_to_copy(word))

    def pieces(self, word: Word) -> list[PlainText]:
        """Returns a word with its expansions done, and its quoting kept. Raises HaltError if it gets too long."""
        return [PlainText(self._state.symbols.pin(text), is_quoted) for text, is_quoted in self._pieces_to_copy(word)]

    # These do the same, but their results may have the symbols of `symbols.py`.

    def fields_to_copy(self, word: Word) -> list[str]:
        """Returns what `fields` does, for a caller that only passes the arguments on."""
        literal = word.literal
        if _NEEDS_NO_EXPANSION.fullmatch(literal):
            return [literal]
        if number_range := _NUMBER_RANGE.fullmatch(literal):
            first, last = map(int, number_range.groups())
            if first <= last:
                return [str(number) for number in range(first, last + 1)]
        pieces = self._pieces_to_copy(word)
        if _may_have_brace_expansion(word):
            return [self._unknown_words("{...}", "is a brace expansion")]
        if self._ifs() != DEFAULT_IFS and _has_unquoted_expansion(word):
            return [self._unknown_words("IFS", "splits the words by other rules")]
        return self._split(pieces)

    def text_to_copy(self, word: Word) -> str:
        """Returns what `text` does, for a caller that only passes the text on."""
        return values.unsplittable("".join(piece.text for piece in self._pieces_to_copy(word)))

    def _pieces_to_copy(self, word: Word) -> list[PlainText]:
        pieces: list[PlainText] = []
        for part in word.parts:
            if isinstance(part, PlainText):
                pieces.append(_expand_tilde(part))
            elif isinstance(part, Parameter):
                pieces += self._expand_parameter(part)
            elif isinstance(part, Arithmetic):
                result = arithmetic.evaluate(self.text_to_copy(part.expression), self._state)
                pieces.append(PlainText(result, is_quoted=True))  # A number is one word.
            else:
                pieces.append(PlainText(self._substitute_command(part, self._state), part.is_quoted))
        size = sum(len(piece.text) for piece in pieces)
        if size > limits.STRING_BYTES:
            raise HaltError("makes a word of more than 128 KiB")
        self._count_steps(len(pieces) + size // 16)
        return pieces

    def _unknown_words(self, label: str, reason: str) -> str:
        return values.splittable(self._state.unknown(label, reason))

    # Word splitting

    def _ifs(self) -> Value:
        value = self._state.variable("IFS").value
        # Code that can't be read is assumed to leave IFS alone, because few files leave it changed.
        is_only_in_doubt = self._state.unread_code and "IFS" not in self._state.variables
        if value is None or is_only_in_doubt:
            return DEFAULT_IFS
        return value

    def _split(self, pieces: list[PlainText]) -> list[str]:
        """Splits at unquoted blanks. A field that is a filename pattern becomes unknown."""
        fields = []
        field: str | None = None  # An empty field, as from "", is not the same as none.
        unquoted = ""  # These are the field's unquoted characters.
        for piece in (*pieces, _FIELD_SEPARATOR):
            if piece.is_quoted:
                field = (field or "") + piece.text
                continue
            for match in _TEXT_OR_BLANKS.finditer(piece.text):
                if text := match[1]:
                    field = (field or "") + values.splittable(text)
                    unquoted += values.known_part(text)
                elif field is not None:
                    if _is_filename_pattern(field, unquoted):
                        field = self._unknown_words("*", "depends on the files")
                    fields.append(field)
                    field = None
                    unquoted = ""
        return fields

    # Parameter expansion

    def _expand_parameter(self, parameter: Parameter) -> list[PlainText]:
        value = self._look_up(parameter)
        operator = parameter.operator
        if operator.lstrip(":") in ("-", "=", "+", "?"):
            return self._expand_if_set(parameter, value)
        if operator == LENGTH:
            return [PlainText(self._state.symbols.derive(parameters.length, parameter.name, value), is_quoted=True)]
        if operator == UNSUPPORTED or (operator and isinstance(value, tuple)):
            value = (values.splittable(self._unknown_result(parameter.name, value)),)
        elif operator and isinstance(value, str):
            result = self._transform(value, operator, parameter.operands)
            if result is None:
                result = self._unknown_result(parameter.name, value)
            value = result
        return self._as_pieces(value, parameter)

    def _look_up(self, parameter: Parameter) -> Value:
        """Returns the value before any operator is applied. It is a tuple where all the elements are asked for."""
        name = parameter.name
        if name in parameters.SPECIAL_PARAMETERS:
            return parameters.special_value(name, self._state)
        if name.isdigit():
            return parameters.element_at(self._state.arguments, int(name[:9]))
        has_default = parameter.operator.lstrip(":") in ("-", "=", "+")
        value = self._state.variable(name, has_default).value
        if parameter.subscript is None:
            if isinstance(value, tuple):
                return parameters.element_at(value, 0)
            return value

        elements = parameters.as_array(value)
        subscript = self.text(parameter.subscript)
        if subscript in ("@", "*"):
            return elements
        index = self._state.symbols.pin(arithmetic.evaluate(subscript, self._state))
        if not index.isdigit():
            return unknown(name)
        return parameters.element_at(elements, int(index))

    def _as_pieces(self, value: Value, parameter: Parameter) -> list[PlainText]:
        if not isinstance(value, tuple):
            return [PlainText(value or "", parameter.is_quoted)]
        is_joined = parameter.name == "*" or (parameter.subscript is not None and self.text(parameter.subscript) == "*")
        if is_joined and self._ifs() != DEFAULT_IFS:
            return [PlainText(unknown("IFS"), parameter.is_quoted)]
        if is_joined and parameter.is_quoted:
            return [PlainText(parameters.join(value), is_quoted=True)]
        pieces: list[PlainText] = []
        for element in value:
            if pieces:
                pieces.append(_FIELD_SEPARATOR)
            pieces.append(PlainText(element, parameter.is_quoted))
        return pieces

    def _transform(self, text: str, operator: str, operands: tuple[Word, ...]) -> str | None:
        """Applies an operator that removes, replaces, changes case or takes a substring. None is an unknown result."""
        symbols = self._state.symbols
        if not parameters.is_known_ascii(symbols.peek(text)):
            return None
        if operator.startswith(("#", "%")):
            return symbols.derive(patterns.remove_prefix_or_suffix, text, operator, tuple(self.pieces(operands[0])))
        if operator.startswith("/"):
            pattern = tuple(self.pieces(operands[0]))
            replacement = "".join(map(self.text, operands[1:]))
            return symbols.derive(patterns.replace, text, operator, pattern, replacement)
        if operator == "^^" and not operands[0].parts:
            return symbols.derive(str.upper, text)
        if operator == ",," and not operands[0].parts:
            return symbols.derive(str.lower, text)
        if operator == ":":
            numbers = [symbols.pin(arithmetic.evaluate(self.text(operand), self._state)) for operand in operands]
            return symbols.derive(parameters.substring, text, tuple(numbers))
        return None

    def _unknown_result(self, name: str, value: Value) -> str:
        """Returns the result of an operator that can't be applied. An unknown value passes its label on."""
        if isinstance(value, str) and (label := values.label_in(value, default="")):
            return unknown(label)
        return self._state.unknown(name, values.NOT_FOLLOWED)

    def _expand_if_set(self, parameter: Parameter, value: Value) -> list[PlainText]:
        """Expands ${name-word}, ${name=word}, ${name?word} and ${name+word}, with or without a colon."""
        action = parameter.operator[-1]
        text = _as_text(value)
        if text and not values.known_part(text) and action != "?":
            return self._expand_if_maybe_set(parameter, value, values.label_in(text))

        is_set = value not in (None, ())
        if parameter.operator.startswith(":") and not text:
            is_set = False  # With a colon, an empty value counts as unset.
        if is_set and action != "+":
            return self._as_pieces(value, parameter)
        if not is_set and action == "+":
            return _no_alternative_value(value, parameter.is_quoted)
        if action in ("-", "+"):
            return self._pieces_to_copy(parameter.operands[0]) or [PlainText("", parameter.is_quoted)]

        is_assignable = parameter.subscript is None and parameter.name.isidentifier()
        if action == "?" or not is_assignable:
            raise HaltError(f"stops where {parameter.name} has no value")
        default = self.text_to_copy(parameter.operands[0])
        self._state.assign(parameter.name, default)
        return [PlainText(default, parameter.is_quoted)]

    def _expand_if_maybe_set(self, parameter: Parameter, value: Value, label: str) -> list[PlainText]:
        """Expands the same forms for a value of which nothing is known, so that the word may or may not be used."""
        word = parameter.operands[0]
        trial_state = self._state.fork()
        Expander(trial_state, self._substitute_command, self._count_steps).text_to_copy(word)
        for name, variable in trial_state.variables.items():
            if variable != self._state.variables.get(name):  # Expanding the word would assign to it.
                self._state.forget(name, values.NOT_FOLLOWED)

        result = unknown(label)
        if parameter.operator.endswith("=") and parameter.name.isidentifier():
            self._state.assign(parameter.name, result)
        if isinstance(value, tuple) or _may_expand_an_array(word):
            result = values.splittable(result)
        return [PlainText(result, parameter.is_quoted)]


def _expand_tilde(part: PlainText) -> PlainText:
    if not part.is_quoted and _TILDE_PREFIX.search(part.text):
        return PlainText(unknown("HOME"), is_quoted=True)
    return part


def _may_have_brace_expansion(word: Word) -> bool:
    written = ""
    for part in word.parts:
        if isinstance(part, PlainText) and not part.is_quoted:
            written += part.text
        else:
            written += "x"  # Braces and commas have no such meaning in this part.
    if "}" not in written:
        return False
    is_too_long_to_search = len(written) > 512
    return is_too_long_to_search or _BRACE_EXPANSION.search(written) is not None


def _has_unquoted_expansion(word: Word) -> bool:
    return any(not part.is_quoted and not isinstance(part, PlainText) for part in word.parts)


def _is_filename_pattern(field: str, unquoted: str) -> bool:
    return "*" in unquoted or "?" in unquoted or ("[" in unquoted and "]" in field)


def _may_expand_an_array(word: Word) -> bool:
    return any(isinstance(part, Parameter) and (part.name == "@" or part.subscript is not None) for part in word.parts)


def _as_text(value: Value) -> str:
    if isinstance(value, tuple):
        return parameters.join(value)
    return value or ""


def _no_alternative_value(value: Value, is_quoted: bool) -> list[PlainText]:
    """Returns ${name+word} where the word isn't used. An array without elements gives no field, even in quotes."""
    if isinstance(value, tuple) and not (value and is_quoted):
        return []
    return [PlainText("", is_quoted)]
