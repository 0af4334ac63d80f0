"""Parses the usual command lines of `run` and `probe` without click, whose import would be a third of a start.

Anything unusual, such as --help or a mistake, is left to click. A test holds the two parsers to the same results.
"""

from collections.abc import Collection, Sequence

from lwsboot.core.option_table import SPECS


def split(words: Sequence[str], more_options: Collection[str] = ()) -> tuple[dict[str, str], tuple[str, ...]] | None:
    """Returns the options at the start of the words, and the words after them. Returns None if click is needed."""
    given: dict[str, str] = {}
    rest = list(words)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        name, equals, value = word.removeprefix("--").partition("=")
        if not equals and rest:
            value = rest.pop(0)
        is_known = word.startswith("--") and (name in SPECS or name in more_options)
        if not is_known or not value or name in given:
            return None
        given[name] = value
    return {name: given[name] for name in (*SPECS, *more_options) if name in given}, tuple(rest)
