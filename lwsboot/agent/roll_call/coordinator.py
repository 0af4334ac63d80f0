"""The leader's part: seat the pods, compare them, have each check its way to the others, and let all go at once.

It runs in the door's thread. The leader's main thread attends like any other pod, over a pair of sockets.
"""

import time
from math import inf

from lwsboot.agent.roll_call import verdicts
from lwsboot.agent.roll_call.messages import Addresses, Check, Checked, CheckIn, Go, Message, Ping, State, encode
from lwsboot.agent.roll_call.missing_pods import MissingPodCheck
from lwsboot.agent.roll_call.registry import Registration, Registry
from lwsboot.agent.roll_call.server import Connection, Server
from lwsboot.agent.roll_call.verdicts import BrokenLink, Decision
from lwsboot.core.model.launch import Launch

PING_EVERY = 5.0
SILENCE = 20.0  # After this, either side takes the other for dead.
_LOOK_EVERY, _LULL, _LONGEST_RUSH = 0.25, 0.05, 2.0
_SLOW_CHECK = 4.0
_FAREWELL = 2.0  # For the pods to hang up, which shows that they have heard the Go.


class Coordinator:
    def __init__(self, launch: Launch, door: Server) -> None:
        assert launch.roll_call
        self._group, self._door = launch.group, door
        self._holds_on_conflict = launch.options.on_conflict == "fail"
        self._seats = Registry(launch.group, launch.roll_call.port)
        self._inquiry = MissingPodCheck(launch)
        self._rulings: list[Decision] = []
        self._has_changed = False  # Since those were made.
        self._now = self._changed_at = time.monotonic()
        self._look_at, self._ping_at, self._ends_at = self._now, self._now + PING_EVERY, inf

        # The checks. Any change of seats starts a new round.
        self._round = 0
        self._checking_since: float | None = None
        self._unanswered: set[Registration] = set()
        self._troubled: dict[Registration, list[BrokenLink]] = {}
        self._ask_again_at = inf
        self._address_lists: dict[tuple[int, ...] | None, bytes] = {}

        # What has been told.
        self._seen: State | None = None
        self._told: State | None = None
        self._told_at, self._tellings = self._now, 0

    # What the door calls.

    def hear(self, line: Connection, message: Message) -> None:
        if seat := self._seats.by_line.get(line):
            seat.heard_at = time.monotonic()
            self._has_changed |= len(self._seats.by_rank.get(seat.card.rank, ())) > 1  # A rival is alive.
            if isinstance(message, Checked) and message.round == self._round and seat in self._unanswered:
                self._take_report(seat, message)
        elif not isinstance(message, CheckIn):
            self._door.turn_away(line, "spoke before it had checked in")
        elif self._ends_at < inf:
            self._door.hang_up(line)
        else:
            self._seat(line, message)

    def lose(self, line: Connection) -> None:
        if seat := self._seats.by_line.get(line):
            self._seats.remove(seat)
            if self._ends_at == inf:
                self._inquiry.has_left.add(min(seat.card.rank, self._group.size))
                self._start_over()

    def carry_on(self) -> bool:
        self._now = time.monotonic()
        if self._ends_at < inf:
            return len(self._seats.by_line) > 1 and self._now < self._ends_at
        is_rush = self._now - self._changed_at < _LULL  # Each look goes over all seats, so it waits for a lull.
        is_time_to_look = self._now >= self._look_at + (_LONGEST_RUSH if is_rush else 0)
        if self._has_changed and (self._seats.is_full or is_time_to_look):
            self._rulings, self._has_changed = verdicts.on_check_ins(self._seats), False
        if self._seats.is_full and not self._is_held():
            self._see_to_checks()
        if is_time_to_look and self._ends_at == inf:
            self._keep_in_touch()
            self._tell()
            self._look_at = self._now + max(_LOOK_EVERY, 10 * (time.monotonic() - self._now))
        return True

    # Seats.

    def _seat(self, line: Connection, card: CheckIn) -> None:
        if objection := self._seats.objection_to(card):
            self._door.turn_away(line, objection)
            return
        self._door.send(line, self._door.answer)
        if earlier := self._seats.by_identity.get(card.identity):
            self._door.hang_up(earlier.line)
            self._seats.remove(earlier)
        seat = Registration(line, card, time.monotonic(), card.clock - time.time())
        for rival in self._seats.by_rank.get(card.rank, ()):
            self._door.send(rival.line, encode(Ping()))
        self._door.admit(line)
        self._seats.add(seat)
        self._inquiry.has_left.discard(card.rank)
        self._start_over()

    def _start_over(self) -> None:
        self._has_changed, self._told = True, None  # A newcomer hasn't heard it, even if it is the same again.
        self._changed_at = time.monotonic()
        if self._checking_since is not None:
            self._round, self._checking_since, self._ask_again_at = self._round + 1, None, inf
            self._unanswered, self._troubled, self._address_lists = set(), {}, {}

    def _is_held(self) -> bool:
        is_at_fault = any(each.own.is_fatal for each in self._rulings) or any(self._seats.contested())
        return is_at_fault and self._holds_on_conflict

    def _keep_in_touch(self) -> None:
        if self._now >= self._ping_at:
            self._ping_at, ping = self._now + PING_EVERY, encode(Ping())
            for line, seat in self._seats.by_line.items():
                if self._now - seat.heard_at < SILENCE or line is self._door.own_line:
                    self._door.send(line, ping)
                else:
                    self._door.hang_up(line)

    # The checks.

    def _see_to_checks(self) -> None:
        if self._checking_since is None:
            self._checking_since = self._now
            self._ask([holders[-1] for holders in self._seats.by_rank.values()])
        elif self._now >= self._ask_again_at:
            self._ask_again_at = inf
            self._ask([seat for seat in self._troubled if self._holds_up(seat) and seat not in self._unanswered])
        elif not self._unanswered and not any(map(self._holds_up, self._troubled)):
            self._let_go()

    def _after(self, seat: Registration) -> Registration:
        return self._seats.by_rank[(seat.card.rank + 1) % self._group.size][-1]

    def _ask(self, seats: list[Registration]) -> None:
        self._unanswered.update(seats)
        for seat in seats:
            if seat.report is None or seat.report.round != self._round:
                self._send_addresses(seat)
            after = self._after(seat).card
            addresses = [route.address for route in after.routes if route.address]
            self._door.send(seat.line, encode(Check(self._round, after.name, after.port, addresses)))

    def _send_addresses(self, seat: Registration) -> None:
        wanted, by_rank = None if seat.card.dials_all else tuple(seat.card.dials), self._seats.by_rank
        if wanted != ():
            if wanted not in self._address_lists:
                listed = {str(rank): by_rank[rank][-1].card.addresses for rank in wanted or by_rank if rank in by_rank}
                self._address_lists[wanted] = encode(Addresses(listed))
            self._door.send(seat.line, self._address_lists[wanted])

    def _take_report(self, seat: Registration, report: Checked) -> None:
        self._unanswered.remove(seat)
        seat.report = report
        self._troubled[seat] = list(verdicts.breaks(seat, self._after(seat)))
        if self._holds_up(seat):
            pause = min(0.2 + (self._now - (self._checking_since or self._now)) / 60, 5)
            self._ask_again_at = min(self._ask_again_at, time.monotonic() + pause)
        elif not self._troubled[seat]:
            del self._troubled[seat]

    def _holds_up(self, seat: Registration) -> bool:
        is_cut_off = any(each.route.if_unreachable == "hold" for each in self._troubled[seat])
        return bool(seat.report and seat.report.awaits) or (is_cut_off and self._holds_on_conflict)

    def _all_rulings(self) -> list[Decision]:
        return [*verdicts.on_breaks(each for found in self._troubled.values() for each in found), *self._rulings]

    def _let_go(self) -> None:
        self._door.stop_listening()
        rulings = self._all_rulings()
        steer_nccl = any(each.route.if_unreachable == "steer" for found in self._troubled.values() for each in found)
        own, sent = (encode(Go([each[side] for each in rulings], steer_nccl)) for side in (0, 1))
        for line in self._seats.by_line:
            self._door.send(line, own if line is self._door.own_line else sent)
        self._ends_at = time.monotonic() + _FAREWELL

    # Telling.

    def _tell(self) -> None:
        """Once a change has settled, or has gone on for long. Ever more rarely, so that no flapping floods the logs."""
        missing, rulings = self._seats.missing(10), self._all_rulings()
        causes = self._inquiry.causes(missing) if missing else self._what_checks_await()
        names = [each.host for each in missing]
        state = State(len(self._seats.by_rank), self._group.size, names, causes, [each.own for each in rulings])
        has_settled, self._seen = state == self._seen, state
        quiet, pause = self._now - self._told_at, min(0.25 + max(self._tellings - 20, 0) / 4, 60)
        is_worth_telling = missing or causes or (self._holds_on_conflict and any(v.is_fatal for v in state.verdicts))
        if state != self._told and is_worth_telling and quiet >= (pause if has_settled else pause + 5):
            self._told, self._told_at, self._tellings = state, self._now, self._tellings + 1
            sent = encode(state._replace(verdicts=[each.sent for each in rulings]))
            for line in self._seats.by_line:
                self._door.send(line, encode(state) if line is self._door.own_line else sent)

    def _what_checks_await(self) -> list[str]:
        reports = [(seat.card.name, seat.report.awaits[:300]) for seat in self._troubled if seat.report]
        causes = sorted(f"{name} waits for {awaits}" for name, awaits in reports if awaits)[:3]
        if self._checking_since is not None and self._now - self._checking_since > _SLOW_CHECK:
            silent = sorted(seat.card.name for seat in self._unanswered if seat not in self._troubled)
            causes += [f"{name} has checked in, but not finished its checks" for name in silent[:3]]
        return causes
