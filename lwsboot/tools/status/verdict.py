"""The result of a check: what is wrong with a group, which pod is at fault, and what to do."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from lwsboot.core.pod_causes import Cause
from lwsboot.tools.status import logs

State = Literal["running", "finished", "starting", "stuck", "failing"]

# The time that each component normally needs to react. These are values for `Verdict.stuck_after`.
SCHEDULER_SECONDS = 30
CONTROLLER_SECONDS = 30
KUBELET_SECONDS = 60


class Verdict(NamedTuple):
    """The state of a group and the reason for it. docs/reference/status.md lists the codes."""

    code: str
    pod: str | None
    message: str
    fix: str
    state: State
    lines: Sequence[str] = ()  # They come from a log or an event.
    stuck_after: float | None = None  # Seconds for which this may be a normal start, if that is less than --patience.
    fix_says_to_wait: bool = False  # With `stuck_after`, any other fix gets the advice to wait put before it.
    fix_ends_in_command: bool = False  # It then gets no full stop, so that the command can be pasted.

    @classmethod
    def from_cause(cls, cause: Cause, pod: str | None, state: State, stuck_after: float | None = None) -> "Verdict":
        """Returns a verdict with the cause's texts. The kubelet's own message, if there is one, is its only line."""
        lines = []
        if cause.detail:
            lines.append(cause.detail)
        return cls(cause.code, pod, cause.message, cause.fix, state, lines, stuck_after)

    def for_display(self, secrets: set[str]) -> "Verdict":
        """Returns the verdict with secrets masked, long lines shortened, and the fix as a sentence."""
        fix = self.fix[:1].upper() + self.fix[1:]
        if not fix.endswith(".") and not self.fix_ends_in_command:
            fix += "."
        lines = [logs.shown(line, secrets) for line in self.lines]
        return self._replace(message=logs.masked(self.message, secrets), fix=logs.masked(fix, secrets), lines=lines)
