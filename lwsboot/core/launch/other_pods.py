"""Reads a script as another pod of the group would, on the assumption that it has the same template."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lwsboot.core.base.parsing import host_in, is_loopback, whole_number
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model.framework_config import FrameworkConfig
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
    other_env = dict(env)
    for name, value in env.items():
        is_an_index = whole_number(value) is not None and re.fullmatch(_HOLDS_A_RANK, name)
        is_the_rank = value == str(group.rank) and (is_an_index or re.fullmatch(_MAY_HOLD_A_RANK, name))
        if is_the_rank or (is_an_index and rank == 0):
            other_env[name] = str(rank)
        elif value == group.me.host:
            other_env[name] = group.members[rank].host
        elif name == "LWSBOOT_ROLE":
            other_env[name] = group._replace(rank=rank).role
    return other_env


def script_context_of(rank: int, group: Group, script_context: ScriptContext) -> ScriptContext:
    """Returns what a script would see in the pod of another rank."""
    hostname = script_context.hostname and group.members[rank].host
    return script_context._replace(env=env_of(rank, group, script_context.env), hostname=hostname)


def form_whole_jobs(group: Group, draft_of: Callable[[int], LaunchDraft]) -> bool:
    """Returns whether a script wires the pods into jobs of its own making, such as pairs, or all but a server.

    Each job must be whole: as many pods as it counts, each rank once, and led by the pod that takes rank 0.
    """
    if group.size > _MOST_PODS_READ:
        return False
    by_leader: dict[str, list[StatedPosition]] = defaultdict(list)
    for rank, member in enumerate(group.members):
        for config in draft_of(rank).framework_configs:
            if not (config.call and config.call.is_elsewhere):
                leader, position = _stated_position(member.host, config)
                by_leader[leader].append(position)
    as_the_group = [StatedPosition(member.host, rank, group.size) for rank, member in enumerate(group.members)]
    if not by_leader or list(by_leader.values()) == [as_the_group]:
        return False
    return all(_is_whole(leader, pods) for leader, pods in by_leader.items())


def _stated_position(host: str, config: FrameworkConfig) -> tuple[str, StatedPosition]:
    """Returns the host that this pod takes for its leader, and its position under that leader."""
    stated = {setting.subject: setting.fact.value for setting in config.checked_settings if setting.is_known}
    position = StatedPosition(host, whole_number(stated.get("rank", "")), whole_number(stated.get("node count", "")))
    address = host_in(stated.get("leader", ""))
    if is_loopback(address):
        return host, position
    return address.partition(".")[0], position


def _is_whole(leader: str, pods: list[StatedPosition]) -> bool:
    has_each_rank = {pod.rank for pod in pods} == set(range(len(pods)))
    counts_right = len(pods) > 1 and all(pod.node_count == len(pods) for pod in pods)
    return has_each_rank and counts_right and any(pod.host == leader and pod.rank == 0 for pod in pods)
