"""lwsboot's own output. All of it goes to stderr, unbuffered, since stdout belongs to the workload."""

import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from lwsboot.core.base.errors import Error
from lwsboot.core.base.secret_values import hide
from lwsboot.core.base.wording import printable, shorten
from lwsboot.core.log_format import text_line

TERMINATION_LOG = "/dev/termination-log"

_as_json = False
_secrets: set[str] = set()


def use_format(name: str) -> None:
    """Selects JSON lines if `name` is "json", and text otherwise."""
    global _as_json
    _as_json = name.strip().lower() == "json"


def mask_from_now_on(values: Iterable[str]) -> None:
    """Masks these values in all later lines, also in the escaped form that `quoted` gives them."""
    for value in values:
        _secrets.update((value, printable(value)))


def info(event: str, message: str, **fields: object) -> None:
    """Logs one line at the level info."""
    emit("info", event, message, **fields)


def warning(event: str, message: str, **fields: object) -> None:
    """Logs one line at the level warning."""
    emit("warning", event, message, **fields)


def emit(level: str, event: str, message: str, **fields: object) -> None:
    """Logs one line. Only the JSON format shows `event` and `fields`."""
    message = hide(message, _secrets)
    if _as_json:
        now = time.time()
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"
        _write(json.dumps({"time": stamp, "level": level, "event": event, "message": message, **fields}) + "\n")
    else:
        _write(text_line(level, printable(message)) + "\n")


def failure(error: Error) -> None:
    """Logs the error with its fix, and also writes both to the container's termination message."""
    cause = hide(error.cause, _secrets)
    fix = hide(error.fix, _secrets)
    report = text_line("error", shorten(printable(cause), 1500)) + "\n"
    report += "".join(f"  {printable(line)}\n" for line in fix.split("\n") if line)
    if _as_json:
        emit("error", "failed", cause, fix=fix, exit_code=error.exit_code)
    else:
        _write(report)
    with suppress(OSError):  # The kubelet provides the file, and keeps only its end.
        descriptor = os.open(TERMINATION_LOG, os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK)
        try:
            os.write(descriptor, report.encode()[:2048])
        finally:
            os.close(descriptor)


def _write(text: str) -> None:
    if sys.stderr is not None:  # If stderr was closed at the start, descriptor 2 may have become some other file.
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
