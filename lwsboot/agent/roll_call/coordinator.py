"""The leader's part: registers the pods, compares them, has them check their connectivity, and starts all at once.

It runs in the server's thread. The leader's main thread takes part like any other pod, over a pair of sockets.
"""

import time
from math import inf

from lwsboot.agent.connections.server import Connection
from lwsboot.agent.roll_call import verdicts
from lwsboot.agent.roll_call.messages import (
    CheckIn,
    ConnectivityReport,
    Message,
    Ping,
    RollCallState,
    StartSignal,
    encode,
)
from lwsboot.agent.roll_call.missing_pods import MissingPodCheck
from lwsboot.agent.roll_call.registry import Registration, Registry
from lwsboot.agent.roll_call.ring import RingCheck
from lwsboot.agent.roll_call.server import RollCallServer
from lwsboot.agent.roll_call.verdicts import Decision
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch

PING_INTERVAL = 5.0
SILENCE_TIMEOUT = 20.0  # After this, either side takes the other for dead.
_REVIEW_INTERVAL = 0.25
_BURST_GAP = 0.05  # Changes that are closer together than this belong to one burst.
_LONGEST_BURST = 2.0
_CLOSE_TIMEOUT = 2.0  # The time for the pods to disconnect, which shows that they have received the StartSignal.


class Coordinator:
    """The MessageHandler of the leader's server."""

    def __init__(self, launch: Launch, server: RollCallServer) -> None:
        assert launch.roll_call
        self._group = launch.group
        self._server = server
        self._blocks_on_conflict = launch.options.on_conflict == "fail"
        self._registry = Registry(launch.group, launch.roll_call.port)
        self._missing_pods = MissingPodCheck(launch)
        self._ring = RingCheck(self._registry, server, launch.group.size, self._blocks_on_conflict)
        self._decisions: list[Decision] = []  # Those on the check-ins.
        self._decisions_are_stale = False

        self._now = time.monotonic()
        self._changed_at = self._now
        self._review_at = self._now
        self._ping_at = self._now + PING_INTERVAL
        self._ends_at = inf

        self._last_state: RollCallState | None = None
        self._broadcast_state: RollCallState | None = None
        self._broadcast_at = self._now
        self._broadcast_count = 0

    def on_message(self, connection: Connection, message: Message) -> None:
        """Registers a new pod, or takes note of what a registered one has sent."""
        if registration := self._registry.by_connection.get(connection):
            self._on_message_of_registered(registration, message)
        elif not isinstance(message, CheckIn):
            self._server.reject(connection, "sent another message before its check-in")
        elif self._has_sent_start:
            self._server.disconnect(connection)
        else:
            self._register(connection, message)

    def on_disconnect(self, connection: Connection) -> None:
        """Removes the pod's registration. Before the start, the pod counts as missing again."""
        registration = self._registry.by_connection.get(connection)
        if not registration:
            return
        self._registry.remove(registration)
        if not self._has_sent_start:
            self._missing_pods.departed_ranks.add(min(registration.check_in.rank, self._group.size))
            self._on_registry_change()

    def tick(self) -> bool:
        """Does whatever is due, and returns whether the server is still needed."""
        self._now = time.monotonic()
        if self._has_sent_start:
            return len(self._registry.by_connection) > 1 and self._now < self._ends_at
        is_review_due = self._is_review_due()
        if self._decisions_are_stale and (self._registry.is_full or is_review_due):
            self._decisions = verdicts.on_check_ins(self._registry)
            self._decisions_are_stale = False
        if self._registry.is_full and not self._is_blocked():
            has_passed = self._ring.advance(self._now)
            if has_passed:
                self._send_start()
        if is_review_due and not self._has_sent_start:
            self._ping_if_due()
            self._broadcast_if_due()
            review_seconds = time.monotonic() - self._now
            self._review_at = self._now + max(_REVIEW_INTERVAL, 10 * review_seconds)
        return True

    @property
    def _has_sent_start(self) -> bool:
        return self._ends_at < inf

    def _is_review_due(self) -> bool:
        """A review goes over all registrations, so it waits for a burst of check-ins to end."""
        if self._now - self._changed_at < _BURST_GAP:
            return self._now >= self._review_at + _LONGEST_BURST
        return self._now >= self._review_at

    def _on_message_of_registered(self, registration: Registration, message: Message) -> None:
        registration.last_message_at = time.monotonic()
        if len(self._registry.by_rank.get(registration.check_in.rank, ())) > 1:
            self._decisions_are_stale = True  # One of several pods with the same rank has proved to be alive.
        if isinstance(message, ConnectivityReport):
            self._ring.take_report(registration, message, self._now)

    def _register(self, connection: Connection, check_in: CheckIn) -> None:
        if reason := self._registry.reason_to_reject(check_in):
            self._server.reject(connection, reason)
            return
        self._server.send(connection, self._server.identify_reply)
        if earlier := self._registry.by_identity.get(check_in.identity):
            self._server.disconnect(earlier.connection)
            self._registry.remove(earlier)
        registration = Registration(connection, check_in, time.monotonic(), check_in.clock - time.time())
        for same_rank in self._registry.by_rank.get(check_in.rank, ()):
            self._server.send(same_rank.connection, encode(Ping()))
        self._server.lift_limits(connection)
        self._registry.add(registration)
        self._missing_pods.departed_ranks.discard(check_in.rank)
        self._on_registry_change()

    def _on_registry_change(self) -> None:
        self._decisions_are_stale = True
        self._broadcast_state = None  # A new pod hasn't received the state, even if it turns out the same again.
        self._changed_at = time.monotonic()
        self._ring.reset()

    def _is_blocked(self) -> bool:
        has_fatal_verdict = any(decision.private.is_fatal for decision in self._decisions)
        return (has_fatal_verdict or any(self._registry.duplicate_ranks())) and self._blocks_on_conflict

    def _ping_if_due(self) -> None:
        if self._now < self._ping_at:
            return
        self._ping_at = self._now + PING_INTERVAL
        ping = encode(Ping())
        for connection, registration in self._registry.by_connection.items():
            is_alive = self._now - registration.last_message_at < SILENCE_TIMEOUT
            if is_alive or connection is self._server.local_connection:
                self._server.send(connection, ping)
            else:
                self._server.disconnect(connection)

    def _all_decisions(self) -> list[Decision]:
        return [*verdicts.on_broken_links(self._ring.broken_links()), *self._decisions]

    def _send_start(self) -> None:
        self._server.stop_listening()
        decisions = self._all_decisions()
        steer_nccl = any(link.route.if_unreachable == "steer" for link in self._ring.broken_links())
        self._send_to_all(
            private=StartSignal([decision.private for decision in decisions], steer_nccl),
            public=StartSignal([decision.public for decision in decisions], steer_nccl),
        )
        self._ends_at = time.monotonic() + _CLOSE_TIMEOUT

    def _broadcast_if_due(self) -> None:
        """Sends a changed state to all pods once it has settled, or has kept changing for a while.

        The pause between two broadcasts grows, so that a flapping pod can't flood the logs.
        """
        decisions = self._all_decisions()
        state = self._current_state(decisions)
        pause = min(0.25 + max(self._broadcast_count - 20, 0) / 4, 60)
        if state != self._last_state:
            pause += 5
        self._last_state = state
        if state == self._broadcast_state or not self._is_worth_logging(state):
            return
        if self._now - self._broadcast_at < pause:
            return
        self._broadcast_state = state
        self._broadcast_at = self._now
        self._broadcast_count += 1
        self._send_to_all(private=state, public=state._replace(verdicts=[decision.public for decision in decisions]))

    def _current_state(self, decisions: list[Decision]) -> RollCallState:
        missing = self._registry.missing(10)
        return RollCallState(
            here=len(self._registry.by_rank),
            size=self._group.size,
            missing=[pod.host for pod in missing],
            causes=self._causes_of_delay(missing),
            verdicts=[decision.private for decision in decisions],
        )

    def _causes_of_delay(self, missing: list[Member]) -> list[str]:
        if missing:
            return self._missing_pods.causes(missing)
        return self._ring.causes_of_delay(self._now)

    def _is_worth_logging(self, state: RollCallState) -> bool:
        if state.missing or state.causes:
            return True
        return self._blocks_on_conflict and any(verdict.is_fatal for verdict in state.verdicts)

    def _send_to_all(self, private: Message, public: Message) -> None:
        """Sends `private` to the leader's own main thread, and `public` to every other pod."""
        public_bytes = encode(public)
        for connection in self._registry.by_connection:
            if connection is self._server.local_connection:
                self._server.send(connection, encode(private))
            else:
                self._server.send(connection, public_bytes)
