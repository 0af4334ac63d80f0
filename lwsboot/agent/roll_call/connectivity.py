"""One pod's checks once all are there: that it reaches the next pod of the ring, and that names lead to their pods."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from math import inf

from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.roll_call import client
from lwsboot.agent.roll_call.messages import ConnectivityReport, ConnectivityRequest
from lwsboot.agent.roll_call.registry import is_roll_call_port
from lwsboot.core.base.parsing import is_ip
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall, Deadline

_RING_TIMEOUT = 2.5  # This leaves time for a lost SYN to be sent again.
_LONGEST_TTL = 60.0
_PARALLEL_LOOKUPS = 16

AddressesByRank = Mapping[str, Sequence[str]]


class ConnectivityCheck:
    """The checks of one pod. What they have learnt about names is kept from one request to the next."""

    def __init__(self, launch: Launch, resolver: Resolver, deadline: Deadline, may_readdress: bool) -> None:
        assert launch.roll_call
        self.resolved: dict[str, str] = {}  # The address to which each name has been seen to resolve.
        self.stale_leader_address = ""  # What DNS gives, if the workload is to get the leader's real address instead.
        self._launch = launch
        self._resolver = resolver
        self._deadline = deadline
        self._first_port = launch.roll_call.port
        self._needed_peers = launch.roll_call.connects_to
        self._may_readdress = may_readdress and launch.needs_no_names
        self._ranks: dict[Member, str] = {}
        if len(self._needed_peers) > 1:
            self._ranks = {pod: str(rank) for rank, pod in enumerate(launch.group.members)}
        self._stale_since = inf
        self._names_lock = threading.Lock()

    def run(self, request: ConnectivityRequest, reported: AddressesByRank) -> ConnectivityReport:
        """Runs both checks. `reported` has the addresses that each pod gave in its check-in."""
        attempts = {
            address: BackgroundCall(partial(client.failure_to_reach, request.pod, address, request.port, _RING_TIMEOUT))
            for address in self._addresses_to_test(request)
        }
        with self._names_lock:
            name_problem = self._first_name_problem(reported)
        unreachable = {}
        for address, attempt in attempts.items():
            if failure := attempt.result(60):
                unreachable[address] = str(failure)
        return ConnectivityReport(request.round, unreachable, name_problem)

    def leader_name_problem(self, address: str, is_confirmed: bool) -> str:
        """Returns what is wrong with the leader's name, if anything, for a pod that joins without a roll call.

        The workload keeps the name unless the address is confirmed.
        """
        leader = self._launch.group.leader
        self._may_readdress &= is_confirmed
        if leader not in self._needed_peers:
            return ""
        return self._name_problem(leader, [address])

    def _addresses_to_test(self, request: ConnectivityRequest) -> list[str]:
        group = self._launch.group
        next_pod = group.members[(group.rank + 1) % group.size]
        if not is_roll_call_port(request.port, next_pod, self._first_port):
            return []
        return [address for address in request.addresses[:3] if is_ip(address)]

    def _first_name_problem(self, reported: AddressesByRank) -> str:
        self.stale_leader_address = ""
        expected = {pod: reported.get(self._ranks.get(pod, "0"), ()) for pod in self._needed_peers}
        unverified = [pod for pod, addresses in expected.items() if self.resolved.get(pod.name) not in addresses]
        for start in range(0, len(unverified), _PARALLEL_LOOKUPS):
            batch = unverified[start : start + _PARALLEL_LOOKUPS]
            lookups = [BackgroundCall(partial(self._name_problem, pod, expected[pod])) for pod in batch]
            problems = [lookup.result(60) for lookup in lookups]
            for problem in problems:
                if problem:
                    return problem
        self._stale_since = inf
        return ""

    def _name_problem(self, pod: Member, expected: Sequence[str]) -> str:
        """Looks up the pod's name, and returns what there is to wait for. It is empty if the start may go on."""
        answer = self._resolver.look_up(pod)
        for address in answer.addresses:
            if address in expected:
                self.resolved[pod.name] = address
                return ""
        if answer.addresses and not self._resolver.is_in_dns(pod.address):  # The user's /etc/hosts is trusted.
            self.resolved[pod.name] = answer.addresses[0]
            return ""
        if pod == self._launch.group.leader and self._may_readdress:
            self.stale_leader_address = next(iter(answer.addresses), "no address")
            return ""
        if answer.addresses:
            return self._stale_name_problem(pod, answer.addresses[0], expected)
        if answer.dns_down:
            return f"the name of {pod.host} (DNS is not answering)"
        return f"the name of {pod.host} (not in DNS yet)"

    def _stale_name_problem(self, pod: Member, in_dns: str, expected: Sequence[str]) -> str:
        """Describes a name with a wrong address. One that outlasts every cache is accepted, with a warning."""
        actual = next(iter(expected), "another address")
        mismatch = f"DNS gives {in_dns}, but its pod has {actual}"
        self._stale_since = min(self._stale_since, self._deadline.elapsed)
        if self._deadline.elapsed - self._stale_since < _LONGEST_TTL:
            return f"the name of {pod.host} ({mismatch})"
        log.warning("stale-leader", f"going on after {_LONGEST_TTL:g}s with {pod.host}, although {mismatch}")
        self.resolved[pod.name] = in_dns
        return ""
