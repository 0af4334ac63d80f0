"""Builds parts of messages, and makes text from outside safe to print."""

from collections.abc import Iterable, Sequence

# Each row has a unit's seconds and letter, and those of the next smaller unit.
_UNITS = ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s"))


def printable(text: str) -> str:
    """Returns the text on one line, with its control codes escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, limit: int = 100) -> str:
    """Cuts the text to at most `limit` characters, and marks the cut with dots."""
    if len(text) <= limit:
        return text
    return text[: limit - 3] + "..."


def quoted(text: str) -> str:
    """Quotes text from outside for a message, and masks what looks like a secret in it."""
    from lwsboot.core.base.masking import mask_text

    return f"'{printable(shorten(mask_text(text[:2000], keep_code=False)))}'"


def some_of(names: Sequence[str], total: int | None = None, limit: int = 5) -> str:
    """Lists the first few names, as in "a, b and 3 more". `total` counts names that weren't passed in."""
    shown = names[:limit]
    if total is None:
        total = len(names)
    if total > len(shown):
        return f"{', '.join(shown)} and {total - len(shown)} more"
    return ", ".join(shown)


def counted(count: int, noun: str) -> str:
    """Returns the count with its noun, as in "1 pod" or "2 processes"."""
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("s"):
        return f"{count} {noun}es"
    return f"{count} {noun}s"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Returns " (did you mean X?)" for the closest choice, or nothing if none is close."""
    from difflib import get_close_matches

    matches = get_close_matches(word, list(choices), n=1)
    if not matches:
        return ""
    return f" (did you mean {matches[0]}?)"


def dotted(version: Sequence[int]) -> str:
    """Returns a version in the form 1.2.3."""
    return ".".join(map(str, version))


def format_duration(seconds: float) -> str:
    """Returns the duration in at most two units, such as `45s`, `5m` or `2h10m`."""
    total = max(round(seconds), 0)
    for unit_seconds, unit, smaller_seconds, smaller_unit in _UNITS:
        if total < unit_seconds:
            continue
        text = f"{total // unit_seconds}{unit}"
        if remainder := total % unit_seconds // smaller_seconds:
            text += f"{remainder}{smaller_unit}"
        return text
    return f"{total}s"
