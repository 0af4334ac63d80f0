"""The leader's list of the group's pods: who is connected, and what each has last told."""

import time
from collections.abc import Mapping
from math import inf

from lwsboot.agent.connections.server import Connection
from lwsboot.agent.watchdog.messages import REMINDER_INTERVAL, Join, PodSummary
from lwsboot.agent.watchdog.notices import Notices
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.core.base.wording import some_of
from lwsboot.core.system import log
from lwsboot.core.watchdog.comparison import PodView, Presence
from lwsboot.core.watchdog.reports import PodReport

_NOTHING = PodSummary(ranks=0, waiting=0, ended=0, losses=0, is_server=False, has_stalled_requests=False)
_SECONDS_BEFORE_LOSS_COUNTS = 30.0  # When a whole group is deleted, its workers may end a moment before the leader.


class PodEntry:
    """One pod of the group."""

    __slots__ = ("connection", "has_restarted", "host", "identity", "is_proven", "summary")

    def __init__(self, host: str) -> None:
        self.host = host
        self.connection: Connection | None = None
        self.identity = ""  # It is empty until the pod has joined.
        self.is_proven = False
        self.has_restarted = False
        self.summary = _NOTHING


class Roster:
    """All pods in rank order. It keeps running totals, since a leader of thousands looks at them after each message."""

    def __init__(self, settings: WatchdogSettings, own_connection: Connection, notices: Notices) -> None:
        self.pods = [PodEntry(member.host) for member in settings.group.members]
        self.by_connection: dict[Connection, PodEntry] = {}
        self.losses = 0  # How often a pod has left, or has lost ranks.
        self._notices = notices
        self._ranks = 0
        self._waiting = 0
        self._servers = 0
        self._stalled_servers = 0
        self._check_absent_at = time.monotonic() + max(settings.period, REMINDER_INTERVAL)
        self._grace = min(settings.period, _SECONDS_BEFORE_LOSS_COUNTS)
        self._lost_at: dict[PodEntry, float] = {}  # The pods of a server whose loss is still to be logged.
        self.add(own_connection, Join("own", 0, ""), is_proven=True)

    @property
    def is_server(self) -> bool:
        """Whether some pod runs vLLM or SGLang."""
        return self._servers > 0

    @property
    def has_stalled_requests(self) -> bool:
        """Whether some pod's server has made no step on its requests for the whole period."""
        return self._stalled_servers > 0

    @property
    def half_of_ranks_wait(self) -> bool:
        """Whether that holds for the pods in touch, or for the leader's own, which may have lost all others."""
        own = self.pods[0].summary
        return 0 < self._ranks <= 2 * self._waiting or 0 < own.ranks <= 2 * own.waiting

    def add(self, connection: Connection, join: Join, is_proven: bool) -> None:
        """Takes a pod in."""
        pod = self.pods[join.rank]
        if pod.identity == join.identity:
            self._lost_at.pop(pod, None)
        elif pod.identity:
            pod.has_restarted = True
        pod.identity = join.identity
        pod.connection = connection
        pod.is_proven = is_proven
        self.by_connection[connection] = pod

    def update(self, pod: PodEntry, summary: PodSummary) -> None:
        """Takes a pod's new summary."""
        before = pod.summary
        self._ranks += summary.ranks - before.ranks
        self._waiting += summary.waiting - before.waiting
        self._servers += summary.is_server - before.is_server
        self._stalled_servers += summary.has_stalled_requests - before.has_stalled_requests
        pod.summary = summary
        if summary.losses > before.losses:
            self._note_loss(pod)

    def remove(self, connection: Connection) -> PodEntry | None:
        """Takes note that a connection has closed. Returns its pod, if it had one."""
        pod = self.by_connection.pop(connection, None)
        if pod:
            pod.connection = None
            self.update(pod, pod.summary._replace(waiting=0, has_stalled_requests=False))
            self._note_loss(pod)
        return pod

    def _note_loss(self, pod: PodEntry) -> None:
        self.losses += 1
        if self.is_server:
            self._lost_at.setdefault(pod, time.monotonic())

    def views(self, reports: Mapping[PodEntry, PodReport]) -> list[PodView]:
        """Returns the pods as the comparison takes them. One that has told of no ranks counts like the leader."""
        usual_count = max(self.pods[0].summary.ranks, 1)
        views = []
        for pod in self.pods:
            report = reports.get(pod)
            rank_count = pod.summary.ranks or usual_count
            views.append(PodView(pod.host, _presence(pod, report), report, rank_count, pod.has_restarted))
        return views

    def warn_of_absent_pods(self, now: float) -> None:
        """Logs the pods that haven't joined within the first period, and a server's workers that it has lost."""
        if now >= self._check_absent_at:
            self._check_absent_at = inf
            if absent := [pod.host for pod in self.pods if not pod.identity]:
                advice = "see that they run, with --watchdog on, and can reach its port"
                self._notices.warn_once("absent", f"the watchdog hasn't heard from {some_of(absent)}; {advice}")
        oldest = next(iter(self._lost_at.values()), inf)
        if now - oldest >= self._grace:
            self._log_losses(list(self._lost_at))
            self._lost_at = {}

    def _log_losses(self, pods: list[PodEntry]) -> None:
        """An idle server shows no other sign of that, and its leader's health check passes."""
        findings = []
        if hosts := [pod.host for pod in pods if pod.summary.ended]:
            findings.append(f"a worker process has ended in {some_of(hosts)}")
        if hosts := [pod.host for pod in pods if not pod.summary.ended and (pod.has_restarted or not pod.connection)]:
            findings.append(f"the workload or its watchdog has ended in {some_of(hosts)}")
        if findings:
            message = f"{'; '.join(findings)}; the leader runs on, and may be unable to serve"
            log.warning("worker-lost", message, pods=[pod.host for pod in pods][:100])


def _presence(pod: PodEntry, report: PodReport | None) -> Presence:
    if report:
        return "answered"
    if pod.connection:
        return "silent"
    if pod.identity:
        return "left"
    return "never joined"
