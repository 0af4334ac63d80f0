"""A Launch while it is being built. The frameworks fill it in, and `builder.py` turns it into the Launch."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lwsboot.core.base.errors import ConflictError
from lwsboot.core.base.secret_values import hide
from lwsboot.core.command.script_context import Absence, ScriptContext
from lwsboot.core.model.command import Call, LauncherCall, ParsedCommand
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.launch import RayHead
from lwsboot.core.model.note import Event, Level, Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.model.roll_call import Rejoining

if TYPE_CHECKING:
    from lwsboot.core.model.framework_config import FrameworkConfig

# Returns the settings in a framework's config file, or None if it can't be read.
ReadConfig = Callable[[str], Mapping[str, object] | None]


class LaunchInputs(NamedTuple):
    """All that is known before any framework is configured."""

    pod: Pod
    group: Group
    options: Options
    variables: Mapping[str, str]  # The pod's env, with lwsboot's identity variables and those from annotations.
    parsed_command: ParsedCommand
    script_context: ScriptContext  # It leaves open the variables that lwsboot may be about to export.
    absence: Callable[[str], Absence]  # Whether a variable would be unset without lwsboot.
    read_config: ReadConfig
    ray_is_up: bool  # An outer lwsboot or the user's script has started Ray.

    @property
    def users_variables(self) -> dict[str, str]:
        """The variables of the container and from annotations, without those of lwsboot and the controller."""
        prefixes = ("LWS_", "LWSBOOT_", "JOBSET_")
        return {name: value for name, value in self.variables.items() if not name.startswith(prefixes)}

    @property
    def stops_on_conflict(self) -> bool:
        """Whether a setting that contradicts the group is an error."""
        return self.options.on_conflict == "fail" and not self.group.is_alone

    def script_mentions(self, text: str) -> bool:
        """Returns whether any of the command's scripts has the text."""
        return any(text in script for script in self.parsed_command.scripts)

    def called_among(self, subcommands: Sequence[str]) -> str:
        """Returns the first of these, such as `swift infer`, that this pod's command calls, or nothing."""
        for call in self.parsed_command.calls:
            line = " ".join((call.program, *call.arguments[:1]))
            if line in subcommands:
                return line
        return ""


class CommandCalls(NamedTuple):
    """The launchers in the command, sorted into the job's calls and side steps."""

    job: tuple[LauncherCall, ...] = ()
    side_steps: tuple[LauncherCall, ...] = ()
    in_some_pods: tuple[LauncherCall, ...] = ()  # The calls that other pods skip.
    unread_scripts: tuple[Call, ...] = ()  # The files that the script runs in any pod. They may hold anything.


class PeerNeeds:
    """What the workload needs of the other pods. The gates go by this."""

    def __init__(self, leader: Member) -> None:
        self.awaited: tuple[Member, ...] = (leader,)  # Their names must resolve before the workload starts.
        self.connects_by_name = False  # It connects to peers by name, even if it is given the leader's address.
        self.also_connects_to: tuple[Member, ...] = ()  # It connects to these by name once the pods have met.
        self.wait_port: int | None = None  # The leader's port, if it must be open before a worker starts.
        self.usual_port: int | None = None  # The framework's default port for the rendezvous.
        self.rejoining: Rejoining = "never"


class WorkloadTraits:
    """How the workload will run. Each attribute becomes the field of that name in the Launch."""

    def __init__(self) -> None:
        self.processes: int | None = None
        self.pooled_processes: int | None = None
        self.slots: int | None = None
        self.serve_port: int | None = None
        self.headless = False
        self.passive = False
        self.needs_ray = False
        self.ray_head: RayHead | None = None


class LaunchDraft:
    """The changes to one pod's env and command that have been decided so far."""

    def __init__(self, inputs: LaunchInputs, command: Sequence[str] | None) -> None:
        self.inputs = inputs
        self.calls = CommandCalls()
        self.command = None if command is None else list(command)
        self.inserted: list[str] = []  # The words that lwsboot has put into the command.
        self.removed: list[str] = []
        self.exports: dict[str, Fact] = {}
        self.unset: list[str] = []
        self.peers = PeerNeeds(inputs.group.leader)
        self.workload = WorkloadTraits()
        self.framework_configs: list[FrameworkConfig] = []
        self.notes: list[Note] = []

    def note(self, level: Level, event: Event, cause: str, fix: str = "", setting: str = "", subject: str = "") -> None:
        """Adds a line for the log, in which the script's secrets are masked."""
        self.notes.append(Note(level, event, hide(cause, self.inputs.parsed_command.secrets), fix, setting, subject))

    def report(self, conflict: ConflictError) -> None:
        """Raises the conflict, or under `--on-conflict warn` only notes it."""
        if self.inputs.group.is_alone:  # The user may be connecting the hosts by hand.
            return
        if not self.inputs.stops_on_conflict:
            self.note("warning", conflict.event, conflict.cause, setting=conflict.setting, subject=conflict.subject)
            return
        conflict.cause = hide(conflict.cause, self.inputs.parsed_command.secrets)
        conflict.args = (conflict.cause,)
        conflict.fix += "\nTo start anyway, add:\n  env:\n  - {name: LWSBOOT_ON_CONFLICT, value: warn}"
        raise conflict
