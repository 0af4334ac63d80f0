"""A worker's search for its leader's server. A cached address may be stale, so only the leader's own reply counts."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from lwsboot.agent.connections.client import NoAnswerError, PeerClosedError, connect
from lwsboot.agent.dns import uncached
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.roll_call import client
from lwsboot.agent.roll_call.client import Client
from lwsboot.agent.roll_call.messages import CheckIn
from lwsboot.agent.wait.leader_search import LeaderSearch
from lwsboot.agent.wait.names import poll_interval
from lwsboot.agent.wait.state import WaitState, unresolved_state
from lwsboot.core.base import limits
from lwsboot.core.base.wording import quoted
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import Deadline

_FIRST_CONNECT_TIMEOUT = 0.25  # It is short, since a stale address is usually silent.
# A refusal usually comes from the right pod, a moment early. But another pod may have got the leader's old address.
_REFRESH_AFTER_REFUSALS_FOR = 1.0
_API_TIMEOUT = 1.0


class FoundCoordinator(NamedTuple):
    """The leader's address, and the connection on which this pod has checked in."""

    address: str
    client: Client | None  # It is None if the leader is past its roll call, and the framework takes this pod in.
    is_confirmed: bool  # The leader's own reply or the API confirms an address. An open port may be another pod's.


class CoordinatorSearch:
    """One search, which goes on in steps. `step` blocks, so it belongs in a background thread."""

    def __init__(
        self,
        launch: Launch,
        resolver: Resolver,
        deadline: Deadline,
        check_in_for: Callable[[str], CheckIn],
        has_passed_roll_call: bool,
    ) -> None:
        """`check_in_for` returns this pod's check-in, given the leader's address.

        With `has_passed_roll_call`, the search waits for the port of the leader's workload, unless a new leader holds
        another roll call.
        """
        assert launch.roll_call
        self.status = WaitState("resolving", (launch.group.leader,))
        self.in_dns: tuple[str, ...] = ()
        self._launch = launch
        self._resolver = resolver
        self._deadline = deadline
        self._check_in_for = check_in_for
        self._has_passed_roll_call = has_passed_roll_call
        self._leader = launch.group.leader
        self._port = launch.roll_call.port + self._leader.port_offset
        self._may_join_workload = has_passed_roll_call or launch.roll_call.rejoining != "never"
        self._workload_port = launch.roll_call.running_port
        if has_passed_roll_call:
            self._workload_port = launch.wait_port
        self._leader_search = LeaderSearch(launch, resolver, deadline)
        self._look_up_at = 0.0
        self._stepped_at = 0.0
        self._reset()

    def _reset(self) -> None:
        """Forgets what has been learnt so far, which may be about another pod."""
        self.candidates: tuple[str, ...] = ()  # If there are any, they are tried in place of `in_dns`.
        self._reset_at = self._deadline.elapsed
        self._refused_since = inf
        self._refreshed_at = -inf
        self._refresh_count = 0
        self._connect_timeout = _FIRST_CONNECT_TIMEOUT
        self._workload_is_running = False

    @property
    def pause(self) -> float:
        """The seconds to wait before the next step. There is no pause after a step that asked for a newer address."""
        if self._refreshed_at == self._stepped_at:
            return 0
        return poll_interval(self._deadline.elapsed) / 2

    def step(self) -> FoundCoordinator | None:
        """Tries the leader's likely addresses once. Returns None if that fails, and then `status` says why."""
        now = self._deadline.elapsed
        self._stepped_at = now
        if now >= self._look_up_at and not self._look_up():
            return None
        failures = {}
        for address in (self.candidates or self.in_dns)[:4]:
            try:
                return self._check_in_at(address)
            except NoAnswerError as error:
                failures[address] = error
        address = max(failures, key=lambda address: failures[address].is_refused)
        failure = failures[address]
        was_closed = isinstance(failure, PeerClosedError)
        if failure.is_refused:
            return self._on_refusal(address, now, through_proxy=was_closed)
        if was_closed:
            self._set_status("it refused this pod", f"the log of {self._leader.host} says why")
            return None
        return self._on_no_answer(address, failure, now)

    def _look_up(self) -> bool:
        """Updates `in_dns`, and returns whether there is an address to try."""
        answer = self._resolver.look_up(self._leader)
        if answer.dns_down and (self.candidates or self.in_dns):
            return True
        if not answer.addresses:
            self._reset()
            self.in_dns = ()
            self.status = WaitState(unresolved_state(answer.dns_down), (self._leader,))
            return False
        if set(answer.addresses) != set(self.in_dns):
            candidates = self.candidates
            self._reset()
            if not self.in_dns:  # A first answer is no sign that the leader has moved.
                self.candidates = candidates
            self.in_dns = answer.addresses
        return True

    def _check_in_at(self, address: str) -> FoundCoordinator:
        # A message of the leader may list every pod.
        message_limit = limits.ROLL_CALL_MESSAGE_BYTES * 4 + 1024 * self._launch.group.size
        connection = Client(connect(address, self._port, self._connect_timeout), message_limit)
        try:
            name = connection.identify()
            if name != self._leader.name:  # A pod that has got the leader's old address must not see the check-in.
                raise NoAnswerError(f"{quoted(name)} answers at that address instead")
            connection.send(self._check_in_for(address))
            connection.await_reply(client.REPLY_TIMEOUT)
        except BaseException:
            connection.close()
            raise
        return FoundCoordinator(address, connection, is_confirmed=True)

    def _on_no_answer(self, address: str, failure: NoAnswerError, now: float) -> FoundCoordinator | None:
        # Under hostNetwork, another job's roll call may have taken the port since this pod passed its own.
        if (
            self._has_passed_roll_call
            and self._workload_port
            and client.is_open(address, self._workload_port, through_proxy=False)
        ):
            return FoundCoordinator(address, None, is_confirmed=False)
        self._refused_since = inf
        self._workload_is_running = False
        self._look_up_at = 0
        longest_timeout = 1 if now < 10 else 3
        self._connect_timeout = min(2 * self._connect_timeout, longest_timeout)
        if self._refresh_count:
            self._set_status(
                f"port {self._port} at {address}: {failure}",
                f"{self._leader.host} has a DNS name, but this pod can't connect to it; check the routes, the leader's "
                f"node, and that no NetworkPolicy blocks port {self._port}",
            )
        if now - self._refreshed_at > min(2**self._refresh_count, 30):
            self._refresh_address(now)
        return None

    def _on_refusal(self, address: str, now: float, through_proxy: bool) -> FoundCoordinator | None:
        self._refused_since = min(self._refused_since, now)
        if now >= self._look_up_at:  # The address is alive, so DNS is asked less often.
            self._look_up_at = now + 5 * poll_interval(now)
        if not self._has_passed_roll_call and not self._refresh_count:
            if now - self._refused_since >= _REFRESH_AFTER_REFUSALS_FOR:
                self._refresh_address(now)
        elif self._workload_port and (self._may_join_workload or not self._workload_is_running):
            self._workload_is_running = client.is_open(address, self._workload_port, through_proxy)
            if self._workload_is_running and self._may_join_workload and (leader := self._running_leader(address)):
                return leader
        self._set_status_for_refusal(address)
        return None

    def _set_status_for_refusal(self, address: str) -> None:
        if self._has_passed_roll_call:
            self.status = WaitState("port-closed", (self._leader,), detail=f"port {self._workload_port} at {address}")
        elif self._workload_is_running:
            self._set_status(
                "it runs its workload already, so this pod has restarted alone, and joins the next roll call",
                "the other pods must restart too: delete them, or let the controller recreate the whole group",
            )
        else:
            self._set_status(
                f"no roll call at {address} yet; if it runs its workload already, this pod has restarted alone, and "
                "joins the next one",
                f"{self._leader.host} is pulling its image, in an init container or crashing; or it has another "
                "--roll-call-port, or no roll call; or it has started without this pod, and must be restarted",
            )

    def _set_status(self, detail: str, guess: str) -> None:
        self.status = WaitState("no-roll-call", (self._leader,), detail=detail, guess=guess)

    def _running_leader(self, address: str) -> FoundCoordinator | None:
        """Returns the leader whose workload runs at this address, or None if the API shows it being replaced."""
        result = None
        if not self._has_passed_roll_call:
            result = self._leader_search.ask_api((address,), _API_TIMEOUT)
        if result and result.stale:
            return None
        return FoundCoordinator(address, None, is_confirmed=bool(result and address in result.confirmed))

    def _refresh_address(self, now: float) -> None:
        """Asks for a newer address than the one that DNS has cached."""
        max_age = self._deadline.elapsed - max(self._reset_at, self._refreshed_at)
        result = self._leader_search.find(self.in_dns, _API_TIMEOUT, max_age)
        newer = result.confirmed or uncached.addresses_in(result.newest_in_dns, self._leader)
        if newer and set(newer).isdisjoint(self.candidates or self.in_dns):
            self.candidates = newer
            self._connect_timeout = _FIRST_CONNECT_TIMEOUT
            self._refused_since = inf
        self._refreshed_at = now
        self._refresh_count += 1
