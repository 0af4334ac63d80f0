"""The programs that a command runs."""

import re
from collections.abc import Mapping
from typing import NamedTuple

SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")


def base_name(path: str) -> str:
    """Returns the last part of a path."""
    return path.rpartition("/")[2]


def is_python(word: str) -> bool:
    """Returns whether the word names a Python interpreter, such as /usr/bin/python3.12."""
    return re.fullmatch(r"(python|pypy)[0-9.]*t?", base_name(word)) is not None


class ScriptPosition(NamedTuple):
    """Where a call stands in a script."""

    script: str
    path: str  # It is empty for a script that is an argument.
    offsets: tuple[int, ...]  # For each word of the call, where its source text begins in the script.


class Call(NamedTuple):
    """One program that a command or its script runs.

    In a script, $(NAME) in a word stands for text that isn't known, and ${NAME} for any number of words.
    """

    words: tuple[str, ...]
    start: int  # The index of the program, or of the interpreter that runs it. Wrappers come before it.
    arguments_at: int
    program: str  # A file's base name, or a Python module.
    assigned: Mapping[str, str] = {}  # What `env A=b` or the script has set. An empty value stands for none.
    in_script: bool = False
    repeated: bool = False  # It isn't known whether the call runs here, or the script has several such calls.
    place: ScriptPosition | None = None
    unread: str = ""  # Code that lwsboot can't read, which has run before and may have set any variable.
    is_captured: bool = False  # It stands in $(...).
    is_piped: bool = False  # Its output goes into another program, whose exit status the pipe has.
    in_background: bool = False
    loop: int = 0  # The number of the outermost loop around it, counted from 1.
    is_elsewhere: bool = False  # The script makes this call only in other pods.
    directory: str | None = None  # The script's working directory at this call, where that is known.

    @property
    def arguments(self) -> tuple[str, ...]:
        """The words after the program."""
        return self.words[self.arguments_at :]

    @property
    def is_wrapped(self) -> bool:
        """Whether another program, such as `timeout`, starts this one. The shell's `exec` doesn't count."""
        return self.words[: self.start] not in ((), ("exec",))

    @property
    def interpreter(self) -> str | None:
        """The Python that runs the program, if the call names one."""
        if is_python(self.words[self.start]):
            return self.words[self.start]
        return None

    @property
    def may_be_a_shell_script(self) -> bool:
        """Whether it may run a script in a file, so that what it starts and reads is unknown."""
        first = self.words[self.start]
        if "/" in first:
            return not is_python(first) and not first.endswith(".py")
        return first in SHELLS or first in ("source", ".") or first.endswith((".sh", ".bash"))

    @property
    def location(self) -> tuple[str, int] | None:
        """The script and the offset of the first word, which are the same in every pod that makes this call."""
        if not self.place:
            return None
        return self.place.script, self.place.offsets[0]


class LauncherCall(NamedTuple):
    """A call of a framework's launcher or server, such as torchrun or `vllm serve`."""

    framework: str
    call: Call


class ParsedCommand(NamedTuple):
    """What lwsboot has learnt from reading a container's command, and any script in it."""

    calls: tuple[Call, ...]
    reasons: Mapping[str, str] = {}  # For each NAME in the words that isn't known, why, if the script is the cause.
    problem: str = ""  # Why the script could be followed only in part. It completes "the script ...".
    status: int | None = None  # The script's exit status, where that is known.
    is_endless: bool = False
    files: tuple[str, ...] = ()  # The paths of the scripts that were read.

    @property
    def scripts(self) -> set[str]:
        """The text of each script in which a call stands."""
        return {call.place.script for call in self.calls if call.place}

    @property
    def secrets(self) -> set[str]:
        """The secrets that are written out in the scripts."""
        secrets: set[str] = set()
        for script in self.scripts:
            from lwsboot.core.base.masking import secrets_in

            secrets |= secrets_in(script)
        return secrets
