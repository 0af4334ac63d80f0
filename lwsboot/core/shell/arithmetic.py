"""$(( ... )), once its words are expanded. None is a number that isn't known."""

import operator
import re
from collections.abc import Callable

from lwsboot.core.base import limits
from lwsboot.core.shell import values
from lwsboot.core.shell.state import ShellState
from lwsboot.core.shell.values import HaltError

_TOKEN = re.compile(r"[\w#]+|\*\*|<<|>>|[<>=!]=|&&|\|\||\S")
_ASSIGNS = re.compile(r"\s*([A-Za-z_]\w*)\s*([-+*/%]?)=(?!=)(.*)", re.DOTALL)
_COUNTS = re.compile(r"\s*(?:(\+\+|--)([A-Za-z_]\w*)|([A-Za-z_]\w*)(\+\+|--))\s*")
_HAS_EFFECT = re.compile(r"\+\+|--|<<=|>>=|(?<![<>=!])=(?!=)")
_NAME = re.compile(r"[A-Za-z_]\w*")
_LARGEST = 2**63 - 1


def _divide(left: int, right: int) -> int:
    """Towards zero."""
    if not right:
        raise HaltError("divides by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_LEVELS: tuple[dict[str, Callable[[int, int], int | None]], ...] = (  # From the weakest.
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {
        "<<": lambda left, right: left << right if 0 <= right < 63 else None,
        ">>": lambda left, right: left >> right if 0 <= right < 63 else None,
    },
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda left, right: left - right * _divide(left, right)},
    {"**": lambda left, right: left**right if 0 <= right < 63 else None},
)
_BINARY = {sign: (level, function) for level, signs in enumerate(_LEVELS) for sign, function in signs.items()}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": operator.pos, "!": operator.not_, "~": operator.inv}


def calculate(expression: str, state: ShellState) -> str:
    """The result as text, which may be unknown. Assignments in it take effect."""
    result = "0"
    for part in expression.split(",") if "(" not in expression else [expression]:
        result = _with_effect(part, state)
    return result


def _with_effect(expression: str, state: ShellState) -> str:
    if match := _COUNTS.fullmatch(expression):
        name = match[2] or match[3]
        before, after = _value(name, state), _value(f"{name} {(match[1] or match[4])[0]} 1", state)
        state.assign(name, after)
        return after if match[1] else before
    if (match := _ASSIGNS.fullmatch(expression)) and not _HAS_EFFECT.search(match[3]):
        result = _value(f"{match[1]} {match[2]} ({match[3]})" if match[2] else match[3], state)
        state.assign(match[1], result)
        return result
    if _HAS_EFFECT.search(expression):
        for name in _NAME.findall(values.known_part(expression)):
            state.forget(name, "is changed in a way that isn't followed")
        return values.unknown("...")
    return _value(expression, state)


def _value(expression: str, state: ShellState) -> str:
    if not values.is_known(expression):
        return values.unknown(values.label_in(expression))
    reader = _Reader(_TOKEN.findall(expression) or ["0"], state)
    try:
        result = reader.choice(0)
    except _UnreadError:
        result = None
    return str(result) if result is not None and not reader.tokens else values.unknown(reader.label)


class _UnreadError(Exception):
    pass


class _Reader:
    def __init__(self, tokens: list[str], state: ShellState) -> None:
        self.tokens, self._state = tokens[::-1], state
        self.label = "..."

    def _next_is(self, token: str) -> bool:
        if found := self.tokens[-1:] == [token]:
            self.tokens.pop()
        return found

    def choice(self, depth: int) -> int | None:
        condition = self._binary(0, depth)
        if not self._next_is("?"):
            return condition
        one = self.choice(depth + 1)
        if not self._next_is(":"):
            raise _UnreadError
        other = self.choice(depth + 1)
        return None if condition is None else one if condition else other

    def _binary(self, weakest: int, depth: int) -> int | None:
        left = self._operand(depth)
        while self.tokens and self.tokens[-1] in _BINARY and _BINARY[self.tokens[-1]][0] >= weakest:
            sign = self.tokens.pop()
            level, function = _BINARY[sign]
            right = self._binary(level if sign == "**" else level + 1, depth + 1)
            result = None if left is None or right is None else function(left, right)
            left = None if result is None or abs(result) > _LARGEST else int(result)
        return left

    def _operand(self, depth: int) -> int | None:
        if not self.tokens or depth > limits.SCRIPT_DEPTH:
            raise _UnreadError
        token = self.tokens.pop()
        if token in _UNARY:
            operand = self._operand(depth + 1)
            return None if operand is None else int(_UNARY[token](operand))
        if token == "(":
            inner = self.choice(depth + 1)
            if not self._next_is(")"):
                raise _UnreadError
            return inner
        if _NAME.fullmatch(token):
            value = self._state.variable(token).value
            text = value if isinstance(value, str) else "0" if value is None else values.unknown(token)
            self.label = values.label_in(text, self.label)
            token = text.strip() or "0"
        if re.fullmatch(r"-?(0[0-7]{0,18}|[1-9][0-9]{0,17})", token):
            return int(token, 8 if token.lstrip("-")[0] == "0" else 10)
        return int(token[3:]) if re.fullmatch(r"10#[0-9]{1,18}", token) else None
