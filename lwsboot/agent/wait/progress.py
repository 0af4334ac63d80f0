"""Logs what a wait is for: on a change, rarely otherwise, and with a diagnosis when it takes long."""

from collections.abc import Callable

from lwsboot.agent.wait.state import WaitState
from lwsboot.core import log_lines
from lwsboot.core.base.errors import WaitTimeoutError
from lwsboot.core.model.launch import Launch
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall, Deadline

RAISE_TIMEOUT_ADVICE = "If the peers are only slow, raise --timeout (LWSBOOT_TIMEOUT)."
_UPDATE_INTERVAL = 0.25
_FIRST_DIAGNOSIS = 30.0
_DIAGNOSIS_INTERVAL = 300.0
_DIAGNOSIS_TIMEOUT = 4.0


def reminder_interval(elapsed: float) -> float:
    """Returns the seconds after which an unchanged state is logged again, for a wait of this age."""
    if elapsed < 600:
        return 60
    return 300


class Progress:
    """The progress log of one wait."""

    def __init__(self, launch: Launch, deadline: Deadline) -> None:
        self._launch = launch
        self._deadline = deadline
        self._logged_status: WaitState | None = None
        self._logged_at = 0.0
        self._update_at = deadline.elapsed + _UPDATE_INTERVAL
        self._diagnose_at = min(_FIRST_DIAGNOSIS, deadline.timeout / 2)
        self._diagnosis: BackgroundCall[list[str]] | None = None
        self._causes: list[str] = []

    def update(self, get_status: Callable[[], WaitState]) -> None:
        """Logs the status and the diagnosis when they are due. It is cheap enough for a tight loop."""
        now = self._deadline.elapsed
        if now < self._update_at:
            return
        self._update_at = now + _UPDATE_INTERVAL
        status = get_status()
        if self._is_line_due(status, now):
            self._log_status(status, now)
        if self._diagnosis:
            self._log_diagnosis_if_done(self._diagnosis)
        elif now >= self._diagnose_at and status.state != "resolving":
            self._diagnosis = self._start_diagnosis(status)
            self._diagnose_at = now + _DIAGNOSIS_INTERVAL

    def update_or_time_out(self, status: WaitState) -> None:
        """Does what `update` does, and then raises WaitTimeoutError if the deadline has passed."""
        self.update(lambda: status)
        if self._deadline.expired:
            raise self.timed_out(status)

    def timed_out(self, status: WaitState) -> WaitTimeoutError:
        """Returns the error to raise at the deadline. It waits briefly for a last diagnosis."""
        diagnosis = self._diagnosis or self._start_diagnosis(status)
        causes = diagnosis.result(_DIAGNOSIS_TIMEOUT) or self._causes
        message = log_lines.WAIT_TIMED_OUT.format(seconds=self._deadline.timeout, what=status.describe())
        return WaitTimeoutError(message, "\n".join([*causes, RAISE_TIMEOUT_ADVICE]))

    def done(self, what: str) -> None:
        """Logs that the wait for `what` is over."""
        seconds = self._deadline.elapsed
        log.info("ready", log_lines.WAITED.format(seconds=seconds, what=what), seconds=round(seconds, 3))

    def _is_line_due(self, status: WaitState, now: float) -> bool:
        if status.state == "resolving" and now <= 1:
            return False
        if not self._logged_status:
            return True
        since_last_line = now - self._logged_at
        if status != self._logged_status:
            return since_last_line >= min(max(1, now / 4), 60)
        return since_last_line >= reminder_interval(now)

    def _log_status(self, status: WaitState, now: float) -> None:
        self._logged_status = status
        self._logged_at = now
        log.info(
            "waiting",
            log_lines.PROGRESS.format(summary=log_lines.WAITING.format(what=status.describe()), seconds=now),
            state=status.state,
            missing=[peer.name for peer in status.peers],
            missing_count=status.total,
            seconds=round(now, 3),
        )

    def _log_diagnosis_if_done(self, diagnosis: BackgroundCall[list[str]]) -> None:
        if not diagnosis.finishes_within(0):
            return
        causes = diagnosis.result() or []
        self._diagnosis = None
        for cause in causes:
            if cause not in self._causes:
                log.warning("diagnosis", cause)
        self._causes = causes

    def _start_diagnosis(self, status: WaitState) -> BackgroundCall[list[str]]:
        def diagnose() -> list[str]:
            from lwsboot.agent.wait import diagnosis

            try:
                return diagnosis.likely_causes(self._launch, status)
            except Exception as error:  # A diagnosis is only advice, so no fault in it may end the wait.
                return [f"the diagnosis itself failed ({type(error).__name__})"]

        return BackgroundCall(diagnose)
