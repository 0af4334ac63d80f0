"""What each pod of a job runs, and where its words stand in the file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lwsboot.core import frameworks
from lwsboot.core.command import calls
from lwsboot.core.model.command import Call, LauncherCall, ParsedCommand
from lwsboot.core.model.launch import Launch
from lwsboot.tools.inject import findings, source_positions
from lwsboot.tools.inject.findings import WorkloadKey
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import normal_form
from lwsboot.tools.inject.source_positions import SourcePosition
from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan import invocation
from lwsboot.tools.plan.container import Container
from lwsboot.tools.plan.container_planner import PodPlan
from lwsboot.tools.plan.workload_plan import plan_workload

_READ_NO_VARIABLES = ("echo", "printf", "set", "cd", "[", "test", "true", ":")


@dataclass
class ContainerCommand:
    """The command of one container in one pod, which calls `lwsboot run`."""

    container: Container
    pod: FakePod
    launch: Launch  # Its `parsed_command` is only what lwsboot is given to run.

    @cached_property
    def env(self) -> dict[str, str]:
        """The variables that the kubelet gives the container."""
        return self.container.view(self.pod).env()

    @cached_property
    def parsed_command(self) -> ParsedCommand:
        """The container's whole command, in which lwsboot is one call."""
        words = invocation.expanded(self.container.node, self.env)
        return calls.read(words, self.container.script_context(self.pod, self.env))

    @cached_property
    def lwsboot_call(self) -> Call | None:
        """The call of lwsboot, if the pod is sure to make exactly one, and that has a `--`."""
        lwsboot_calls = [call for call in self.parsed_command.calls if containers.lwsboot_among([call])]
        if len(lwsboot_calls) != 1:
            return None
        call = lwsboot_calls[0]
        if call.repeated or "--" not in call.arguments:
            return None
        return call

    @property
    def dashes_at(self) -> int:
        """The index of the `--` at which lwsboot's own arguments end."""
        assert self.lwsboot_call
        return self.lwsboot_call.words.index("--", self.lwsboot_call.arguments_at)

    def launchers(self) -> Iterator[LauncherCall]:
        """Yields the launchers that lwsboot sets up. One that it runs directly has lwsboot's own words in front."""
        lwsboot = self.lwsboot_call
        if not lwsboot or self.parsed_command.problem or self.launch.parsed_command.problem:
            return
        prefix_length = self.dashes_at + 1
        for name, call in frameworks.last_of_each(self.launch.job_calls).items():
            if call.in_script:
                if not lwsboot.in_script and not call.repeated:
                    yield LauncherCall(name, call)
            elif prefix_length + len(call.words) == len(lwsboot.words):
                with_prefix = lwsboot._replace(
                    program=call.program,
                    start=prefix_length + call.start,
                    arguments_at=prefix_length + call.arguments_at,
                )
                yield LauncherCall(name, with_prefix)

    @cached_property
    def program_envs(self) -> list[dict[str, str]]:
        """The env of each program that the pod runs and that may read one, without lwsboot's own variables."""
        envs = []
        for call in self.parsed_command.calls:
            if call is not self.lwsboot_call and call.program not in _READ_NO_VARIABLES:
                envs.append({**self.env, **call.assigned})
        for call in self.launch.parsed_command.calls:
            if call.program not in _READ_NO_VARIABLES:
                envs.append({**self.launch.environment(), **call.assigned})
        return [_without_lwsboot_variables(env) for env in envs]

    def position_of(self, call: Call, word_index: int) -> SourcePosition | None:
        """Returns where a word of the call stands in the file, or None if it isn't written out there."""
        if call.place:
            return source_positions.of_word(self.container, self.env, call, word_index)
        is_the_whole_command = len(call.words) == len(containers.argv(self.container.node))
        if not is_the_whole_command:
            return None
        if text := source_positions.of_argument(self.container, word_index):
            return SourcePosition(text)
        return None


def _without_lwsboot_variables(env: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not name.startswith("LWSBOOT_")}


@dataclass
class JobCommands:
    """The commands of all pods of one workload, as they are between two steps."""

    workload: Workload
    commands: list[ContainerCommand]
    finding_codes: set[str]
    freed: set[str] = field(default_factory=set)  # The text that earlier steps removed referred to these variables.
    about_to_free: set[str] = field(default_factory=set)  # These join `freed` if the current step is kept.

    @cached_property
    def by_container(self) -> dict[Container, list[ContainerCommand]]:
        """The commands of each container, one for each of its pods."""
        by_container: dict[Container, list[ContainerCommand]] = {}
        for command in self.commands:
            by_container.setdefault(command.container, []).append(command)
        return by_container

    @cached_property
    def _normal_forms(self) -> list[tuple[str, object]]:
        return [(command.pod.name, normal_form.of(command.launch)) for command in self.commands]

    def means_the_same_as(self, before: "JobCommands") -> bool:
        """Returns whether each pod's final command means what it did, with no new finding and no less certainty."""
        pairs = zip(self.commands, before.commands, strict=False)
        is_as_clear = all(new.lwsboot_call or not old.lwsboot_call for new, old in pairs)
        return self._normal_forms == before._normal_forms and self.finding_codes <= before.finding_codes and is_as_clear

    def keeps_variables_of(self, before: "JobCommands") -> bool:
        """Returns whether every program still gets each variable that it got, with the same value."""
        for new, old in zip(self.commands, before.commands, strict=True):
            if len(new.program_envs) != len(old.program_envs):
                return False
            for new_env, old_env in zip(new.program_envs, old.program_envs, strict=True):
                if not old_env.items() <= new_env.items():
                    return False
        return True


Step = Callable[[ManifestEditor, JobCommands], list[str]]  # It edits the drafts, and says in words what it has removed.


def read_jobs(editor: ManifestEditor, only: Sequence[str]) -> dict[WorkloadKey, JobCommands]:
    """Returns the workloads in which lwsboot runs something, and for which it can plan every such pod."""
    named_workloads = {name.partition("/")[0] for name in only}
    jobs = {}
    for workload in editor.workloads:
        if only and workload.source.name not in named_workloads:
            continue
        pod_plans: list[PodPlan] = []
        planned = plan_workload(workload, editor.admitted.related, pod_plans.append)
        run_plans = [plan for plan in pod_plans if plan.container.mode == "run"]
        commands = [ContainerCommand(container, pod, launch) for pod, container, launch in run_plans if launch]
        if commands and len(commands) == len(run_plans):
            key = findings.key_of(workload)
            messages_by_code = findings.rule_messages([planned]).get(key, {})
            jobs[key] = JobCommands(workload, commands, set(messages_by_code))
    return jobs
