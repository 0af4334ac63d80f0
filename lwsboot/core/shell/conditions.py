"""`test`, `[ ... ]` and `[[ ... ]]`. None is an answer that isn't known."""

import itertools
import operator
import re
from collections.abc import Sequence

from lwsboot.core.shell import arithmetic, patterns, values
from lwsboot.core.shell.state import ShellState
from lwsboot.core.shell.syntax import Word
from lwsboot.core.shell.words import Expander

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _negated(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def _is_filled(text: str) -> bool | None:
    return True if values.known_part(text) else None if text else False


def _compared(left: str, sign: str, right: str) -> bool | None:
    if sign in _NUMERIC and all(re.fullmatch(r"-?[0-9]{1,18}", each) for each in (left, right)):
        return bool(_NUMERIC[sign](int(left), int(right)))
    if sign in ("=", "==", "!=") and values.is_known(left + right):
        return (left == right) == (sign != "!=")
    return None


def test(words: Sequence[str]) -> bool | None:
    """Its meaning goes by the number of arguments."""
    if any(map(values.is_spread, words)):
        return None
    match words:
        case []:
            return False
        case [text] | ["-n", text]:
            return _is_filled(text)
        case ["-z" | "!", text]:
            return _negated(_is_filled(text))
        case [left, sign, right] if left != "!":
            return _compared(left, sign, right)
        case ["!", "-n" | "-z", _] | ["!", _, _, _]:
            return _negated(test(words[1:]))
    return None


def extended(words: Sequence[Word], expander: Expander, state: ShellState) -> bool | None:
    signs = [word.bare for word in words]
    if any(sign[:1] == "(" for sign, before in zip(signs, ("", *signs), strict=False) if before != "=~"):
        state.forget("BASH_REMATCH", "comes from a test that isn't followed")
        return None
    for sign, decisive in (("||", True), ("&&", False)):
        if sign in signs:
            cuts = [-1, *(at for at, each in enumerate(signs) if each == sign), len(words)]
            answers = set()
            for start, end in itertools.pairwise(cuts):
                answers.add(extended(words[start + 1 : end], expander, state))
                if None in answers and "=~" in signs:
                    state.forget("BASH_REMATCH", "comes from a test that isn't followed")
                if decisive in answers:
                    return decisive
            return None if None in answers else not decisive
    if signs[:1] == ["!"] and signs[1:2] != ["!"]:
        return _negated(extended(words[1:], expander, state))
    if len(words) == 3:
        return _binary(expander.text(words[0]), signs[1], words[2], expander, state)
    if len(words) == 1 or (len(words) == 2 and signs[0] in ("-n", "-z")):
        is_filled = _is_filled(expander.text(words[-1]))
        return _negated(is_filled) if signs[0] == "-z" and words[1:] else is_filled
    return None


def _binary(left: str, sign: str, right: Word, expander: Expander, state: ShellState) -> bool | None:
    if sign in ("=", "==", "!="):
        answer = patterns.matches(left, expander.pieces(right))
        return _negated(answer) if sign == "!=" else answer
    if sign == "=~":
        found = patterns.search(left, expander.pieces(right))
        state.assign("BASH_REMATCH", values.unknown(values.label_in(left, "BASH_REMATCH")) if found is None else found)
        return None if found is None else bool(found)
    if sign in _NUMERIC:
        one, other = (arithmetic.calculate(each, state) for each in (left, expander.text(right)))
        return _compared(one, sign, other)
    return None
