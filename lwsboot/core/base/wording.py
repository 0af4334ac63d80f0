"""Words for messages, and text from outside made safe to print."""

from collections.abc import Iterable, Sequence

from lwsboot.core.base.masking import mask_text


def printable(text: str) -> str:
    """One line without control codes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, limit: int = 100) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def quoted(text: str) -> str:
    """For text from outside in a message. What looks like a secret in it is masked."""
    return f"'{printable(shorten(mask_text(text[:2000], keep_code=False)))}'"


def some_of(names: Sequence[str], total: int | None = None, limit: int = 5) -> str:
    shown = names[:limit]
    more = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f" (did you mean {match}?)" for match in get_close_matches(word, list(choices), n=1))


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))
