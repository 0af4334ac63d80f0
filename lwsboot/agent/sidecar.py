"""Waits as `init` does, then keeps the files current."""

import json
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import NoReturn

from lwsboot.agent import late_values
from lwsboot.agent.start import Startup
from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import Fact
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall
from lwsboot.core.system.files import read_text

_PERIOD = 2.0
_LOOK_UPS_PER_PERIOD = 8  # The leader, and the others in turn: the rate doesn't grow with the group.


def _without_a_second_roll_call(launch: Launch) -> Launch:
    """A sidecar may restart beside a workload that runs on. Its own files show that."""
    if not launch.roll_call:
        return launch
    try:
        written = json.loads(read_text(f"{launch.options.out}/group.json", limits.HOSTS_BYTES) or "{}")
        is_own = "roll_call_port" in written and written["env"]["LWSBOOT_POD_IP"] == late_values.bind(launch, {}).pod_ip
    except (Error, ValueError, LookupError, TypeError):
        return launch
    if is_own:
        log.info("no-roll-call", f"no roll call: the files in {launch.options.out} show that this pod has passed it")
    return launch._replace(roll_call=launch.roll_call._replace(is_over=is_own or launch.roll_call.is_over))


def _named_workers(launch: Launch) -> deque[Member]:
    return deque(peer for peer in launch.group.members[1:] if peer.address)


class Sidecar:
    def __init__(self, prepare: Callable[[], Launch]) -> None:
        self._prepare = prepare
        self._launch = prepare()
        self._start = Startup(_without_a_second_roll_call(self._launch))
        self._from_roll_call: dict[str, Fact] = {}
        self._deadline, self._wait = self._start.context.deadline, self._start.context.peers
        self._waited: float | None = None
        self._addresses: dict[str, str] = {}
        self._last_known: dict[str, str] = {}
        self._turns = _named_workers(self._launch)
        self._address_changes = 0
        self._problem = ""

    @property
    def is_ready(self) -> bool:
        return self._waited is not None

    def run(self) -> NoReturn:
        started = self._start.run()
        self._from_roll_call = {name: fact for name, fact in started.env.items() if name not in self._launch.env}
        self._addresses, self._last_known = dict(self._start.context.addresses), dict(self._start.context.addresses)
        self._waited = self._deadline.elapsed
        while True:
            self._look_up_some()
            self._refresh()
            time.sleep(_PERIOD)

    def _look_up_some(self) -> None:
        peers = [self._launch.group.leader]
        for _ in range(min(len(self._turns), _LOOK_UPS_PER_PERIOD - 1)):
            peers.append(self._turns[0])
            self._turns.rotate(-1)
        for peer, task in [(peer, BackgroundCall(partial(self._wait.resolver.look_up, peer))) for peer in peers]:
            answer = task.result(30)
            if not answer or answer.dns_down:  # An outage says nothing about the peer.
                continue
            if not answer.addresses:
                self._addresses.pop(peer.name, None)
                continue
            before = self._last_known.get(peer.name)
            address = before if before and before in answer.addresses else answer.addresses[0]
            if before not in (None, address):
                self._address_changes += 1
                log.info(
                    "address-changed", f"{peer.name} moved from {before} to {address}", peer=peer.name, address=address
                )
            self._addresses[peer.name] = self._last_known[peer.name] = address

    def _refresh(self) -> None:
        """A fault here must not end the sidecar: under LWS that would recreate the whole group."""
        problem = ""
        try:
            launch = self._prepare()
            if launch.group.member_list.addresses != self._launch.group.member_list.addresses:
                self._turns, self._addresses = _named_workers(launch), {}
            self._launch = launch
        except Error as error:
            problem = error.cause
        assert self._start.out
        try:
            launch = self._launch._replace(env={**self._launch.env, **self._from_roll_call})
            self._start.out.write(
                late_values.bind(late_values.keep_leaders_name(launch, self._last_known), self._last_known),
                self._addresses,
            )
        except Error as error:
            problem = error.cause
        if problem and problem != self._problem:
            log.warning("refresh-failed", f"keeping the last good files: {problem}")
        self._problem = problem

    def respond(self, path: str) -> tuple[HTTPStatus, str]:
        if path == "/healthz" or (path in ("/startupz", "/readyz") and self.is_ready):
            return HTTPStatus.OK, "ok\n"
        if path in ("/startupz", "/readyz"):
            return HTTPStatus.SERVICE_UNAVAILABLE, "waiting\n"
        if path == "/metrics":
            return HTTPStatus.OK, self._metrics()
        return HTTPStatus.NOT_FOUND, "try /startupz, /healthz or /metrics\n"

    def _metrics(self) -> str:
        waiting = not self.is_ready
        metrics = (
            ("ready", "gauge", "1 once the wait is over.", int(not waiting)),
            ("peers_expected", "gauge", "Pods in the scope, this one included.", self._launch.group.size),
            (
                "peers_resolved",
                "gauge",
                "Pods whose names resolve.",
                len(self._wait.names.found if waiting else self._addresses),
            ),
            (
                "wait_seconds",
                "gauge",
                "Time spent waiting for peers.",
                round(self._waited or self._deadline.elapsed, 3),
            ),
            ("address_changes_total", "counter", "Times that a peer's address changed.", self._address_changes),
            ("refresh_failing", "gauge", "1 while the files can't be brought up to date.", int(bool(self._problem))),
        )
        return "".join(
            f"# HELP lwsboot_{name} {meaning}\n# TYPE lwsboot_{name} {kind}\nlwsboot_{name} {value}\n"
            for name, kind, meaning, value in metrics
        )
