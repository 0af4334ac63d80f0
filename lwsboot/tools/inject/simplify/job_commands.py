"""What each pod of a job runs, and where its words stand in the file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lwsboot.core import frameworks
from lwsboot.core.command import calls
from lwsboot.core.model.command import Call, ParsedCommand
from lwsboot.core.model.launch import Launch
from lwsboot.tools.inject import findings, source_positions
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


@dataclass
class ContainerCommand:
    """One container of one pod."""

    container: Container
    pod: FakePod
    launch: Launch

    @cached_property
    def env(self) -> dict[str, str]:
        return self.container.view(self.pod).env()

    @cached_property
    def parsed_command(self) -> ParsedCommand:
        """Of the container's own command, in which lwsboot is one call."""
        words = invocation.expanded(self.container.node, self.env)
        return calls.read(words, self.container.script_context(self.pod, self.env))

    @cached_property
    def lwsboot(self) -> Call | None:
        found = [each for each in self.parsed_command.calls if containers.lwsboot_among([each])]
        return found[0] if len(found) == 1 and not found[0].repeated and "--" in found[0].arguments else None

    @property
    def dashes_at(self) -> int:
        """Where lwsboot's own arguments end."""
        assert self.lwsboot
        return self.lwsboot.words.index("--", self.lwsboot.arguments_at)

    @property
    def every_call(self) -> tuple[Call, ...]:
        """Also those of a script that lwsboot runs."""
        inner = (each for each in self.launch.parsed_command.calls if each.in_script)
        return (*self.parsed_command.calls, *inner)

    def launchers(self) -> Iterator[tuple[str, Call]]:
        """Those that lwsboot sets up. One that it runs directly has lwsboot's own words in front."""
        outer = self.lwsboot
        if not outer or self.parsed_command.problem or self.launch.parsed_command.problem:
            return
        skipped = self.dashes_at + 1
        for name, call in frameworks.last_of_each(self.launch.job_calls).items():
            if call.in_script and not outer.in_script and not call.repeated:
                yield name, call
            elif not call.in_script and len(call.words) + skipped == len(outer.words):
                moved = {"start": call.start + skipped, "arguments_at": call.arguments_at + skipped}
                yield name, outer._replace(program=call.program, **moved)  # type: ignore[arg-type]

    @cached_property
    def variables(self) -> list[dict[str, str]]:
        """Returns the env of each program that the pod runs and that may read one, but for lwsboot's own variables."""
        outer = [call for call in self.parsed_command.calls if call is not self.lwsboot and _may_read_variables(call)]
        inner = [call for call in self.launch.parsed_command.calls if _may_read_variables(call)]
        every = [{**self.env, **call.assigned} for call in outer]
        every += [{**self.launch.environment(), **call.assigned} for call in inner]
        return [{name: value for name, value in env.items() if not name.startswith("LWSBOOT_")} for env in every]

    def spot(self, call: Call, word: int) -> SourcePosition | None:
        if call.place:
            return source_positions.spot_of(self.container, self.env, call, word)
        is_the_whole_command = len(call.words) == len(containers.argv(self.container.node))
        text = source_positions.argument(self.container, word) if is_the_whole_command else None
        return SourcePosition(text) if text else None


def _may_read_variables(call: Call) -> bool:
    return call.program not in ("echo", "printf", "set", "cd", "[", "test", "true", ":")


@dataclass
class JobCommands:
    workload: Workload
    runs: list[ContainerCommand]
    faults: set[str]  # The codes of its findings.
    freed: set[str] = field(default_factory=set)  # Variables that what has been removed referred to.
    about_to_free: set[str] = field(default_factory=set)

    @cached_property
    def containers(self) -> dict[Container, list[ContainerCommand]]:
        found: dict[Container, list[ContainerCommand]] = {}
        for run in self.runs:
            found.setdefault(run.container, []).append(run)
        return found

    @cached_property
    def meanings(self) -> list[tuple[str, object]]:
        return [(run.pod.name, normal_form.of(run.launch)) for run in self.runs]

    def means_as(self, before: "JobCommands") -> bool:
        is_as_clear = all(run.lwsboot or not old.lwsboot for run, old in zip(self.runs, before.runs, strict=False))
        return self.meanings == before.meanings and self.faults <= before.faults and is_as_clear

    def keeps_variables_of(self, before: "JobCommands") -> bool:
        """Whether every program still gets each variable that it got, with the same value."""
        for run, old in zip(self.runs, before.runs, strict=True):
            if len(run.variables) != len(old.variables):
                return False
            if not all(had.items() <= has.items() for had, has in zip(old.variables, run.variables, strict=True)):
                return False
        return True


def survey(editor: ManifestEditor, only: Sequence[str]) -> dict[findings.Key, JobCommands]:
    """The workloads in which lwsboot runs something."""
    jobs, named = {}, {name.partition("/")[0] for name in only}
    for workload in (each for each in editor.workloads if not only or each.source.name in named):
        pods: list[PodPlan] = []
        planned = plan_workload(workload, editor.admitted.related, pods.append)
        ours = [each for each in pods if each.container.mode == "run"]
        runs = [ContainerCommand(container, pod, launch) for pod, container, launch in ours if launch]
        if runs and len(runs) == len(ours):
            key = findings.key_of(workload)
            jobs[key] = JobCommands(workload, runs, set(findings.faults([planned]).get(key, ())))
    return jobs
