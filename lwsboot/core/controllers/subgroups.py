"""The parts of a LeaderWorkerSet's group: its subgroups, and the pods that --scope selects.

Arithmetic gives a pod's subgroup and its members. The subgroup-index label is checked against that.
"""

from typing import NamedTuple

from lwsboot.core.base.errors import Error, mount_podinfo, set_option
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import facts, signs
from lwsboot.core.model.group import MissingFactError, Owner, SubgroupPosition
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.option_table import SPECS

PREFIX = signs.LWS_PREFIX


class ScopeSelection(NamedTuple):
    """The pods that --scope selects in a group, and this pod's subgroup."""

    indices: range  # Their worker indices. The leader may find that it is not among them.
    subgroup: SubgroupPosition | None
    notes: tuple[Note, ...]


def members(index: int, size: int, subgroup_size: int, leader_excluded: bool) -> tuple[int, range]:
    """Returns the subgroup of worker `index`, and the indices in it. An excluded leader gets an empty range."""
    if index == 0 and leader_excluded:
        return 0, range(0)
    if size % subgroup_size == 0:
        number = index // subgroup_size
        return number, range(number * subgroup_size, (number + 1) * subgroup_size)
    # Only the workers divide evenly. The leader is an extra member of subgroup 0, unless it is excluded.
    number = max(index - 1, 0) // subgroup_size
    first_worker = number * subgroup_size + 1
    end = first_worker + subgroup_size
    if number == 0 and not leader_excluded:
        return number, range(end)
    return number, range(first_worker, end)


def select(pod: Pod, options: Options, index: int, size: int, owner: Owner | None) -> ScopeSelection:
    """Returns the pods of the scope, for the pod with this worker index in a group of this size."""
    subgroup, subgroup_indices = _find_subgroup(pod, options, index, size, owner)
    if options.scope == "group":
        indices = range(size)
    elif options.scope == "workers":
        indices = range(1, size)
    elif subgroup_indices is not None:
        indices = subgroup_indices
    else:
        raise _no_subgroups(pod, options)

    notes = []
    if index not in indices:
        cause = f"the leader is outside --scope {options.scope}; it runs as a group of one"
        notes.append(Note("info", "outside-scope", cause))
    if subgroup and subgroup.size == 1 and subgroup.number != index:
        cause = f"subgroup-index is {subgroup.number} on worker {index}, as LWS 0.9 and older number subgroups of one"
        notes.append(Note("warning", "subgroup-label", cause, "the pod is alone in its subgroup"))
    return ScopeSelection(indices, subgroup, tuple(notes))


def _no_subgroups(pod: Pod, options: Options) -> Error:
    cause = "the scope is subgroup, but this pod shows no subgroups"
    if pod.labels is None or pod.annotations is None:
        return Error(cause, mount_podinfo(options.podinfo))
    return Error(cause, "Add to leaderWorkerTemplate:\n  subGroupPolicy: {subGroupSize: 2}")


def _find_subgroup(
    pod: Pod, options: Options, index: int, size: int, owner: Owner | None
) -> tuple[SubgroupPosition | None, range | None]:
    """Returns this pod's place in its subgroup, and the indices in that. The indices are None without subgroups."""
    size_fact = pod.annotation(PREFIX + "subgroup-size") or pod.annotation(signs.LWS_OLD_SUBGROUP_SIZE)
    if not size_fact:
        return None, None
    subgroup_size = _subgroup_size(size_fact, size)
    label = pod.label(PREFIX + "subgroup-index")
    policy = _policy(pod, options, size_fact.source)
    if policy:
        leader_excluded = policy.value == "LeaderExcluded"
    else:  # A leader whose visible labels lack subgroup-index must be excluded.
        leader_excluded = index == 0 and not label and pod.labels is not None
    number, indices = members(index, size, subgroup_size, leader_excluded)
    if not indices:
        return None, indices

    rank_depends_on_policy = index > 0 and number == 0 and size % subgroup_size != 0
    if rank_depends_on_policy and not policy:
        if options.scope != "subgroup":  # No other scope needs that rank, so it is left out.
            return None, None
        raise MissingFactError(
            "a worker of this LWS version can't see whether the leader belongs to subgroup 0",
            set_option("subgroup-policy", "LeaderExcluded", "or LeaderWorker"),
            owner,
        )
    if label:
        number = _labelled_number(label, number, index, subgroup_size)
    return SubgroupPosition(number, indices.index(index), len(indices)), indices


def _subgroup_size(fact: Fact, group_size: int) -> int:
    size = facts.number(fact)
    workers = group_size - 1
    if 1 <= size <= group_size and (group_size % size == 0 or workers % size == 0):
        return size
    problem = f"is {size}, which divides neither the group's {group_size} pods nor its {workers} workers"
    raise facts.error_about(fact.source, problem, "Correct leaderWorkerTemplate.subGroupPolicy.subGroupSize.")


def _policy(pod: Pod, options: Options, size_source: str) -> Fact | None:
    implied = None
    if pod.annotation(signs.LWS_OLD_SUBGROUP_SIZE):
        implied = Fact("LeaderWorker", size_source)
    annotated = pod.annotation(PREFIX + "subgroup-policy-type")
    policy = facts.agree("the subgroup policy", annotated, facts.option(options, "subgroup-policy"), implied)
    if policy and policy.value not in SPECS["subgroup-policy"].choices:
        problem = f"is {quoted(policy.value)}, a policy that lwsboot doesn't know"
        raise facts.error_about(policy.source, problem, "Update lwsboot.")
    return policy


def _labelled_number(label: Fact, expected: int, index: int, subgroup_size: int) -> int:
    """Returns the subgroup's number by its label. Raises Error if the arithmetic contradicts it."""
    # Up to LWS 0.9, subgroups of one were numbered from worker 1. The pod is alone in its subgroup all the same.
    has_old_numbering = subgroup_size == 1 and facts.number(label) == index - 1
    if not has_old_numbering:
        facts.agree("the subgroup", label, Fact(str(expected), f"worker index {index} in subgroups of {subgroup_size}"))
    return facts.number(label)
