"""One look at the cluster: survey, lint, judge."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from lwsboot.base.errors import Error
from lwsboot.base.wording import counted, some_of
from lwsboot.status import blame, linting, timeline, verdicts
from lwsboot.status import failures as failed
from lwsboot.status.case import Case, State, Verdict, cases_of
from lwsboot.status.cluster import Cluster
from lwsboot.status.evidence import Evidence
from lwsboot.status.linting import Linted, LiveFinding
from lwsboot.status.memory import Memory
from lwsboot.status.rows import Row
from lwsboot.status.survey import Query, Subject, survey

_MOST_LINTED = 16


class Judged(NamedTuple):
    case: Case
    state: State
    verdict: Verdict | None
    first_failure: Verdict | None = None  # Where one is known, and the verdict is another.

    @property
    def groups(self) -> dict[str, list[Row]]:
        found = defaultdict(list)
        for row in [] if self.case.subject.pods_are_hidden else self.case.rows:
            found[row.seat.group].append(row)
        return found or {row.seat.group: [] for row in self.case.rows}

    def rank(self, row: Row) -> int:
        return self.case.linted.ranks.get(row.seat.host, row.seat.rank)

    @property
    def timeline(self) -> timeline.Timeline | None:
        return timeline.of(self.case.rows, self.case.now)


class Report(NamedTuple):
    query: Query
    judged: Sequence[Judged]
    findings: Sequence[LiveFinding]
    not_checked: Sequence[str]
    is_complete: bool

    @property
    def exit_code(self) -> int:
        states = {each.state for each in self.judged}
        if states & {"stuck", "failing"}:
            return 1
        return 2 if not self.is_complete else 3 if "starting" in states else 0


def look(cluster: Cluster, query: Query, patience: float, memory: Memory | None = None) -> Report:
    evidence = Evidence(cluster, query.namespace)
    if memory and not memory.may_watch:
        evidence.miss("watching pods is forbidden, so the log of one that is soon deleted may be missed")
    subjects = survey(evidence, query)
    if not subjects and {"statefulsets", "jobs"} & set(evidence.forbidden):
        where = query.where if query.namespace else "the cluster as a whole"
        fix = "Ask for the `view` role there." if query.namespace else "Name a namespace with -n."
        raise Error(f"reading {some_of(evidence.forbidden)} is forbidden in {where}", fix)
    cases = [case for subject in subjects for case in cases_of(subject, evidence)]
    by_urgency = sorted(cases, key=lambda case: (case.looks_well, -max(row.times.created for row in case.rows)))
    linted = _lint(subjects, by_urgency, evidence, memory or Memory())
    judged = {}
    for case in by_urgency:  # Reads are limited, so those in trouble go first.
        case.linted = linted.get(case.subject.key, Linted())
        judged[case.key] = _judge(case, patience, memory)
    return Report(
        query,
        [each for case in cases if (each := judged[case.key])],
        [*dict.fromkeys(finding for each in linted.values() for finding in each.findings)],
        [*evidence.not_checked, *(note for each in linted.values() for note in each.not_checked)],
        is_complete=not evidence.lacks_vital,
    )


def _lint(
    subjects: Sequence[Subject], cases: Sequence[Case], evidence: Evidence, memory: Memory
) -> dict[tuple[str, str, str], Linted]:
    """One that has finished has shown that it works."""
    due = {case.subject.key: case.subject for case in cases if not (case.live.outcome and case.live.outcome.is_success)}
    if (skipped := len(due) - _MOST_LINTED) > 0:
        evidence.miss(f"the lint left out {counted(skipped, 'workload')}; name one to have it linted")
    return {
        key: memory.linted(subject.live.data, partial(linting.check, subject, subjects, evidence))
        for key, subject in list(due.items())[:_MOST_LINTED]
    }


def _judge(case: Case, patience: float, memory: Memory | None) -> Judged | None:
    if case.subject.pods_are_hidden:
        if (outcome := case.live.outcome) and outcome.is_success:
            return Judged(case, "finished", None)
        if verdict := verdicts.without_pods(case):
            return Judged(case, verdict.state, verdict)
        case.evidence.miss(f"the state of {case.title} isn't known without its pods", is_vital=True)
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
    return Judged(case, state, verdict, None if is_the_same else first)
