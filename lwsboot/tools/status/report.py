"""Builds one report: finds the workloads, lints them, and judges each of their groups."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import counted, some_of
from lwsboot.tools.status import blame, checks, live_lint
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.discovery import NotFoundError, Query, find_workloads
from lwsboot.tools.status.failures import ContainerFailure, last_incident, recent_failures
from lwsboot.tools.status.found_workloads import FoundWorkload, WorkloadKey
from lwsboot.tools.status.group_status import GroupStatus, groups_of
from lwsboot.tools.status.history import GroupHistory, GroupKey, StoredIncidents
from lwsboot.tools.status.live_lint import LiveFinding, LiveLintResult
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.timeline import Timeline, timeline_of
from lwsboot.tools.status.verdict import State, Verdict
from lwsboot.tools.status.watch_history import WatchHistory

_MAX_LINTED_WORKLOADS = 16


class GroupResult(NamedTuple):
    """A group, and what the checks have concluded about it."""

    group: GroupStatus
    state: State
    verdict: Verdict | None
    first_failure: Verdict | None = None  # It is set if one is known, and differs from the verdict.
    history: GroupHistory = GroupHistory()

    @property
    def pods_by_group(self) -> dict[str, list[PodStatus]]:
        """The pods to show, by the name of their group. There are several groups if they fail together."""
        if self.group.workload.pods_are_forbidden:
            return {pod.expected.group: [] for pod in self.group.pods}
        by_group = defaultdict(list)
        for pod in self.group.pods:
            by_group[pod.expected.group].append(pod)
        return by_group

    def rank(self, pod: PodStatus) -> int:
        """Returns the rank that lwsboot gives the pod, or else its position in the controller's order."""
        return self.group.lint.ranks.get(pod.expected.host, pod.expected.rank)

    @property
    def timeline(self) -> Timeline | None:
        """The timeline of the group's start, if the API still shows it."""
        return timeline_of(self.group.pods, self.group.now)


class Report(NamedTuple):
    """All that `status` has found out at one moment."""

    query: Query
    results: Sequence[GroupResult]
    findings: Sequence[LiveFinding]
    not_checked: Sequence[str]
    is_complete: bool  # The state of every workload is known.
    shows_all_incidents: bool = False
    gone_groups: Mapping[GroupKey, GroupHistory] = {}  # With --history: those that have incidents, and no longer exist.

    @property
    def exit_code(self) -> int:
        """The command's exit code: 1 if a group is in trouble, 2 if one is unknown, 3 if one is starting, or else 0."""
        states = {result.state for result in self.results}
        if states & {"stuck", "failing"}:
            return 1
        if not self.is_complete:
            return 2
        if "starting" in states:
            return 3
        return 0


def look(
    cluster: ApiClient, query: Query, patience: float, history: WatchHistory | None = None, all_incidents: bool = False
) -> Report:
    """Reads the cluster once, and returns the report. A watch passes the same `history` to every call."""
    reader = ClusterReader(cluster, query.namespace)
    if history and not history.may_watch:
        reader.note_unchecked("watching pods is forbidden, so the log of one that is soon deleted may be missed")
    stored = StoredIncidents(cluster, query, all_incidents)
    workloads = _find_workloads(reader, query, stored, all_incidents)
    if not workloads:
        _check_permissions(reader, query)
    groups = [group for workload in workloads for group in groups_of(workload, reader)]
    by_urgency = sorted(groups, key=_urgency)  # Reads are limited, so the groups in trouble go first.
    lint_results = _lint(workloads, by_urgency, reader, history or WatchHistory())
    results = {}
    for group in by_urgency:
        group.lint = lint_results.get(group.workload.key, LiveLintResult())
        if result := _judge(group, patience, history):
            results[group.key] = result._replace(history=stored.of_group(group))

    findings: list[LiveFinding] = []
    not_checked = reader.not_checked
    for lint_result in lint_results.values():
        findings += lint_result.findings
        not_checked += lint_result.not_checked
    return Report(
        query,
        results=[results[group.key] for group in groups if group.key in results],
        findings=list(dict.fromkeys(findings)),
        not_checked=not_checked,
        is_complete=not reader.is_incomplete,
        shows_all_incidents=all_incidents,
        gone_groups=stored.of_other_groups({group.key for group in groups}) if all_incidents else {},
    )


def _find_workloads(
    reader: ClusterReader, query: Query, stored: StoredIncidents, all_incidents: bool
) -> list[FoundWorkload]:
    """A job that has been deleted may still have incidents."""
    try:
        return find_workloads(reader, query)
    except NotFoundError as error:
        if not stored.of_other_groups(existing=()):
            raise
        if not all_incidents:
            raise NotFoundError(error.cause, "It has been deleted. Add --history to see its incidents.") from None
        return []


def _check_permissions(reader: ClusterReader, query: Query) -> None:
    """Raises Error if the user may not read the built-in kinds, since an empty result then means nothing."""
    if "statefulsets" not in reader.forbidden and "jobs" not in reader.forbidden:
        return
    cause = f"reading {some_of(reader.forbidden)} is forbidden"
    if query.namespace:
        raise Error(f"{cause} in {query.where}", "Ask for the `view` role there.")
    raise Error(f"{cause} in the cluster as a whole", "Name a namespace with -n.")


def _urgency(group: GroupStatus) -> tuple[bool, float]:
    """Returns a sort key that puts unhealthy groups first, and then newer ones before older ones."""
    return group.looks_healthy, -max(pod.times.created for pod in group.pods)


def _lint(
    workloads: Sequence[FoundWorkload], groups: Sequence[GroupStatus], reader: ClusterReader, history: WatchHistory
) -> dict[WorkloadKey, LiveLintResult]:
    """Lints the workloads of the first groups. It skips one that has succeeded, which has shown that it works."""
    to_lint = {group.workload.key: group.workload for group in groups if not _has_succeeded(group)}
    skipped = len(to_lint) - _MAX_LINTED_WORKLOADS
    if skipped > 0:
        reader.note_unchecked(f"the lint left out {counted(skipped, 'workload')}; name one to have it linted")
    results = {}
    for key, workload in list(to_lint.items())[:_MAX_LINTED_WORKLOADS]:
        run_lint = partial(live_lint.check, workload, workloads, reader)
        results[key] = history.cached_lint(workload.live.data, run_lint)
    return results


def _has_succeeded(group: GroupStatus) -> bool:
    outcome = group.live.outcome
    return bool(outcome and outcome.is_success)


def _judge(group: GroupStatus, patience: float, history: WatchHistory | None) -> GroupResult | None:
    """Returns None if the group's state can't be known."""
    if group.workload.pods_are_forbidden:
        return _judge_without_pods(group)
    if history:
        failures = history.update_failures(group)
    else:
        failures = recent_failures(group)
    group.is_watched = history is not None
    group.find_waits()
    state, verdict = checks.judge(group, failures, patience)
    result = GroupResult(group, state, verdict)
    first_failure = _first_failure(result, failures, history)
    if not first_failure or _repeats_the_verdict(first_failure, result):
        return result
    return result._replace(first_failure=first_failure)


def _judge_without_pods(group: GroupStatus) -> GroupResult | None:
    if _has_succeeded(group):
        return GroupResult(group, "finished", None)
    if verdict := checks.judge_without_pods(group):
        return GroupResult(group, verdict.state, verdict)
    group.reader.note_unchecked(f"the state of {group.title} isn't known without its pods", is_vital=True)
    return None


def _first_failure(
    result: GroupResult, failures: Sequence[ContainerFailure], history: WatchHistory | None
) -> Verdict | None:
    """Returns the first failure that a watch has seen, or else the one from which the group has been recovering."""
    group = result.group
    if history and (remembered := history.first_failure(group, result.verdict)):
        return remembered
    is_terminating = result.verdict is not None and result.verdict.code == "terminating"
    if result.state != "running" and not is_terminating:
        return None
    culprit = blame.culprit(failures or last_incident(group), group)
    if not culprit:
        return None
    return culprit.for_display(group.secrets)


def _repeats_the_verdict(first_failure: Verdict, result: GroupResult) -> bool:
    if not result.verdict or result.state != "failing":
        return False
    return first_failure.pod == result.verdict.pod and first_failure.lines == result.verdict.lines
