"""The sidecar, which waits as `init` does, and then keeps the files current."""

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
# Each period looks up the leader and a few workers in turn, so the rate doesn't grow with the group.
_LOOKUPS_PER_PERIOD = 8


def _without_a_second_roll_call(launch: Launch) -> Launch:
    """Skips the roll call if this pod has passed it. A sidecar may restart beside a workload that keeps running."""
    if not launch.roll_call or not _files_show_passed_roll_call(launch):
        return launch
    log.info("no-roll-call", f"no roll call: the files in {launch.options.out} show that this pod has passed it")
    return launch._replace(roll_call=launch.roll_call._replace(is_over=True))


def _files_show_passed_roll_call(launch: Launch) -> bool:
    try:
        group = json.loads(read_text(f"{launch.options.out}/group.json", limits.HOSTS_BYTES) or "{}")
        if "roll_call_port" not in group:
            return False
        return bool(group["env"]["LWSBOOT_POD_IP"] == late_values.bind(launch, {}).pod_ip)
    except (Error, ValueError, LookupError, TypeError):
        return False


def _named_workers(launch: Launch) -> deque[Member]:
    return deque(peer for peer in launch.group.members[1:] if peer.address)


def _metric(name: str, kind: str, help_text: str, value: float) -> str:
    return f"# HELP lwsboot_{name} {help_text}\n# TYPE lwsboot_{name} {kind}\nlwsboot_{name} {value}\n"


class Sidecar:
    """The state of the sidecar. `run` takes the main thread, and the HTTP server's thread calls `respond`."""

    def __init__(self, prepare: Callable[[], Launch]) -> None:
        """`prepare` reads the pod's metadata anew each time that it is called."""
        self._prepare = prepare
        self._launch = prepare()
        self._startup = Startup(_without_a_second_roll_call(self._launch))
        self._deadline = self._startup.context.deadline
        self._group_wait = self._startup.context.peers
        self._env_from_roll_call: dict[str, Fact] = {}
        self._wait_seconds: float | None = None
        self._addresses: dict[str, str] = {}
        self._last_known_addresses: dict[str, str] = {}  # This also keeps the pods whose names have left DNS.
        self._lookup_queue = _named_workers(self._launch)
        self._address_changes = 0
        self._refresh_problem = ""

    @property
    def is_ready(self) -> bool:
        """Whether the wait is over and the files have been written."""
        return self._wait_seconds is not None

    def run(self) -> NoReturn:
        """Waits for the peers, and then refreshes the files until the process is stopped."""
        started = self._startup.run()
        self._env_from_roll_call = {name: fact for name, fact in started.env.items() if name not in self._launch.env}
        self._addresses = dict(self._startup.context.addresses)
        self._last_known_addresses = dict(self._addresses)
        self._wait_seconds = self._deadline.elapsed
        while True:
            self._look_up_next_peers()
            self._refresh_files()
            time.sleep(_PERIOD)

    def respond(self, path: str) -> tuple[HTTPStatus, str]:
        """Returns the status and the body for an HTTP request."""
        if path == "/healthz":
            return HTTPStatus.OK, "ok\n"
        if path in ("/startupz", "/readyz"):
            if self.is_ready:
                return HTTPStatus.OK, "ok\n"
            return HTTPStatus.SERVICE_UNAVAILABLE, "waiting\n"
        if path == "/metrics":
            return HTTPStatus.OK, self._metrics()
        return HTTPStatus.NOT_FOUND, "try /startupz, /healthz or /metrics\n"

    def _look_up_next_peers(self) -> None:
        peers = [self._launch.group.leader]
        for _ in range(min(len(self._lookup_queue), _LOOKUPS_PER_PERIOD - 1)):
            peers.append(self._lookup_queue[0])
            self._lookup_queue.rotate(-1)
        lookups = [BackgroundCall(partial(self._group_wait.resolver.look_up, peer)) for peer in peers]
        for peer, lookup in zip(peers, lookups, strict=True):
            answer = lookup.result(30)
            if answer and not answer.dns_down:  # An outage says nothing about the peer.
                self._record_addresses(peer.name, answer.addresses)

    def _record_addresses(self, name: str, addresses: tuple[str, ...]) -> None:
        if not addresses:
            self._addresses.pop(name, None)
            return
        previous = self._last_known_addresses.get(name)
        address = addresses[0]
        if previous and previous in addresses:
            address = previous
        if previous not in (None, address):
            self._address_changes += 1
            log.info("address-changed", f"{name} moved from {previous} to {address}", peer=name, address=address)
        self._addresses[name] = address
        self._last_known_addresses[name] = address

    def _refresh_files(self) -> None:
        """Only warns of an error. It must not end the sidecar, since LWS would then recreate the whole group."""
        problem = ""
        try:
            self._reload_launch()
        except Error as error:
            problem = error.cause
        try:
            self._write_files()
        except Error as error:
            problem = error.cause
        if problem and problem != self._refresh_problem:
            log.warning("refresh-failed", f"keeping the last good files: {problem}")
        self._refresh_problem = problem

    def _reload_launch(self) -> None:
        launch = self._prepare()
        if launch.group.member_list.addresses != self._launch.group.member_list.addresses:
            self._lookup_queue = _named_workers(launch)
            self._addresses = {}
        self._launch = launch

    def _write_files(self) -> None:
        assert self._startup.out
        launch = self._launch._replace(env={**self._launch.env, **self._env_from_roll_call})
        launch = late_values.keep_leaders_name(launch, self._last_known_addresses)
        launch = late_values.bind(launch, self._last_known_addresses)
        self._startup.out.write(launch, self._addresses)

    def _metrics(self) -> str:
        is_ready = self.is_ready
        resolved = len(self._group_wait.names.resolved)
        if is_ready:
            resolved = len(self._addresses)
        wait_seconds = round(self._wait_seconds or self._deadline.elapsed, 3)
        is_failing = bool(self._refresh_problem)
        metrics = [
            _metric("ready", "gauge", "1 once the wait is over.", int(is_ready)),
            _metric("peers_expected", "gauge", "Pods in the scope, this one included.", self._launch.group.size),
            _metric("peers_resolved", "gauge", "Pods whose names resolve.", resolved),
            _metric("wait_seconds", "gauge", "Time spent waiting for peers.", wait_seconds),
            _metric("address_changes_total", "counter", "Times that a peer's address changed.", self._address_changes),
            _metric("refresh_failing", "gauge", "1 while the files can't be brought up to date.", int(is_failing)),
        ]
        return "".join(metrics)
