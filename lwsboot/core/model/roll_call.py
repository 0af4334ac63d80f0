"""What the pods of a group tell each other before they start, and what comes of it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from lwsboot.core.model.command import Call
from lwsboot.core.model.group import Member
from lwsboot.core.model.pod import Fact

DEFAULT_PORT = 9902
PORTS = 9  # The leader's, and eight from which a worker takes the first that is free on its host.

# When a framework takes in a pod that comes by itself.
Rejoining = Literal["never", "while the leader runs", "at any time"]

# A rendezvous may be on any pod of the group, or outside it.
Subject = Literal["node count", "rank", "data-parallel rank", "leader", "rendezvous", "parallel size"]


class RollCall(NamedTuple):
    port: int
    dialled: tuple[Member, ...]  # Their names must lead to them before this pod execs.
    rejoining: Rejoining
    running_port: int | None  # The leader's rendezvous port, if it bears a knock. It is open while the workload runs.
    is_over: bool  # An outer lwsboot has held it.


class FrameworkConfig(NamedTuple):
    """What the user gave one framework, and where it will meet its peers."""

    framework: str
    arguments: tuple[str, ...] | None  # None if the command doesn't show its program.
    in_script: bool
    given: Mapping[str, Fact]  # The flags that lwsboot knows, also from variables and a config file.
    sees_all: bool  # No more of them can hide in a file or in a shell's variable.
    leader: Fact | None  # Where the user has named one.
    port: Fact | None
    call: Call | None = None
    checked_settings: tuple["CheckedSetting", ...] = ()
    missing_flags: tuple["MissingFlag", ...] = ()
    unclear: str = ""  # The word or file that keeps it from seeing all.
    data_parallel_range: "DataParallelRange | None" = None


class DataParallelRange(NamedTuple):
    """The data-parallel replicas that one pod runs, as its command has them."""

    start: int
    local: int
    total: int


class CheckedSetting(NamedTuple):
    """A flag or variable of the user's that is held against the group. Its value may be unknown."""

    subject: Subject
    fact: Fact
    is_known: bool


class MissingFlag(NamedTuple):
    """What the framework can't do without, or with, and lwsboot mends."""

    flag: str
    effect: str
    is_in_the_way: bool = False  # It is given, and must not be.
    since: tuple[int, ...] = ()  # The framework's first version that needs it.
    variable: str = ""  # It does as well as the flag.


class Fingerprint(NamedTuple):
    """One pod's set-up in a normal form: values by the name that a message gives them. It holds no secret."""

    essentials: dict[str, str]  # With a difference, the job can't work. What isn't known is left out.
    traits: dict[str, str]  # A difference is suspicious. Likewise.
    part: str  # Only pods that play the same part have their programs and settings compared.
    program: str
    settings: dict[str, str | None]  # The user's flags and variables. None is a value that isn't known.


class RollCallVerdict(NamedTuple):
    code: str  # differs, rank-twice, unreachable or clock.
    is_fatal: bool  # The job can't work. Otherwise it is only suspicious.
    pods: list[str]  # The first few odd ones.
    message: str
    fix: str
