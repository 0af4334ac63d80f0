"""The leader's part. It listens to the pods' summaries, and holds a round of reports when they suggest a stall."""

import socket
import time
from math import inf

from lwsboot.agent.connections.server import Connection
from lwsboot.agent.watchdog.admission import Admission, Claim, Proof
from lwsboot.agent.watchdog.messages import (
    ANSWER_TIMEOUT,
    CODEC,
    REMINDER_INTERVAL,
    Echo,
    Join,
    Message,
    PodSummary,
    Reporting,
    ReportReply,
    ReportRequest,
    StallEnded,
    StallFound,
    Welcome,
)
from lwsboot.agent.watchdog.nccl_watch import NcclWatch
from lwsboot.agent.watchdog.notices import Notices
from lwsboot.agent.watchdog.port import WatchdogServer
from lwsboot.agent.watchdog.roster import PodEntry, Roster
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.core.watchdog import comparison
from lwsboot.core.watchdog.reports import PodReport, Stall

_REPORT_TIMEOUT = 15.0
_SHORTEST_PAUSE = 1.0
_CONFIRMATION_SECONDS = 15.0  # TCP's pauses between retransmissions grow, so a connection may return this much later.
_FOR_UNPROVEN_PODS = "the leader's log has the verdict"


class _Round:
    """One request to all pods, and their answers so far."""

    def __init__(self, number: int, pods: list[PodEntry], now: float) -> None:
        self.number = number
        self.unanswered = set(pods)
        self.reporting: set[PodEntry] = set()
        self.reports: dict[PodEntry, PodReport] = {}
        self.began_at = now
        self.last_answer_at = now

    def is_over(self, now: float) -> bool:
        """A leader that is still reading answers may not have come to a pod's, so it waits for a quiet moment."""
        if self.reporting and now - self.began_at < _REPORT_TIMEOUT:
            return False
        if not self.unanswered:
            return True
        return now - self.began_at >= ANSWER_TIMEOUT and now - self.last_answer_at >= _SHORTEST_PAUSE / 2

    def forget(self, pod: PodEntry) -> None:
        self.unanswered.discard(pod)
        self.reporting.discard(pod)


def serve(settings: WatchdogSettings, local_socket: socket.socket, nccl: NcclWatch, notices: Notices) -> None:
    """Runs the leader's server for ever. `local_socket` leads to this pod's own PodWatcher."""
    server = WatchdogServer(settings, local_socket, notices)
    server.serve(StallCoordinator(settings, server, nccl, notices))


class StallCoordinator:
    """The MessageHandler of the leader's server."""

    def __init__(self, settings: WatchdogSettings, server: WatchdogServer, nccl: NcclWatch, notices: Notices) -> None:
        self._settings = settings
        self._server = server
        self._admission = Admission(settings)
        self._roster = Roster(settings, server.local_connection, notices)
        self._nccl = nccl
        self._round: _Round | None = None
        self._silent: set[PodEntry] = set()  # These have left a request unanswered, and have sent nothing since.
        self._rounds = 0
        self._round_at = 0.0  # The next round is due then, if the job still looks stalled.
        self._round_ended_at = -inf
        self._has_changed = False  # Since the last round began.
        self._stall: Stall | None = None
        self._differs_since = inf  # Since then, the rounds have blamed other pods than the verdict does.
        self._losses_at_stall = 0

    def on_message(self, connection: Connection, message: Message) -> None:
        """Handles one message. A client that hasn't joined may only ask to."""
        pod = self._roster.by_connection.get(connection)
        if pod in self._silent:
            self._silent.remove(pod)
            self._reconsider()
        if not pod:
            if isinstance(message, Join):
                self._admission.add(Claim(connection, message))
            else:
                self._server.disconnect(connection)
        elif isinstance(message, PodSummary):
            self._roster.update(pod, message)
            self._reconsider()
        elif isinstance(message, Echo):
            self._server.send(connection, CODEC.encode(message))
        elif isinstance(message, Reporting | ReportReply):
            self._on_answer(pod, message)

    def on_disconnect(self, connection: Connection) -> None:
        """Takes note that a pod or a stranger has gone."""
        pod = self._roster.remove(connection)
        if not pod:
            self._server.note_stranger()
            return
        self._silent.discard(pod)
        if self._round:
            self._round.forget(pod)
        self._reconsider()

    def tick(self) -> bool:
        """Admits pods, and starts or ends a round when that is due."""
        now = time.monotonic()
        for claim, proof in self._admission.decisions():
            self._admit(claim, proof)
        if self._nccl.update(now):
            self._reconsider()
        if self._round and self._round.is_over(now):
            self._conclude(self._round, now)
        elif not self._round and self._is_round_due(now) and (self._stall or self._may_be_stalled):
            self._begin_round(now)
        self._roster.warn_of_absent_pods(now)
        self._server.finish_turn(now, is_urgent=self._round is not None)
        return True

    def _admit(self, claim: Claim, proof: Proof) -> None:
        connection = claim.connection
        if not connection.is_open or connection in self._roster.by_connection:
            return
        earlier = self._roster.pods[claim.join.rank].connection if proof != "refused" else None
        if earlier and proof == "unproven":
            # It may be a stranger. If the earlier pod is gone, this message shows that, and the next attempt succeeds.
            self._server.send(earlier, CODEC.encode(Echo()))
        if proof == "refused" or (earlier and proof == "unproven"):
            self._server.disconnect(connection)
            return
        if earlier:
            self.on_disconnect(earlier)
            self._server.disconnect(earlier)
        self._roster.add(connection, claim.join, is_proven=proof == "proven")
        self._server.admit(connection)
        self._server.send(connection, CODEC.encode(Welcome()))

    # Rounds.

    @property
    def _may_be_stalled(self) -> bool:
        if self._roster.is_server:
            return self._roster.has_stalled_requests
        return bool(self._nccl.standstill.waiting) or self._roster.half_of_ranks_wait

    def _reconsider(self) -> None:
        """Something has changed, so the next round comes soon."""
        self._has_changed = True

    def _is_round_due(self, now: float) -> bool:
        return now >= self._round_at or (self._has_changed and now >= self._round_ended_at + _SHORTEST_PAUSE)

    def _begin_round(self, now: float) -> None:
        self._rounds += 1
        self._has_changed = False
        asked = {connection: pod for connection, pod in self._roster.by_connection.items() if pod not in self._silent}
        self._round = _Round(self._rounds, list(asked.values()), now)
        request = CODEC.encode(ReportRequest(self._rounds))
        for connection in asked:
            self._server.send(connection, request)

    def _on_answer(self, pod: PodEntry, message: Reporting | ReportReply) -> None:
        current = self._round
        if not current or message.round != current.number:
            return
        if isinstance(message, Reporting) and pod in current.unanswered:
            current.unanswered.remove(pod)
            current.reporting.add(pod)
            current.last_answer_at = time.monotonic()
        elif isinstance(message, ReportReply) and pod in current.reporting:
            current.reporting.remove(pod)
            current.reports[pod] = message.pod
            current.last_answer_at = time.monotonic()

    def _conclude(self, finished: _Round, now: float) -> None:
        self._round = None
        self._round_ended_at = now
        self._silent |= finished.unanswered | finished.reporting
        period = self._settings.period
        pods = self._roster.views(finished.reports)
        stall = comparison.find_stall(pods, self._nccl.standstill, period)
        if self._must_wait_for_confirmation(stall, now):
            self._round_at = self._differs_since + _CONFIRMATION_SECONDS
            return
        if stall:
            self._announce(stall)
            self._round_at = now + min(period, REMINDER_INTERVAL)
            return
        if self._stall and (despite_work := comparison.find_stall(pods, self._nccl.standstill, period=0)):
            # The ranks still wait, but some pod now writes a checkpoint or the like, which no probe may cut short.
            self._announce(despite_work._replace(is_certain=False))
        elif self._stall:
            self._stall = None
            self._send_to_all(StallEnded(is_moving=self._roster.losses <= self._losses_at_stall))
        # Work puts a verdict off until a whole period after it. Otherwise the ranks' stacks may yet change.
        rest_of_period = period - comparison.seconds_since_work(pods)
        if rest_of_period > 0:
            self._round_at = max(finished.began_at + rest_of_period, now) + _SHORTEST_PAUSE / 2
        else:
            self._round_at = now + self._settings.slow_interval
        if self._stall:
            self._round_at = min(self._round_at, now + REMINDER_INTERVAL)

    def _must_wait_for_confirmation(self, stall: Stall | None, now: float) -> bool:
        """After a network failure the pods come back one by one, and the last is no culprit. So a change must last."""
        if not stall or not self._stall or stall.pods == self._stall.pods:
            self._differs_since = inf
            return False
        self._differs_since = min(self._differs_since, now)
        return now - self._differs_since < _CONFIRMATION_SECONDS

    def _announce(self, stall: Stall) -> None:
        if not self._stall:
            self._losses_at_stall = self._roster.losses
        self._stall = stall
        self._differs_since = inf
        self._send_to_all(StallFound(stall), StallFound(Stall([], _FOR_UNPROVEN_PODS, stall.is_certain)))

    def _send_to_all(self, message: Message, for_unproven: Message | None = None) -> None:
        full = CODEC.encode(message)
        reduced = CODEC.encode(for_unproven or message)
        for connection, pod in list(self._roster.by_connection.items()):
            if pod.is_proven:
                self._server.send(connection, full)
            else:
                self._server.send(connection, reduced)
