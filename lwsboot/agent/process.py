"""The process's own env, and the exec that hands the process over to the workload."""

import errno
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from lwsboot.core.base import masking
from lwsboot.core.base.encoding import decode, encode
from lwsboot.core.base.errors import CannotExecuteError, CommandNotFoundError, Error
from lwsboot.core.base.wording import quoted
from lwsboot.core.system import signals

HELD = "LWSBOOT_HELD_"  # The bundle's launcher hides LD_PRELOAD and its kin from Python under this prefix.


def parse_environ(block: bytes) -> dict[str, str]:
    env: dict[str, str] = {}
    for entry in decode(block).split("\0"):
        name, equals, value = entry.partition("=")
        if name and equals:
            env.setdefault(name.removeprefix(HELD), value)
    return env


def original_env() -> dict[str, str]:
    """The env as the process got it: in os.environ, Python may have changed LC_CTYPE."""
    try:
        with open("/proc/self/environ", "rb") as file:
            return parse_environ(file.read())
    except OSError:
        return parse_environ(b"\0".join(b"=".join(entry) for entry in os.environb.items()))


def find_program(name: str, env: Mapping[str, str]) -> bytes:
    """The file that exec will run, with the reasons for which exec would fail checked beforehand."""
    search = env.get("PATH", os.defpath)
    paths = [name] if "/" in name else [os.path.join(folder or ".", name) for folder in search.split(":") if name]
    present = [path for path in map(encode, paths) if os.path.exists(path) and ("/" in name or os.path.isfile(path))]
    if not present:
        # A whole line given as the program may hold any secret, so only its first word is shown.
        first, *rest = masking.hide(name, masking.secret_values(env)).split() or [""]
        shown = quoted(masking.mask_command([first], keep_code=False)[0] + (" ..." if rest else ""))
        hint = "Give the program and each argument as separate items." if rest else f"PATH is {search}"
        raise CommandNotFoundError(f"command not found: {shown}", hint)
    for path in present:
        if os.path.isfile(path) and os.access(path, os.X_OK):
            _check_interpreter(path)
            return path
    if os.path.isdir(present[0]):
        raise CannotExecuteError(f"can't execute {quoted(name)}: it is a directory", "Name a program.")
    raise CannotExecuteError(
        f"can't execute {quoted(decode(present[0]))}: permission denied",
        "Make it executable (chmod +x), and keep it off volumes mounted noexec.",
    )


def _check_interpreter(path: bytes) -> None:
    try:
        with open(path, "rb") as file:
            line = file.readline(256).rstrip(b"\n")
    except OSError:  # A program can be executable without being readable.
        return
    interpreter = line[2:].strip(b" \t").replace(b"\t", b" ").partition(b" ")[0].partition(b"\0")[0]
    if line.startswith(b"#!") and line.endswith(b"\r"):
        raise CannotExecuteError(
            f"can't execute {quoted(decode(path))}: it has Windows (CRLF) line endings", "Save it with LF line endings."
        )
    if line.startswith(b"#!") and interpreter and not os.path.exists(interpreter):
        raise CannotExecuteError(
            f"can't execute {quoted(decode(path))}: its interpreter {quoted(decode(interpreter))} is missing",
            "Correct its #! line, or install the interpreter in the image.",
        )


def check_total_size(command: Sequence[str], env: Mapping[str, str]) -> None:
    strings = [*command, *(f"{name}={value}" for name, value in env.items())]
    total, limit = sum(len(encode(text)) + 9 for text in strings), os.sysconf("SC_ARG_MAX")  # With NUL and pointer.
    if total > limit > 0:
        raise Error(
            f"the env and command take {total} bytes, and the kernel allows {limit}; "
            f"the largest variable is {max(env, key=lambda name: len(env[name]))}",
            "Move large values to files, or set `enableServiceLinks: false` in the pod's spec.",
        )


def execute(command: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    path = find_program(command[0], env)
    argv = [encode(word) for word in command]
    block = {encode(name): encode(value) for name, value in env.items()}
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):  # None if it was closed at the start.
            stream.flush()
    signals.restore_for_exec()
    try:
        try:
            os.execve(path, argv, block)
        except OSError as error:
            if error.errno != errno.ENOEXEC or _is_binary(path):
                raise
        os.execve(b"/bin/sh", [b"/bin/sh", path, *argv[1:]], block)  # A script without #!, as env(1) runs it.
    except OSError as error:
        fixes = {
            errno.ENOENT: "The file exists, so its loader or interpreter is missing: was it built for another libc?",
            errno.ENOEXEC: "Was it built for another processor?",
        }
        raise CannotExecuteError(
            f"can't execute {quoted(decode(path))}: {error.strerror}", fixes.get(error.errno or 0, "")
        ) from None


def _is_binary(path: bytes) -> bool:
    with open(path, "rb") as file:
        return b"\0" in file.read(256)
