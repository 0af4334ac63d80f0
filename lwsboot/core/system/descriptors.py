"""Writes to a descriptor that may be non-blocking, or that nobody reads."""

import os
import select
from collections.abc import Callable
from contextlib import suppress


def has_room(descriptor: int, timeout: float = 0) -> bool:
    """Returns whether a write would not block, after waiting at most `timeout` seconds for that."""
    return bool(select.select([], [descriptor], [], timeout)[1])


def write_all(descriptor: int, data: bytes, give_up: Callable[[], bool] = lambda: False) -> None:
    """Writes the data, and waits for room until `give_up` returns True.

    It never blocks in the write itself, which Python would resume after a signal.
    """
    rest = memoryview(data)
    while rest:
        timeout = 0 if give_up() else 0.05
        if has_room(descriptor, timeout):
            with suppress(BlockingIOError):
                rest = rest[os.write(descriptor, rest[: select.PIPE_BUF]) :]
        elif give_up():
            return
