"""Plans only those pods of a workload that can differ from their neighbours, and infers the results of the others.

Within a group, a range of pods is inferred from its first two and its last. That needs three things:

1. All that the controller gives those pods counts up evenly.
2. So do the three plans, and they have the same notes.
3. In every pod of the range, each test in the script has the same result, and each calculation counts up evenly.

Otherwise the range is halved. If neither the script nor a framework looks at what sets the groups apart, the second
group is inferred from the first, and the others are skipped.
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


class _Result(NamedTuple):
    """What is kept of a container in an inferred pod."""

    row: OverviewRow
    position: PodPosition | None


class _Summary(NamedTuple):
    """All of a container's plan that must count up evenly."""

    result: _Result
    others: tuple[object, ...]


class _RegularRange(NamedTuple):
    """A range of the first group whose pods were inferred. The same range of another group counts up as it does."""

    length: int
    shared: list[object]  # This is `_what_groups_share` of its first pod, for each container.
    summaries: list[tuple[_Summary, _Summary]]  # These are of its first two pods, for each container.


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
        self._regular_ranges: dict[int, _RegularRange] = {}  # The key is the index of the first pod.
        self._is_in_first_group = True
        # Later groups are compared with the second one. This has what its planned pods show, by their index.
        self._second_group: dict[int, object] = {}
        self._is_in_second_group = False

    def plan(self, workload: Workload) -> None:
        """Plans or infers every pod of the workload."""
        ranks = workload.ranks
        group_count = ranks.group_count()
        for number in range(group_count):
            self._is_in_first_group = number == 0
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
        elif inferred := self._infer_from_first_group(pods, index):
            self._plan_pod(pods[0], index)
            for pod, results in zip(pods[1:], inferred, strict=True):
                self._add_inferred(pod, results)
        elif summaries := self._summaries_if_regular(pods):
            if self._is_in_first_group:
                shared = [_what_groups_share(outcome) for outcome in self._derive(pods[0])]
                self._regular_ranges[index] = _RegularRange(len(pods), shared, summaries)
            self._plan_pod(pods[0], index)
            self._plan_pod(pods[1], index + 1)
            for steps in range(2, len(pods) - 1):
                self._add_inferred(pods[steps], [_infer(first, first, second, steps) for first, second in summaries])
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

    def _add_inferred(self, pod: FakePod, results: Sequence[_Result]) -> None:
        for planner, result in zip(self._planners_of(pod), results, strict=True):
            planner.record_like_the_last(result.position)
            if self._overview:
                self._overview.add_to_the_last_group(result.row)

    def _infer_from_first_group(self, pods: Sequence[FakePod], index: int) -> list[list[_Result]] | None:
        """Returns the results of all pods but the first, if that one is like its counterpart in the first group."""
        known = self._regular_ranges.get(index)
        if self._is_in_first_group or not known or known.length != len(pods):
            return None
        outcomes = self._derive(pods[0])
        if [_what_groups_share(outcome) for outcome in outcomes] != known.shared:
            return None
        by_container = []
        for planner, outcome, (first, second) in zip(
            self._planners_of(pods[0]), outcomes, known.summaries, strict=True
        ):
            start = _summary(planner, outcome)
            if not start:
                return None
            try:
                by_container.append([_infer(start, first, second, steps) for steps in range(1, len(pods))])
            except series.IrregularError:  # The groups' names are hashes.
                return None
        return [list(results) for results in zip(*by_container, strict=True)]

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
        frozenset(enumerate(read.trace for read in outcome.script_reads)),
    )
    exports = {name: fact.value for name, fact in launch.env.items() if name != VARIABLE}
    script_values = tuple(read.values for read in outcome.script_reads)
    row = overview.row_of(PodPlan(outcome.pod, planner.container, launch))
    return _Summary(_Result(row, planner.position_of(outcome)), (constants, exports, launch.added, script_values))


def _infer(start: _Summary, first: _Summary, second: _Summary, steps: int) -> _Result:
    return series.extend_like(start.result, first.result, second.result, steps)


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
        inspected += [read.trace, [step.arguments_with(read.values) for step in read.trace.steps]]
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
