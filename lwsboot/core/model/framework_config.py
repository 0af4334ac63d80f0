"""What the user gave a framework, as lwsboot has read it. The roll call, the lint and `inject` go by this."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Fact

# What a setting stands for. Unlike a leader, a rendezvous may be on any pod of the group, or outside it.
Subject = Literal["node count", "rank", "process rank", "data-parallel rank", "leader", "rendezvous", "parallel size"]


class CheckedSetting(NamedTuple):
    """A flag or variable of the user's that lwsboot has compared with the group."""

    subject: Subject
    fact: Fact
    is_known: bool  # False if a script makes the value from something that lwsboot can't see.


class MissingFlag(NamedTuple):
    """A flag that the framework needs, and that lwsboot adds. With `is_in_the_way`, one that lwsboot removes."""

    flag: str
    effect: str  # What goes wrong without lwsboot's change.
    is_in_the_way: bool = False
    since: tuple[int, ...] = ()  # The framework's first version that needs it.
    variable: str = ""  # A variable that does as well as the flag.


class DataParallelRange(NamedTuple):
    """The data-parallel replicas that one pod runs, as its command has them."""

    start: int
    local: int
    total: int


class FrameworkConfig(NamedTuple):
    """What the user gave one framework in one pod, and where it will meet its peers."""

    framework: str
    arguments: tuple[str, ...] | None  # None if the command doesn't show the framework's program.
    in_script: bool
    given: Mapping[str, Fact]  # The flags that lwsboot knows, also those from variables and a config file.
    sees_all: bool  # No more flags can hide in a file or in a shell variable.
    leader: Fact | None  # The leader's address, if the user has named one.
    port: Fact | None
    call: Call | None = None
    checked_settings: tuple[CheckedSetting, ...] = ()
    missing_flags: tuple[MissingFlag, ...] = ()
    unclear: str = ""  # The word or file that may hold more flags.
    data_parallel_range: DataParallelRange | None = None
