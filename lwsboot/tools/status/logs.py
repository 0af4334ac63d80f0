"""What the end of a container's log tells: its own error, a lost peer, or that lwsboot waits."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from lwsboot.core.base.masking import hide, mask_text
from lwsboot.core.base.wording import shorten
from lwsboot.tools.status import mpi
from lwsboot.tools.status.objects import seconds

_LONGEST_READ, _LONGEST_SHOWN, _LINES_SHOWN = 2000, 400, 10
_LAST_MOMENTS, _AT_ONCE = 60, 10  # Seconds before the end, and before a lost peer. An earlier error was survived.

_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+]\d\d:\d\d)) (.*)", re.DOTALL)
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")

_ERROR = re.compile(
    r"\w(?:Error|Exception|Interrupt)(?::|$)|\b(?:FATAL|[Ff]atal|panic|Error|error): |Segmentation fault"
)
_WARNING = re.compile(r"(?i:\bwarn(?:ing)?\b)|(?:^|\[)W\d{3,4} ")
_ONLY_POINTS_BACK = re.compile(r"(?i)root cause above|ChildFailedError")
_LOST_CONNECTION = re.compile(r"(?i)connection (?:reset|closed|refused|timed out)|broken pipe|socket closed")
_LOST_PEER = re.compile(
    r"(?i)DistNetworkError|DistStoreError|Rendezvous(?:Connection|Timeout|Closed)Error|collective operation timeout"
    r"|remote process exited|ncclRemoteError|NCCL communicator was aborted|gloo/transport|(?:Actor|Node|Owner)DiedError"
    r"|failed to connect to (?:GCS|all addresses)|(?:another|other) task.{0,40}(?:died|crashed|failed)"
    r"|got signal: 15|lwsboot: error: timed out"
)
# torchrun's summary follows. It reads alike in the culprit's log and in the victims'.
_EPILOGUE = re.compile(r"failed \(exitcode: -?\d+\) local_rank")


class LogLine(NamedTuple):
    time: float
    text: str


class FinalError(NamedTuple):
    own_error: str = ""  # The last before any sign of a lost peer.
    lost_peer: str = ""
    lines: tuple[str, ...] = ()
    since: float = 0  # When the errors that ended it began.
    failed_rank: mpi.FailedRank | None = None  # Where this is an MPI launcher that names a host.


class LoggedWait(NamedTuple):
    summary: str
    awaited: Sequence[str]  # Hosts.
    holds: Sequence[LogLine]  # What the roll call can't let pass.
    lines: Sequence[str]


def lines_of(log: str) -> list[LogLine]:
    found = []
    for match in filter(None, map(_STAMPED.fullmatch, log.split("\n"))):
        last_drawn = match[2].rstrip("\r").rpartition("\r")[2]  # Of a progress bar.
        text = _ESCAPES.sub("", last_drawn[:_LONGEST_READ]).expandtabs(4)
        if text := "".join(filter(str.isprintable, _as_text(text))).rstrip():
            found.append(LogLine(seconds(match[1]), text))
    return found


def _as_text(line: str) -> str:
    """lwsboot's own lines, where they are JSON."""
    if line.startswith('{"time": '):
        with suppress(ValueError, LookupError, TypeError):
            entry = json.loads(line)
            if entry["event"]:
                return f"lwsboot: {'' if entry['level'] == 'info' else entry['level'] + ': '}{entry['message']}"
    return line


def masked(text: str, secrets: Iterable[str]) -> str:
    return mask_text(hide(text[:_LONGEST_READ], secrets), keep_code=False)


def shown(text: str, secrets: Iterable[str]) -> str:
    return shorten(masked(text, secrets), _LONGEST_SHOWN)


def last_words(lines: Sequence[LogLine]) -> FinalError:
    end = next((at for at, line in enumerate(lines) if _EPILOGUE.search(line.text)), len(lines))
    error, lost_peer = LogLine(0, ""), ""
    since = latest = 0.0
    for line in lines[:end]:
        is_code = line.text.startswith("  ")  # Of a traceback.
        is_warning = _WARNING.search(line.text) and "death signal" not in line.text
        if is_code or is_warning or line.time < lines[-1].time - _LAST_MOMENTS:
            continue
        has_lost_peer = _LOST_PEER.search(line.text) or _LOST_CONNECTION.search(line.text)
        if not has_lost_peer and not _ERROR.search(line.text):
            continue
        if line.time - latest >= _AT_ONCE:
            since = line.time
        latest = line.time
        if has_lost_peer:
            error, lost_peer = error if line.time - error.time < _AT_ONCE else LogLine(0, ""), line.text
            break
        if not (error.text and _ONLY_POINTS_BACK.search(line.text)):
            error = line
    shown_lines = tuple(line.text for line in lines[: end + 1][-_LINES_SHOWN:])
    recent = [line.text for line in lines if line.time >= lines[-1].time - _LAST_MOMENTS]
    return FinalError(error.text, lost_peer, shown_lines, since, mpi.failed_rank(recent))


def names_a_framework(text: str) -> bool:
    """Else the connection that it lost may be any."""
    return bool(_LOST_PEER.search(text) or re.search(r"(?i)c10d|gloo|nccl|TCPStore", text))


def wait_in(lines: Sequence[LogLine]) -> LoggedWait | None:
    """None unless lwsboot's last word on it is that it waits."""
    summary, holds, said = "", list[LogLine](), list[str]()
    for time, text in lines:
        if (words := text.removeprefix("lwsboot: ")) == text:
            continue
        said.append(text)
        if words.startswith(("waiting for ", "roll call: ")):
            summary = re.sub(r"; \d+s so far$", "", words)
        elif "; the group holds" in words:
            holds.append(LogLine(time, words.removeprefix("warning: ")))
        elif words.startswith(("waited ", "running ", "error: ")):
            summary, holds, said = "", [], []
    if not summary:
        return None
    names = re.search(r"(?:^waiting for|; missing:) ((?:[-a-z0-9.]+, )*[-a-z0-9.]+)", summary)
    awaited = [name.partition(".")[0] for name in names[1].split(", ")] if names else []
    return LoggedWait(summary, awaited, holds, said[-_LINES_SHOWN:])
