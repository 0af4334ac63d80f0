"""One deadline, and calls that can't be interrupted kept off the thread that must obey it."""

import threading
import time
from collections.abc import Callable
from math import inf
from typing import Generic, TypeVar

T = TypeVar("T")


class Deadline:
    """Monotonic, so a stepping clock changes nothing. A timeout of 0 is forever."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout or inf
        self._start = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def expired(self) -> bool:
        return self.elapsed >= self.timeout

    def clip(self, pause: float) -> float:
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
        return self._done.wait(max(seconds, 0))

    def result(self, patience: float = 0) -> T | None:
        """None if the call is still running after `patience` seconds."""
        if self.finishes_within(patience) and self._error:
            raise self._error
        return self._result
