"""Finds the shell script that a call runs: after `sh -c`, or in a file that lwsboot may read."""

import posixpath
from collections.abc import Callable
from typing import Literal, NamedTuple

from lwsboot.core.command.programs import shell_options
from lwsboot.core.model.command import SHELLS, Call, base_name

_ENDLESS_ARGUMENTS = {"sleep": (("infinity",), ("inf",)), "tail": (("-f", "/dev/null"),)}


class ShellStart(NamedTuple):
    """How a call starts a shell."""

    script: str  # Its text if it is inline, and otherwise its path.
    kind: Literal["inline", "given to a shell", "executed"]
    options: tuple[str, ...]
    arguments: tuple[str, ...]  # The first one is $0.
    changes_env: bool


class ScriptSource(NamedTuple):
    """The text of a script, and the file that it is in."""

    text: str
    path: str = ""  # It is empty for a script that is an argument.


def shell_start(call: Call) -> ShellStart | None:
    """Returns how the call starts a shell, or a file that may be a script. Returns None if it does neither."""
    program = call.words[call.start]
    rest = call.words[call.start + 1 :]
    if base_name(program) not in SHELLS:
        if "/" in program and call.may_be_a_shell_script:
            return ShellStart(program, "executed", (), (program, *rest), changes_env(call))
        return None
    script_at, is_inline = shell_options(rest)
    if script_at >= len(rest):
        return None
    options = tuple(word for word in rest[:script_at] if not word.startswith("--"))
    may_change_env = changes_env(call) or base_name(program) == "zsh"  # zsh always reads .zshenv.
    if is_inline:
        return ShellStart(rest[script_at], "inline", options, rest[script_at + 1 :] or (program,), may_change_env)
    return ShellStart(rest[script_at], "given to a shell", options, rest[script_at:], may_change_env)


def changes_env(call: Call) -> bool:
    """Returns whether a wrapper removes variables, or loads some from a file."""
    wrappers = call.words[: call.start]
    has_env = any(base_name(word) == "env" for word in wrappers)
    has_options = any(word.startswith("-") for word in wrappers)
    return (has_env and has_options) or any(word.startswith("--env-file") for word in wrappers)


def file_at(path: str, directory: str | None, read_file: Callable[[str], str | None]) -> ScriptSource | None:
    """Returns the file, or None if its path isn't known or it can't be read."""
    has_unknown_part = "\0" in path  # See core/shell/values.py.
    if has_unknown_part or not (path.startswith("/") or directory):
        return None
    path = posixpath.normpath(posixpath.join(directory or "", path))
    text = read_file(path)
    if text is None:
        return None
    return ScriptSource(text, path)


def script_of(shell: ShellStart, directory: str | None, read_file: Callable[[str], str | None]) -> ScriptSource | None:
    """Returns the script, or None if it can't be read or its #! line names something other than a shell."""
    if shell.kind == "inline":
        return ScriptSource(shell.script)
    source = file_at(shell.script, directory, read_file)
    if source and shell.kind == "executed" and source.text.startswith("#!"):
        first_line = source.text.partition("\n")[0]
        if not any(base_name(word) in SHELLS for word in first_line.split()):
            return None
    return source


def never_ends(call: Call) -> bool:
    """Returns whether the call is `sleep infinity` or the like, with no wrapper but `exec`."""
    return not call.is_wrapped and call.arguments in _ENDLESS_ARGUMENTS.get(call.program, ())
