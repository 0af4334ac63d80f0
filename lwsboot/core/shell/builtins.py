"""The builtins that change or test the shell's state, without changing which statement runs next.

Each takes its arguments and the state, and returns its exit status, or None if that isn't known.
"""

import posixpath
import re
from collections.abc import Callable, Sequence

from lwsboot.core.shell import arithmetic, conditions, output, values
from lwsboot.core.shell.state import ShellState, ShellVariable
from lwsboot.core.shell.values import HaltError, is_known, unknown

Builtin = Callable[[Sequence[str], ShellState], int | None]

_OPTION_NAMES = {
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
# The single letters come from a shell's command line, or from an `-o` without a name.
_SUPPORTED_OPTIONS = {*_OPTION_NAMES.values(), "pipefail", "c", "l", "i", "o"}
_HARMLESS_SHOPTS = {"-s", "-u", "-q", "nullglob", "globstar", "dotglob", "extglob", "inherit_errexit", "failglob"}
_UNSUPPORTED_OPTION = "sets an option that isn't followed"


def set_options(arguments: Sequence[str], state: ShellState) -> int:
    """Applies the leading options of `set` or of a shell, and returns how many arguments they took.

    Raises HaltError for an option that isn't supported.
    """
    at = 0
    while at < len(arguments) and re.fullmatch(r"[-+][A-Za-z]+", arguments[at]):
        option = arguments[at]
        at += 1
        for letter in option[1:]:
            name = _OPTION_NAMES.get(letter, letter)
            if letter == "o" and at < len(arguments):
                name = arguments[at]
                at += 1
            if name not in _SUPPORTED_OPTIONS:
                raise HaltError(_UNSUPPORTED_OPTION)
            state.options[name] = option.startswith("-")
    return at


def _set(arguments: Sequence[str], state: ShellState) -> int:
    option_count = set_options(arguments, state)
    parameters = arguments[option_count:]
    if not parameters:
        return 0
    if parameters[0] == "--":
        parameters = parameters[1:]
    elif parameters[0].startswith(("-", "+")) or not is_known(parameters[0]):
        raise HaltError(_UNSUPPORTED_OPTION)
    state.arguments = (state.arguments[0], *parameters)
    return 0


def _shopt(arguments: Sequence[str], state: ShellState) -> None:
    if not _HARMLESS_SHOPTS.issuperset(arguments):
        raise HaltError(_UNSUPPORTED_OPTION)


def _shift(arguments: Sequence[str], state: ShellState) -> int | None:
    script_name, *parameters = state.arguments
    count = arguments[0] if arguments else "1"
    if not re.fullmatch("[0-9]{1,9}", count) or any(map(values.is_splittable, parameters[: int(count)])):
        state.arguments = (script_name, values.unknown_words("@"))
        return None
    if int(count) > len(parameters):
        return 1
    state.arguments = (script_name, *parameters[int(count) :])
    return 0


def _unset(arguments: Sequence[str], state: ShellState) -> int:
    if "-f" in arguments:
        return 0
    for argument in arguments:
        if not is_known(argument):
            state.forget_all("`unset`")
        elif match := re.fullmatch(r"([A-Za-z_]\w*)(\[.*)?", argument, re.ASCII):
            name, subscript = match.groups()
            state.forget(name, values.NOT_FOLLOWED)
            is_local = any(name in frame for frame in state.shadowed)
            if not subscript and not is_local:
                state.variables[name] = ShellVariable(None)
    return 0


def _read(arguments: Sequence[str], state: ShellState) -> None:
    """Forgets what `read` or a similar builtin may set. Any of its arguments may name a variable."""
    if not all(map(is_known, arguments)):
        state.forget_all("`read`")
    named = [argument.removeprefix("-a").partition("[")[0] for argument in arguments]
    for name in ("REPLY", "MAPFILE", *named):
        if name.isidentifier():
            state.forget(name, "is read while the script runs")


def _printf(arguments: Sequence[str], state: ShellState) -> int:
    if arguments and arguments[0].startswith("-v"):
        name = arguments[0].removeprefix("-v")
        if not name and len(arguments) > 1:
            name = arguments[1]
        _read([name], state)
    state.output = unknown("printf")
    return 0


def _echo(arguments: Sequence[str], state: ShellState) -> int:
    text = " ".join(arguments)
    may_have_options = text.startswith(("-", "\0"))
    is_printed_as_is = not may_have_options and "\\" not in text and not values.is_splittable(text)
    if is_printed_as_is or _is_one_unknown_part(arguments):
        output.write_line(state, text)
    else:
        output.write_line(state, unknown(values.label_in(text, default="echo")))
    return 0


def _is_one_unknown_part(arguments: Sequence[str]) -> bool:
    return len(arguments) == 1 and values.unsplittable(arguments[0]) == unknown(values.label_in(arguments[0]))


def _cd(arguments: Sequence[str], state: ShellState) -> None:
    state.directory = _new_directory(arguments, state.directory)


def _new_directory(arguments: Sequence[str], current: str | None) -> str | None:
    if len(arguments) != 1:
        return None
    path = arguments[0]
    if path in ("", "-") or not is_known(path):
        return None
    if path.startswith("/"):
        return posixpath.normpath(path)
    if not current:
        return None
    return posixpath.normpath(posixpath.join(current, path))


def _forget_directory(arguments: Sequence[str], state: ShellState) -> None:
    state.directory = None


def _let(arguments: Sequence[str], state: ShellState) -> int | None:
    status = None
    for expression in arguments:
        status = state.symbols.derive(arithmetic.exit_status, arithmetic.evaluate(expression, state))
    return status


def _test(arguments: Sequence[str], state: ShellState) -> int | None:
    return conditions.exit_status(state.symbols.derive(conditions.test, *arguments))


def _test_in_brackets(arguments: Sequence[str], state: ShellState) -> int | None:
    if not arguments or arguments[-1] != "]":
        return None
    return _test(arguments[:-1], state)


def _trap(arguments: Sequence[str], state: ShellState) -> int:
    """Notes, as an option named "trap", whether a trap may change the shell's exit status."""
    if "DEBUG" in arguments or "RETURN" in arguments:
        raise HaltError("sets a trap that isn't followed")
    if not state.options.get("trap"):
        state.options["trap"] = any(signal in ("ERR", "EXIT", "0") for signal in arguments[1:])
    return 0


def _wait(arguments: Sequence[str], state: ShellState) -> int | None:
    if not arguments:
        return 0
    if "-p" in arguments:
        _read(arguments, state)
    return None


BUILTINS: dict[str, Builtin] = {
    ":": lambda arguments, state: 0,
    "[": _test_in_brackets,
    "cd": _cd,
    "echo": _echo,
    "false": lambda arguments, state: 1,
    "getopts": _read,
    "let": _let,
    "mapfile": _read,
    "popd": _forget_directory,
    "printf": _printf,
    "pushd": _forget_directory,
    "read": _read,
    "readarray": _read,
    "set": _set,
    "shift": _shift,
    "shopt": _shopt,
    "test": _test,
    "trap": _trap,
    "true": lambda arguments, state: 0,
    "unset": _unset,
    "wait": _wait,
}
