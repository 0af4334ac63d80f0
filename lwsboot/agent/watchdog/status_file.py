"""How a probe or `lwsboot stacks` talks to the watchdog in the same container.

The watchdog's stdout is a file in memory with its status, and its stdin is a pipe for requests. Both are opened through
/proc, so no writable folder is needed, and no process of another user or on the network can reach them.
"""

import errno
import json
import os
import time
from collections.abc import Mapping
from typing import Any

from lwsboot.agent import main_process
from lwsboot.agent.process_env import parse_environ
from lwsboot.core.model.pod import FAKE_ROOT

COMMAND = "watchdog"
REQUEST_DESCRIPTOR = 0
STATUS_DESCRIPTOR = 1
_NAME = "lwsboot-watchdog"
_FILE_NAME = f"/memfd:{_NAME}"
_MFD_CLOEXEC = 1


def create() -> int:
    """Makes the file in memory, and returns its descriptor."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(_NAME)
    import ctypes  # conda's Pythons are built for an old glibc, so they lack the function though the image has it.

    libc = ctypes.CDLL(None, use_errno=True)
    if not hasattr(libc, "memfd_create"):
        raise OSError(errno.ENOSYS, "it needs glibc 2.27 or later, or the bundle that `lwsboot inject` adds")
    descriptor: int = libc.memfd_create(_NAME.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def write(status: Mapping[str, Any]) -> None:
    """Replaces this process's status. A reader takes only the first line, so what remains behind it does no harm."""
    line = json.dumps(status).encode() + b"\n"
    os.pwrite(STATUS_DESCRIPTOR, line, 0)
    os.ftruncate(STATUS_DESCRIPTOR, len(line))


def is_own_stdout() -> bool:
    """Returns whether this process has been started as a watchdog."""
    try:
        return os.readlink(f"/proc/self/fd/{STATUS_DESCRIPTOR}").startswith(_FILE_NAME)
    except OSError:
        return False


def find_watchdog(env: Mapping[str, str]) -> int | None:
    """Returns the PID of this container's watchdog, or None if it has none."""
    for pid in main_process.same_container():
        try:
            if not os.readlink(f"/proc/{pid}/fd/{STATUS_DESCRIPTOR}").startswith(_FILE_NAME):
                continue
            with open(f"/proc/{pid}/environ", "rb") as file:
                if parse_environ(file.read()).get(FAKE_ROOT) == env.get(FAKE_ROOT):  # Local pods share a machine.
                    return pid
        except OSError:
            continue
    return None


def read(pid: int) -> dict[str, Any]:
    """Returns the watchdog's status. It is empty if the watchdog has ended, or has written none yet."""
    try:
        with open(f"/proc/{pid}/fd/{STATUS_DESCRIPTOR}", "rb") as file:
            return dict(json.loads(file.readline()))
    except (OSError, ValueError):
        return {}


def stall_of_this_pod(env: Mapping[str, str]) -> str | None:
    """Returns the verdict while this pod's own workload is stalled. One that isn't renewed expires."""
    pid = find_watchdog(env)
    if pid is None:
        return None
    status = read(pid)
    if time.monotonic() < status.get("stalled_until", 0):
        return str(status["verdict"])
    return None


def ask_for_stacks(pid: int, timeout: float) -> dict[str, Any] | None:
    """Returns a new snapshot of the pod's ranks, or None if the watchdog makes none in time."""
    asked_at = time.monotonic()
    if not read(pid):  # It has only just started, and its stdin is still the workload's.
        return None
    try:
        descriptor = os.open(f"/proc/{pid}/fd/{REQUEST_DESCRIPTOR}", os.O_WRONLY | os.O_NONBLOCK)
        with open(descriptor, "wb") as pipe:
            pipe.write(b"\n")
    except OSError:
        return None
    while time.monotonic() < asked_at + timeout:
        time.sleep(0.05)
        status = read(pid)
        if status.get("snapshot_at", 0) > asked_at:
            return dict(status["snapshot"])
    return None
