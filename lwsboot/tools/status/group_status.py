"""The pods that succeed or fail together, and what is said of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from lwsboot.core.pod_causes import Cause
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import logs
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.discovery import FoundWorkload
from lwsboot.tools.status.live_lint import LiveLintResult
from lwsboot.tools.status.objects import created, last_seen, seconds
from lwsboot.tools.status.pod_status import PodStatus, containers_of, secrets_of

State = Literal["running", "finished", "starting", "stuck", "failing"]
SCHEDULER_SECONDS = 30
_LOGS_FOR_A_WAIT = 3


class Verdict(NamedTuple):
    code: str
    pod: str | None
    message: str
    fix: str
    state: State
    lines: Sequence[str] = ()  # From a log or an event.
    patience: float | None = None  # Seconds for which this may be a start, where that is less than --patience.

    @classmethod
    def of(cls, cause: Cause, pod: str | None, state: State, patience: float | None = None) -> "Verdict":
        return cls(cause.code, pod, cause.message, cause.fix, state, [cause.detail] if cause.detail else (), patience)

    def fit_to_show(self, secrets: set[str]) -> "Verdict":
        fix = self.fix[:1].upper() + self.fix[1:] + ("" if self.fix.endswith(".") or ": kubectl " in self.fix else ".")
        lines = [logs.shown(line, secrets) for line in self.lines]
        return self._replace(message=logs.masked(self.message, secrets), fix=logs.masked(fix, secrets), lines=lines)


class GroupStatus:
    """One group, or all those of a kind whose groups fail together."""

    def __init__(self, subject: FoundWorkload, name: str, rows: list[PodStatus], reader: ClusterReader) -> None:
        self.subject, self.live, self.rows, self.reader = subject, subject.live, rows, reader
        self.key = (*subject.key, name)
        self.title = subject.title
        self.by_host = {row.seat.host: row for row in rows}
        self.now = reader.cluster.now()
        self.linted = LiveLintResult()
        self.waits: list[tuple[PodStatus, logs.LoggedWait]] = []
        self.is_watched = False

    def at(self, *stages: str) -> list[PodStatus]:
        return [row for row in self.rows if row.stage in stages]

    @property
    def looks_well(self) -> bool:
        return len(self.at("running", "finished", "later")) == len(self.rows)

    @property
    def is_known_to_work(self) -> bool:
        return all(_is_known_to_work(row) or row.stage in ("finished", "later") for row in self.rows)

    @property
    def command_hint(self) -> str:
        workload = self.live.workload
        return f"{self.subject.shown_as.kubectl_name} {workload.name} -n {workload.namespace}"

    @cached_property
    def events(self) -> list[Data]:
        """Of the object itself."""
        return self.reader.events_of(self.live.data, f"involvedObject.kind={self.subject.kind.name}")

    @cached_property
    def restarts(self) -> list[tuple[Data, PodStatus]]:
        """The events that tell of one, each with a row that it blames. Not those from before the spec changed."""
        if not self.live.part_kind:  # The controller that owns its pods itself restarts no group.
            return []
        events = (event for event in self.events if last_seen(event) >= self._changed)
        blamed = [(event, name) for event in events if (name := self.live.blamed_for_restart(event))]
        if not blamed:
            return []
        rows = {row.seat.creator: row for row in reversed(self.rows)} | {row.name: row for row in self.rows}
        return [(event, rows[name]) for event, name in blamed if name in rows]

    @property
    def _changed(self) -> float:
        return seconds(self.live.data["metadata"].get("lastChange"))

    @property
    def quiet_for(self) -> float:
        """Seconds since anything moved."""
        makers = (self.live.parts.get(maker, self.live.data) for maker in {row.seat.creator for row in self.rows})
        moments = [*map(created, makers), *(row.last_move for row in self.rows)]
        if self.at("not-created"):  # It may have been scaled, resumed or restarted just now.
            moments += [self._changed, *(last_seen(event) for event, _ in self.restarts)]
        return self.now - max(moments)

    @cached_property
    def secrets(self) -> set[str]:
        one_of_each = {(row.seat.template.title, row.revision): row.pod for row in self.rows if row.pod}
        return {secret for pod in one_of_each.values() for secret in secrets_of(pod)}

    def find_waits(self) -> None:
        """Sets `waits`, and the stages that a few logs show. Without a probe, a pod in which lwsboot waits is Ready."""
        rows = [row for row in self.at("running", "unready", "init") if row.running_containers]
        rows = [row for row in rows if not _is_known_to_work(row)]
        for row in [*dict.fromkeys([*rows[:1], *rows[-1:], *rows[1:_LOGS_FOR_A_WAIT]])][:_LOGS_FOR_A_WAIT]:
            if not row.pod or not self.reader.may_read_a_log():
                break
            if wait := logs.wait_in(self.reader.log(row.pod, _likely_lwsboot(row.pod, row.running_containers))):
                row.stage = "roll-call" if wait.summary.startswith("roll call") else "waiting"
                self.waits.append((row, wait))
        for waiter, wait in self.waits[:1]:
            present = [row for row in rows if row.seat.group == waiter.seat.group and row.seat.host not in wait.awaited]
            if wait.summary.startswith(f"roll call: {len(present)} of "):
                for row in present:
                    row.stage = "roll-call"


def _is_known_to_work(row: PodStatus) -> bool:
    containers = row.pod["spec"]["containers"] if row.pod else []
    return row.stage == "running" and all("readinessProbe" in each or "startupProbe" in each for each in containers)


def _likely_lwsboot(pod: Data, running: Sequence[str]) -> str:
    """An image may have it as its ENTRYPOINT without a sign."""
    candidates = [each for each in containers_of(pod) if each["name"] in running]
    marked = (each for each in candidates if "lwsboot" in str([each.get(key) for key in ("image", "command", "args")]))
    main = (each for each in candidates if each in pod["spec"]["containers"])
    return str((next(marked, None) or next(main, candidates[-1]))["name"])


def cases_of(subject: FoundWorkload, reader: ClusterReader) -> Iterator[GroupStatus]:
    live, attempts, rows = subject.live, defaultdict(list), defaultdict(list)
    for host, pod in live.pods_with_hosts():
        attempts[host].append(pod)
    for seat in live.expected_pods():
        rows["" if live.groups_fail_together else seat.group].append(PodStatus(live, seat, attempts[seat.host]))
    return (GroupStatus(subject, name, own, reader) for name, own in rows.items())
