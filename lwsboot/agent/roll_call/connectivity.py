"""One pod's checks once all are there: that it reaches the next pod of the ring, and that names lead to their pods."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from math import inf

from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.roll_call import client
from lwsboot.agent.roll_call.messages import Check, Checked
from lwsboot.agent.roll_call.registry import is_door_port
from lwsboot.core.base.parsing import is_ip
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall, Deadline

_RING_PATIENCE = 2.5  # Time for a lost SYN to be sent again.
_LONGEST_TTL = 60.0
_AT_ONCE = 16


class ConnectivityCheck:
    def __init__(self, launch: Launch, resolver: Resolver, deadline: Deadline, may_readdress: bool) -> None:
        assert launch.roll_call
        self.found: dict[str, str] = {}  # The address to which each name has been seen to lead.
        self.old_leader = ""  # What DNS gives, where the workload is to get the leader's address instead.
        self._launch, self._resolver, self._deadline = launch, resolver, deadline
        self._first_port, self._dialled = launch.roll_call.port, launch.roll_call.dialled
        self._may_readdress = may_readdress and launch.needs_no_names
        self._ranks = {pod: str(rank) for rank, pod in enumerate(launch.group.members)} if self._dialled[1:] else {}
        self._wrong_since = inf
        self._one_at_a_time = threading.Lock()

    def run(self, check: Check, owners: Mapping[str, Sequence[str]]) -> Checked:
        """`owners` has the addresses that each pod gave, by its rank."""
        group = self._launch.group
        after = group.members[(group.rank + 1) % group.size]
        addresses = filter(is_ip, check.addresses[:3] if is_door_port(check.port, after, self._first_port) else ())
        knocks = {
            each: BackgroundCall(partial(client.knock, check.pod, each, check.port, _RING_PATIENCE))
            for each in addresses
        }
        with self._one_at_a_time:
            awaits = self._first_wrong_name(owners)
        failures = {address: task.result(60) for address, task in knocks.items()}
        return Checked(check.round, {address: str(why) for address, why in failures.items() if why}, awaits)

    def wrong_name_of_leader(self, address: str, is_confirmed: bool) -> str:
        """For a pod that joins without a roll call. It keeps the name unless the address is confirmed."""
        leader = self._launch.group.leader
        self._may_readdress &= is_confirmed
        return self._fault_of(leader, [address]) if leader in self._dialled else ""

    def _first_wrong_name(self, owners: Mapping[str, Sequence[str]]) -> str:
        self.old_leader = ""
        expected = {pod: owners.get(self._ranks.get(pod, "0"), ()) for pod in self._dialled}
        unsure = [pod for pod, own in expected.items() if self.found.get(pod.name) not in own]
        for start in range(0, len(unsure), _AT_ONCE):
            tasks = [
                BackgroundCall(partial(self._fault_of, pod, expected[pod])) for pod in unsure[start : start + _AT_ONCE]
            ]
            if fault := next(filter(None, [task.result(60) for task in tasks]), ""):
                return fault
        self._wrong_since = inf
        return ""

    def _fault_of(self, pod: Member, own: Sequence[str]) -> str:
        answer = self._resolver.look_up(pod)
        right = next((each for each in answer.addresses if each in own), None)
        if answer.addresses and (right or not self._resolver.is_in_dns(pod.address)):  # /etc/hosts is the user's.
            self.found[pod.name] = right or answer.addresses[0]
            return ""
        if pod == self._launch.group.leader and self._may_readdress:
            self.old_leader = answer.addresses[0] if answer.addresses else "no address"
            return ""
        if not answer.addresses:
            return f"the name of {pod.host} ({'DNS is not answering' if answer.dns_down else 'not in DNS yet'})"
        wrong = f"DNS gives {answer.addresses[0]}, but its pod has {own[0] if own else 'another address'}"
        self._wrong_since = min(self._wrong_since, self._deadline.elapsed)
        if self._deadline.elapsed - self._wrong_since < _LONGEST_TTL:
            return f"the name of {pod.host} ({wrong})"
        log.warning("stale-leader", f"going on after {_LONGEST_TTL:g}s with {pod.host}, although {wrong}")
        self.found[pod.name] = answer.addresses[0]
        return ""
