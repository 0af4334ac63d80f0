"""Keeps track of what a script prints, for command substitutions. Only a few programs have a known output."""

import posixpath
import re
from collections.abc import Sequence

from lwsboot.core.shell import values
from lwsboot.core.shell.state import ShellState

_MAX_OUTPUT_CHARACTERS = 4096
_MAX_SEQ_NUMBERS = 1000


def write_line(state: ShellState, line: str) -> None:
    """Appends a line to the output. If that is already long or partly unknown, all of it becomes unknown."""
    if not values.is_known(state.output) or len(state.output) > _MAX_OUTPUT_CHARACTERS:
        state.output = values.unknown()
    else:
        state.output += f"{values.unsplittable(line)}\n"


def of_program(words: Sequence[str], state: ShellState) -> str | None:
    """Returns what a program prints, without the last newline, or None if that isn't known."""
    hostname = state.script_context.hostname
    if words[0] in ("dirname", "seq"):
        words = [state.symbols.pin(word) for word in words]
    match words:
        case ["hostname"]:
            return hostname
        case ["hostname", "-s"] if hostname:
            return state.symbols.derive(_short_name, hostname)
        case ["dirname", path] if re.fullmatch(r"(/[-\w.]+)+", path):
            return posixpath.dirname(path)
        case ["seq", last]:
            return _seq("1", last)
        case ["seq", first, last]:
            return _seq(first, last)
    return None


def _short_name(hostname: str) -> str:
    return hostname.partition(".")[0]


def _seq(first: str, last: str) -> str | None:
    if not all(re.fullmatch("0|[1-9][0-9]{0,8}", number) for number in (first, last)):
        return None
    numbers = range(int(first), int(last) + 1)
    if not 0 < len(numbers) <= _MAX_SEQ_NUMBERS:
        return None
    return "\n".join(map(str, numbers))
