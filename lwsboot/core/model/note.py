"""A log line that the pipeline, which does no I/O itself, hands to its caller."""

from typing import Literal, NamedTuple

from lwsboot.core.base.errors import Code

Level = Literal["info", "warning"]
Event = Literal[
    "cluster-dns",
    "conflict",
    "flag-dropped",
    "flags-not-added",
    "idle-pods",
    "interface",
    "module-replaced",
    "mpirun-on-worker",
    "never-serves",
    "no-framework",
    "no-parallel-size",
    "no-podinfo",
    "no-roll-call",
    "other-leader",
    "outside-scope",
    "own-layout",
    "parallel-size",
    "peers-omitted",
    "rank-ignored",
    "rendezvous-host",
    "service-link",
    "side-step",
    "standalone",
    "subgroup-label",
    "unknown-group",
    "unknown-option",
]


class Note(NamedTuple):
    """Something that lwsboot has to tell the user, and that doesn't stop the start."""

    level: Level
    event: Event
    cause: str
    fix: str = ""
    # Other code goes by `event` and by these fields, and never by the wording.
    setting: str = ""  # The flag or variable at fault. `plan` finds the line in the file by it.
    subject: str = ""  # What that setting stands for, such as "rank" or "node count".
    code: Code | None = None  # The code of the error that the note stands in for.

    @property
    def message(self) -> str:
        """The log line, in which the fix follows the cause."""
        if self.fix:
            return f"{self.cause}; {self.fix}"
        return self.cause
