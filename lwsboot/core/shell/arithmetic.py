"""Evaluates the shell's arithmetic, as in `$(( ... ))`, once its words are expanded. None is an unknown number."""

import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from lwsboot.core.base import limits
from lwsboot.core.shell import values
from lwsboot.core.shell.state import ShellState, Value
from lwsboot.core.shell.values import HaltError

_TOKEN = re.compile(r"[\w#]+|\*\*|<<|>>|[<>=!]=|&&|\|\||\S")
_ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*)\s*([-+*/%]?)=(?!=)(.*)", re.DOTALL)
_INCREMENT = re.compile(r"\s*(?:(\+\+|--)([A-Za-z_]\w*)|([A-Za-z_]\w*)(\+\+|--))\s*")
_SIDE_EFFECT = re.compile(r"\+\+|--|<<=|>>=|(?<![<>=!])=(?!=)")
_NAME = re.compile(r"[A-Za-z_]\w*")
_MAX_INTEGER = 2**63 - 1


def _divide(left: int, right: int) -> int:
    """Divides and rounds towards zero, as the shell does."""
    if right == 0:
        raise HaltError("divides by zero")
    quotient = abs(left) // abs(right)
    if (left < 0) != (right < 0):
        return -quotient
    return quotient


def _remainder(left: int, right: int) -> int:
    return left - right * _divide(left, right)


# These come in the order of their precedence, from the lowest.
_PRECEDENCE_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": operator.lshift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": _remainder},
    {"**": operator.pow},
)
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_PRECEDENCE_LEVELS) for symbol in symbols}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": operator.pos, "!": operator.not_, "~": operator.inv}


def evaluate(expression: str, state: ShellState) -> str:
    """Returns the result as text, which may be unknown. Assignments in the expression take effect."""
    if not expression.isascii() and _SIDE_EFFECT.search(expression):
        expression = state.symbols.pin(expression)
    if "(" in expression:  # A comma may then stand within the parentheses.
        return _evaluate_with_side_effects(expression, state)
    results = [_evaluate_with_side_effects(part, state) for part in expression.split(",")]
    return results[-1]


def exit_status(result: str) -> int | None:
    """Returns the exit status of `(( ... ))` or `let`, which fail if the result is 0."""
    if not values.is_known(result):
        return None
    if result == "0":
        return 1
    return 0


def _evaluate_with_side_effects(expression: str, state: ShellState) -> str:
    """Evaluates one increment, decrement or assignment. After any other side effect, the variables are unknown."""
    if increment := _INCREMENT.fullmatch(expression):
        return _increment(increment, state)
    if assignment := _ASSIGNMENT.fullmatch(expression):
        name, symbol, right_side = assignment.groups()
        if not _SIDE_EFFECT.search(right_side):
            if symbol:
                right_side = f"{name} {symbol} ({right_side})"
            result = _calculate(right_side, state)
            state.assign(name, result)
            return result
    if _SIDE_EFFECT.search(expression):
        for name in _NAME.findall(values.known_part(expression)):
            state.forget(name, values.NOT_FOLLOWED)
        return values.unknown()
    return _calculate(expression, state)


def _increment(increment: re.Match[str], state: ShellState) -> str:
    """Evaluates `++name`, `--name`, `name++` or `name--`."""
    prefix, name_after_prefix, name_before_suffix, suffix = increment.groups()
    name = name_after_prefix or name_before_suffix
    symbol = (prefix or suffix)[0]
    old_value = _calculate(name, state)
    new_value = _calculate(f"{name} {symbol} 1", state)
    state.assign(name, new_value)
    if prefix:
        return new_value
    return old_value


def _calculate(expression: str, state: ShellState) -> str:
    """Evaluates an expression that has no side effects."""
    if not values.is_known(expression):
        return values.unknown(values.label_in(expression))
    names = tuple(dict.fromkeys(_NAME.findall(state.symbols.peek(expression))))
    return state.symbols.derive(_calculate_with, expression, names, *(state.variable(name).value for name in names))


@lru_cache(maxsize=1024)
def _calculate_with(expression: str, names: tuple[str, ...], *variable_values: Value) -> str:
    calculator = _Calculator(_TOKEN.findall(expression) or ["0"], dict(zip(names, variable_values, strict=True)))
    try:
        result = calculator.conditional(depth=0)
    except _UnsupportedError:
        result = None
    if result is None or calculator.tokens:
        return values.unknown(calculator.label)
    return str(result)


class _UnsupportedError(Exception):
    """The expression is malformed, nests too deeply, or has syntax that isn't supported."""


class _Calculator:
    """A recursive descent parser that calculates as it goes."""

    def __init__(self, tokens: list[str], variables: Mapping[str, Value]) -> None:
        self.tokens = tokens[::-1]  # The next token is the last.
        self.label = values.NO_LABEL  # The label of the last unknown variable that was used.
        self._variables = variables

    def conditional(self, depth: int) -> int | None:
        """Reads a whole expression, which may have the form `a ? b : c`."""
        condition = self._binary(0, depth)
        if not self._accept("?"):
            return condition
        if_true = self.conditional(depth + 1)
        self._expect(":")
        if_false = self.conditional(depth + 1)
        if condition is None:
            return None
        if condition:
            return if_true
        return if_false

    def _binary(self, min_precedence: int, depth: int) -> int | None:
        left = self._operand(depth)
        while self.tokens and _PRECEDENCE.get(self.tokens[-1], -1) >= min_precedence:
            symbol = self.tokens.pop()
            right_precedence = _PRECEDENCE[symbol]
            if symbol != "**":  # Only that one associates to the right.
                right_precedence += 1
            right = self._binary(right_precedence, depth + 1)
            left = _apply(left, symbol, right)
        return left

    def _operand(self, depth: int) -> int | None:
        if not self.tokens or depth > limits.SCRIPT_DEPTH:
            raise _UnsupportedError
        token = self.tokens.pop()
        if token in _UNARY:
            operand = self._operand(depth + 1)
            if operand is None:
                return None
            return int(_UNARY[token](operand))
        if token == "(":
            result = self.conditional(depth + 1)
            self._expect(")")
            return result
        if _NAME.fullmatch(token):
            return self._variable(token)
        return _parse_integer(token)

    def _variable(self, name: str) -> int | None:
        value = self._variables.get(name, ())
        if value is None:
            return 0
        if isinstance(value, tuple):
            self.label = name
            return None
        self.label = values.label_in(value, default=self.label)
        return _parse_integer(value.strip() or "0")

    def _accept(self, token: str) -> bool:
        """Moves past the token if it comes next, and returns whether it did."""
        if not self.tokens or self.tokens[-1] != token:
            return False
        self.tokens.pop()
        return True

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise _UnsupportedError


def _apply(left: int | None, symbol: str, right: int | None) -> int | None:
    """Applies a binary operator. The result is unknown where the shell's 64 bits might overflow."""
    if left is None or right is None:
        return None
    if symbol in ("<<", ">>", "**") and not 0 <= right < 63:
        return None
    function = _PRECEDENCE_LEVELS[_PRECEDENCE[symbol]][symbol]
    result = function(left, right)
    if abs(result) > _MAX_INTEGER:
        return None
    return int(result)


def _parse_integer(text: str) -> int | None:
    if re.fullmatch(r"-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?0[0-7]{0,18}", text):
        return int(text, 8)
    if re.fullmatch(r"10#[0-9]{1,18}", text):
        return int(text.removeprefix("10#"))
    return None
