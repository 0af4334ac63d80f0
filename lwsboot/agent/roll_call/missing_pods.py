"""Finds out on the leader why a pod hasn't checked in: from DNS, from a test connection, and from the API."""

import time
from collections.abc import Sequence
from functools import partial

from lwsboot.agent import kube
from lwsboot.agent.connections.client import NoAnswerError
from lwsboot.agent.dns import uncached
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.roll_call.client import failure_to_reach
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import BackgroundCall

_FIRST_CHECK_AFTER = 1.0
_CONNECT_TIMEOUT = 1.2  # This leaves time for a lost SYN to be sent again.
_MAX_PODS_EXPLAINED = 3
_API_PROBLEMS_AFTER = 30.0  # A short wait needs no advice on RBAC.


class MissingPodCheck:
    """The leader's investigation of the missing pods, which runs in the background."""

    def __init__(self, launch: Launch) -> None:
        self.departed_ranks: set[int] = set()  # These had checked in, and have disconnected.
        self._launch = launch
        self._resolver = Resolver(launch)
        self._started_at = time.monotonic()
        self._check_at = self._started_at + _FIRST_CHECK_AFTER
        self._task: BackgroundCall[None] | None = None
        self._network_causes: dict[Member, str] = {}
        self._api_causes: dict[Member, list[str]] = {}
        self._api_problems: list[str] = []
        self._read_api_at = self._started_at
        self._api_pause = 1.0

    def causes(self, missing: Sequence[Member]) -> list[str]:
        """Returns what is known so far about the first few missing pods. It never blocks."""
        if self._launch.pod.port_offsets:
            return []
        pods = missing[:_MAX_PODS_EXPLAINED]
        now = time.monotonic()
        self._start_check_if_due(pods, now)
        group = self._launch.group
        departed = {group.members[rank] for rank in self.departed_ranks if rank < group.size}
        causes = []
        for pod in pods:
            if pod in departed:
                causes.append(f"{pod.host} had checked in, and has left: it crashed, or was deleted")
            if api_causes := self._api_causes.get(pod):
                causes += api_causes
            elif network_cause := self._network_causes.get(pod):
                causes.append(network_cause)
        if now - self._started_at > _API_PROBLEMS_AFTER:
            causes += self._api_problems
        return list(dict.fromkeys(causes))

    def _start_check_if_due(self, pods: Sequence[Member], now: float) -> None:
        if now < self._check_at or (self._task and not self._task.finishes_within(0)):
            return
        self._check_at = now + min(1 + (now - self._started_at) / 600, 10)
        peers = [pod for pod in pods if pod != self._launch.group.me]
        self._task = BackgroundCall(partial(self._check, peers))

    def _check(self, pods: list[Member]) -> None:
        tasks = {pod: BackgroundCall(partial(self._network_cause, pod)) for pod in pods}
        causes = {}
        for pod, task in tasks.items():
            if cause := task.result(60):
                causes[pod] = cause
        if causes != self._network_causes:
            self._network_causes = causes
            self._api_causes = {}
            if not self._api_problems:
                self._read_api_at = 0.0
                self._api_pause = 1.0
        if time.monotonic() >= self._read_api_at and kube.is_reachable(self._launch.pod, self._launch.options):
            self._read_api(pods)

    def _read_api(self, pods: list[Member]) -> None:
        from lwsboot.agent.kube import client, diagnosis

        get = client.light_client(self._launch.pod)
        causes = {}
        for pod in pods:
            causes[pod], self._api_problems = diagnosis.explain(get, self._launch, [pod])
            if self._api_problems and not causes[pod]:
                break
        self._api_causes = causes
        if self._api_problems:
            self._api_pause = 60
        else:
            self._api_pause = min(self._api_pause * 1.5, 60)
        self._read_api_at = time.monotonic() + self._api_pause

    def _network_cause(self, pod: Member) -> str:
        """Returns what DNS and a test connection show about the pod."""
        assert self._launch.roll_call
        if not pod.address:
            return f"{pod.host} has no DNS name by which to look for it; see `kubectl get pods`"
        answer = self._resolver.look_up(pod)
        if answer.dns_down:
            return "DNS gives the leader no answer, so the pods that are missing may not find it either"
        if not answer.addresses:
            return f"{pod.host} has no DNS name: it is not created or not scheduled yet, or its Service leaves it out"
        leader_port = self._launch.roll_call.port
        address, failure = self._test_connection(pod, answer.addresses[0], leader_port + 1)
        if not failure:
            return (
                f"{pod.host} runs lwsboot at {address}, but hasn't reached its leader: read its log, and check that no "
                f"NetworkPolicy blocks port {leader_port}"
            )
        if failure.is_refused:
            return (
                f"{pod.host} has the address {address}, but no roll call answers there: it is pulling its image, in an "
                "init container or crashing; or it runs its workload already, and must be restarted"
            )
        return (
            f"{pod.host} can't be reached at {address} ({failure}): check the routes, its node, and any NetworkPolicy"
        )

    def _test_connection(self, pod: Member, address: str, port: int) -> tuple[str, NoAnswerError | None]:
        """Returns the address that was tried last, and the failure there."""
        failure = failure_to_reach(pod.host, address, port, _CONNECT_TIMEOUT)
        if not failure or failure.is_refused:
            return address, failure
        # The address may be that of the pod which this one has replaced.
        newest = uncached.newest_answer(self._resolver, pod, time.monotonic() - self._started_at)
        newer = uncached.addresses_in(newest, pod)
        if newer and address not in newer:
            return newer[0], failure_to_reach(pod.host, newer[0], port, _CONNECT_TIMEOUT)
        return address, failure
