"""Plans only those pods of a workload that can differ from their neighbours, and infers the results of the others.

Within a group, a range of pods is inferred from its first two and its last. That needs three things:

1. All that the controller gives those pods counts up evenly.
2. So do the three plans, and they have the same notes.
3. In every pod of the range, each test in the script has the same result, and each calculation counts up evenly.

Otherwise the range is halved. Groups are skipped if neither the script nor a framework looks at what sets them apart.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from lwsboot.core.model.launch import Launch
from lwsboot.core.model.saved_state import VARIABLE
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan import overview, series
from lwsboot.tools.plan.container import PodPosition
from lwsboot.tools.plan.container_planner import ContainerPlanner, Outcome, PodPlan, note_sorts
from lwsboot.tools.plan.overview import Overview, OverviewRow

_MOST_PODS_IN_A_RANGE = 1024  # This bounds the memory.
_FIRST_GROUPS = 2  # These are always planned, since the lint compares their pods and the overview shows them.


class _Summary(NamedTuple):
    """All of a container's plan that must count up evenly. The first two fields are what an inferred pod gets."""

    row: OverviewRow
    position: PodPosition | None
    others: tuple[object, ...]


class Sampler:
    """Gives a workload's pods to their planners. `on_pod` gets only the plans of those that aren't inferred."""

    def __init__(
        self,
        planners: Mapping[str, Sequence[ContainerPlanner]],
        on_pod: Callable[[PodPlan], object],
        summary: Overview | None = None,
    ) -> None:
        self._planners = planners  # The key is a template's title.
        self._on_pod = on_pod
        self._overview = summary
        self._outcomes: dict[str, list[Outcome]] = {}  # These are of the pods that were planned ahead of their turn.
        # Later groups are compared with the second one. This has what its planned pods show, by their index.
        self._second_group: dict[int, object] = {}
        self._is_in_second_group = False

    def plan(self, workload: Workload) -> None:
        """Plans or infers every pod of the workload."""
        ranks = workload.ranks
        group_count = ranks.group_count()
        for number in range(group_count):
            self._is_in_second_group = number == _FIRST_GROUPS - 1 and group_count > _FIRST_GROUPS + 1
            self._plan_group(ranks.pods_of_group(number))
            if self._is_in_second_group and self._is_like_the_second_group(ranks.pods_of_group(group_count - 1)):
                if self._overview:
                    self._overview.add_groups_like_the_last(group_count - _FIRST_GROUPS)
                return

    def _plan_group(self, pods: Iterable[FakePod]) -> None:
        index = 0
        for _, similar_pods in groupby(pods, lambda pod: (pod.template.title, pod.group)):
            while batch := list(islice(similar_pods, _MOST_PODS_IN_A_RANGE)):
                self._plan_pod(batch[0], index)  # It may be a leader, which is like no other pod.
                self._plan_range(batch[1:], index + 1)
                index += len(batch)

    def _plan_range(self, pods: Sequence[FakePod], index: int) -> None:
        """`index` is the place of the first of these pods in its group."""
        if len(pods) <= 3:
            for offset, pod in enumerate(pods):
                self._plan_pod(pod, index + offset)
        elif summaries := self._summaries_if_regular(pods):
            self._plan_pod(pods[0], index)
            self._plan_pod(pods[1], index + 1)
            for steps in range(2, len(pods) - 1):
                self._infer_pod(pods[steps], summaries, steps)
            self._plan_pod(pods[-1], index + len(pods) - 1)
        else:
            half = len(pods) // 2
            self._plan_range(pods[:half], index)
            self._plan_range(pods[half:], index + half)

    def _planners_of(self, pod: FakePod) -> Sequence[ContainerPlanner]:
        return self._planners.get(pod.template.title, ())

    def _derive(self, pod: FakePod) -> list[Outcome]:
        if pod.name not in self._outcomes:
            self._outcomes[pod.name] = [planner.derive(pod) for planner in self._planners_of(pod)]
        return self._outcomes[pod.name]

    def _plan_pod(self, pod: FakePod, index: int) -> None:
        outcomes = self._derive(pod)
        del self._outcomes[pod.name]
        if self._is_in_second_group:
            self._second_group[index] = [_what_groups_share(outcome) for outcome in outcomes]
        for planner, outcome in zip(self._planners_of(pod), outcomes, strict=True):
            pod_plan = planner.record(outcome)
            self._on_pod(pod_plan)
            if self._overview:
                self._overview.add(pod_plan)

    def _infer_pod(self, pod: FakePod, summaries: Sequence[tuple[_Summary, _Summary]], steps: int) -> None:
        for planner, (first, second) in zip(self._planners_of(pod), summaries, strict=True):
            planner.record_like_the_last(series.extend(first.position, second.position, steps))
            if self._overview:
                self._overview.add_to_the_last_group(series.extend(first.row, second.row, steps))

    def _summaries_if_regular(self, pods: Sequence[FakePod]) -> list[tuple[_Summary, _Summary]] | None:
        """Returns each container's summaries in the first two pods, if all other pods can be inferred from them."""
        distance = len(pods) - 1
        # The last pod is the likeliest to be irregular, so it comes first.
        if not all(series.is_regular(pods[0], pods[1], steps, pods[steps]) for steps in range(distance, 1, -1)):
            return None
        summaries = []
        outcomes = (self._derive(pods[0]), self._derive(pods[1]), self._derive(pods[-1]))
        for planner, first, second, last in zip(self._planners_of(pods[0]), *outcomes, strict=True):
            first_summary, second_summary, last_summary = (_summary(planner, each) for each in (first, second, last))
            if not (first_summary and second_summary and last_summary):
                return None
            if not series.is_regular(first_summary, second_summary, distance, last_summary):
                return None
            if not _scripts_are_regular(first, second, distance):
                return None
            summaries.append((first_summary, second_summary))
        return summaries

    def _is_like_the_second_group(self, pods: Iterable[FakePod]) -> bool:
        for index, pod in enumerate(pods):
            if index in self._second_group:
                outcomes = [planner.derive(pod) for planner in self._planners_of(pod)]
                if [_what_groups_share(outcome) for outcome in outcomes] != self._second_group[index]:
                    return False
        return True


def _summary(planner: ContainerPlanner, outcome: Outcome) -> _Summary | None:
    """Returns None for a plan from which nothing can be inferred."""
    launch = outcome.launch
    if not launch or not all(read.trace for read in outcome.script_reads):
        return None
    # As sets, these must be equal, and can't count up.
    constants = (
        note_sorts(launch),
        frozenset([launch.group.leader, launch.headless, launch.group.rank == 0]),
        frozenset(enumerate(id(read.trace) for read in outcome.script_reads)),
    )
    exports = {name: fact.value for name, fact in launch.env.items() if name != VARIABLE}
    script_values = tuple(read.values for read in outcome.script_reads)
    row = overview.row_of(PodPlan(outcome.pod, planner.container, launch))
    return _Summary(row, planner.position_of(outcome), (constants, exports, launch.added, script_values))


def _scripts_are_regular(first: Outcome, second: Outcome, distance: int) -> bool:
    """Repeats the steps of each script for the pods between `second` and the one that is `distance` after `first`."""
    for first_read, second_read in zip(first.script_reads, second.script_reads, strict=True):
        assert first_read.trace
        if not first_read.trace.steps:
            continue
        for steps in range(2, distance):
            values = series.extend(first_read.values, second_read.values, steps)
            if first_read.trace.repeat(values) != values:
                return False
    return True


def _what_groups_share(outcome: Outcome) -> object:
    """Returns a value that is equal for the same pod of two groups, unless something has looked at what differs."""
    inspected: list[object] = []
    for read in outcome.script_reads:
        if not read.trace:
            return object()  # It equals nothing, since the script may have looked at anything.
        inspected += [id(read.trace), [step.arguments_with(read.values) for step in read.trace.steps]]
    if outcome.launch:
        inspected += [note_sorts(outcome.launch), _settings_without_group_name(outcome.launch, outcome.pod.group)]
    elif outcome.error:
        inspected.append(outcome.error.cause.replace(outcome.pod.group, ""))
    return inspected


def _settings_without_group_name(launch: Launch, group_name: str) -> str:
    """Returns all settings of the user's that lwsboot has read, as text."""
    settings: list[object] = [launch.options.settings]
    for config in launch.framework_configs:
        settings += [config.given, config.checked_settings, config.port]
    return repr(settings).replace(group_name, "")
