"""Reads a script as another pod of the group would, on the assumption that it has the same template."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lwsboot.core.base.parsing import host_in, is_loopback, whole_number
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.group import Group

_HOLDS_A_RANK = r"(?i)(?!.*GROUP_INDEX).*(RANK|INDEX|IDX|ORDINAL|_ID)"
_MAY_HOLD_A_RANK = r"(?i)(MY_)?(WORKER|NODE|POD|HOST|SHARD)"
_MOST_PODS_READ = 64


class StatedPosition(NamedTuple):
    """What a pod's call says of its job."""

    host: str
    rank: int | None
    node_count: int | None


def env_of(rank: int, group: Group, env: Mapping[str, str]) -> dict[str, str]:
    """Returns this pod's env with the rank, role and hostname of another. In the leader, every index is 0."""
    theirs = dict(env)
    for name, value in env.items():
        is_an_index = whole_number(value) is not None and re.fullmatch(_HOLDS_A_RANK, name)
        is_the_rank = value == str(group.rank) and (is_an_index or re.fullmatch(_MAY_HOLD_A_RANK, name))
        if is_the_rank or (is_an_index and rank == 0):
            theirs[name] = str(rank)
        elif value == group.me.host:
            theirs[name] = group.members[rank].host
        elif name == "LWSBOOT_ROLE":
            theirs[name] = group._replace(rank=rank).role
    return theirs


def script_context_of(rank: int, group: Group, script_context: ScriptContext) -> ScriptContext:
    hostname = script_context.hostname and group.members[rank].host
    return script_context._replace(env=env_of(rank, group, script_context.env), hostname=hostname)


def form_whole_jobs(group: Group, set_up: Callable[[int], Setup]) -> bool:
    """Whether a script wires the pods into jobs of its own making, such as pairs, or all but a server.

    Each job must be whole: as many pods as it counts, each rank once, and led by the pod that takes rank 0.
    """
    if group.size > _MOST_PODS_READ:
        return False
    by_leader: dict[str, list[StatedPosition]] = defaultdict(list)
    for rank, member in enumerate(group.members):
        for wiring in set_up(rank).framework_configs:
            if wiring.call and wiring.call.is_elsewhere:
                continue
            stated = {claim.subject: claim.fact.value for claim in wiring.checked_settings if claim.is_known}
            address = host_in(stated.get("leader", ""))
            leader = member.host if is_loopback(address) else address.partition(".")[0]
            own_rank, count = whole_number(stated.get("rank", "")), whole_number(stated.get("node count", ""))
            by_leader[leader].append(StatedPosition(member.host, own_rank, count))
    as_the_group = [StatedPosition(member.host, rank, group.size) for rank, member in enumerate(group.members)]
    if not by_leader or list(by_leader.values()) == [as_the_group]:
        return False
    return all(_is_whole(leader, pods) for leader, pods in by_leader.items())


def _is_whole(leader: str, pods: list[StatedPosition]) -> bool:
    has_each_rank = {pod.rank for pod in pods} == set(range(len(pods)))
    counts_right = len(pods) > 1 and all(pod.node_count == len(pods) for pod in pods)
    return has_each_rank and counts_right and any(pod.host == leader and pod.rank == 0 for pod in pods)
