"""LeaderWorkerSet subgroups: the label gives the index, and arithmetic the members."""

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import facts
from lwsboot.core.model.group import MissingFactError, Owner, SubgroupPosition
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.options import SPECS

PREFIX = "leaderworkerset.sigs.k8s.io/"
OLD_SIZE = "leaderworkerset.gke.io/subgroup-size"  # LWS 0.3 to 0.5, which had no policies.


def members(index: int, size: int, each: int, leader_excluded: bool) -> tuple[int, range]:
    """The subgroup of worker `index`, and the indices in it. An excluded leader gets an empty range."""
    if index == 0 and leader_excluded:
        return 0, range(0)
    if size % each == 0:
        return index // each, range(index - index % each, index - index % each + each)
    number = max(index - 1, 0) // each
    return number, range(number * each + (1 if number or leader_excluded else 0), (number + 1) * each + 1)


def derive(
    pod: Pod, options: Options, index: int, size: int, owner: Owner | None
) -> tuple[SubgroupPosition | None, range | None]:
    """This pod's subgroup and its members; the members are None without subgroups."""
    each_fact = pod.annotation(PREFIX + "subgroup-size") or pod.annotation(OLD_SIZE)
    if not each_fact:
        return None, None
    each = facts.number(each_fact)
    if not 1 <= each <= size or (size % each and (size - 1) % each):
        raise Error(
            f"{each_fact.source} is {each}, which divides neither the group's {size} pods nor its {size - 1} workers",
            "Correct leaderWorkerTemplate.subGroupPolicy.subGroupSize.",
        )
    label = pod.label(PREFIX + "subgroup-index")
    policy = facts.agree(
        "the subgroup policy",
        pod.annotation(PREFIX + "subgroup-policy-type"),
        facts.option(options, "subgroup-policy"),
        Fact("LeaderWorker", each_fact.source) if pod.annotation(OLD_SIZE) else None,
    )
    if policy and policy.value not in SPECS["subgroup-policy"].choices:
        raise Error(f"{policy.source} is {quoted(policy.value)}, a policy that lwsboot doesn't know", "Update lwsboot.")
    excluded = policy.value == "LeaderExcluded" if policy else index == 0 and not label and pod.labels is not None
    number, indices = members(index, size, each, excluded)
    if not indices:
        return None, indices
    if not policy and index and number == 0 and size % each:
        if options.scope != "subgroup":  # Its rank in the subgroup depends on the policy, so it is left out.
            return None, None
        raise MissingFactError(
            "a worker of this LWS version can't see whether the leader belongs to subgroup 0",
            set_option("subgroup-policy", "LeaderExcluded", "or LeaderWorker"),
            owner,
        )
    # Up to LWS 0.9, subgroups of one were numbered from worker 1. The pod is alone in it all the same.
    if label and not (each == 1 and facts.number(label) == index - 1):
        facts.agree("the subgroup", label, Fact(str(number), f"worker index {index} in subgroups of {each}"))
    return SubgroupPosition(facts.number(label) if label else number, indices.index(index), len(indices)), indices
