"""The watchdog's main loop in every pod: it samples, answers the leader, logs verdicts and keeps the status file."""

import os
import select
import time
from collections.abc import Callable
from math import inf
from typing import Any, NoReturn

from lwsboot.agent.watchdog import snapshot, status_file, tcp
from lwsboot.agent.watchdog.leader_link import LeaderLink
from lwsboot.agent.watchdog.messages import (
    ANSWER_TIMEOUT,
    REMINDER_INTERVAL,
    Echo,
    Message,
    PodSummary,
    Reporting,
    ReportReply,
    ReportRequest,
    StallEnded,
    StallFound,
)
from lwsboot.agent.watchdog.notices import Notices
from lwsboot.agent.watchdog.sampler import RankSampler
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.agent.watchdog.stall_log import StallLog
from lwsboot.core.watchdog import comparison
from lwsboot.core.watchdog.reports import Stall

_VERDICT_LASTS = 2.5 * REMINDER_INTERVAL
_STATUS_LASTS = 30.0  # So a watchdog that hangs can't keep a probe failing.
_PAUSE_WHILE_CONNECTING = 0.2


class PodWatcher:
    """One pod's part."""

    def __init__(
        self, settings: WatchdogSettings, link: LeaderLink, notices: Notices, nccl_waits: Callable[[], bool]
    ) -> None:
        """`nccl_waits` says whether the counts that this pod has read from NCCL show ranks that wait."""
        self._nccl_waits = nccl_waits
        self._settings = settings
        self._link = link
        self._notices = notices
        self._sampler = RankSampler(settings, self._notices)
        self._log = StallLog(settings.period)
        self._is_own_verdict = False
        self._sample_at = 0.0
        self._told: PodSummary | None = None
        self._started_at = time.monotonic()
        self._connected_at = self._started_at
        self._has_seen_ranks = False
        self._pinged_at = inf  # It is finite while a Echo has had no reply.
        self._ping_again_at = 0.0
        self._snapshot: dict[str, Any] = {}

    def run(self) -> NoReturn:
        """Runs for ever. Another thread ends the process."""
        while True:
            now = time.monotonic()
            if self._link.keep_connected(now):
                self._told = None
                self._pinged_at = inf
            if now >= self._sample_at:
                self._sampler.sample()
                self._sample_at = self._sampler.next_sample_at(now)
                self._warn_of_blind_spots(now)
            self._tell_changes()
            self._watch_leader(now)
            self._write_status()
            self._handle_input()

    def _handle_input(self) -> None:
        client = self._link.client
        wake_at = self._sample_at
        if self._pinged_at + ANSWER_TIMEOUT > time.monotonic():
            wake_at = min(wake_at, self._pinged_at + ANSWER_TIMEOUT)
        timeout = max(wake_at - time.monotonic(), 0)
        sources = [status_file.REQUEST_DESCRIPTOR]
        if client:
            sources.append(client.fileno())
        else:
            timeout = min(timeout, _PAUSE_WHILE_CONNECTING)
        if client and client.has_message:
            timeout = 0
        readable = select.select(sources, [], [], timeout)[0]
        if client and (client.has_message or client.fileno() in readable):
            for message in self._link.receive():
                self._on_message(message)
        if status_file.REQUEST_DESCRIPTOR in readable:
            os.read(status_file.REQUEST_DESCRIPTOR, 4096)
            taken_at = time.monotonic()
            taken = snapshot.take(self._settings.pod.env, self._sampler.pids, self._settings.group.rank)
            self._snapshot = {"snapshot_at": taken_at, "snapshot": taken}

    def _on_message(self, message: Message) -> None:
        match message:
            case Echo():  # It comes after any verdict that was held up with it.
                self._pinged_at = inf
            case ReportRequest():
                self._link.send(Reporting(message.round))
                report = self._sampler.report()
                self._tell_changes()
                self._link.send(ReportReply(message.round, report))
            case StallFound():
                self._is_own_verdict = False
                self._log.found(message.stall, time.monotonic())
            case StallEnded():
                self._log.ended(message.is_moving, time.monotonic())

    def _tell_changes(self) -> None:
        sampler = self._sampler
        summary = PodSummary(
            ranks=sampler.rank_count,
            waiting=sampler.waiting_count,
            ended=len(sampler.ended),
            losses=sampler.losses,
            is_server=sampler.is_server,
            has_stalled_requests=sampler.stalled_requests > 0,
        )
        if summary != self._told:
            self._link.send(summary)
            self._told = summary

    @property
    def _is_standing_still(self) -> bool:
        """Whether this pod's own samples show that. An idle server's workers stand still too, and don't count."""
        if self._sampler.is_server:
            return self._sampler.stalled_requests > 0
        return self._sampler.waiting_count > 0 or self._nccl_waits()

    # A leader that doesn't answer can't say so itself.

    def _watch_leader(self, now: float) -> None:
        if not self._settings.group.rank:
            return
        is_unanswered = self._pinged_at + ANSWER_TIMEOUT <= now
        if not self._is_standing_still:
            has_no_news = self._is_own_verdict and self._pinged_at == inf
            if has_no_news or not self._link.client:
                self._log.ended(not self._sampler.ended, now)
        elif is_unanswered and now - self._log.confirmed_at >= REMINDER_INTERVAL:
            self._is_own_verdict = True
            self._log.found(self._verdict_without_leader(), now)
        elif self._link.client and self._pinged_at == inf and now >= self._ping_again_at:
            self._link.send(Echo())
            self._pinged_at = now
            self._ping_again_at = now + self._settings.slow_interval

    def _verdict_without_leader(self) -> Stall:
        """It is certain only if the leader's kernel is silent too. Otherwise just its watchdog may be in trouble."""
        group = self._settings.group
        is_unreachable = not self._link.client or any(
            connection.peer == self._link.address and connection.retransmits for connection in tcp.connections()
        )
        is_cut_off = is_unreachable and not self._link.reaches_another_pod()
        stall = comparison.without_leader(group.me.host, group.leader.host, self._sampler.report(), is_cut_off)
        return stall._replace(is_certain=is_unreachable and self._link.client is not None)

    def _warn_of_blind_spots(self, now: float) -> None:
        settings = self._settings
        patience = max(settings.period, REMINDER_INTERVAL)
        if self._link.client:
            self._connected_at = now
        elif now - self._connected_at >= patience:
            where = f"port {settings.port} of {settings.group.leader.host}"
            self._notices.warn_once(
                "leader",
                f"the watchdog can't reach {where}: {self._link.failure}; it gives no verdict unless --watchdog is on "
                "there, and no NetworkPolicy blocks that port",
            )
        sampler = self._sampler
        self._has_seen_ranks |= sampler.rank_count > 0 or sampler.is_server or settings.workload_sort == "passive"
        if not self._has_seen_ranks and now - self._started_at >= patience:
            self._notices.warn_once("ranks", "the watchdog has found no rank in this pod so far, and watches nothing")
        if sampler.is_server and not settings.group.rank and not settings.serve_port:
            self._notices.warn_once("port", "the watchdog can't tell whether the server stalls: its port is unknown")

    def _write_status(self) -> None:
        """A probe fails only if this pod's own samples agree with the verdict, so no message can make it fail alone."""
        now = time.monotonic()
        stall = self._log.stall
        status = {"stalled_until": 0.0, **self._snapshot}
        if stall and stall.is_certain and self._is_standing_still and now - self._log.confirmed_at < _VERDICT_LASTS:
            status |= {"stalled_until": now + _STATUS_LASTS, "verdict": self._notices.masked(self._log.message)}
        status_file.write(status)
