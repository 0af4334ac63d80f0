"""Where in a script lwsboot goes: in front of the job's call, if that is safe."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from lwsboot.core import frameworks
from lwsboot.core.command.scripts import changes_env
from lwsboot.core.frameworks.added_flags import MENTIONS_RAY
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import Launch
from lwsboot.tools.inject import earlier_steps, source_positions
from lwsboot.tools.inject.config_maps import ConfigMaps
from lwsboot.tools.inject.source_positions import SourcePosition
from lwsboot.tools.plan.container import Container

_ALONE = "it has launchers for ranks that a group of one lacks"
_VARIABLE = re.compile(r"\$[{(]*([A-Z][A-Z0-9_]*)")
_IDENTITY = re.compile(r"LWS_(LEADER_ADDRESS|GROUP_SIZE|WORKER_INDEX)|JOB_COMPLETION_INDEX")
_NEW_PATH = re.compile(r"(?<!\w)PATH=(?![^\s;]*\$\{?PATH)")
_OF_THE_GROUP = ("node count", "rank", "data-parallel rank")


@dataclass
class Placement:
    """For one container, gathered from each of its pods."""

    container: Container
    options: dict[SourcePosition, tuple[str, ...]] = field(
        default_factory=dict
    )  # For lwsboot, at each place where it goes.
    passed: set[SourcePosition] = field(default_factory=set)  # Launchers that some pod must pass without it.
    obstacle: str = ""
    has_unknown_ranks: bool = False  # So lwsboot, which will see them, may find that they aren't the group's.
    replaces_path: bool = False
    earlier_step: str = ""  # One that some pod runs before the launcher, and that may wait for a peer.

    @property
    def is_inside(self) -> bool:
        """Whether lwsboot goes into the script, and not in front of the whole."""
        return bool(self.options) and not self.obstacle

    def add(self, launch: Launch | None) -> None:
        if not self.obstacle:
            self.obstacle = self._place(launch) if launch else "lwsboot can't plan it"

    def _place(self, launch: Launch) -> str:
        reading = launch.parsed_command
        if reading.problem:
            return f"it {reading.problem}"
        if name := _needs_from_lwsboot(launch):
            return f"it reads ${name}, which lwsboot sets"
        self.replaces_path |= any(_NEW_PATH.search(script) for script in _scripts(launch))
        found = launch.own_job_calls
        if not found:
            return f"{launch.group.me.host} calls no launcher that lwsboot knows"
        *earlier, (name, call) = found
        if name not in frameworks.launchers(reading.calls):
            return f"lwsboot doesn't set {call.program} up"
        if script := may_start_ray(launch):
            return f"{script} may start Ray for {call.program}"
        framework = frameworks.named(name)
        options = framework.inject.options_after.get(earlier[0][0]) if len({each for each, _ in earlier}) == 1 else None
        if earlier and options is None:
            return f"{launch.group.me.host} may call several launchers, or one several times"
        if obstacle := _why_not_at(call, launch) or framework.inject.why_not_in_place(call):
            return obstacle
        spot = _start_of(self.container, launch.pod.env, call)
        if spot is None:
            return f"{call.program} isn't written out in it"
        if self.options.setdefault(spot, options or ()) != (options or ()):
            return f"only some pods start {earlier[0][0] if earlier else 'Ray'} before {call.program}"
        self.passed.update(filter(None, (_start_of(self.container, launch.pod.env, each) for _, each in earlier)))
        self.earlier_step = self.earlier_step or earlier_steps.before_call(reading.calls, call, launch.group)
        claims = (
            claim
            for wiring in launch.framework_configs
            for claim in wiring.checked_settings
            if claim.subject in _OF_THE_GROUP
        )
        self.has_unknown_ranks |= not all(claim.is_known for claim in claims)
        own = len(list(frameworks.each_launcher(reading.calls, with_look_alikes=True)))
        return "" if launch.group.size > 1 or own == _launchers_for_any_pod(self.container) else _ALONE


def may_start_ray(launch: Launch) -> str:
    """Returns a program that runs before a server without flags for its peers, and that may start Ray out of sight.

    lwsboot would give that server flags for several nodes, or a Ray of its own. Both are wrong if Ray runs already.
    """
    own = launch.own_job_calls
    if launch.group.size == 1 or len(own) != 1 or launch.options.ray == "running":
        return ""
    name, server = own[0]
    lacks_flags = any(wiring.missing_flags for wiring in launch.framework_configs if wiring.framework == name)
    may_use_ray = lacks_flags or launch.rejoining == "at any time"
    if "ray" not in frameworks.named(name).inject.options_after or not may_use_ray:
        return ""
    for call in takewhile(lambda each: each.location != server.location, launch.parsed_command.calls):
        is_a_script = call.may_be_a_shell_script and call.program not in (".", "source")
        if is_a_script or any(MENTIONS_RAY.search(word) for word in call.words if call.interpreter):
            return call.program
    return server.unread


def _launchers_for_any_pod(container: Container) -> int:
    return len(list(frameworks.each_launcher(container.parsed_command.calls, with_look_alikes=True)))


def _scripts(launch: Launch) -> set[str]:
    return {call.place.script for call in launch.parsed_command.calls if call.place}


def _needs_from_lwsboot(launch: Launch) -> str:
    """A variable that the script reads, and that is there only if lwsboot comes first."""
    scripts = "\n".join(sorted(_scripts(launch)))
    written_out = "\n".join(launch.pod.env.values()) + "\n" + scripts
    if "LWSBOOT_" in scripts:
        return next(iter(re.findall(r"LWSBOOT_\w*", scripts)), "")
    names = (name for name in _VARIABLE.findall(scripts) if name in launch.env and name not in launch.pod.env)
    return next((name for name in names if not re.search(rf"\b{name}=", written_out)), "")


def _why_not_at(call: Call, launch: Launch) -> str:
    assert call.place
    if call.repeated:
        return f"{launch.group.me.host} may call {call.program} several times, or not at all"
    if changes_env(call):
        return f"a wrapper changes the variables that {call.program} gets"
    for name, value in call.assigned.items():
        if _IDENTITY.fullmatch(name) and value != launch.pod.env.get(name):
            return f"it changes ${name}, which lwsboot reads"
    places = [each.place for each in launch.parsed_command.calls if each.place]
    if sum((script, offsets[0]) == (call.place.script, call.place.offsets[0]) for script, _, offsets in places) > 1:
        return f"the line that calls {call.program} calls other programs too"
    return ""


def _start_of(container: Container, env: Mapping[str, str], call: Call) -> SourcePosition | None:
    """Before any wrappers, as in a command that is no script. Only `exec` must stay in front."""
    assert call.place
    word, offsets = int(call.words[0] == "exec"), call.place.offsets
    if call.words[word].startswith("-") or (word and offsets[0] == offsets[1]):
        return None
    spot = source_positions.spot_of(container, env, call, word)
    # `time $CMD` has lost its first word by now, and a reference may bring more than the launcher.
    is_indirect = spot and spot.text.value(container).startswith("$(", spot.offset)
    return None if is_indirect else spot


def settle(placements: Sequence[Placement], config_maps: ConfigMaps, is_on_path: Callable[[Container], bool]) -> None:
    """Among the containers of one workload, which may share a file. `is_on_path` says how lwsboot is found."""
    passed = {spot for each in placements for spot in each.passed if spot.text.path}
    for each in placements:
        if not each.obstacle and each.options.keys() & (each.passed | passed):
            each.obstacle = "some pods go on to another launcher after the one that others end with"
        elif not each.obstacle and each.replaces_path and is_on_path(each.container):
            each.obstacle = "it replaces the PATH on which lwsboot is"
    while True:
        inside = [each for each in placements if not each.obstacle]
        job = [each.container for each in inside]
        for each in inside:
            paths = {spot.text.path for spot in each.options if spot.text.path}
            reasons = (config_maps.why_fixed(each.container, path, job) for path in sorted(paths))
            each.obstacle = next(filter(None, reasons), "")
        if not any(each.obstacle for each in inside):
            return
