"""Text with parts that aren't known.

An unknown part is written as a label between two NULs, which no real word can hold. The label names the variable or
program that the part comes from. A `*` before the label makes the part *splittable*: it is subject to word splitting,
and so stands for any number of words, or for none.
"""

import re
from collections.abc import Sequence

NO_LABEL = "..."  # The label of a part that comes from no single variable or program.
NOT_FOLLOWED = "is changed in a way that isn't followed"  # The most common reason why a variable is unknown.

_UNKNOWN_PART = re.compile(r"\0(\*?)([^\0]*)\0")
_HIDDEN_VALUE = re.compile(r"\$\(([A-Za-z_][-\w.]*)\)")


class HaltError(Exception):
    """The script can't be followed any further. The argument says why, and completes "the script ..."."""


def unknown(label: str = NO_LABEL) -> str:
    """Returns a part that stands for any text within one word."""
    return f"\0{label}\0"


def unknown_words(label: str) -> str:
    """Returns a part that stands for any number of words."""
    return splittable(unknown(label))


def splittable(text: str) -> str:
    """Returns the text with each unknown part standing for any number of words."""
    if is_known(text):
        return text
    return _UNKNOWN_PART.sub("\0*\\2\0", text)


def unsplittable(text: str) -> str:
    """Returns the text with each unknown part standing for text within one word."""
    if is_known(text):
        return text
    return _UNKNOWN_PART.sub("\0\\2\0", text)


def is_known(text: str) -> bool:
    """Returns whether the text has no unknown part."""
    return "\0" not in text


def is_splittable(text: str) -> bool:
    """Returns whether a part of the text stands for any number of words."""
    return "\0*" in text and any(match[1] for match in _UNKNOWN_PART.finditer(text))


def known_part(text: str) -> str:
    """Returns the text without its unknown parts."""
    return _UNKNOWN_PART.sub("", text)


def label_in(text: str, default: str = NO_LABEL) -> str:
    """Returns the label of the first unknown part, or the default if there is none."""
    if match := _UNKNOWN_PART.search(text):
        return match[2]
    return default


def mark_hidden_values(text: str) -> str:
    """Turns each $(NAME) into an unknown part. `plan` writes that for a value that the files don't show."""
    if "$(" not in text:
        return text
    return _HIDDEN_VALUE.sub("\0\\1\0", text)


def for_display(text: str) -> str:
    """Returns the text with $(label) for an unknown part, and ${label} for one that is splittable."""
    if is_known(text):
        return text
    return _UNKNOWN_PART.sub(_display_part, text)


def _display_part(part: re.Match[str]) -> str:
    star, label = part.groups()
    if star:
        return f"${{{label}}}"
    return f"$({label})"


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Returns the number of characters that two texts both start with, or that of items for two arrays."""
    for index, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs:
            return index
    return min(len(one), len(other))


def merge(one: str, other: str, label: str) -> str:
    """Returns the words that both values start with, followed by an unknown part if the values differ.

    So a list of flags stays known where a branch only appends to it.
    """
    if one == other:
        return one
    shared = one[: shared_length(one, other)]
    prefix = shared.partition("\0")[0]
    ends_with_a_word = all(text[len(prefix) :][:1] in ("", " ") for text in (one, other))
    if ends_with_a_word and prefix.strip():
        return prefix + unknown(label)
    whole_words = prefix[: prefix.rfind(" ") + 1]
    return whole_words + unknown(label)
