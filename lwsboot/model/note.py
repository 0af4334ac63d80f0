"""A log line that the pure pipeline hands to its caller."""

from typing import Literal, NamedTuple

Level = Literal["info", "warning"]
Event = Literal[
    "cluster-dns",
    "conflict",
    "flag-dropped",
    "flags-not-added",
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


class _Line(NamedTuple):
    level: Level
    event: Event
    message: str


class Note(_Line):
    """It unpacks into the three parts of a log line. There the fix follows the cause; a finding shows them apart."""

    fix = ""
    subject = ""  # Of the claim that it contradicts.

    def __new__(cls, level: Level, event: Event, message: str, fix: str = "") -> "Note":
        note = super().__new__(cls, level, event, f"{message}; {fix}" if fix else message)
        note.fix = fix
        return note

    @property
    def cause(self) -> str:
        return self.message.removesuffix(f"; {self.fix}") if self.fix else self.message
