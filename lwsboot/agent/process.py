"""Finds the workload's program, and execs it."""

import errno
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from lwsboot.core.base.encoding import decode, encode
from lwsboot.core.base.errors import CannotExecuteError, CommandNotFoundError, Error
from lwsboot.core.base.secret_values import hide, secret_values
from lwsboot.core.base.wording import quoted
from lwsboot.core.system import signals

_FIXES = {
    errno.ENOENT: "The file exists, so its loader or interpreter is missing: was it built for another libc?",
    errno.ENOEXEC: "Was it built for another processor?",
}


def execute(command: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Replaces this process by the command. Raises Error if the kernel refuses."""
    path = find_program(command[0], env)
    argv = [encode(word) for word in command]
    block = {encode(name): encode(value) for name, value in env.items()}
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):  # A stream is None if it was closed at the start.
            stream.flush()
    signals.restore_for_exec()
    try:
        try:
            os.execve(path, argv, block)
        except OSError as error:
            if error.errno != errno.ENOEXEC or _is_binary(path):
                raise
        os.execve(b"/bin/sh", [b"/bin/sh", path, *argv[1:]], block)  # This is how env(1) runs a script without #!.
    except OSError as error:
        raise _cannot_execute(path, str(error.strerror), _FIXES.get(error.errno or 0, "")) from None


def find_program(name: str, env: Mapping[str, str]) -> bytes:
    """Returns the file that the exec will run. Raises Error, with the true cause, if the exec would fail."""
    search_path = env.get("PATH", os.defpath)
    if "/" in name:
        files = list(filter(os.path.exists, [encode(name)]))
    else:
        paths = [encode(os.path.join(folder or ".", name)) for folder in search_path.split(":")]
        files = list(filter(os.path.isfile, paths))
    if not files:
        raise _not_found(name, search_path, env)
    for path in files:
        if os.path.isfile(path) and os.access(path, os.X_OK):
            _check_interpreter(path)
            return path
    if os.path.isdir(files[0]):
        raise _cannot_execute(files[0], "it is a directory", "Name a program.")
    fix = "Make it executable (chmod +x), and keep it off volumes mounted noexec."
    raise _cannot_execute(files[0], "permission denied", fix)


def check_total_size(command: Sequence[str], env: Mapping[str, str]) -> None:
    """Raises Error if the command and the env together pass the kernel's limit."""
    strings = [*command, *(f"{name}={value}" for name, value in env.items())]
    total = sum(len(encode(text)) + 9 for text in strings)  # Each string has a NUL and a pointer.
    limit = os.sysconf("SC_ARG_MAX")
    if total > limit > 0:
        raise Error(
            f"the env and command take {total} bytes, and the kernel allows {limit}; "
            f"the largest variable is {max(env, key=lambda name: len(env[name]))}",
            "Move large values to files, or set `enableServiceLinks: false` in the pod's spec.",
        )


def _not_found(name: str, search_path: str, env: Mapping[str, str]) -> Error:
    """A whole line given as the program may hold any secret, so only its first word is shown."""
    from lwsboot.core.base.masking import mask_command

    first_word, *other_words = hide(name, secret_values(env)).split() or [""]
    shown = mask_command([first_word], keep_code=False)[0]
    fix = f"PATH is {search_path}"
    if other_words:
        shown += " ..."
        fix = "Give the program and each argument as separate items."
    return CommandNotFoundError(f"command not found: {quoted(shown)}", fix)


def _cannot_execute(path: bytes, why: str, fix: str) -> Error:
    return CannotExecuteError(f"can't execute {quoted(decode(path))}: {why}", fix)


def _check_interpreter(path: bytes) -> None:
    try:
        with open(path, "rb") as file:
            line = file.readline(256).rstrip(b"\n")
    except OSError:  # A program can be executable without being readable.
        return
    if not line.startswith(b"#!"):
        return
    if line.endswith(b"\r"):
        raise _cannot_execute(path, "it has Windows (CRLF) line endings", "Save it with LF line endings.")
    interpreter = line[2:].strip(b" \t").replace(b"\t", b" ").partition(b" ")[0].partition(b"\0")[0]
    if interpreter and not os.path.exists(interpreter):
        fix = "Correct its #! line, or install the interpreter in the image."
        raise _cannot_execute(path, f"its interpreter {quoted(decode(interpreter))} is missing", fix)


def _is_binary(path: bytes) -> bool:
    with open(path, "rb") as file:
        return b"\0" in file.read(256)
