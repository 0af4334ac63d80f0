"""Reads the end of a container's log: its own error, a lost peer, or the wait that lwsboot is in."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from lwsboot.core import log_format, log_lines
from lwsboot.core.base.masking import mask_text
from lwsboot.core.base.secret_values import hide
from lwsboot.core.base.wording import shorten
from lwsboot.tools.status import mpi
from lwsboot.tools.status.objects import seconds

_MAX_CHARS_READ = 2000
_MAX_CHARS_SHOWN = 400
_LINES_SHOWN = 10
# The container survived an error that came this many seconds before the end of its log, or before a lost peer.
_SECONDS_BEFORE_END = 60
_SECONDS_BEFORE_LOST_PEER = 10

_TIMESTAMPED = re.compile(r"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+]\d\d:\d\d)) (.*)", re.DOTALL)
_TERMINAL_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_NAME_LIST = re.compile(r"(?:[-a-z0-9.]+, )*[-a-z0-9.]+")
_LWSBOOT_ERROR = log_format.text_line("error", "")
_LWSBOOT_WARNING = log_format.text_line("warning", "")

_ERROR = re.compile(
    r"\w(?:Error|Exception|Interrupt)(?::|$)|\b(?:FATAL|[Ff]atal|panic|Error|error): |Segmentation fault"
)
_WARNING = re.compile(r"(?i:\bwarn(?:ing)?\b)|(?:^|\[)W\d{3,4} ")
_REFERS_TO_EARLIER_ERROR = re.compile(
    r"(?i)root cause above|ChildFailedError|CalledProcessError: Command '\['[^']*python"
)
_LOST_CONNECTION = re.compile(r"(?i)connection (?:reset|closed|refused|timed out)|broken pipe|socket closed")
_LOST_PEER = re.compile(
    r"(?i)DistNetworkError|DistStoreError|Rendezvous(?:Connection|Timeout|Closed)Error|collective operation timeout"
    r"|remote process exited|ncclRemoteError|NCCL communicator was aborted|gloo/transport|(?:Actor|Node|Owner)DiedError"
    r"|failed to connect to (?:GCS|all addresses)|(?:another|other) task.{0,40}(?:died|crashed|failed)"
    r"|got signal: 15"
)
# torchrun's summary follows this line. It reads alike in the log of the pod at fault and in those of its peers.
_TORCHRUN_SUMMARY = re.compile(r"failed \(exitcode: -?\d+\) local_rank")


class LogLine(NamedTuple):
    """One printable line of a container's log."""

    time: float
    text: str


class FinalError(NamedTuple):
    """What the log of a container that has ended says about the cause."""

    own_error: str = ""  # The last error before any sign of a lost peer.
    lost_peer: str = ""
    lines: tuple[str, ...] = ()
    since: float = 0  # The time at which the errors that ended the container began.
    failed_rank: mpi.FailedRank | None = None  # It is set if this is an MPI launcher that names a host.


class LoggedWait(NamedTuple):
    """The wait that lwsboot is in, by its own log."""

    summary: str
    awaited: Sequence[str]  # The hosts of the awaited pods.
    conflicts: Sequence[LogLine]  # They block the start. Each text matches `log_lines.START_BLOCKED`.
    lines: Sequence[str]
    is_roll_call: bool
    pods_present: int | None  # In a roll call, this is the number of pods that have checked in.


class LoggedStall(NamedTuple):
    """The watchdog's latest verdict in a log, if the job hasn't moved since."""

    time: float
    message: str
    duration: str
    finding: str


def lines_of(log: str) -> list[LogLine]:
    """Returns the non-empty lines of a log that has the kubelet's timestamps, without control codes."""
    lines = []
    for raw_line in log.split("\n"):
        match = _TIMESTAMPED.fullmatch(raw_line)
        if not match:
            continue
        last_drawn = match[2].rstrip("\r").rpartition("\r")[2]  # A progress bar redraws its line.
        text = _TERMINAL_ESCAPES.sub("", last_drawn[:_MAX_CHARS_READ]).expandtabs(4)
        text = "".join(filter(str.isprintable, _json_as_text(text))).rstrip()
        if text:
            lines.append(LogLine(seconds(match[1]), text))
    return lines


def _json_as_text(line: str) -> str:
    """Returns a line of lwsboot's JSON log as the text log would have it, and any other line unchanged."""
    if line.startswith(log_format.JSON_START):
        with suppress(ValueError, LookupError, TypeError):
            entry = json.loads(line)
            if entry["event"] and isinstance(entry["level"], str):
                return log_format.text_line(entry["level"], entry["message"])
    return line


def masked(text: str, secrets: Iterable[str]) -> str:
    """Returns the text without these secrets, and without anything else that looks like one."""
    return mask_text(hide(text[:_MAX_CHARS_READ], secrets), keep_code=False)


def shown(text: str, secrets: Iterable[str]) -> str:
    """Returns the text masked, and shortened for a report."""
    return shorten(masked(text, secrets), _MAX_CHARS_SHOWN)


def final_error(lines: Sequence[LogLine]) -> FinalError:
    """Returns the errors with which this log ends."""
    if not lines:
        return FinalError()
    end = next((index for index, line in enumerate(lines) if _TORCHRUN_SUMMARY.search(line.text)), len(lines))
    recent_from = lines[-1].time - _SECONDS_BEFORE_END
    final_error = _find_errors(line for line in lines[:end] if line.time >= recent_from)
    texts = [line.text for line in lines[: end + 1]]
    if final_error.own_error and final_error.own_error not in texts[-_LINES_SHOWN:]:  # A launcher's traceback follows.
        texts = texts[: len(texts) - texts[::-1].index(final_error.own_error)]
    return final_error._replace(
        lines=tuple(texts[-_LINES_SHOWN:]),
        failed_rank=mpi.failed_rank([line.text for line in lines if line.time >= recent_from]),
    )


def _find_errors(lines: Iterable[LogLine]) -> FinalError:
    """Returns the first sign of a lost peer, the last error before it, and the time at which that series began."""
    error = LogLine(0, "")
    since = 0.0
    previous_time = 0.0
    for line in lines:
        if _is_code_or_warning(line.text):
            continue
        has_lost_peer = _reports_lost_peer(line.text) or _LOST_CONNECTION.search(line.text)
        if not has_lost_peer and not _ERROR.search(line.text):
            continue
        if line.time - previous_time >= _SECONDS_BEFORE_LOST_PEER:
            since = line.time
        previous_time = line.time
        if has_lost_peer:
            if line.time - error.time >= _SECONDS_BEFORE_LOST_PEER:
                return FinalError(lost_peer=line.text, since=since)
            return FinalError(error.text, line.text, since=since)
        if not (error.text and _REFERS_TO_EARLIER_ERROR.search(line.text)):
            error = line
    return FinalError(error.text, since=since)


def _is_code_or_warning(text: str) -> bool:
    if text.startswith("  "):  # A traceback indents the code that it quotes.
        return True
    return bool(_WARNING.search(text)) and "death signal" not in text


def _reports_lost_peer(text: str) -> bool:
    """Returns whether a framework has lost a peer, or lwsboot has timed out waiting for one."""
    if _LOST_PEER.search(text):
        return True
    cause = text.partition(_LWSBOOT_ERROR)[2]
    return bool(log_lines.WAIT_TIMED_OUT.match(cause) or log_lines.ROLL_CALL_TIMED_OUT.match(cause))


def is_about_a_peer(text: str) -> bool:
    """Returns whether an error about a lost connection is about a peer. Otherwise it may be about any connection."""
    return _reports_lost_peer(text) or bool(re.search(r"(?i)c10d|gloo|nccl|TCPStore", text))


def wait_in(lines: Sequence[LogLine]) -> LoggedWait | None:
    """Returns the wait that lwsboot has logged last, or None if it has logged none, or that one has ended."""
    summary = ""
    conflicts: list[LogLine] = []
    lwsboot_lines: list[str] = []
    for time, text in lines:
        if not text.startswith(log_format.PREFIX):
            continue
        lwsboot_lines.append(text)
        message = text.removeprefix(log_format.PREFIX)
        if line_summary := _summary_in(message):
            summary = line_summary
        elif log_lines.START_BLOCKED.match(message):
            conflicts.append(LogLine(time, text.removeprefix(_LWSBOOT_WARNING).removeprefix(log_format.PREFIX)))
        elif log_lines.WAITED.match(message) or log_lines.EXEC.match(message) or text.startswith(_LWSBOOT_ERROR):
            summary = ""
            conflicts = []
            lwsboot_lines = []
    if not summary:
        return None
    return LoggedWait(
        summary=summary,
        awaited=_awaited_hosts(summary),
        conflicts=conflicts,
        lines=lwsboot_lines[-_LINES_SHOWN:],
        is_roll_call=bool(log_lines.ROLL_CALL.match(summary)),
        pods_present=_pods_present(summary),
    )


def stall_in(lines: Sequence[LogLine]) -> LoggedStall | None:
    """Returns the stall that the watchdog has logged last, or None if it has logged none, or that one has ended."""
    for time, text in reversed(lines):
        message = _lwsboots_message(text)
        if reminder := log_lines.STILL_STALLED.match(message):
            message = reminder["verdict"]
        if fields := log_lines.STALL.match(message):
            return LoggedStall(time, message, fields["duration"], fields["finding"])
        if log_lines.RESUMED.match(message) or log_lines.EXEC.match(message):
            return None
    return None


def has_lwsboots_words(raw_line: str) -> bool:
    """Returns whether lwsboot has written in this line, which has the kubelet's timestamp."""
    return any(_lwsboots_message(line.text) for line in lines_of(raw_line))


def ends_the_wait(raw_line: str) -> bool:
    """Returns whether such a line says that lwsboot has started the workload."""
    messages = [_lwsboots_message(line.text) for line in lines_of(raw_line)]
    return any(log_lines.WAITED.match(message) or log_lines.EXEC.match(message) for message in messages)


def _lwsboots_message(text: str) -> str:
    """The watchdog shares stderr with the workload, so its line may follow a progress bar that has no newline."""
    if log_format.JSON_START in text:
        text = _json_as_text(text[text.index(log_format.JSON_START) :])
    return text.partition(log_format.PREFIX)[2].removeprefix("warning: ")


def _summary_in(message: str) -> str:
    """Returns a progress line without its time, and nothing for any other line."""
    summary = message  # A very long line has been cut before its time.
    if progress := log_lines.PROGRESS.match(message):
        summary = progress["summary"]
    if log_lines.WAITING.match(summary) or log_lines.ROLL_CALL.match(summary):
        return summary
    return ""


def _awaited_hosts(summary: str) -> list[str]:
    names = None
    if waiting := log_lines.WAITING.match(summary):
        names = _NAME_LIST.match(waiting["what"])
    elif missing := log_lines.PODS_MISSING.search(summary):
        names = _NAME_LIST.match(missing["names"])
    if not names:
        return []
    return [name.partition(".")[0] for name in names[0].split(", ")]


def _pods_present(summary: str) -> int | None:
    roll_call = log_lines.ROLL_CALL.match(summary)
    if roll_call and (count := log_lines.PODS_PRESENT.search(roll_call["state"])):
        return int(count["here"])
    return None
