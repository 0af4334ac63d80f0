"""Obeys signals while lwsboot runs, and leaves the workload the signal state that it would have had."""

import os
import signal
from collections.abc import Callable

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def _say_nothing(number: int) -> int:
    return 128 + number


_last_words: Callable[[int], int] = _say_nothing


def exit_on_signals() -> None:
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup: the workload must inherit that.
            signal.signal(number, _exit)


def before_exit(action: Callable[[int], int]) -> None:
    """Calls `action` with the signal's number; it returns the exit code."""
    global _last_words
    _last_words = action


def _exit(number: int, _frame: object) -> None:
    # No exception: a library could swallow it, and a stuck look-up thread could delay it.
    code = 128 + number
    try:
        code = _last_words(number)
    finally:
        os._exit(code)


def restore_for_exec() -> None:
    for number in STOP_SIGNALS:
        if signal.getsignal(number) == _exit:
            signal.signal(number, signal.SIG_DFL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would survive exec.
        signal.signal(number, signal.SIG_DFL)
