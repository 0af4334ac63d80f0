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

Roles = tuple[tuple[str, str], ...]
_PORT = 2222
_SINGLE = ("chief", "evaluator")
_FIX = set_option("tf-roles", "chief,ps=1,worker", "in rank order; or by replicatedJob: ps=servers,worker=trainers")


class TfCluster(NamedTuple):
    tasks: tuple[tuple[str, int], ...]  # By rank.
    counts: Counter[str]
    trainers: tuple[Member, ...]  # All but the evaluator.
    text: str  # Their addresses by role, as JSON.


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def configure(setup: Setup) -> None:
    group, options = setup.group, setup.options
    own_job = group.exports.get("JOBSET_REPLICATED_JOB")
    users_config = setup.variable("TF_CONFIG")
    if users_config and not options.tf_roles:
        _check(setup, users_config)
        return
    if own_job and own_job.value in ("ps", *_SINGLE) and group.scope in ("group", "job"):
        raise Error(
            f"the replicatedJob {own_job.value} is only one part of a TensorFlow cluster, "
            f"but the scope is {group.scope}",
            set_option("scope", "jobset"),
        )
    port = options.port or _PORT
    has_parts = group.scope == "jobset" or bool(group.operator and group.scope == "group")
    cluster = _cluster(group.member_list, () if group.is_alone else options.tf_roles, port, has_parts)
    role, index = cluster.tasks[group.rank]
    text = cluster.text
    if role == "evaluator":  # Estimators want it in its own cluster, and in no other task's.
        text = f'{text[:-1]},"evaluator":{compact([group.me.endpoint(port)])}}}'
    setup.export("TF_CONFIG", f'{{"cluster":{text},"task":{compact({"type": role, "index": index})}}}')
    setup.passive = role == "ps" or (role == "worker" and "ps" in cluster.counts and "chief" in cluster.counts)
    setup.needs = () if role == "evaluator" or setup.passive else cluster.trainers
    setup.processes = 1
    setup.meets_at(None, None, port + group.leader.port_offset)
    if cluster.counts["ps"] or cluster.counts["evaluator"]:
        setup.rejoining = "at any time"


def _check(setup: Setup, config: Fact) -> None:
    try:
        parsed = json.loads(config.value)
        (role, addresses), *others = parsed["cluster"].items()
        size, index = len(addresses), parsed["task"]["index"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return
    roles, own = {role, *dict(others)}, parsed["task"].get("type")
    if roles & {"ps", "evaluator"}:
        setup.rejoining = "at any time"
    if setup.group.operator:
        setup.passive = own == "ps" or (own == "worker" and roles >= {"ps", "chief"})
        setup.needs = () if "ps" in roles or own == "evaluator" else setup.needs  # Worker 0 may be done already.
    if role == "worker" and not others:
        setup.expect_size(Fact(str(size), "the number of workers in TF_CONFIG"))
        setup.expect_rank(Fact(str(index), "task.index in TF_CONFIG"))


@lru_cache(maxsize=2)
def _cluster(member_list: MemberList, roles: Roles, port: int, has_parts: bool) -> TfCluster:
    members = member_list.members
    by_job = any(share and whole_number(share) is None for _, share in roles) or (has_parts and not roles)
    assigned = _roles_by_job(members, roles) if by_job else _roles_in_order(len(members), roles or (("worker", ""),))
    addresses: dict[str, list[str]] = {}
    tasks = []
    for peer, role in zip(members, assigned, strict=True):
        tasks.append((role, len(addresses.setdefault(role, []))))
        addresses[role].append(peer.endpoint(port))
    counts = Counter(assigned)
    for role in _SINGLE:
        if counts[role] > 1:
            raise Error(f"TensorFlow allows one {role}, but {counts[role]} pods have that role", _FIX)
    if not counts["worker"] and (counts["ps"] or not counts["chief"]):
        raise Error(f"none of the group's {len(members)} pods is left to be a TensorFlow worker", _FIX)
    addresses.pop("evaluator", None)
    trainers = tuple(peer for peer, role in zip(members, assigned, strict=True) if role != "evaluator")
    return TfCluster(tuple(tasks), counts, trainers, compact(addresses))


def _roles_in_order(size: int, roles: Roles) -> list[str]:
    """A role without a count gets one pod; but workers get the rest, and come last if they aren't listed."""
    if all(role != "worker" for role, _ in roles):
        roles += (("worker", ""),)
    counts = [int(share) if share else None if role == "worker" else 1 for role, share in roles]
    rest = size - sum(count or 0 for count in counts)
    if rest < 0 or counts.count(None) > 1 or (rest and None not in counts):
        raise Error(f"the TensorFlow roles add up to {size - rest} pods, but the group has {size}", _FIX)
    return [
        role for (role, _), count in zip(roles, counts, strict=True) for _ in range(rest if count is None else count)
    ]


def _roles_by_job(members: tuple[Member, ...], roles: Roles) -> list[str]:
    jobs = dict.fromkeys(peer.job for peer in members)
    role_of = {role: role for role in TF_ROLES} | {"workers": "worker", "master": "chief"}
    for role, job in roles:
        if job and job not in jobs:
            raise Error(
                f"--tf-roles names {job}, which is no replicatedJob of this group",
                "Roles by replicatedJob need a JobSet, names only, and:\n" + set_option("scope", "jobset"),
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
    end = launch.env["TF_CONFIG"].value[-60:] if "TF_CONFIG" in launch.env else ""  # The task follows the cluster.
    task = re.search(r'"type":"(\w+)","index":(\d+)', end)
    return f"TF {task[1]} {task[2]}" if task else ""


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
