"""The programs that a command runs."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.core.base.masking import secrets_in

SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def is_python(word: str) -> bool:
    return re.fullmatch(r"(python|pypy)[0-9.]*t?", base_name(word)) is not None


class ScriptPosition(NamedTuple):
    """Where a call stands in a script."""

    script: str
    path: str  # Empty for a script that is an argument.
    offsets: tuple[int, ...]  # Of what each word was written as.


class Call(NamedTuple):
    """One program, and its place in a command.

    In a script, $(NAME) in a word is text that isn't known, and ${NAME} is any number of words.
    """

    words: tuple[str, ...]
    start: int  # Of the program, or of the interpreter that runs it. Wrappers come before.
    arguments_at: int
    program: str  # A file's base name, or a module.
    assigned: Mapping[str, str] = {}  # By `env A=b`, or by the script. An empty value stands for none.
    in_script: bool = False
    repeated: bool = False  # Whether this call runs here is unknown, or the script has several such calls.
    place: ScriptPosition | None = None
    unread: str = ""  # Code that has run before it, and may have set any variable.
    is_captured: bool = False  # In $(...).
    is_piped: bool = False  # Into another program, whose status the pipe has.
    in_background: bool = False
    loop: int = 0  # The number of the outermost loop around it, counted from 1.
    is_elsewhere: bool = False  # The script has it for other pods.
    directory: str | None = None  # The script's working directory at this call, where that is known.

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[self.arguments_at :]

    @property
    def interpreter(self) -> str | None:
        return self.words[self.start] if is_python(self.words[self.start]) else None

    @property
    def may_be_a_shell_script(self) -> bool:
        """In a file, so that what it runs and reads is unknown."""
        first = self.words[self.start]
        by_name = base_name(first) in (*SHELLS, "source", ".") or first.endswith((".sh", ".bash"))
        return by_name or ("/" in first and not is_python(first) and not first.endswith(".py"))

    @property
    def location(self) -> tuple[str, int] | None:
        """The script and the offset of its first word, which are the same in every pod that makes this call."""
        return (self.place.script, self.place.offsets[0]) if self.place else None


class LauncherCall(NamedTuple):
    framework: str
    call: Call


class ParsedCommand(NamedTuple):
    """Of a whole command."""

    calls: tuple[Call, ...]
    reasons: Mapping[str, str] = {}  # Why a NAME in the words isn't known, where the script is the cause.
    problem: str = ""  # Why the script could be followed only in part. It completes "the script ...".
    status: int | None = None
    is_endless: bool = False
    files: tuple[str, ...] = ()  # Those that were read.

    @property
    def secrets(self) -> set[str]:
        """Those that its scripts have written out."""
        scripts = {call.place.script for call in self.calls if call.place}
        return {secret for script in scripts for secret in secrets_in(script)}
