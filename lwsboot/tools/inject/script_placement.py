"""Where in a script lwsboot goes: in front of the job's call if that is safe, or else in front of the whole script."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from lwsboot.core import frameworks
from lwsboot.core.command.shell_scripts import changes_env
from lwsboot.core.frameworks.added_flags import MENTIONS_RAY
from lwsboot.core.frameworks.contract import Framework
from lwsboot.core.model.command import Call, LauncherCall, ParsedCommand
from lwsboot.core.model.launch import Launch
from lwsboot.tools.inject import earlier_steps, source_positions
from lwsboot.tools.inject.config_maps import ConfigMaps
from lwsboot.tools.inject.source_positions import SourcePosition
from lwsboot.tools.plan.container import Container

_VARIABLE = re.compile(r"\$[{(]*([A-Z][A-Z0-9_]*)")
_LWSBOOT_VARIABLE = re.compile(r"LWSBOOT_\w*")
_IDENTITY_VARIABLE = re.compile(r"LWS_(LEADER_ADDRESS|GROUP_SIZE|WORKER_INDEX)|JOB_COMPLETION_INDEX")
_REPLACES_PATH = re.compile(r"(?<!\w)PATH=(?![^\s;]*\$\{?PATH)")
_RANK_SUBJECTS = ("node count", "rank", "process rank", "data-parallel rank")


@dataclass
class Placement:
    """The places in one container's script where lwsboot would go, gathered from each of its pods."""

    container: Container
    # This has each place where lwsboot goes, with the options that it gets there.
    options: dict[SourcePosition, tuple[str, ...]] = field(default_factory=dict)
    # Some pod must run the launchers at these places without lwsboot, on its way to a later one.
    earlier_launchers: set[SourcePosition] = field(default_factory=set)
    obstacle: str = ""  # This says why lwsboot can't go into the script.
    has_unknown_ranks: bool = False  # lwsboot will see them in the pod, and may find that they aren't the group's.
    replaces_path: bool = False
    earlier_step: str = ""  # Some pod runs this before the launcher, and it may wait for a peer.

    @property
    def is_inside(self) -> bool:
        """Whether lwsboot goes into the script, and not in front of the whole."""
        return bool(self.options) and not self.obstacle

    def add(self, launch: Launch | None) -> None:
        """Takes one more pod into account. `launch` is None if its plan has failed."""
        if self.obstacle:
            return
        if launch:
            self.obstacle = self._add_pod(launch)
        else:
            self.obstacle = "lwsboot can't plan it"

    def _add_pod(self, launch: Launch) -> str:
        """Records where lwsboot goes for this pod. Returns the obstacle, if there is one."""
        command = launch.parsed_command
        if command.problem:
            return f"it {command.problem}"
        if variable := _variable_from_lwsboot(launch):
            return f"it reads ${variable}, which lwsboot sets"
        if any(_REPLACES_PATH.search(script) for script in command.scripts):
            self.replaces_path = True
        if not launch.own_job_calls:
            return f"{launch.group.me.host} calls no launcher that lwsboot knows"

        *earlier, (name, call) = launch.own_job_calls
        if program := program_that_may_start_ray(launch):
            return f"{program} may start Ray for {call.program}"
        return self._add_launcher(launch, frameworks.named(name), call, earlier)

    def _add_launcher(self, launch: Launch, framework: Framework, call: Call, earlier: Sequence[LauncherCall]) -> str:
        """Records the place of the pod's last launcher. Returns the obstacle, if there is one."""
        options = _options_after(earlier, framework)
        if options is None:
            return f"{launch.group.me.host} may call several launchers, or one several times"
        obstacle = _why_not_in_front_of(call, launch) or framework.inject.why_not_in_place(call)
        if obstacle:
            return obstacle
        position = _start_of(self.container, launch.pod.env, call)
        if position is None:
            return f"{call.program} isn't written out in it"
        if self.options.setdefault(position, options) != options:
            if earlier:
                return f"only some pods start {earlier[0].framework} before {call.program}"
            return f"only some pods start Ray before {call.program}"

        self._record_what_precedes(launch, call, earlier)
        if _has_unknown_ranks(launch):
            self.has_unknown_ranks = True
        is_alone = launch.group.size <= 1
        if is_alone and _count_launchers(launch.parsed_command) != _count_launchers(self.container.parsed_command):
            return "it has launchers for ranks that a group of one lacks"
        return ""

    def _record_what_precedes(self, launch: Launch, call: Call, earlier: Sequence[LauncherCall]) -> None:
        for launcher in earlier:
            if position := _start_of(self.container, launch.pod.env, launcher.call):
                self.earlier_launchers.add(position)
        if not self.earlier_step:
            self.earlier_step = earlier_steps.before_call(launch.parsed_command.calls, call, launch.group)


def resolve_conflicts(
    placements: Sequence[Placement], config_maps: ConfigMaps, is_on_path: Callable[[Container], bool]
) -> None:
    """Sets the obstacles that show only once all containers of a workload are known, since they may share a file.

    `is_on_path` tells whether a container finds lwsboot through its PATH.
    """
    earlier_in_files: set[SourcePosition] = set()
    for placement in placements:
        earlier_in_files.update(position for position in placement.earlier_launchers if position.text.path)
    for placement in placements:
        if placement.obstacle:
            continue
        if placement.options.keys() & (placement.earlier_launchers | earlier_in_files):
            placement.obstacle = "some pods go on to another launcher after the one that others end with"
        elif placement.replaces_path and is_on_path(placement.container):
            placement.obstacle = "it replaces the PATH on which lwsboot is"
    _check_shared_files(placements, config_maps)


def _check_shared_files(placements: Sequence[Placement], config_maps: ConfigMaps) -> None:
    # A container that gets an obstacle needs its file unchanged, which may give others one in the next round.
    while True:
        remaining = [placement for placement in placements if not placement.obstacle]
        job = [placement.container for placement in remaining]
        for placement in remaining:
            placement.obstacle = _why_files_not_editable(placement, job, config_maps)
        if not any(placement.obstacle for placement in remaining):
            return


def _why_files_not_editable(placement: Placement, job: Sequence[Container], config_maps: ConfigMaps) -> str:
    paths = {position.text.path for position in placement.options if position.text.path}
    for path in sorted(paths):
        if reason := config_maps.why_not_editable(placement.container, path, job):
            return reason
    return ""


def program_that_may_start_ray(launch: Launch) -> str:
    """Returns a program that runs before a server without flags for its peers, and that may start Ray unnoticed.

    lwsboot would give that server flags for several nodes, or a Ray of its own. Both are wrong if Ray runs already.
    """
    job_calls = launch.own_job_calls
    if launch.group.size == 1 or len(job_calls) != 1 or launch.options.ray == "running":
        return ""
    name, server = job_calls[0]
    if not _may_use_ray(launch, name):
        return ""
    for call in launch.parsed_command.calls:
        if call.location == server.location:
            break
        if _may_start_ray(call):
            return call.program
    return server.unread


def _may_use_ray(launch: Launch, framework_name: str) -> bool:
    if "ray" not in frameworks.named(framework_name).inject.options_after:
        return False
    configs = (config for config in launch.framework_configs if config.framework == framework_name)
    return any(config.missing_flags for config in configs) or launch.rejoining == "at any time"


def _may_start_ray(call: Call) -> bool:
    if call.may_be_a_shell_script and call.program not in (".", "source"):
        return True
    return bool(call.interpreter) and any(MENTIONS_RAY.search(word) for word in call.words)


def _options_after(earlier: Sequence[LauncherCall], framework: Framework) -> tuple[str, ...] | None:
    """Returns the options that lwsboot needs after these launchers, or None if the framework can't follow them."""
    if not earlier:
        return ()
    if len({launcher.framework for launcher in earlier}) > 1:
        return None
    return framework.inject.options_after.get(earlier[0].framework)


def _has_unknown_ranks(launch: Launch) -> bool:
    for config in launch.framework_configs:
        for setting in config.checked_settings:
            if setting.subject in _RANK_SUBJECTS and not setting.is_known:
                return True
    return False


def _count_launchers(command: ParsedCommand) -> int:
    return len(list(frameworks.each_launcher(command.calls)))


def _variable_from_lwsboot(launch: Launch) -> str:
    """Returns a variable that the script reads, and that is there only if lwsboot comes first."""
    scripts = "\n".join(sorted(launch.parsed_command.scripts))
    if match := _LWSBOOT_VARIABLE.search(scripts):
        return match[0]
    written_out = "\n".join(launch.pod.env.values()) + "\n" + scripts
    names: list[str] = _VARIABLE.findall(scripts)
    for name in names:
        is_added = name in launch.env and name not in launch.pod.env
        if is_added and not re.search(rf"\b{name}=", written_out):
            return name
    return ""


def _why_not_in_front_of(call: Call, launch: Launch) -> str:
    assert call.place
    if call.repeated:
        return f"{launch.group.me.host} may call {call.program} several times, or not at all"
    if changes_env(call):
        return f"a wrapper changes the variables that {call.program} gets"
    for name, value in call.assigned.items():
        if _IDENTITY_VARIABLE.fullmatch(name) and value != launch.pod.env.get(name):
            return f"it changes ${name}, which lwsboot reads"
    calls_from_there = [other for other in launch.parsed_command.calls if other.location == call.location]
    if len(calls_from_there) > 1:
        return f"the line that calls {call.program} calls other programs too"
    return ""


def _start_of(container: Container, env: Mapping[str, str], call: Call) -> SourcePosition | None:
    """Returns where lwsboot would go for this call, or None if the call isn't written out in the file.

    That is before any wrappers, as in a command that is no script. Only `exec` must stay in front.
    """
    assert call.place
    has_exec = call.words[0] == "exec"
    word_index = 0
    if has_exec:
        word_index = 1
    if call.words[word_index].startswith("-"):
        return None
    if has_exec and call.place.offsets[0] == call.place.offsets[1]:  # One expansion has given both words.
        return None
    position = source_positions.of_word(container, env, call, word_index)
    # `time $CMD` has lost its first word at this point, and a reference may bring more than the launcher.
    if position and position.text.value(container).startswith("$(", position.offset):
        return None
    return position
