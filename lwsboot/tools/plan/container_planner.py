"""Plans one container in each of its pods, and keeps what the lint and `inject` need of the results."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.core.model.fingerprint import Fingerprint
from lwsboot.core.model.framework_config import CheckedSetting, DataParallelRange
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.roll_call import fingerprint
from lwsboot.core.roll_call.comparison import Participant
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.container import Container, PlanFailure, PlannedContainer, PodPosition
from lwsboot.tools.plan.scope_inference import infer_scope
from lwsboot.tools.plan.shared_scripts import SharedRead
from lwsboot.tools.plan.simulator import StartSimulator

_JOBS_COMPARED = 2  # A second job shows which values are written out for the first. Further ones only repeat it.
_MAX_FAILURES = 100  # The cost of each failure may grow with the size of the group.


class PodPlan(NamedTuple):
    """The plan of one container in one pod."""

    pod: FakePod
    container: Container
    launch: Launch | None  # It is None where lwsboot would fail.


@dataclass
class Outcome:
    """What has come of simulating the start of one container in one pod."""

    pod: FakePod
    launch: Launch | None = None
    error: Error | None = None
    script_reads: Sequence[SharedRead] = ()
    position: PodPosition | None = None  # `position_of` keeps its result here.


class ContainerPlanner:
    """The planner of one container. Call `plan` for each of its pods, and then `result`."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self.simulator = StartSimulator(container)
        self._failure_count = 0
        self._last_fingerprint: Fingerprint | None = None
        self._last_job: list[PodPosition] | None = None  # It is None if the last pod's job isn't compared.

        # These go into the result.
        self._samples: dict[tuple[bool, bool], tuple[FakePod, Launch]] = {}  # The key is (is leader, is headless).
        self._options: Options | None = None
        self._notes: dict[str, Note] = {}
        self._first_failure: PlanFailure | None = None
        self._jobs: dict[Member, list[PodPosition]] = defaultdict(list)

    @cached_property
    def implied_scope(self) -> str | None:
        """The scope that the command was written for, if the container has no lwsboot and the group doesn't fit."""
        return infer_scope(self.simulator)

    def plan(self, pod: FakePod) -> PodPlan:
        """Returns the container's plan in this pod. Raises FieldError if a field of the manifest is invalid."""
        return self.record(self.derive(pod))

    def derive(self, pod: FakePod) -> Outcome:
        """Does the first half of `plan`, which adds nothing to the result. Pods may be given in any order."""
        if self._failure_count >= _MAX_FAILURES:
            return Outcome(pod)
        scope = self.implied_scope
        reads: list[SharedRead] = []
        with self.container.script_reader.noting_reads_in(reads):
            try:
                return Outcome(pod, launch=self._launch(pod, scope), script_reads=reads)
            except FieldError:
                raise
            except Error as error:
                return Outcome(pod, error=error, script_reads=reads)

    def record(self, outcome: Outcome) -> PodPlan:
        """Does the second half of `plan`. Pods must be given in their order."""
        if outcome.launch:
            self._record_launch(outcome, outcome.launch)
        elif outcome.error:
            self._first_failure = self._first_failure or PlanFailure(outcome.pod, outcome.error)
            self._failure_count += 1
        return PodPlan(outcome.pod, self.container, outcome.launch)

    def record_like_the_last(self, position: PodPosition | None) -> None:
        """Adds a pod of the same job as the last one, which differs from that only in its position."""
        if position and self._last_job is not None:
            self._last_job.append(position)

    def position_of(self, outcome: Outcome) -> PodPosition | None:
        """Returns the pod's place in its job, or None if it has no peers."""
        launch = outcome.launch
        if not outcome.position and launch and launch.group.size > 1 and self.container.meets_peers:
            outcome.position = self._position(outcome.pod, launch)
        return outcome.position

    def result(self) -> PlannedContainer:
        """Returns the container with what the pods that were given to `plan` have shown."""
        container = self.container
        planned = PlannedContainer(
            container.workload,
            container.template,
            container.node,
            container.related,
            samples=tuple(self._samples.values()),
            options=self._options,
            notes=dict(self._notes),
            failure=self._first_failure,
            lacks_role=self.simulator.unreadable_owner,
            jobs=dict(self._jobs),
        )
        vars(planned).update(vars(container))  # So its cached properties aren't worked out again.
        return planned

    def _launch(self, pod: FakePod, scope: str | None) -> Launch:
        env = self.container.view(pod).env()
        arguments = self.simulator.arguments(pod, env, as_written=bool(self.container.mode), scope=scope)
        self._options = self._options or arguments.options
        return self.simulator.launch(pod, arguments)

    def _record_launch(self, outcome: Outcome, launch: Launch) -> None:
        group = launch.group
        self._samples.setdefault((group.rank == 0, launch.headless), (outcome.pod, launch))
        for note in launch.notes:
            self._notes.setdefault(_sort_of(note), note)
        is_compared = group.leader in self._jobs or len(self._jobs) < _JOBS_COMPARED
        self._last_job = None
        if is_compared and (position := self.position_of(outcome)):
            self._last_job = self._jobs[group.leader]
            self._last_job.append(position)

    def _position(self, pod: FakePod, launch: Launch) -> PodPosition:
        group = launch.group
        return PodPosition(
            participant=Participant(pod.name, group.rank, group.me.name, self._fingerprint(launch)),
            checked_settings=_checked_settings(launch),
            branch=_lines_of_launcher_calls(launch),
            data_parallel_range=_data_parallel_range(launch),
            skips_launcher=_skips_launcher(launch),
        )

    def _fingerprint(self, launch: Launch) -> Fingerprint:
        """Returns the pod's fingerprint. Consecutive pods with equal ones share one object, to save memory."""
        extra_values = {}
        if self.container.mode not in ("init", "sidecar"):  # In those modes, the workload has another image.
            extra_values["image"] = self.container.node["image"].text().removesuffix(":latest")
        current = fingerprint.of(launch, extra_values)
        if self._last_fingerprint is None or self._last_fingerprint != current:
            self._last_fingerprint = current
        return self._last_fingerprint


def note_sorts(launch: Launch) -> frozenset[str]:
    """Returns a value that is equal for two launches whose notes only repeat each other."""
    return frozenset(map(_sort_of, launch.notes))


def _sort_of(note: Note) -> str:
    """Returns a key that is the same for notes which only repeat each other."""
    if note.event == "unknown-option":
        return note.message
    return note.event + note.subject


def _checked_settings(launch: Launch) -> tuple[CheckedSetting, ...]:
    settings: list[CheckedSetting] = []
    for config in launch.framework_configs:
        settings += config.checked_settings
    return tuple(settings)


def _lines_of_launcher_calls(launch: Launch) -> tuple[int, ...]:
    """Returns the line of its script on which each launcher is called, counted from 0."""
    lines = []
    for config in launch.framework_configs:
        if config.call and config.call.place:
            script, _, offsets = config.call.place
            lines.append(script.count("\n", 0, offsets[0]))
    return tuple(lines)


def _data_parallel_range(launch: Launch) -> DataParallelRange | None:
    for config in launch.framework_configs:
        if config.data_parallel_range:
            return config.data_parallel_range
    return None


def _skips_launcher(launch: Launch) -> bool:
    """Returns whether the script calls its launchers only in other pods."""
    configs = launch.framework_configs
    return bool(configs) and all(config.call and config.call.is_elsewhere for config in configs)
