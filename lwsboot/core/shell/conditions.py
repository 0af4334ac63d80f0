"""Evaluates the conditional expressions of `test`, `[ ... ]` and `[[ ... ]]`. None is a result that isn't known."""

import itertools
import operator
import re
from collections.abc import Sequence

from lwsboot.core.shell import arithmetic, patterns, values
from lwsboot.core.shell.expansion import Expander
from lwsboot.core.shell.state import ShellState
from lwsboot.core.shell.syntax import Word

_NUMERIC_COMPARISONS = {
    "-eq": operator.eq,
    "-ne": operator.ne,
    "-lt": operator.lt,
    "-le": operator.le,
    "-gt": operator.gt,
    "-ge": operator.ge,
}


def exit_status(result: bool | None) -> int | None:
    """Returns 0 for a condition that is true, and 1 for one that is false."""
    if result is None:
        return None
    if result:
        return 0
    return 1


def test(*arguments: str) -> bool | None:
    """Evaluates the expanded arguments of `test`, whose meaning depends on how many there are."""
    if any(map(values.is_splittable, arguments)):
        return None
    match arguments:
        case []:
            return False
        case [text] | ["-n", text]:
            return _is_not_empty(text)
        case ["-z" | "!", text]:
            return _negate(_is_not_empty(text))
        case [left, comparison, right] if left != "!":
            return _compare(left, comparison, right)
        case ["!", "-n" | "-z", _] | ["!", _, _, _]:
            return _negate(test(*arguments[1:]))
    return None


def extended_test(words: Sequence[Word], expander: Expander, state: ShellState) -> bool | None:
    """Evaluates the words of `[[ ... ]]`. Like the shell, it expands only those that it gets to."""
    literals = [word.literal for word in words]
    if _has_parentheses(literals):
        _forget_rematch(state)
        return None
    for connective in ("||", "&&"):  # The one that binds more weakly comes first.
        if connective in literals:
            return _and_or(words, connective, expander, state)
    match literals:
        case ["!", *rest] if rest[:1] != ["!"]:
            return _negate(extended_test(words[1:], expander, state))
        case [_, comparison, _]:
            return _extended_comparison(expander.text_to_copy(words[0]), comparison, words[2], expander, state)
        case [_] | ["-n", _]:
            return _is_not_empty(expander.text_to_copy(words[-1]))
        case ["-z", _]:
            return _negate(_is_not_empty(expander.text_to_copy(words[-1])))
    return None


def _has_parentheses(literals: list[str]) -> bool:
    """Returns whether a parenthesis groups conditions. After `=~`, it belongs to the regular expression."""
    return any(word.startswith("(") and previous != "=~" for previous, word in itertools.pairwise(["", *literals]))


def _and_or(words: Sequence[Word], connective: str, expander: Expander, state: ShellState) -> bool | None:
    """Evaluates the operands of `&&` or `||` from left to right, until one decides the result."""
    literals = [word.literal for word in words]
    positions = [at for at, literal in enumerate(literals) if literal == connective]
    deciding_result = connective == "||"
    has_unknown_operand = False
    for before, after in itertools.pairwise([-1, *positions, len(words)]):
        result = extended_test(words[before + 1 : after], expander, state)
        if result is None:
            has_unknown_operand = True
        if has_unknown_operand and "=~" in literals:
            _forget_rematch(state)  # It isn't known which of the matches the shell gets to.
        if result == deciding_result:
            return deciding_result
    if has_unknown_operand:
        return None
    return not deciding_result


def _extended_comparison(left: str, comparison: str, right: Word, expander: Expander, state: ShellState) -> bool | None:
    if comparison in ("=", "=="):
        return state.symbols.derive(patterns.matches, left, tuple(expander.pieces(right)))
    if comparison == "!=":
        return _negate(state.symbols.derive(patterns.matches, left, tuple(expander.pieces(right))))
    if comparison == "=~":
        groups = patterns.search_regex(state.symbols.pin(left), expander.pieces(right))
        if groups is None:
            state.assign("BASH_REMATCH", values.unknown(values.label_in(left, default="BASH_REMATCH")))
            return None
        state.assign("BASH_REMATCH", groups)
        return bool(groups)
    if comparison in _NUMERIC_COMPARISONS:
        right_text = expander.text_to_copy(right)  # Both sides are expanded before either is evaluated.
        left_number = arithmetic.evaluate(left, state)
        return state.symbols.derive(_compare, left_number, comparison, arithmetic.evaluate(right_text, state))
    return None


def _compare(left: str, comparison: str, right: str) -> bool | None:
    if comparison in _NUMERIC_COMPARISONS and _is_integer(left) and _is_integer(right):
        return bool(_NUMERIC_COMPARISONS[comparison](int(left), int(right)))
    if not values.is_known(left + right):
        return None
    if comparison in ("=", "=="):
        return left == right
    if comparison == "!=":
        return left != right
    return None


def _forget_rematch(state: ShellState) -> None:
    state.forget("BASH_REMATCH", "comes from a test that isn't followed")


def _is_integer(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,18}", text) is not None


def _is_not_empty(text: str) -> bool | None:
    if values.known_part(text):
        return True
    if text:
        return None
    return False


def _negate(result: bool | None) -> bool | None:
    if result is None:
        return None
    return not result
