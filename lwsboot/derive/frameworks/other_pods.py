"""Reads a script as another pod of the group would, on the assumption that it has the same template."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from lwsboot.base.parsing import is_loopback, whole_number
from lwsboot.derive.command.sight import Sight
from lwsboot.derive.frameworks.setup import Setup, host_in
from lwsboot.model.group import Group

_HOLDS_A_RANK = r"(?i)(?!.*GROUP_INDEX).*(RANK|INDEX|IDX|ORDINAL|_ID)"
_MOST_PODS_READ = 64


def env_of(rank: int, group: Group, env: Mapping[str, str]) -> dict[str, str]:
    """Returns this pod's env with the rank, role and hostname of another. In the leader, every index is 0."""
    theirs = dict(env)
    for name, value in env.items():
        is_an_index = whole_number(value) is not None and re.fullmatch(_HOLDS_A_RANK, name)
        if is_an_index and (rank == 0 or value == str(group.rank)):
            theirs[name] = str(rank)
        elif value == group.me.host:
            theirs[name] = group.members[rank].host
        elif name == "LWSBOOT_ROLE":
            theirs[name] = group._replace(rank=rank).role
    return theirs


def sight_of(rank: int, group: Group, sight: Sight) -> Sight:
    hostname = sight.hostname and group.members[rank].host
    return sight._replace(env=env_of(rank, group, sight.env), hostname=hostname)


def form_whole_jobs(group: Group, set_up: Callable[[int], Setup]) -> bool:
    """Whether a script wires the pods into jobs of its own making, such as pairs, or all but a server.

    Each job must be whole: as many pods as it counts, each rank once, and led by the pod that takes rank 0.
    """
    if group.size > _MOST_PODS_READ:
        return False
    jobs: dict[str, list[tuple[int | None, int | None, str]]] = defaultdict(list)
    for rank, member in enumerate(group.members):
        for wiring in set_up(rank).wiring:
            if wiring.call and wiring.call.is_elsewhere:
                continue
            stated = {claim.subject: claim.fact.value for claim in wiring.claims if claim.is_known}
            leader = host_in(stated.get("leader", ""))
            count, own_rank = whole_number(stated.get("node count", "")), whole_number(stated.get("rank", ""))
            jobs[member.host if is_loopback(leader) else leader.partition(".")[0]].append(
                (count, own_rank, member.host)
            )
    for leader, pods in jobs.items():
        has_each_rank = {rank for _, rank, _ in pods} == set(range(len(pods)))
        counts_right = len(pods) > 1 and all(count == len(pods) for count, _, _ in pods)
        if not (has_each_rank and counts_right and (len(pods), 0, leader) in pods):
            return False
    as_the_group = [(group.size, rank, member.host) for rank, member in enumerate(group.members)]
    return bool(jobs) and list(jobs.values()) != [as_the_group]
