"""Obeys signals while lwsboot runs, and leaves the workload the signal state that it would have had."""

import os
import signal
from collections.abc import Callable

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


def _exit_code_for(number: int) -> int:
    return 128 + number


_on_stop: Callable[[int], int] = _exit_code_for


def exit_on_signals() -> None:
    """Makes each stop signal end the process. As PID 1, it would lose a signal that has no handler."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup: the workload must inherit that.
            signal.signal(number, _exit)


def before_exit(action: Callable[[int], int]) -> None:
    """Has a stop signal call `action` with the signal's number. The action returns the exit code."""
    global _on_stop
    _on_stop = action


def _exit(number: int, _frame: object) -> None:
    # This raises no exception: a library could swallow one, and a stuck look-up thread could delay it.
    code = 128 + number
    try:
        code = _on_stop(number)
    finally:
        os._exit(code)


def restore_for_exec() -> None:
    """Undoes what lwsboot and Python have done to the signals."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) == _exit:
            signal.signal(number, signal.SIG_DFL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would survive exec.
        signal.signal(number, signal.SIG_DFL)
