"""One look at the cluster: survey, lint, judge."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import counted, some_of
from lwsboot.tools.status import blame, live_lint, timeline, verdicts
from lwsboot.tools.status import failures as failed
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.discovery import FoundWorkload, Query, survey
from lwsboot.tools.status.group_status import GroupStatus, State, Verdict, cases_of
from lwsboot.tools.status.live_lint import LiveFinding, LiveLintResult
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.watch_history import WatchHistory

_MOST_LINTED = 16


class WorkloadStatus(NamedTuple):
    case: GroupStatus
    state: State
    verdict: Verdict | None
    first_failure: Verdict | None = None  # Where one is known, and the verdict is another.

    @property
    def groups(self) -> dict[str, list[PodStatus]]:
        found = defaultdict(list)
        for row in [] if self.case.subject.pods_are_hidden else self.case.rows:
            found[row.seat.group].append(row)
        return found or {row.seat.group: [] for row in self.case.rows}

    def rank(self, row: PodStatus) -> int:
        return self.case.linted.ranks.get(row.seat.host, row.seat.rank)

    @property
    def timeline(self) -> timeline.Timeline | None:
        return timeline.of(self.case.rows, self.case.now)


class Report(NamedTuple):
    query: Query
    judged: Sequence[WorkloadStatus]
    findings: Sequence[LiveFinding]
    not_checked: Sequence[str]
    is_complete: bool

    @property
    def exit_code(self) -> int:
        states = {each.state for each in self.judged}
        if states & {"stuck", "failing"}:
            return 1
        return 2 if not self.is_complete else 3 if "starting" in states else 0


def look(cluster: ApiClient, query: Query, patience: float, memory: WatchHistory | None = None) -> Report:
    reader = ClusterReader(cluster, query.namespace)
    if memory and not memory.may_watch:
        reader.miss("watching pods is forbidden, so the log of one that is soon deleted may be missed")
    subjects = survey(reader, query)
    if not subjects and {"statefulsets", "jobs"} & set(reader.forbidden):
        where = query.where if query.namespace else "the cluster as a whole"
        fix = "Ask for the `view` role there." if query.namespace else "Name a namespace with -n."
        raise Error(f"reading {some_of(reader.forbidden)} is forbidden in {where}", fix)
    cases = [case for subject in subjects for case in cases_of(subject, reader)]
    by_urgency = sorted(cases, key=lambda case: (case.looks_well, -max(row.times.created for row in case.rows)))
    linted = _lint(subjects, by_urgency, reader, memory or WatchHistory())
    judged = {}
    for case in by_urgency:  # Reads are limited, so those in trouble go first.
        case.linted = linted.get(case.subject.key, LiveLintResult())
        judged[case.key] = _judge(case, patience, memory)
    return Report(
        query,
        [each for case in cases if (each := judged[case.key])],
        [*dict.fromkeys(finding for each in linted.values() for finding in each.findings)],
        [*reader.not_checked, *(note for each in linted.values() for note in each.not_checked)],
        is_complete=not reader.lacks_vital,
    )


def _lint(
    subjects: Sequence[FoundWorkload], cases: Sequence[GroupStatus], reader: ClusterReader, memory: WatchHistory
) -> dict[tuple[str, str, str], LiveLintResult]:
    """One that has finished has shown that it works."""
    due = {case.subject.key: case.subject for case in cases if not (case.live.outcome and case.live.outcome.is_success)}
    if (skipped := len(due) - _MOST_LINTED) > 0:
        reader.miss(f"the lint left out {counted(skipped, 'workload')}; name one to have it linted")
    return {
        key: memory.linted(subject.live.data, partial(live_lint.check, subject, subjects, reader))
        for key, subject in list(due.items())[:_MOST_LINTED]
    }


def _judge(case: GroupStatus, patience: float, memory: WatchHistory | None) -> WorkloadStatus | None:
    if case.subject.pods_are_hidden:
        if (outcome := case.live.outcome) and outcome.is_success:
            return WorkloadStatus(case, "finished", None)
        if verdict := verdicts.without_pods(case):
            return WorkloadStatus(case, verdict.state, verdict)
        case.reader.miss(f"the state of {case.title} isn't known without its pods", is_vital=True)
        return None
    failures = memory.failures(case) if memory else failed.recent(case, ())
    case.is_watched = memory is not None
    case.find_waits()
    state, verdict = verdicts.judge(case, failures, patience)
    first = memory.first_failure(case, verdict) if memory else None
    if not first and (state == "running" or (verdict and verdict.code == "terminating")):
        earlier = blame.culprit(failures or failed.overcome(case), case)
        first = earlier and earlier.fit_to_show(case.secrets)
    is_the_same = first and verdict and (first.pod, first.lines) == (verdict.pod, verdict.lines) and state == "failing"
    return WorkloadStatus(case, state, verdict, None if is_the_same else first)
