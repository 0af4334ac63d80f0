"""Matches the shell's patterns, as in `case` and `${name%pattern}`, and the regular expressions of `=~`.

A pattern is a list of pieces, of which the quoted ones match literally. None is a result that isn't known.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from lwsboot.core.shell import values
from lwsboot.core.shell.syntax import PlainText

_MAX_LENGTH = 512  # Removing a prefix or a suffix tries every length.

# A simple regular expression is a sequence of these items, which may stand in groups that don't nest.
_REGEX_ITEM = r"(?:[-\w.:/]|\\[-.]|\[\^?(?:0-9|a-z|A-Z|[._])+\])[*+]?"
_SIMPLE_REGEX = rf"\^?(?:{_REGEX_ITEM}|\((?:{_REGEX_ITEM})+\))+\$?"


def matches(text: str, pattern: Sequence[PlainText]) -> bool | None:
    """Returns whether the whole text matches the pattern."""
    glob = _as_glob(pattern)
    if glob == "*":
        return True
    if glob is None or not values.is_known(text) or not text.isascii():
        return None
    return fnmatchcase(text, glob)


def remove_prefix_or_suffix(text: str, operator: str, pattern: Sequence[PlainText]) -> str | None:
    """Removes a matching prefix (`#`) or suffix (`%`): the shortest one, or with `##` and `%%` the longest."""
    glob = _as_glob(pattern)
    if glob is None or len(text) > _MAX_LENGTH:
        return None
    lengths = range(len(text) + 1)
    if operator in ("##", "%%"):
        lengths = lengths[::-1]
    for length in lengths:
        if operator.startswith("#"):
            removed = text[:length]
            kept = text[length:]
        else:
            removed = text[len(text) - length :]
            kept = text[: len(text) - length]
        if fnmatchcase(removed, glob):
            return kept
    return text


def replace(text: str, operator: str, pattern: Sequence[PlainText], replacement: str) -> str | None:
    """Replaces the first match (`/`) or all matches (`//`). The result is known only for a pattern of plain text."""
    old = "".join(piece.text for piece in pattern)
    if not old or len(text) > _MAX_LENGTH:
        return None
    has_special_characters = re.search(r"[*?[\\(\0]|^[#%~]", old) or re.search(r"[&\\~]", replacement)
    if has_special_characters:
        return None
    if operator == "/":
        return text.replace(old, replacement, 1)
    if operator == "//":
        return text.replace(old, replacement)
    return None


def search_regex(text: str, pattern: Sequence[PlainText]) -> tuple[str, ...] | None:
    """Returns the elements of BASH_REMATCH, of which there are none without a match.

    The result is known only for expressions that Python reads as bash does, and that can't take long.
    """
    regex = ""
    for piece in pattern:
        if piece.is_quoted:
            regex += re.escape(piece.text)
        else:
            regex += piece.text
    if len(regex) >= 100 or not re.fullmatch(_SIMPLE_REGEX, regex, re.ASCII):
        return None
    repetitions = regex.count("*") + regex.count("+")
    if repetitions > 2 or not re.fullmatch(r"[ -~]{0,128}", text):
        return None
    match = re.search(regex, text)
    if not match:
        return ()
    return (match[0], *match.groups())


def _as_glob(pattern: Sequence[PlainText]) -> str | None:
    """Returns the pattern as `fnmatch` needs it, or None if `fnmatch` might read it differently from the shell."""
    glob = ""
    for text, is_quoted in pattern:
        if is_quoted:
            glob += re.sub(r"[*?[]", r"[\g<0>]", text)
        elif _has_unsupported_syntax(text):
            return None
        else:
            glob += text.replace("[^", "[!")
    if not values.is_known(glob) or len(glob) > _MAX_LENGTH:
        return None
    return glob


def _has_unsupported_syntax(text: str) -> bool:
    """Returns whether unquoted text has an escape, an extended glob, a tilde, or brackets that aren't simple."""
    without_simple_brackets = re.sub(r"\[[!^]?(\w-\w|\w)+\]", "", text)
    return re.search(r"[\[\]\\(~]", without_simple_brackets) is not None
