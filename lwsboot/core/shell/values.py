"""Text of which parts aren't known. Such a part is a label between two NULs, which no real word can hold."""

import re

_MARK = re.compile(r"\0(\*?)([^\0]*)\0")
_HIDDEN = re.compile(r"\$\(([A-Za-z_][-\w.]*)\)")


class HaltError(Exception):
    """The reading can't go on. The argument says why, and completes "the script ..."."""


def unknown(label: str) -> str:
    """Any text. The label is the variable or program that it comes from."""
    return f"\0{label}\0"


def spread(text: str) -> str:
    """With each unknown part standing for any number of words."""
    return _MARK.sub("\0*\\2\0", text)


def unspread(text: str) -> str:
    return _MARK.sub("\0\\2\0", text)


def is_known(text: str) -> bool:
    return "\0" not in text


def is_spread(text: str) -> bool:
    return any(match[1] for match in _MARK.finditer(text))


def known_part(text: str) -> str:
    return _MARK.sub("", text)


def label_in(text: str, default: str = "...") -> str:
    return match[2] if (match := _MARK.search(text)) else default


def from_outside(text: str) -> str:
    """`plan` writes $(NAME) for a value that the files don't show."""
    return _HIDDEN.sub("\0\\1\0", text) if "$(" in text else text


def shown(text: str) -> str:
    """$(label) for unknown text, and ${label} where that may be several words, or none."""
    if is_known(text):
        return text
    return _MARK.sub(lambda match: f"${{{match[2]}}}" if match[1] else f"$({match[2]})", text)


def either(one: str, other: str, label: str) -> str:
    """What two values have in common: flags that a condition only adds to stay known."""
    if one == other:
        return one
    pairs = enumerate(zip(one, other, strict=False))
    common = next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(one), len(other)))
    start = one[:common].partition("\0")[0]
    if all(text[len(start) :][:1] in ("", " ") for text in (one, other)) and start.strip():
        return start + unknown(label)
    return start[: start.rfind(" ") + 1] + unknown(label)
