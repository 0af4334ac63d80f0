"""TensorFlow: TF_CONFIG, with roles from --tf-roles or from the names of replicatedJobs or tasks."""

import json
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.frameworks.contract import (
    NVIDIA_ENTRYPOINT,
    Distribution,
    Framework,
    Ports,
    Processes,
    RollCallRules,
    Variables,
)
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.group import Member, MemberList
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.options import TF_ROLES
from lwsboot.core.model.pod import Fact

Roles = tuple[tuple[str, str], ...]  # Each role, with its count or its replicatedJob if it has one.
_PORT = 2222
_ROLES_OF_ONE_POD = ("chief", "evaluator")
_FIX = set_option("tf-roles", "chief,ps=1,worker", "in rank order; or by replicatedJob: ps=servers,worker=trainers")


class TfCluster(NamedTuple):
    """The group's pods as TensorFlow's tasks."""

    tasks: tuple[tuple[str, int], ...]  # The role and index of each pod, by rank.
    counts: Counter[str]
    trainers: tuple[Member, ...]  # All pods but the evaluator.
    text: str  # The trainers' addresses by role, as JSON.


def compact(value: object) -> str:
    """Returns JSON without spaces, since the kernel limits the length of TF_CONFIG."""
    return json.dumps(value, separators=(",", ":"))


def configure(setup: Setup) -> None:
    """Sets TF_CONFIG, or checks the one that the user or an operator has set."""
    users_config = setup.given.variable("TF_CONFIG")
    if users_config and not setup.options.tf_roles:
        _check_users_config(setup, users_config)
        return
    _check_scope(setup)
    group = setup.group
    port = setup.options.port or _PORT
    roles = () if group.is_alone else setup.options.tf_roles
    has_parts = group.scope == "jobset" or bool(group.operator and group.scope == "group")
    cluster = _cluster(group.member_list, roles, port, has_parts)
    role, index = cluster.tasks[group.rank]
    text = cluster.text
    if role == "evaluator":  # Estimators want it in its own cluster, and in no other task's.
        text = f'{text[:-1]},"evaluator":{compact([group.me.endpoint(port)])}}}'
    setup.env.export("TF_CONFIG", f'{{"cluster":{text},"task":{compact({"type": role, "index": index})}}}')
    setup.set_rendezvous(None, None, port + group.leader.port_offset)
    _describe_task(setup, cluster, role)


def _check_scope(setup: Setup) -> None:
    group = setup.group
    own_job = group.exports.get("JOBSET_REPLICATED_JOB")
    if own_job and own_job.value in ("ps", *_ROLES_OF_ONE_POD) and group.scope in ("group", "job"):
        raise Error(
            f"the replicatedJob {own_job.value} is only one part of a TensorFlow cluster, "
            f"but the scope is {group.scope}",
            set_option("scope", "jobset"),
        )


def _describe_task(setup: Setup, cluster: TfCluster, role: str) -> None:
    setup.workload.processes = 1
    setup.workload.passive = _is_passive(role, set(cluster.counts))
    if role == "evaluator" or setup.workload.passive:
        setup.peers.awaited = ()
    else:
        setup.peers.awaited = cluster.trainers
    if cluster.counts["ps"] or cluster.counts["evaluator"]:
        setup.peers.rejoining = "at any time"


def _is_passive(role: str, all_roles: set[str]) -> bool:
    """Under a chief with parameter servers, a worker only serves, as those do."""
    return role == "ps" or (role == "worker" and all_roles >= {"ps", "chief"})


def _check_users_config(setup: Setup, config: Fact) -> None:
    try:
        parsed = json.loads(config.value)
        (first_role, addresses), *other_roles = parsed["cluster"].items()
        size = len(addresses)
        index = parsed["task"]["index"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return
    roles = {first_role, *dict(other_roles)}
    own_role = parsed["task"].get("type")
    if roles & {"ps", "evaluator"}:
        setup.peers.rejoining = "at any time"
    if setup.group.operator:
        setup.workload.passive = _is_passive(own_role, roles)
        if "ps" in roles or own_role == "evaluator":  # Worker 0 may be done already.
            setup.peers.awaited = ()
    if roles == {"worker"}:
        setup.check.size(Fact(str(size), "the number of workers in TF_CONFIG"))
        setup.check.rank(Fact(str(index), "task.index in TF_CONFIG"))


@lru_cache(maxsize=2)
def _cluster(member_list: MemberList, roles: Roles, port: int, has_parts: bool) -> TfCluster:
    members = member_list.members
    names_jobs = any(share and whole_number(share) is None for _, share in roles)
    if names_jobs or (has_parts and not roles):
        assigned = _roles_by_job(members, roles)
    else:
        assigned = _roles_in_order(len(members), roles)
    counts = Counter(assigned)
    _check_counts(counts)
    addresses: dict[str, list[str]] = {}
    tasks = []
    for peer, role in zip(members, assigned, strict=True):
        of_this_role = addresses.setdefault(role, [])
        tasks.append((role, len(of_this_role)))
        of_this_role.append(peer.endpoint(port))
    addresses.pop("evaluator", None)
    trainers = tuple(peer for peer, role in zip(members, assigned, strict=True) if role != "evaluator")
    return TfCluster(tuple(tasks), counts, trainers, compact(addresses))


def _check_counts(counts: Counter[str]) -> None:
    for role in _ROLES_OF_ONE_POD:
        if counts[role] > 1:
            raise Error(f"TensorFlow allows one {role}, but {counts[role]} pods have that role", _FIX)
    if not counts["worker"] and (counts["ps"] or not counts["chief"]):
        raise Error(f"none of the group's {counts.total()} pods is left to be a TensorFlow worker", _FIX)


def _roles_in_order(size: int, roles: Roles) -> list[str]:
    """A role without a count gets one pod. Workers get the rest, and come last if they aren't listed."""
    if all(role != "worker" for role, _ in roles):
        roles += (("worker", ""),)
    takes_the_rest = ("worker", "")
    rest = size - sum(int(count or 1) for role, count in roles if (role, count) != takes_the_rest)
    if rest < 0 or roles.count(takes_the_rest) > 1 or (rest and takes_the_rest not in roles):
        raise Error(f"the TensorFlow roles add up to {size - rest} pods, but the group has {size}", _FIX)
    assigned = []
    for role, count in roles:
        if (role, count) == takes_the_rest:
            assigned += [role] * rest
        else:
            assigned += [role] * int(count or 1)
    return assigned


def _roles_by_job(members: tuple[Member, ...], roles: Roles) -> list[str]:
    jobs = dict.fromkeys(peer.job for peer in members)
    role_of = {role: role for role in TF_ROLES} | {"workers": "worker", "master": "chief"}
    for role, job in roles:
        if job and job not in jobs:
            raise Error(
                f"--tf-roles names {job}, which is not a replicatedJob of this group",
                "Roles by replicatedJob need a JobSet, names only, and:\n" + set_option("scope", "jobset"),
                setting="--tf-roles",
            )
        role_of[job or role] = role
    unknown = [job for job in jobs if job not in role_of]
    if unknown and len(jobs) > 1 and ("worker", "") not in roles:
        raise Error(
            f"the replicatedJob {unknown[0]} has no TensorFlow role",
            set_option("tf-roles", f"worker={unknown[0]}", f"or name the job after its role: {', '.join(TF_ROLES)}"),
        )
    return [role_of.get(peer.job, "worker") for peer in members]


def _role_of(launch: Launch) -> str:
    if "TF_CONFIG" not in launch.env:
        return ""
    end = launch.env["TF_CONFIG"].value[-60:]  # The task follows the cluster, which may be long.
    task = re.search(r'"type":"(\w+)","index":(\d+)', end)
    if not task:
        return ""
    return f"TF {task[1]} {task[2]}"


FRAMEWORK = Framework(
    configure,
    ports=Ports(fixed=(_PORT,), uses_random=False, workers_use_fixed=True),
    processes=Processes(share_memory=False, need_every_pod=False, role_of=_role_of),
    variables=Variables(prefixes=("TF_",), peer_lists=("TF_CONFIG",)),
    roll_call=RollCallRules(may_differ="TF_CONFIG"),
    distribution=Distribution(
        package="tensorflow(_cpu|_gpu)?",
        entrypoints={
            # The image names the framework in a variable, which has the same effect.
            "lwsboot-tensorflow": ("lwsboot", "run", "--framework", "tensorflow", "--"),
            "nvidia/tensorflow": NVIDIA_ENTRYPOINT,
            "tensorflow/tensorflow": (),
        },
    ),
)
