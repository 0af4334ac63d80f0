"""lwsboot's own output. All of it goes to stderr, unbuffered: stdout belongs to the workload."""

import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from lwsboot.core.base import masking
from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import printable, shorten

TERMINATION_LOG = "/dev/termination-log"

_as_json = False
_secrets: set[str] = set()


def use_format(name: str) -> None:
    global _as_json
    _as_json = name.strip().lower() == "json"


def hide(values: Iterable[str]) -> None:
    """From now on, no line holds one of these, also not as `quoted` would have escaped it."""
    _secrets.update(form for value in values for form in (value, printable(value)))


def info(event: str, message: str, **fields: object) -> None:
    emit("info", event, message, **fields)


def warning(event: str, message: str, **fields: object) -> None:
    emit("warning", event, message, **fields)


def emit(level: str, event: str, message: str, **fields: object) -> None:
    message = masking.hide(message, _secrets)
    if _as_json:
        now = time.time()
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"
        _write(json.dumps({"time": stamp, "level": level, "event": event, "message": message, **fields}) + "\n")
    else:
        _write(f"lwsboot: {'' if level == 'info' else level + ': '}{printable(message)}\n")


def failure(error: Error) -> None:
    cause, fix = masking.hide(error.cause, _secrets), masking.hide(error.fix, _secrets)
    remedy = "".join(f"  {printable(line)}\n" for line in fix.split("\n") if line)
    report = f"lwsboot: error: {shorten(printable(cause), 1500)}\n{remedy}"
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
    if sys.stderr is not None:  # If it was closed at the start, descriptor 2 may be some other file by now.
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
