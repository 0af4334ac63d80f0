"""One pod's way through the roll call: it opens its port, checks in, does as the leader asks, and cleans up."""

import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple

from lwsboot.agent import late_values
from lwsboot.agent.connections.client import NoAnswerError
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.roll_call import check_in, coordinator
from lwsboot.agent.roll_call.client import Client
from lwsboot.agent.roll_call.connectivity import AddressesByRank, ConnectivityCheck
from lwsboot.agent.roll_call.coordinator_search import CoordinatorSearch, FoundCoordinator
from lwsboot.agent.roll_call.listener import PortInUseError, enough_descriptors, listen
from lwsboot.agent.roll_call.messages import (
    CheckIn,
    ConnectivityRequest,
    Message,
    PeerAddresses,
    Ping,
    RollCallState,
    StartSignal,
)
from lwsboot.agent.roll_call.progress import ProgressLog
from lwsboot.agent.roll_call.server import RollCallServer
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
    """What a pod has learnt in the roll call."""

    launch: Launch
    addresses: dict[str, str]  # The address of each pod, by its full name.
    confirmed_leader: LeaderAddress | None


class Session:
    """One pod's part in the roll call. Every pod runs a server, and the leader's also has the coordinator."""

    def __init__(self, launch: Launch, deadline: Deadline, execs: bool) -> None:
        """With `execs`, this process becomes the workload."""
        self._launch = launch
        self._deadline = deadline
        self._execs = execs
        self._is_leader = launch.group.rank == 0
        self._resolver = Resolver(launch)
        self._progress = Progress(launch, deadline)
        self._connectivity = ConnectivityCheck(launch, self._resolver, deadline, may_readdress=execs)
        self._identity = os.urandom(8).hex()
        self._port = 0
        self._last_message_at = 0.0

    def run(self) -> SessionResult:
        """Returns once the leader lets all pods start. Raises WaitTimeoutError at the deadline."""
        assert self._launch.roll_call
        pods_served = 1
        if self._is_leader:
            pods_served = self._launch.group.size
        with enough_descriptors(pods_served) as max_connections, self._listen(self._launch.roll_call.port) as listener:
            self._port = listener.getsockname()[1]
            addresses = self._own_address_from_dns()
            with self._serve_in_background(listener, max_connections) as local_client:
                if self._is_leader:
                    return self._run_as_leader(local_client, addresses)
                return self._run_as_worker()

    def _listen(self, first_port: int) -> socket.socket:
        """Waits for the port. Under hostNetwork, another job on the node has it for as long as its roll call lasts."""
        while True:
            try:
                return listen(self._launch, first_port)
            except PortInUseError as error:
                status = WaitState("port-in-use", (self._launch.group.me,), detail=error.cause, advice=_PORT_ADVICE)
            self._progress.update_or_time_out(status)
            time.sleep(self._deadline.clip(0.2))

    @contextmanager
    def _serve_in_background(self, listener: socket.socket, max_connections: int) -> Iterator[Client]:
        """Runs this pod's server for the duration, and yields the main thread's connection to it."""
        main_end, server_end = socket.socketpair()
        server = RollCallServer(listener, server_end, self._launch.group.me.name, max_connections)
        handler = None
        if self._is_leader:
            handler = coordinator.Coordinator(self._launch, server)
        self._server_task = BackgroundCall(lambda: server.serve(handler))
        with main_end:
            yield Client(main_end, limit=2**30)
            if handler:  # The leader's server ends by itself, once the others have received the StartSignal.
                self._server_task.result(60)
        self._server_task.result(60)

    def _own_address_from_dns(self) -> dict[str, str]:
        """Returns the address of a leader under hostNetwork, by its name. A worker goes by its route to the leader."""
        leader = self._launch.group.leader
        if not self._is_leader or not placeholders.has_placeholder(self._launch.pod_ip):
            return {}
        names = NameWait([leader], self._resolver, self._deadline)
        if not names.run(self._progress):
            raise self._progress.timed_out(names.status())
        return {leader.name: names.resolved[leader.name][0]}

    def _build_check_in(self, addresses: Mapping[str, str]) -> CheckIn:
        return check_in.build(late_values.bind(self._launch, addresses), self._identity, self._port, self._execs)

    def _run_as_leader(self, local_client: Client, addresses: dict[str, str]) -> SessionResult:
        own_check_in = self._build_check_in(addresses)
        local_client.send(own_check_in)
        start = self._await_start(local_client, own_check_in.addresses)
        assert start
        return self._result(start, addresses, confirmed_address="")

    def _run_as_worker(self) -> SessionResult:
        """Finds the leader and checks in. It searches again if the leader is lost, or to wait for --wait-port."""
        leader = self._launch.group.leader
        start: StartSignal | None = None
        address = ""
        confirmed_address = ""
        while True:
            search = CoordinatorSearch(
                self._launch,
                self._resolver,
                self._deadline,
                check_in_for=lambda leader_ip: self._build_check_in({leader.name: leader_ip}),
                has_passed_roll_call=start is not None,
            )
            if start:
                search.candidates = (address,)
            address, client, is_confirmed = self._find_coordinator(search)
            if is_confirmed:
                confirmed_address = address
            if address in search.in_dns:
                self._connectivity.resolved[leader.name] = address
            if client:
                with closing(client):
                    start = self._await_start(client, [address])
            elif not start:
                start = self._join_running_workload(address, is_confirmed)
            must_await_port = client and self._launch.wait_port
            if start and not must_await_port:
                return self._result(start, {leader.name: address}, confirmed_address)

    def _find_coordinator(self, search: CoordinatorSearch) -> FoundCoordinator:
        while True:
            step = BackgroundCall(search.step)
            while not step.finishes_within(0.1) and not self._deadline.expired:
                self._progress.update(lambda: search.status)
            if result := step.result():
                return result
            self._progress.update_or_time_out(search.status)
            time.sleep(self._deadline.clip(search.pause))

    def _join_running_workload(self, leader_ip: str, is_confirmed: bool) -> StartSignal:
        """Waits only for the leader's name. Without a roll call, no other pod's address is known."""
        leader = self._launch.group.leader
        log.info("rejoin", f"{leader.host} runs its workload already, which lets this pod join without a roll call")
        check_name = partial(self._connectivity.leader_name_problem, leader_ip, is_confirmed)
        while problem := BackgroundCall(check_name).result(60):
            self._progress.update_or_time_out(WaitState("stale", (leader,), detail=problem))
            time.sleep(self._deadline.clip(0.4))
        return StartSignal([], steer_nccl=False)

    def _await_start(self, client: Client, leader_addresses: Sequence[str]) -> StartSignal | None:
        """Handles the leader's messages until the StartSignal comes. Returns None if the leader is lost."""
        progress_log = ProgressLog(self._deadline)
        self._last_message_at = time.monotonic()
        reported: AddressesByRank = {"0": leader_addresses}
        pending_request: ConnectivityRequest | None = None
        running_check: BackgroundCall[None] | None = None
        while not self._deadline.expired:
            try:
                message = self._receive(client)
            except NoAnswerError as error:
                self._on_leader_lost(error)
                return None
            match message:
                case StartSignal():
                    progress_log.log_start(message.verdicts)
                    return message
                case RollCallState():
                    progress_log.update(message)
                case PeerAddresses():
                    reported = {**message.by_rank, "0": leader_addresses}
                case ConnectivityRequest():
                    pending_request = message
                case Ping():
                    client.send(message)
            if pending_request and _has_ended(running_check):
                running_check = BackgroundCall(partial(self._check_and_report, client, pending_request, reported))
                pending_request = None
            progress_log.remind()
        raise progress_log.timed_out()

    def _receive(self, client: Client) -> Message | None:
        """Returns the next message, if any. Raises NoAnswerError on a worker whose leader has long been silent."""
        message = client.receive()
        if message is not None or self._is_leader:
            self._last_message_at = time.monotonic()
        if time.monotonic() - self._last_message_at > coordinator.SILENCE_TIMEOUT:
            raise NoAnswerError("it has stopped responding")
        return message

    def _on_leader_lost(self, error: NoAnswerError) -> None:
        # This raises the error that ended this pod's own server, if any. On the leader, that is the only cause.
        self._server_task.result(60 if self._is_leader else 0)
        log.info("leader-lost", f"lost {self._launch.group.leader.host} ({error}); looking for it again")
        time.sleep(self._deadline.clip(0.2))

    def _check_and_report(self, client: Client, request: ConnectivityRequest, reported: AddressesByRank) -> None:
        client.send(self._connectivity.run(request, reported))

    def _result(self, start: StartSignal, addresses: dict[str, str], confirmed_address: str) -> SessionResult:
        """`confirmed_address` is the last address that was shown to be the leader's."""
        launch = self._launch
        addresses = {**self._connectivity.resolved, **addresses}
        if start.steer_nccl:
            launch = _with_nccl_interface(launch, addresses)
        if addresses.get(launch.group.leader.name) != confirmed_address:
            return SessionResult(launch, addresses, None)
        why_not_the_name = ""
        if stale_address := self._connectivity.stale_leader_address:
            why_not_the_name = f"DNS gives {stale_address}"
        return SessionResult(launch, addresses, LeaderAddress(confirmed_address, why_not_the_name))


def _has_ended(check: BackgroundCall[None] | None) -> bool:
    """Returns whether no check is running. Raises the error of one that has failed."""
    if not check:
        return True
    if not check.finishes_within(0):
        return False
    check.result()
    return True


def _with_nccl_interface(launch: Launch, addresses: Mapping[str, str]) -> Launch:
    interface = check_in.interface_to_give_nccl(late_values.bind(launch, addresses))
    if not interface:
        return launch
    log.info("interface", f"setting {NCCL} to {interface}: peers can't reach the interface that NCCL would pick")
    return launch._replace(env={**launch.env, NCCL: Fact(interface, "the roll call")})
