"""One pod's way through the roll call: open its door, check in, do as the leader asks, and leave nothing behind."""

import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple

from lwsboot.agent import late_values
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.roll_call import check_in, coordinator, server
from lwsboot.agent.roll_call.client import Client, NoAnswerError
from lwsboot.agent.roll_call.connectivity import ConnectivityCheck
from lwsboot.agent.roll_call.coordinator_search import CoordinatorSearch, FoundCoordinator
from lwsboot.agent.roll_call.messages import Addresses, Check, CheckIn, Go, Ping, State
from lwsboot.agent.roll_call.progress import ProgressLog
from lwsboot.agent.wait.names import NameWait
from lwsboot.agent.wait.progress import Progress
from lwsboot.agent.wait.state import WaitState
from lwsboot.core.launch.interfaces import NCCL
from lwsboot.core.model import placeholders
from lwsboot.core.model.group import LeaderAddress
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import Fact
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall, Deadline

_PORT_ADVICE = (
    "under hostNetwork, another job on this node may be in its own roll call; if the port stays in use, "
    "set LWSBOOT_ROLL_CALL_PORT to another one in every pod"
)


class SessionResult(NamedTuple):
    launch: Launch
    addresses: dict[str, str]  # By each pod's full name.
    confirmed_leader: LeaderAddress | None


class Session:
    def __init__(self, launch: Launch, deadline: Deadline, execs: bool) -> None:
        """With `execs`, this process becomes the workload."""
        self._launch, self._deadline, self._execs = launch, deadline, execs
        self._resolver, self._progress = Resolver(launch), Progress(launch, deadline)
        self._checks = ConnectivityCheck(launch, self._resolver, deadline, may_readdress=execs)
        self._identity, self._port = os.urandom(8).hex(), 0

    def run(self) -> SessionResult:
        launch = self._launch
        assert launch.roll_call
        with (
            server.enough_descriptors(1 if launch.group.rank else launch.group.size) as room,
            self._listen(launch.roll_call.port) as listener,
        ):
            self._port = listener.getsockname()[1]
            addresses = self._own_address_from_dns()
            with self._open_door(listener, room) as own_call:
                if launch.group.rank:
                    return self._follow()
                own_call.say(own_card := self._card(addresses))
                go = self._attend(own_call, own_card.addresses)
                assert go
                return self._outcome(go, addresses, confirmed="")

    def _listen(self, first_port: int) -> socket.socket:
        """Under hostNetwork, another job on the node has the port for as long as its own roll call lasts."""
        while True:
            try:
                return server.listen(self._launch, first_port)
            except server.PortInUseError as error:
                status = WaitState("port-in-use", (self._launch.group.me,), detail=error.cause, advice=_PORT_ADVICE)
                self._progress.update(lambda status=status: status)  # type: ignore[misc]
                if self._deadline.expired:
                    raise self._progress.timed_out(status) from None
                time.sleep(self._deadline.clip(0.2))

    @contextmanager
    def _open_door(self, listener: socket.socket, room: int) -> Iterator[Client]:
        ours, theirs = socket.socketpair()
        own_door = server.Server(listener, theirs, self._launch.group.me.name, room)
        keeper = None if self._launch.group.rank else coordinator.Coordinator(self._launch, own_door)
        self._serving = BackgroundCall(lambda: own_door.serve(keeper))
        with ours:
            yield Client(ours, limit=2**30)
            if keeper:  # It ends by itself, once the others have heard the Go.
                self._serving.result(60)
        self._serving.result(60)

    def _own_address_from_dns(self) -> dict[str, str]:
        """For a leader under hostNetwork. A worker goes by its route to the leader."""
        leader = self._launch.group.leader
        if self._launch.group.rank or not placeholders.is_open(self._launch.pod_ip):
            return {}
        names = NameWait([leader], self._resolver, self._deadline)
        if not names.run(self._progress):
            raise self._progress.timed_out(names.status())
        return {leader.name: names.found[leader.name][0]}

    def _card(self, addresses: Mapping[str, str]) -> CheckIn:
        return check_in.fill_in(late_values.bind(self._launch, addresses), self._identity, self._port, self._execs)

    def _follow(self) -> SessionResult:
        leader, go, last_address = self._launch.group.leader, None, ""
        confirmed = ""
        while True:
            search = CoordinatorSearch(
                self._launch, self._resolver, self._deadline, lambda at: self._card({leader.name: at}), go is not None
            )
            search.candidates = (last_address,) if go else ()
            last_address, call, is_confirmed = self._find(search)
            if is_confirmed:
                confirmed = last_address
            if last_address in search.in_dns:
                self._checks.found[leader.name] = last_address
            if call:
                with closing(call):
                    go = self._attend(call, [last_address])
            elif not go:
                log.info(
                    "rejoin", f"{leader.host} runs its workload already, which takes this pod in without a roll call"
                )
                self._await_names(last_address, is_confirmed)
                go = Go([], steer_nccl=False)
            if go and not (call and self._launch.wait_port):
                return self._outcome(go, {leader.name: last_address}, confirmed)

    def _find(self, search: CoordinatorSearch) -> FoundCoordinator:
        while True:
            step = BackgroundCall(search.step)
            while not step.finishes_within(0.1) and not self._deadline.expired:
                self._progress.update(lambda: search.status)
            if found := step.result():
                return found
            self._progress.update(lambda: search.status)
            if self._deadline.expired:
                raise self._progress.timed_out(search.status)
            time.sleep(self._deadline.clip(search.pause))

    def _await_names(self, leader_ip: str, is_confirmed: bool) -> None:
        """Without a roll call, only the leader's address is known."""
        while fault := BackgroundCall(partial(self._checks.wrong_name_of_leader, leader_ip, is_confirmed)).result(60):
            status = WaitState("stale", (self._launch.group.leader,), detail=fault)
            self._progress.update(lambda status=status: status)  # type: ignore[misc]
            if self._deadline.expired:
                raise self._progress.timed_out(status)
            time.sleep(self._deadline.clip(0.4))

    def _attend(self, call: Client, leaders_addresses: Sequence[str]) -> Go | None:
        """None if the leader is gone."""
        teller, heard_at = ProgressLog(self._deadline), time.monotonic()
        owners: Mapping[str, Sequence[str]] = {"0": leaders_addresses}
        checking: BackgroundCall[None] | None = None
        asked: Check | None = None
        while not self._deadline.expired:
            try:
                message = call.hear()
                heard_at = time.monotonic() if message or not self._launch.group.rank else heard_at
                if time.monotonic() - heard_at > coordinator.SILENCE:
                    raise NoAnswerError("it has fallen silent")
            except NoAnswerError as error:
                self._serving.result(0 if self._launch.group.rank else 60)  # The leader's own fault shows here.
                log.info("leader-lost", f"lost {self._launch.group.leader.host} ({error}); looking for it again")
                time.sleep(self._deadline.clip(0.2))
                return None
            match message:
                case Go():
                    teller.let_go(message.verdicts)
                    return message
                case State():
                    teller.take(message)
                case Addresses():
                    owners = {**message.by_rank, "0": leaders_addresses}
                case Check():
                    asked = message
                case Ping():
                    call.say(message)
            if asked and (not checking or checking.finishes_within(0)):
                if checking:
                    checking.result()
                checking, asked = BackgroundCall(partial(self._check, call, asked, owners)), None
            teller.remind()
        raise teller.timed_out()

    def _check(self, call: Client, check: Check, owners: Mapping[str, Sequence[str]]) -> None:
        call.say(self._checks.run(check, owners))

    def _outcome(self, go: Go, addresses: dict[str, str], confirmed: str) -> SessionResult:
        """`confirmed` is the last address that was shown to be the leader's."""
        launch, leader = self._launch, self._launch.group.leader
        addresses = {**self._checks.found, **addresses}
        if go.steer_nccl and (interface := check_in.steering_nccl(late_values.bind(launch, addresses))):
            log.info(
                "interface", f"setting {NCCL} to {interface}: peers can't reach the interface that NCCL would pick"
            )
            launch = launch._replace(env={**launch.env, NCCL: Fact(interface, "the roll call")})
        if addresses.get(leader.name) != confirmed:
            return SessionResult(launch, addresses, None)
        old = self._checks.old_leader
        return SessionResult(launch, addresses, LeaderAddress(confirmed, f"DNS gives {old}" if old else ""))
