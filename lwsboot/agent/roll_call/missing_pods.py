"""Why a pod hasn't checked in, as far as its leader can find out: by its name, by knocking, and by the API."""

import time
from collections.abc import Sequence
from functools import partial

from lwsboot.agent import kube
from lwsboot.agent.dns import uncached
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.agent.roll_call import client as calling
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import BackgroundCall

_FIRST_AFTER = 1.0
_KNOCK_PATIENCE = 1.2  # Time for a lost SYN to be sent again.
_MOST_EXPLAINED = 3
_OBSTACLES_AFTER = 30.0  # A short wait needs no advice on RBAC.


class MissingPodCheck:
    """It works in the background, and `causes` gives what is known so far."""

    def __init__(self, launch: Launch) -> None:
        self.has_left: set[int] = set()  # Ranks.
        self._launch, self._resolver = launch, Resolver(launch)
        self._began_at = time.monotonic()
        self._ask_at = self._began_at + _FIRST_AFTER
        self._task: BackgroundCall[None] | None = None
        self._found: dict[Member, str] = {}
        self._from_api: dict[Member, list[str]] = {}
        self._obstacles: list[str] = []
        self._read_at, self._read_pause = self._began_at, 1.0

    def causes(self, missing: Sequence[Member]) -> list[str]:
        pods, now, group = missing[:_MOST_EXPLAINED], time.monotonic(), self._launch.group
        if self._launch.pod.port_offsets:
            return []
        if now >= self._ask_at and (not self._task or self._task.finishes_within(0)):
            self._ask_at = now + min(1 + (now - self._began_at) / 600, 10)
            self._task = BackgroundCall(partial(self._inquire, [pod for pod in pods if pod != group.me]))
        left = {group.members[rank] for rank in self.has_left if rank < group.size}
        causes = []
        for pod in pods:
            causes += [f"{pod.host} had checked in, and has left: it crashed, or was deleted"] if pod in left else []
            causes += self._from_api.get(pod) or ([self._found[pod]] if pod in self._found else [])
        return list(dict.fromkeys([*causes, *(self._obstacles if now - self._began_at > _OBSTACLES_AFTER else ())]))

    def _inquire(self, pods: list[Member]) -> None:
        tasks = {pod: BackgroundCall(partial(self._look_for, pod)) for pod in pods}
        found = {pod: task.result(60) or "" for pod, task in tasks.items()}
        found = {pod: cause for pod, cause in found.items() if cause}
        is_news, self._found = found != self._found, found
        self._from_api = {pod: causes for pod, causes in self._from_api.items() if not is_news}
        if is_news and not self._obstacles:
            self._read_at, self._read_pause = 0.0, 1.0
        if time.monotonic() >= self._read_at and kube.is_reachable(self._launch.pod, self._launch.options):
            self._read_api(pods)

    def _read_api(self, pods: list[Member]) -> None:
        from lwsboot.agent.kube import client, diagnosis

        get = client.light_client(self._launch.pod)
        from_api = {}
        for pod in pods:
            from_api[pod], self._obstacles = diagnosis.explain(get, self._launch, [pod])
            if self._obstacles and not from_api[pod]:
                break
        self._from_api = from_api
        self._read_pause = 60 if self._obstacles else min(self._read_pause * 1.5, 60)
        self._read_at = time.monotonic() + self._read_pause

    def _look_for(self, pod: Member) -> str:
        assert self._launch.roll_call
        if not pod.address:
            return f"{pod.host} has no DNS name by which to look for it; see `kubectl get pods`"
        answer, port = self._resolver.look_up(pod), self._launch.roll_call.port + 1
        if answer.dns_down:
            return "DNS gives the leader no answer, so the pods that are missing may not find it either"
        if not answer.addresses:
            return f"{pod.host} has no DNS name: it is not created or not scheduled yet, or its Service leaves it out"
        address = answer.addresses[0]
        failure = calling.knock(pod.host, address, port, _KNOCK_PATIENCE)
        if failure and not failure.is_refused:  # The address may be that of its forerunner.
            newest = uncached.newest_answer(self._resolver, pod, time.monotonic() - self._began_at)
            newer = uncached.addresses_in(newest, pod)
            if newer and address not in newer:
                address, failure = newer[0], calling.knock(pod.host, newer[0], port, _KNOCK_PATIENCE)
        if not failure:
            return (
                f"{pod.host} runs lwsboot at {address}, but hasn't reached its leader: read its log, and check that no "
                f"NetworkPolicy blocks port {port - 1}"
            )
        if failure.is_refused:
            return (
                f"{pod.host} has the address {address}, but holds no roll call there: it is pulling its image, in an "
                "init container or crashing; or it runs its workload already, and must be restarted"
            )
        return (
            f"{pod.host} can't be reached at {address} ({failure}): check the routes, its node, and any NetworkPolicy"
        )
