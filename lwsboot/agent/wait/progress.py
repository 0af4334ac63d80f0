"""Tells people what the wait is for: on a change, rarely otherwise, and with a diagnosis when it drags on."""

from collections.abc import Callable

from lwsboot.agent.wait.state import WaitState
from lwsboot.core.base.errors import WaitTimeoutError
from lwsboot.core.model.launch import Launch
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall, Deadline

_FIRST_DIAGNOSIS = 30.0
_DIAGNOSIS_EVERY = 300.0
_DIAGNOSIS_PATIENCE = 4.0


class Progress:
    def __init__(self, launch: Launch, deadline: Deadline) -> None:
        self._launch, self._deadline = launch, deadline
        self._shown: WaitState | None = None
        self._shown_at = 0.0
        self._look_at = deadline.elapsed + 0.25
        self._diagnose_at = min(_FIRST_DIAGNOSIS, deadline.timeout / 2)
        self._diagnosis: BackgroundCall[list[str]] | None = None
        self._causes: list[str] = []

    def update(self, current: Callable[[], WaitState]) -> None:
        now = self._deadline.elapsed
        if now < self._look_at:
            return
        self._look_at, status = now + 0.25, current()
        quiet = now - self._shown_at
        changed = status != self._shown and (not self._shown or quiet >= min(max(1, now / 4), 60))
        if (changed or quiet >= (60 if now < 600 else 300)) and (status.state != "resolving" or now > 1):
            self._shown, self._shown_at = status, now
            log.info(
                "waiting",
                f"waiting for {status.describe()}; {now:.0f}s so far",
                state=status.state,
                missing=[peer.name for peer in status.peers],
                missing_count=status.total,
                seconds=round(now, 3),
            )
        if self._diagnosis and self._diagnosis.finishes_within(0):
            causes, self._diagnosis = self._diagnosis.result() or [], None
            for cause in causes:
                if cause not in self._causes:
                    log.warning("diagnosis", cause)
            self._causes = causes
        elif not self._diagnosis and now >= self._diagnose_at and status.state != "resolving":
            self._diagnosis, self._diagnose_at = self._diagnose(status), now + _DIAGNOSIS_EVERY

    def _diagnose(self, status: WaitState) -> BackgroundCall[list[str]]:
        def diagnose() -> list[str]:
            from lwsboot.agent.wait import diagnosis

            try:
                return diagnosis.likely_causes(self._launch, status)
            except Exception as error:  # It is only advice: no fault in it may end the wait.
                return [f"the diagnosis itself failed ({type(error).__name__})"]

        return BackgroundCall(diagnose)

    def timed_out(self, status: WaitState) -> WaitTimeoutError:
        causes = (self._diagnosis or self._diagnose(status)).result(_DIAGNOSIS_PATIENCE) or self._causes
        advice = "If the peers are only slow, raise --timeout (LWSBOOT_TIMEOUT)."
        return WaitTimeoutError(
            f"timed out after {self._deadline.timeout:g}s waiting for {status.describe()}", "\n".join([*causes, advice])
        )

    def done(self, what: str) -> None:
        seconds = self._deadline.elapsed
        log.info("ready", f"waited {seconds:.1f}s for {what}", seconds=round(seconds, 3))
