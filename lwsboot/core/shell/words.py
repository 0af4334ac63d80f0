"""Expands words: parameters, arithmetic, substitutions, and the splitting that follows."""

import re
from collections.abc import Callable, Iterator

from lwsboot.core.base import limits
from lwsboot.core.shell import arithmetic, patterns, values
from lwsboot.core.shell.state import DEFAULT_IFS, ShellState, Value
from lwsboot.core.shell.syntax import Arithmetic, CommandSubstitution, Parameter, PlainText, Word
from lwsboot.core.shell.values import HaltError, is_known, unknown

_BREAK = PlainText(" ", is_quoted=False)  # Between the elements of "$@". It is told from a blank by its identity.
_PLAIN = re.compile(r"[-\w./=:,+@%]+|\[")
_RANGE = re.compile(r"\{(0|[1-9][0-9]{0,2})\.\.([1-9][0-9]{0,2})\}")
_BRACES = re.compile(r"\{.*(,|\.\.).*\}", re.DOTALL)
_FIELD = re.compile(r"((?:\0[^\0]*\0|[^ \t\n\0])+)|[ \t\n]+")
_UNFOLLOWED = "is changed in a way that isn't followed"


class Expander:
    def __init__(
        self,
        state: ShellState,
        output_of: Callable[[CommandSubstitution, ShellState], str],
        spend: Callable[[int], None],
    ) -> None:
        self._state, self._output_of, self._spend = state, output_of, spend

    def fields(self, word: Word) -> list[str]:
        """The arguments that it becomes."""
        if _PLAIN.fullmatch(word.bare):
            return [word.bare]
        if (match := _RANGE.fullmatch(word.bare)) and int(match[1]) <= int(match[2]):
            return list(map(str, range(int(match[1]), int(match[2]) + 1)))
        pieces = self.pieces(word)
        written = "".join(
            part.text if isinstance(part, PlainText) and not part.is_quoted else "x" for part in word.parts
        )
        if "}" in written and (len(written) > 512 or _BRACES.search(written)):
            return [values.spread(self._state.unknown("{...}", "is a brace expansion"))]
        if self._ifs() != DEFAULT_IFS and not all(part.is_quoted or isinstance(part, PlainText) for part in word.parts):
            return [values.spread(self._state.unknown("IFS", "splits the words by other rules"))]
        return list(self._split(pieces))

    def _split(self, pieces: list[PlainText]) -> Iterator[str]:
        field: str | None = None
        bare = ""  # Its unquoted characters.
        for piece in (*pieces, _BREAK):
            if piece.is_quoted:
                field = (field or "") + piece.text
                continue
            for match in _FIELD.finditer(piece.text):
                if match[1]:
                    field, bare = (field or "") + values.spread(match[1]), bare + values.known_part(match[1])
                elif field is not None:
                    is_glob = "*" in bare or "?" in bare or ("[" in bare and "]" in field)
                    yield values.spread(self._state.unknown("*", "depends on the files")) if is_glob else field
                    field, bare = None, ""

    def text(self, word: Word) -> str:
        """Where nothing is split, as in an assignment."""
        return values.unspread("".join(piece.text for piece in self.pieces(word)))

    def pieces(self, word: Word) -> list[PlainText]:
        pieces: list[PlainText] = []
        for part in word.parts:
            if isinstance(part, PlainText):
                has_home = not part.is_quoted and re.search(r"(^|[:=])~", part.text)
                pieces.append(PlainText(unknown("HOME"), True) if has_home else part)
            elif isinstance(part, Parameter):
                pieces += self._parameter(part)
            elif isinstance(part, Arithmetic):
                result = arithmetic.calculate(self.text(part.expression), self._state)
                pieces.append(PlainText(result, is_quoted=True))  # A number is one word.
            else:
                pieces.append(PlainText(self._output_of(part, self._state), part.is_quoted))
        size = sum(len(piece.text) for piece in pieces)
        if size > limits.STRING_BYTES:
            raise HaltError("makes a word of more than 128 KiB")
        self._spend(len(pieces) + size // 16)
        return pieces

    def _ifs(self) -> Value:
        value = self._state.variable("IFS").value
        is_only_in_doubt = self._state.unread and "IFS" not in self._state.variables  # Few files leave it changed.
        return DEFAULT_IFS if value is None or is_only_in_doubt else value

    def _parameter(self, parameter: Parameter) -> list[PlainText]:
        name, is_quoted, _, operator, operands = parameter
        value = self._value(parameter)
        if operator.lstrip(":") in ("-", "=", "+", "?"):
            return self._with_default(parameter, value)
        if operator == "length":
            items = value if isinstance(value, tuple) else (value or "",)
            is_countable = (
                not any(map(values.is_spread, items)) if isinstance(value, tuple) else _is_simple(value or "")
            )
            return [PlainText(str(len(value or "")) if is_countable else unknown(name), is_quoted=True)]
        if operator and value is not None:
            result = self._changed(value, operator, operands) if isinstance(value, str) and _is_simple(value) else None
            if result is None:
                label = values.label_in(value, "") if isinstance(value, str) else ""
                result = unknown(label) if label else self._state.unknown(name, _UNFOLLOWED)
            value = (values.spread(result),) if isinstance(value, tuple) or operator == "unread" else result
        elif operator == "unread":
            value = (values.spread(self._state.unknown(name, _UNFOLLOWED)),)
        return self._as_pieces(value, parameter) if isinstance(value, tuple) else [PlainText(value or "", is_quoted)]

    def _as_pieces(self, items: tuple[str, ...], parameter: Parameter) -> list[PlainText]:
        is_joined = parameter.name == "*" or (parameter.subscript and self.text(parameter.subscript) == "*")
        if is_joined and self._ifs() != DEFAULT_IFS:
            return [PlainText(unknown("IFS"), parameter.is_quoted)]
        if is_joined and parameter.is_quoted:
            return [PlainText(_joined(items), True)]
        return [piece for item in items for piece in (_BREAK, PlainText(item, parameter.is_quoted))][1:]

    def _value(self, parameter: Parameter) -> Value:
        """A tuple where it asks for all the elements."""
        name, state = parameter.name, self._state
        if name in ("@", "*"):
            return state.arguments[1:]
        if name == "#":
            return unknown("@") if any(map(values.is_spread, state.arguments)) else str(len(state.arguments) - 1)
        if name.isdigit():
            return _element(state.arguments, int(name[:9]))
        if name in ("?", "-", "$", "!"):
            return str(state.status) if name == "?" and state.status is not None else unknown(name)
        value = state.variable(name, has_default=parameter.operator.lstrip(":") in ("-", "=", "+")).value
        if parameter.subscript is None:
            return _element(value, 0) if isinstance(value, tuple) else value
        items = value if isinstance(value, tuple) else () if value is None else (values.spread(value),)
        subscript = self.text(parameter.subscript)
        if subscript in ("@", "*"):
            return items
        index = arithmetic.calculate(subscript, state)
        return _element(items, int(index)) if index.isdigit() else unknown(name)

    def _with_default(self, parameter: Parameter, value: Value) -> list[PlainText]:
        name, is_quoted, subscript, operator, (operand, *_) = parameter
        text = _joined(value) if isinstance(value, tuple) else value
        has_value: bool | None = value not in (None, ()) and (bool(text) or operator[0] != ":")
        if text and not values.known_part(text) and operator[-1] != "?":
            has_value = None
        if has_value is None:
            self._skip(operand)
            if operator[-1] == "=" and name.isidentifier():
                self._state.assign(name, unknown(values.label_in(text or "")))
            has_words = isinstance(value, tuple) or any(
                isinstance(part, Parameter) and (part.name == "@" or part.subscript) for part in operand.parts
            )
            result = unknown(values.label_in(text or ""))
            return [PlainText(values.spread(result) if has_words else result, is_quoted)]
        if has_value and operator[-1] != "+":
            return self._as_pieces(value, parameter) if isinstance(value, tuple) else [PlainText(text or "", is_quoted)]
        if operator[-1] == "?" or (operator[-1] == "=" and (subscript or not name.isidentifier())):
            raise HaltError(f"stops where {name} has no value")
        if operator[-1] == "=":
            self._state.assign(name, default := self.text(operand))
            return [PlainText(default, is_quoted)]
        uses_operand = has_value or operator[-1] == "-"
        if isinstance(value, tuple) and not uses_operand:
            return [PlainText("", is_quoted)] if value and is_quoted else []
        pieces = self.pieces(operand) if uses_operand else []
        return pieces or [PlainText("", is_quoted)]

    def _skip(self, word: Word) -> None:
        """For a word that may or may not be expanded: what it would assign isn't known."""
        trial = self._state.fork()
        Expander(trial, self._output_of, self._spend).pieces(word)
        for name, variable in trial.variables.items():
            if variable != self._state.variables.get(name):
                self._state.forget(name, _UNFOLLOWED)

    def _changed(self, text: str, operator: str, operands: tuple[Word, ...]) -> str | None:
        if operator[0] in "#%":
            return patterns.cut(text, operator, self.pieces(operands[0]))
        if operator[0] == "/":
            return patterns.replace(text, operator, self.pieces(operands[0]), "".join(map(self.text, operands[1:])))
        if operator in ("^^", ",,") and not operands[0].parts:
            return text.upper() if operator == "^^" else text.lower()
        if operator != ":":
            return None
        numbers = [arithmetic.calculate(self.text(each), self._state) for each in operands]
        if not all(map(is_known, numbers)) or (numbers[-1][0] == "-" and numbers[1:]) or -int(numbers[0]) > len(text):
            return None
        return text[int(numbers[0]) :][: int(numbers[1]) if numbers[1:] else None]


def _is_simple(text: str) -> bool:
    """Other characters count by the locale."""
    return is_known(text) and text.isascii()


def _element(items: tuple[str, ...], index: int) -> str | None:
    if loose := next((each for each in items[: index + 1] if values.is_spread(each)), None):
        return unknown(values.label_in(loose))
    return items[index] if index < len(items) else None


def _joined(items: tuple[str, ...]) -> str:
    """An item that may be no word at all brings no blank."""
    text = ""
    for at, item in enumerate(items):
        is_optional = any(
            values.is_spread(each) and not values.known_part(each) for each in items[max(at - 1, 0) : at + 1]
        )
        text += item if not at or is_optional else f" {item}"
    return values.unspread(text)
