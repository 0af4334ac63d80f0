"""Plans one container in each of its pods, and keeps what the lint and `inject` need of the results."""

from collections import defaultdict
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
from lwsboot.tools.plan.simulator import StartSimulator

_JOBS_COMPARED = 2  # A second job shows which values are written out for the first. Further ones only repeat it.
_MAX_FAILURES = 100  # The cost of each failure may grow with the size of the group.


class PodPlan(NamedTuple):
    """The plan of one container in one pod."""

    pod: FakePod
    container: Container
    launch: Launch | None  # It is None where lwsboot would fail.


class ContainerPlanner:
    """The planner of one container. Call `plan` for each of its pods, and then `result`."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self.simulator = StartSimulator(container)
        self._failure_count = 0
        self._last_fingerprint: Fingerprint | None = None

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
        if self._failure_count >= _MAX_FAILURES:
            return PodPlan(pod, self.container, None)
        try:
            launch = self._derive(pod)
        except FieldError:
            raise
        except Error as error:
            self._first_failure = self._first_failure or PlanFailure(pod, error)
            self._failure_count += 1
            return PodPlan(pod, self.container, None)
        self._record(pod, launch)
        return PodPlan(pod, self.container, launch)

    def result(self) -> PlannedContainer:
        """Returns the container with what the pods that were given to `plan` have shown."""
        container = self.container
        return PlannedContainer(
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

    def _derive(self, pod: FakePod) -> Launch:
        env = self.container.view(pod).env()
        arguments = self.simulator.arguments(pod, env, as_written=bool(self.container.mode), scope=self.implied_scope)
        self._options = self._options or arguments.options
        return self.simulator.launch(pod, arguments)

    def _record(self, pod: FakePod, launch: Launch) -> None:
        group = launch.group
        self._samples.setdefault((group.rank == 0, launch.headless), (pod, launch))
        for note in launch.notes:
            self._notes.setdefault(_sort_of(note), note)
        is_compared = group.leader in self._jobs or len(self._jobs) < _JOBS_COMPARED
        if is_compared and group.size > 1 and self.container.meets_peers:
            position = self._position(pod, launch)
            self._jobs[group.leader].append(position)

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
            extra_values["image"] = self.container.node["image"].text()
        current = fingerprint.of(launch, extra_values)
        if self._last_fingerprint is None or self._last_fingerprint != current:
            self._last_fingerprint = current
        return self._last_fingerprint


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
