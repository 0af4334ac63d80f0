"""What every pod logs about the roll call. The text comes from the leader, so it is shortened and made printable."""

from lwsboot.agent.roll_call.messages import RollCallState
from lwsboot.agent.wait.progress import RAISE_TIMEOUT_ADVICE, reminder_interval
from lwsboot.core import log_lines
from lwsboot.core.base.errors import WaitTimeoutError
from lwsboot.core.base.wording import printable, shorten, some_of
from lwsboot.core.log_lines import LineTemplate
from lwsboot.core.model.fingerprint import RollCallVerdict
from lwsboot.core.system import log
from lwsboot.core.system.background import Deadline

_MAX_LINES = 24  # At most this many causes, and this many verdicts, are logged from one message.
_IGNORE_CONFLICT_ADVICE = "To start anyway, set LWSBOOT_ON_CONFLICT to warn in the leader."


def _sanitized(text: str) -> str:
    return shorten(printable(text[:1000]), 700)


class ProgressLog:
    """The log of one connection to the leader. It leaves out what the previous state had too."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._state: RollCallState | None = None
        self._lines_of_state: set[str] = set()
        self._summary_logged_at = deadline.elapsed

    def update(self, state: RollCallState) -> None:
        """Logs what is new in this state."""
        known_lines = self._lines_of_state
        self._state = state
        summary = self._summary()
        self._lines_of_state = {summary, *state.causes, *(verdict.message for verdict in state.verdicts)}
        if summary not in known_lines:
            self._log_summary()
        for cause in state.causes[:_MAX_LINES]:
            if cause not in known_lines:
                log.info("diagnosis", _sanitized(cause))
        new_verdicts = [verdict for verdict in state.verdicts if verdict.message not in known_lines]
        _log_verdicts(new_verdicts, log_lines.START_BLOCKED)

    def remind(self) -> None:
        """Repeats the summary if it was last logged long ago."""
        now = self._deadline.elapsed
        if self._state and now - self._summary_logged_at >= reminder_interval(now):
            self._log_summary()

    def log_start(self, verdicts: list[RollCallVerdict]) -> None:
        """Logs the verdicts of the StartSignal: the new ones, and the fatal ones that the start ignores."""
        to_log = [verdict for verdict in verdicts if verdict.is_fatal or verdict.message not in self._lines_of_state]
        _log_verdicts(to_log, log_lines.CONFLICT_IGNORED)

    def timed_out(self) -> WaitTimeoutError:
        """Returns the error to raise at the deadline, with the last known causes."""
        state = self._state or RollCallState(0, 0, [], [], [])
        fatal = [verdict for verdict in state.verdicts[:_MAX_LINES] if verdict.is_fatal]
        details = [verdict.message for verdict in fatal[1:]]  # The first is in the summary.
        details += [verdict.fix for verdict in fatal]
        details += state.causes[:_MAX_LINES]
        lines = [_sanitized(detail) for detail in dict.fromkeys(details)]
        if fatal:
            lines.append(_IGNORE_CONFLICT_ADVICE)
        else:
            lines.append(RAISE_TIMEOUT_ADVICE)
        summary = self._summary(with_verdict=True)
        cause = log_lines.ROLL_CALL_TIMED_OUT.format(seconds=self._deadline.timeout, state=summary)
        return WaitTimeoutError(cause, "\n".join(lines))

    def _summary(self, with_verdict: bool = False) -> str:
        state = self._state
        if not state:
            return "the leader hasn't replied yet"
        verb = "is" if state.here == 1 else "are"
        summary = log_lines.PODS_PRESENT.format(here=state.here, size=state.size, verb=verb)
        names = [_sanitized(name)[:63] for name in state.missing[:10]]
        if missing := some_of(names, state.size - state.here, limit=10):
            summary += log_lines.PODS_MISSING.format(names=missing)
        if with_verdict:
            first_fatal = next((verdict.message for verdict in state.verdicts if verdict.is_fatal), "")
            if first_fatal:
                summary += f"; {_sanitized(first_fatal)}"
        return summary

    def _log_summary(self) -> None:
        state = self._state
        assert state
        now = self._deadline.elapsed
        is_reminder = now - self._summary_logged_at >= 60
        self._summary_logged_at = now
        summary = log_lines.ROLL_CALL.format(state=self._summary(with_verdict=is_reminder))
        log.info(
            "waiting",
            log_lines.PROGRESS.format(summary=summary, seconds=now),
            state="roll-call",
            missing=[name[:63] for name in state.missing[:10]],
            missing_count=state.size - state.here,
            seconds=round(now, 3),
        )


def _log_verdicts(verdicts: list[RollCallVerdict], line_if_fatal: LineTemplate) -> None:
    for verdict in verdicts[:_MAX_LINES]:
        message = _sanitized(verdict.message)
        fix = _sanitized(verdict.fix)
        if verdict.is_fatal:
            message = line_if_fatal.format(conflict=message, fix=fix).rstrip()
        pods = [name[:63] for name in verdict.pods[:10]]
        log.warning("verdict", message, code=verdict.code[:20], fatal=verdict.is_fatal, pods=pods, fix=fix)
