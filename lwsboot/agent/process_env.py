"""Reads a process's env as the kernel has it."""

import os

from lwsboot.core.base.encoding import decode

HELD = "LWSBOOT_HELD_"  # The bundle's launcher hides LD_PRELOAD and its kin from Python under this prefix.


def parse_environ(block: bytes) -> dict[str, str]:
    """Parses the contents of /proc/PID/environ. The first of two entries with one name counts, as in libc."""
    env: dict[str, str] = {}
    for entry in decode(block).split("\0"):
        name, equals, value = entry.partition("=")
        if name and equals:
            env.setdefault(name.removeprefix(HELD), value)
    return env


def original_env() -> dict[str, str]:
    """Returns the env as this process got it. In os.environ, Python may have changed LC_CTYPE."""
    try:
        with open("/proc/self/environ", "rb") as file:
            return parse_environ(file.read())
    except OSError:
        return parse_environ(b"\0".join(b"=".join(entry) for entry in os.environb.items()))
