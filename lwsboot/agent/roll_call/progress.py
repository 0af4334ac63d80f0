"""What every pod logs of the roll call. The words come from the leader, so they are bounded and stay text."""

from lwsboot.agent.roll_call.messages import State
from lwsboot.core.base.errors import WaitTimeoutError
from lwsboot.core.base.wording import printable, shorten, some_of
from lwsboot.core.model.roll_call import RollCallVerdict
from lwsboot.core.system import log
from lwsboot.core.system.background import Deadline

_MOST_LINES = 24  # Of each sort, from one message.
_TO_GO_ON = "To go on regardless, set LWSBOOT_ON_CONFLICT to warn in the leader."


def _text(words: str) -> str:
    return shorten(printable(words[:1000]), 700)


class ProgressLog:
    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._state: State | None = None
        self._told: set[str] = set()  # The lines of the last state.
        self._told_at = deadline.elapsed

    def take(self, state: State) -> None:
        before, self._state = self._told, state
        self._told = {self._summary(), *state.causes, *(each.message for each in state.verdicts)}
        if self._summary() not in before:
            self._tell_summary()
        for cause in state.causes[:_MOST_LINES]:
            if cause not in before:
                log.info("diagnosis", _text(cause))
        self._tell_verdicts([each for each in state.verdicts if each.message not in before], "the group holds")

    def remind(self) -> None:
        now = self._deadline.elapsed
        if self._state and now - self._told_at >= (60 if now < 600 else 300):
            self._tell_summary()

    def let_go(self, verdicts: list[RollCallVerdict]) -> None:
        new = [each for each in verdicts if each.is_fatal or each.message not in self._told]
        self._tell_verdicts(new, "going on, as --on-conflict says")

    def timed_out(self) -> WaitTimeoutError:
        state = self._state or State(0, 0, [], [], [])
        fatal = [each for each in state.verdicts[:_MOST_LINES] if each.is_fatal]
        advice = _TO_GO_ON if fatal else "If the peers are only slow, raise --timeout (LWSBOOT_TIMEOUT)."
        lines = [*(each.message for each in fatal[1:]), *(each.fix for each in fatal), *state.causes[:_MOST_LINES]]
        return WaitTimeoutError(
            f"timed out after {self._deadline.timeout:g}s in the roll call: {self._summary(with_verdict=True)}",
            "\n".join([*map(_text, dict.fromkeys(lines)), advice]),
        )

    def _summary(self, with_verdict: bool = False) -> str:
        if not (state := self._state):
            return "the leader has said nothing yet"
        missing = some_of([_text(name)[:63] for name in state.missing[:10]], state.size - state.here, limit=10)
        count = f"{state.here} of {state.size} {'is' if state.here == 1 else 'are'} here"
        fatal = next((each.message for each in state.verdicts if each.is_fatal and with_verdict), "")
        return "; ".join(filter(None, (count, missing and f"missing: {missing}", _text(fatal))))

    def _tell_summary(self) -> None:
        assert self._state
        state, is_reminder = self._state, self._deadline.elapsed - self._told_at >= 60
        now = self._told_at = self._deadline.elapsed
        log.info(
            "waiting",
            f"roll call: {self._summary(with_verdict=is_reminder)}; {now:.0f}s so far",
            state="roll-call",
            missing=[name[:63] for name in state.missing[:10]],
            missing_count=state.size - state.here,
            seconds=round(now, 3),
        )

    def _tell_verdicts(self, verdicts: list[RollCallVerdict], outcome: str) -> None:
        for each in verdicts[:_MOST_LINES]:
            message, fix = _text(each.message), _text(each.fix)
            log.warning(
                "verdict",
                f"{message}; {outcome}. {fix}".rstrip() if each.is_fatal else message,
                code=each.code[:20],
                fatal=each.is_fatal,
                pods=[name[:63] for name in each.pods[:10]],
                fix=fix,
            )
