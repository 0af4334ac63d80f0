"""The shell's patterns, as in `case` and `${name%pattern}`. None is an answer that isn't known."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from lwsboot.core.shell import values
from lwsboot.core.shell.syntax import PlainText

_LONGEST = 512  # Cutting tries every length.


def _as_glob(pieces: Sequence[PlainText]) -> str | None:
    bare = "".join(text for text, is_quoted in pieces if not is_quoted)
    has_odd_brackets = any(
        re.search(r"[\[\]]", re.sub(r"\[[!^]?(\w-\w|\w)+\]", "", text)) for text, is_quoted in pieces if not is_quoted
    )
    glob = "".join(
        re.sub(r"[*?[]", r"[\g<0>]", text) if is_quoted else text.replace("[^", "[!") for text, is_quoted in pieces
    )
    if has_odd_brackets or re.search(r"[\\(~]", bare) or not values.is_known(glob) or len(glob) > _LONGEST:
        return None
    return glob


def matches(text: str, pattern: Sequence[PlainText]) -> bool | None:
    glob = _as_glob(pattern)
    if glob == "*":
        return True
    return fnmatchcase(text, glob) if glob is not None and values.is_known(text) and text.isascii() else None


def cut(text: str, operator: str, pattern: Sequence[PlainText]) -> str | None:
    """By #, ##, % or %%."""
    glob = _as_glob(pattern)
    if glob is None or len(text) > _LONGEST:
        return None
    lengths = range(len(text) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        at = length if operator[0] == "#" else len(text) - length
        removed, kept = (text[:at], text[at:]) if operator[0] == "#" else (text[at:], text[:at])
        if fnmatchcase(removed, glob):
            return kept
    return text


def replace(text: str, operator: str, pattern: Sequence[PlainText], replacement: str) -> str | None:
    """By / or //, for a pattern that is plain text."""
    old = "".join(piece.text for piece in pattern)
    if (
        operator not in ("/", "//")
        or not old
        or re.search(r"[*?[\\(\0]|^[#%~]", old)
        or re.search(r"[&\\~]", replacement)
    ):
        return None
    return text.replace(old, replacement, 1 if operator == "/" else -1) if len(text) <= _LONGEST else None


def search(text: str, pattern: Sequence[PlainText]) -> tuple[str, ...] | None:
    """BASH_REMATCH. Only for expressions that Python reads alike, and that can't take long."""
    expression = "".join(re.escape(text) if is_quoted else text for text, is_quoted in pattern)
    item = r"(?:[-\w.:/]|\\[-.]|\[\^?(?:0-9|a-z|A-Z|[._])+\])[*+]?"
    is_simple = len(expression) < 100 and re.fullmatch(rf"\^?(?:{item}|\((?:{item})+\))+\$?", expression, re.ASCII)
    if not is_simple or len(re.findall("[*+]", expression)) > 2 or not re.fullmatch(r"[ -~]{0,128}", text):
        return None
    found = re.search(expression, text)
    return (found[0], *found.groups()) if found else ()
