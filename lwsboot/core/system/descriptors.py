"""Writes to a descriptor that may be non-blocking, or that nobody reads."""

import os
import select
from collections.abc import Callable
from contextlib import suppress


def has_room(descriptor: int, patience: float = 0) -> bool:
    return bool(select.select([], [descriptor], [], patience)[1])


def write_all(descriptor: int, data: bytes, give_up: Callable[[], bool] = lambda: False) -> None:
    """Waits for room, unless `give_up`. It never blocks in the write itself, which Python resumes after a signal."""
    rest = memoryview(data)
    while rest:
        if has_room(descriptor, 0 if give_up() else 0.05):
            with suppress(BlockingIOError):
                rest = rest[os.write(descriptor, rest[: select.PIPE_BUF]) :]
        elif give_up():
            return
