"""A worker looks for its leader's door. A cached address may be old, so only the leader's own answer counts."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from lwsboot.agent.dns import uncached
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.roll_call import client
from lwsboot.agent.roll_call.client import Client, HungUpError, NoAnswerError
from lwsboot.agent.roll_call.messages import CheckIn
from lwsboot.agent.wait.leader_search import LeaderSearch
from lwsboot.agent.wait.names import poll_interval
from lwsboot.agent.wait.state import WaitState
from lwsboot.core.base import limits
from lwsboot.core.base.wording import quoted
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import Deadline

_FIRST_PATIENCE = 0.25  # For the first dial. An old address is usually silent.
_DOUBT_REFUSAL_AFTER = 1.0  # It is usually the right pod, a moment early. But another pod may have its old address.
_API_PATIENCE = 1.0


class FoundCoordinator(NamedTuple):
    address: str
    call: Client | None  # None where the leader is past its roll call, and the framework takes this pod in.
    is_confirmed: bool  # By the leader's own answer, or by the API. An open port may be another pod's.


class CoordinatorSearch:
    """`step` blocks, so it belongs in a background thread."""

    def __init__(
        self, launch: Launch, resolver: Resolver, deadline: Deadline, card: Callable[[str], CheckIn], was_let_go: bool
    ) -> None:
        """With `was_let_go`, it waits for the leader's own port, unless a new leader holds another roll call."""
        assert launch.roll_call
        self.status = WaitState("resolving", (launch.group.leader,))
        self.in_dns: tuple[str, ...] = ()
        self._launch, self._resolver, self._deadline, self._card = launch, resolver, deadline, card
        self._leader, self._was_let_go = launch.group.leader, was_let_go
        self._port = launch.roll_call.port + self._leader.port_offset
        self._may_join = was_let_go or launch.roll_call.rejoining != "never"
        self._workloads_port = launch.wait_port if was_let_go else launch.roll_call.running_port
        self._search = LeaderSearch(launch, resolver, deadline)
        self._look_up_at = self._stepped_at = 0.0
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Whatever was learnt before now may be of another pod."""
        self.candidates: tuple[str, ...] = ()
        self._since = self._deadline.elapsed
        self._refused_since, self._doubted_at, self._doubts = inf, -inf, 0
        self._patience, self._is_running = _FIRST_PATIENCE, False

    @property
    def pause(self) -> float:
        return 0 if self._doubted_at == self._stepped_at else poll_interval(self._deadline.elapsed) / 2

    def step(self) -> FoundCoordinator | None:
        now = self._stepped_at = self._deadline.elapsed
        if now >= self._look_up_at and not self._look_up():
            return None
        failures = {}
        for address in (self.candidates or self.in_dns)[:4]:
            try:
                return self._dial(address)
            except NoAnswerError as error:
                failures[address] = error
        address, failure = max(failures.items(), key=lambda each: each[1].is_refused)
        is_hung_up = isinstance(failure, HungUpError)
        if failure.is_refused:
            return self._on_refusal(address, now, through_proxy=is_hung_up)
        if is_hung_up:
            self._say("it turned this pod away", f"the log of {self._leader.host} says why")
            return None
        if self._was_let_go and self._workloads_port and client.is_open(address, self._workloads_port, False):
            return FoundCoordinator(
                address, None, False
            )  # Under hostNetwork, another job's roll call may have the port by now.
        self._refused_since, self._is_running, self._look_up_at = inf, False, 0
        self._patience = min(2 * self._patience, 1 if now < 10 else 3)
        if self._doubts:
            self._say(
                f"port {self._port} at {address}: {failure}",
                f"{self._leader.host} has a DNS name, but this pod can't get through; check the routes, the leader's "
                f"node, and that no NetworkPolicy blocks port {self._port}",
            )
        if now - self._doubted_at > min(2**self._doubts, 30):
            self._doubt(now)
        return None

    def _look_up(self) -> bool:
        answer = self._resolver.look_up(self._leader)
        if answer.dns_down and (self.candidates or self.in_dns):
            return True
        if set(answer.addresses) != set(self.in_dns) or not answer.addresses:
            candidates = () if self.in_dns or not answer.addresses else self.candidates
            self._start_afresh()
            self.in_dns, self.candidates = answer.addresses, candidates
        if not answer.addresses:
            self.status = WaitState("dns-down" if answer.dns_down else "absent", (self._leader,))
        return bool(answer.addresses)

    def _dial(self, address: str) -> FoundCoordinator:
        longest = limits.ROLL_CALL_MESSAGE_BYTES * 4 + 1024 * self._launch.group.size  # It may list every pod.
        call = Client(client.connect(address, self._port, self._patience), longest)
        try:
            if (name := call.knock()) != self._leader.name:  # The card is not for whoever has its old address.
                raise NoAnswerError(f"{quoted(name)} answers in its place")
            call.say(self._card(address))
            call.expect_answer(client.ANSWER_PATIENCE)
        except BaseException:
            call.close()
            raise
        return FoundCoordinator(address, call, True)

    def _on_refusal(self, address: str, now: float, through_proxy: bool) -> FoundCoordinator | None:
        self._refused_since = min(self._refused_since, now)
        if now >= self._look_up_at:  # The address is alive, so DNS can rest.
            self._look_up_at = now + 5 * poll_interval(now)
        if not self._was_let_go and not self._doubts:
            if now - self._refused_since >= _DOUBT_REFUSAL_AFTER:
                self._doubt(now)
        elif self._workloads_port and (self._may_join or not self._is_running):
            self._is_running = client.is_open(address, self._workloads_port, through_proxy)
            if self._is_running and self._may_join and (found := self._running_leader(address)):
                return found
        if self._was_let_go:
            self.status = WaitState("port-closed", (self._leader,), detail=f"port {self._workloads_port} at {address}")
        elif self._is_running:
            self._say(
                "it runs its workload already, so this pod has restarted alone, and joins the next roll call",
                "the other pods must restart too: delete them, or let the controller recreate the whole group",
            )
        else:
            self._say(
                f"no roll call at {address} yet; if it runs its workload already, this pod has restarted alone, and "
                "joins the next one",
                f"{self._leader.host} is pulling its image, in an init container or crashing; or it has another "
                "--roll-call-port, or no roll call; or it has started without this pod, and must be restarted",
            )
        return None

    def _say(self, detail: str, guess: str) -> None:
        self.status = WaitState("no-roll-call", (self._leader,), detail=detail, guess=guess)

    def _running_leader(self, address: str) -> FoundCoordinator | None:
        """Returns None if the API shows that the leader is being replaced."""
        finding = None if self._was_let_go else self._search.ask_api((address,), _API_PATIENCE)
        if finding and finding.objection:
            return None
        return FoundCoordinator(address, None, is_confirmed=bool(finding and address in finding.confirmed))

    def _doubt(self, now: float) -> None:
        """Asks for a newer address than DNS has cached."""
        young_enough = self._deadline.elapsed - max(self._since, self._doubted_at)
        finding = self._search.find(self.in_dns, _API_PATIENCE, young_enough)
        newer = finding.confirmed or uncached.addresses_in(finding.newest_in_dns, self._leader)
        if newer and set(newer).isdisjoint(self.candidates or self.in_dns):
            self.candidates, self._patience, self._refused_since = newer, _FIRST_PATIENCE, inf
        self._doubted_at, self._doubts = now, self._doubts + 1
