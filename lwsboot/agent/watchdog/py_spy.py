"""Reads a Python process's stacks with py-spy. It neither pauses the process nor signals it, and reads no values."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping

from lwsboot.agent.watchdog import yama
from lwsboot.core.model.pod import FAKE_ROOT
from lwsboot.core.watchdog import stacks
from lwsboot.core.watchdog.stacks import ProcessStacks

_IN_IMAGE = "/opt/lwsboot/runtime/bin"
_TIMEOUT = 2.0
_ATTEMPTS = 3  # A read of a running process fails now and then.


class NoStacksError(Exception):
    """The stacks can't be read. The text says why."""


def find_program(env: Mapping[str, str]) -> str | None:
    """Returns the py-spy beside this Python or in the bundle, or else the one on PATH."""
    folders = (os.path.dirname(sys.executable), sysconfig.get_path("scripts"), _IN_IMAGE, env.get("PATH", ""))
    return shutil.which("py-spy", path=":".join(filter(None, folders)))


class PySpy:
    """The reader of stacks in one container."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._program = find_program(env)
        self._root = env.get(FAKE_ROOT, "")

    def read(self, pid: int) -> ProcessStacks:
        """Returns the process's stacks. Raises NoStacksError if they can't be read."""
        if not self._program:
            raise NoStacksError("py-spy is not installed (pip install py-spy)")
        command = [self._program, "dump", "--nonblocking", "--json", "--pid", str(pid)]
        for _ in range(_ATTEMPTS):
            try:
                done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=_TIMEOUT)
            except subprocess.TimeoutExpired:
                raise NoStacksError("py-spy doesn't finish") from None
            except OSError as error:
                raise NoStacksError(f"py-spy can't be started: {error.strerror}") from None
            if read := stacks.parse_dump(done.stdout.decode(errors="replace")):
                return read
            if b"permission denied" in done.stderr.lower():
                raise NoStacksError(self._why_it_is_denied())
        raise NoStacksError("py-spy can't make sense of this Python")

    def _why_it_is_denied(self) -> str:
        scope = yama.scope(self._root)
        if scope == 1:
            return "Yama forbids it, and this Python hasn't loaded the watchdog's entry in PYTHONPATH"
        if scope:
            return f"the node's kernel.yama.ptrace_scope is {scope}"
        return "the process belongs to another user, or a security profile forbids it"
