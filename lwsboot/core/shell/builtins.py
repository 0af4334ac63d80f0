"""The commands that change the shell's own state, and the few programs whose output is known. Each gives its status."""

import posixpath
import re
from collections.abc import Callable, Sequence

from lwsboot.core.shell import arithmetic, conditions, values
from lwsboot.core.shell.state import ShellState, ShellVariable, Value
from lwsboot.core.shell.values import HaltError, is_known, unknown

Builtin = Callable[[Sequence[str], ShellState], int | None]
Declared = tuple[str, Value, bool]  # A name, its value, and whether one is given.

DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")
_OPTIONS = {
    "a": "allexport",
    "e": "errexit",
    "u": "nounset",
    "x": "xtrace",
    "v": "verbose",
    "E": "errtrace",
    "m": "monitor",
    "f": "noglob",
    "C": "noclobber",
}
_HARMLESS_SHOPTS = {"-s", "-u", "-q", "nullglob", "globstar", "dotglob", "extglob", "inherit_errexit", "failglob"}
_LONGEST_SEQUENCE = 1000


def status_of(answer: bool | None) -> int | None:
    return None if answer is None else int(not answer)


def declare(command: str, flags: str, items: Sequence[Declared], state: ShellState) -> None:
    if set(flags) & set("fFp"):
        return
    is_local = command in ("local", "declare", "typeset") and "g" not in flags and bool(state.shadowed)
    if ("n" in flags and command != "export") or "+" in flags or "g" in flags or (command == "local" and not is_local):
        raise HaltError(f"uses `{command}` in a way that isn't followed")
    for name, value, has_value in items:
        if not is_known(name):
            state.forget_all(f"`{command}`")
        if not (name.isidentifier() and name.isascii()):
            continue
        before = state.variable(name)
        if is_local and name not in state.shadowed[-1] and before.attribute != "readonly":
            state.shadowed[-1][name] = before
            # Until it has a value, programs still get the outer one.
            state.variables[name] = ShellVariable(
                None if has_value or before.is_exported is False else unknown(name), before.is_exported
            )
        if set(flags) & set("iAlu"):
            state.variables[name] = state.variable(name)._replace(attribute="opaque")
        if "a" in flags and has_value and isinstance(value, str):
            state.forget(name, "is changed in a way that isn't followed")
        elif has_value:
            state.assign(name, value)
        variable = state.variable(name)
        if command == "export" or "x" in flags:
            variable = variable._replace(is_exported="n" not in flags)
        if (command == "readonly" or "r" in flags) and not variable.attribute:
            variable = variable._replace(attribute="readonly")
        state.variables[name] = variable


def set_options(words: Sequence[str], state: ShellState) -> int:
    """Returns how many of the words were options."""
    at = 0
    while at < len(words) and re.fullmatch(r"[-+][A-Za-z]+", word := words[at]):
        at += 1
        for letter in word[1:]:
            name = _OPTIONS.get(letter, letter)
            if letter == "o" and at < len(words):
                name, at = words[at], at + 1
            if name not in (*_OPTIONS.values(), "pipefail", *"clio"):
                raise HaltError("sets an option that isn't followed")
            state.options[name] = word[0] == "-"
    return at


def _set(words: Sequence[str], state: ShellState) -> int:
    rest = words[set_options(words, state) :]
    if rest and rest[0] != "--" and (rest[0][:1] in ("-", "+") or not is_known(rest[0])):
        raise HaltError("sets an option that isn't followed")
    if rest:
        state.arguments = (state.arguments[0], *rest[rest[0] == "--" :])
    return 0


def _shopt(words: Sequence[str], state: ShellState) -> None:
    if not _HARMLESS_SHOPTS.issuperset(words):
        raise HaltError("sets an option that isn't followed")


def _shift(words: Sequence[str], state: ShellState) -> int | None:
    count, (name, *rest) = words[0] if words else "1", state.arguments
    if not re.fullmatch("[0-9]{1,9}", count) or any(map(values.is_spread, rest[: int(count)])):
        state.arguments = (name, values.spread(unknown("@")))
        return None
    if int(count) > len(rest):
        return 1
    state.arguments = (name, *rest[int(count) :])
    return 0


def _unset(words: Sequence[str], state: ShellState) -> int:
    for word in () if "-f" in words else words:
        if not is_known(word):
            state.forget_all("`unset`")
        elif match := re.fullmatch(r"([A-Za-z_]\w*)(\[.*)?", word, re.ASCII):
            state.forget(match[1], "is changed in a way that isn't followed")
            if not match[2] and not any(word in frame for frame in state.shadowed):
                state.variables[word] = ShellVariable(None)
    return 0


def _reads(words: Sequence[str], state: ShellState) -> None:
    """Any of its words may name a variable."""
    if not all(map(is_known, words)):
        state.forget_all("`read`")
    for name in ("REPLY", "MAPFILE", *(word.removeprefix("-a").partition("[")[0] for word in words)):
        if name.isidentifier():
            state.forget(name, "is read while the script runs")


def _printf(words: Sequence[str], state: ShellState) -> int:
    if words[:1] and words[0].startswith("-v"):
        _reads([words[0][2:] or "".join(words[1:2])], state)
    state.output = unknown("printf")
    return 0


def _echo(words: Sequence[str], state: ShellState) -> int:
    text = " ".join(words)
    is_plain = not re.match(r"[-\0]", text) and "\\" not in text and not values.is_spread(text)
    _write(
        state,
        text
        if is_plain or (len(words) == 1 and values.unspread(text) == unknown(values.label_in(text)))
        else unknown(values.label_in(text, "echo")),
    )
    return 0


def _write(state: ShellState, line: str) -> None:
    is_lost = not is_known(state.output) or len(state.output) > 4096
    state.output = unknown("...") if is_lost else f"{state.output}{values.unspread(line)}\n"


def _cd(words: Sequence[str], state: ShellState) -> None:
    path = words[0] if len(words) == 1 and is_known(words[0]) and words[0] != "-" else None
    base = "/" if path and path.startswith("/") else state.directory
    state.directory = posixpath.normpath(posixpath.join(base, path)) if base and path else None


def _let(words: Sequence[str], state: ShellState) -> int | None:
    results = [arithmetic.calculate(word, state) for word in words]
    return status_of(results[-1] != "0") if results and is_known(results[-1]) else None


def _trap(words: Sequence[str], state: ShellState) -> int:
    if "DEBUG" in words or "RETURN" in words:
        raise HaltError("sets a trap that isn't followed")
    state.options["trap"] = state.options.get("trap") or bool({"ERR", "EXIT", "0"} & set(words[1:]))
    return 0


def _wait(words: Sequence[str], state: ShellState) -> int | None:
    if "-p" in words:
        _reads(words, state)
    return None if words else 0


def output_of(words: Sequence[str], state: ShellState) -> str | None:
    """Of a program, without its last newline."""
    match words:
        case ["hostname"]:
            return state.script_context.hostname
        case ["hostname", "-s"] if state.script_context.hostname:
            return state.script_context.hostname.partition(".")[0]
        case ["dirname", path] if re.fullmatch(r"(/[-\w.]+)+", path):
            return posixpath.dirname(path)
        case ["seq", *ends] if len(ends) in (1, 2) and all(re.fullmatch("0|[1-9][0-9]{0,8}", each) for each in ends):
            numbers = range(int(ends[0]) if ends[1:] else 1, int(ends[-1]) + 1)
            return "\n".join(map(str, numbers)) if 0 < len(numbers) <= _LONGEST_SEQUENCE else None
    return None


def note_output(words: Sequence[str], state: ShellState) -> bool:
    """Whether it is known."""
    text = output_of(words, state)
    if text is None:
        state.output = unknown("...")
    else:
        _write(state, text)
    return text is not None


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys((":", "true"), lambda words, state: 0),
    **dict.fromkeys(("read", "mapfile", "readarray", "getopts"), _reads),
    **dict.fromkeys(("pushd", "popd"), lambda words, state: _cd((), state)),
    "false": lambda words, state: 1,
    "test": lambda words, state: status_of(conditions.test(words)),
    "[": lambda words, state: status_of(conditions.test(words[:-1])) if "]" in words[-1:] else None,
    "cd": _cd,
    "echo": _echo,
    "let": _let,
    "printf": _printf,
    "set": _set,
    "shift": _shift,
    "shopt": _shopt,
    "trap": _trap,
    "unset": _unset,
    "wait": _wait,
}
