"""A deadline, and a way to keep calls that can't be interrupted off the thread that must meet it."""

import threading
import time
from collections.abc import Callable
from math import inf
from typing import Generic, TypeVar

T = TypeVar("T")


class Deadline:
    """The end of a wait. It goes by the monotonic clock, and a timeout of 0 never expires."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout or inf
        self._start = time.monotonic()

    @property
    def elapsed(self) -> float:
        """The seconds since the deadline was set."""
        return time.monotonic() - self._start

    @property
    def expired(self) -> bool:
        """Whether the time is up."""
        return self.elapsed >= self.timeout

    def clip(self, pause: float) -> float:
        """Shortens a pause so that it ends at the deadline at the latest."""
        return max(0.0, min(pause, self.timeout - self.elapsed))


class BackgroundCall(Generic[T]):
    """A call in a daemon thread, which delays neither exit nor exec."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._result: T | None = None
        self._error: Exception | None = None
        self._done = threading.Event()
        threading.Thread(target=self._run, args=(function,), daemon=True).start()

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self._result = function()
        except Exception as error:
            self._error = error
        self._done.set()

    def finishes_within(self, seconds: float) -> bool:
        """Waits at most this long for the call, and returns whether it has finished."""
        return self._done.wait(max(seconds, 0))

    def result(self, timeout: float = 0) -> T | None:
        """Returns the call's result or raises its error. Returns None if it still runs after `timeout` seconds."""
        if self.finishes_within(timeout) and self._error:
            raise self._error
        return self._result
