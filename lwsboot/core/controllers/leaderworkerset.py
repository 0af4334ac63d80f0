"""LeaderWorkerSet, from v0.1 (labels only) to hash identity. A name alone never gives the rank."""

from functools import lru_cache

from lwsboot.core.base.errors import Error, mount_podinfo, set_option
from lwsboot.core.base.parsing import is_dns_label, is_ip, split_ordinal, whole_number
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import facts, subgroups
from lwsboot.core.controllers.contract import Controller, FromApi, PodQuery
from lwsboot.core.controllers.statefulset import POD_NAME, fewest_pods
from lwsboot.core.controllers.subgroups import PREFIX
from lwsboot.core.model.group import Group, Member, MemberList, check_size, member
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

VARIABLES = ("LWS_LEADER_ADDRESS", "LWS_GROUP_SIZE", "LWS_WORKER_INDEX")


def owns(pod: Pod) -> bool:
    if pod.label(PREFIX + "name") or pod.label(PREFIX + "worker-index"):
        return True
    # Where the labels are visible and don't say LWS, the variables are the user's own.
    return not pod.labels and any(map(pod.variable, VARIABLES))


def exports(pod: Pod) -> dict[str, Fact]:
    index = pod.label(PREFIX + "group-index")
    leader, _, rest = pod.env.get("LWS_LEADER_ADDRESS", "").partition(".")
    parts = split_ordinal(leader)
    # Eight digits may be the start of a hash, and no set has ten million groups.
    if not index and parts and parts[1] < 10**7 and rest.partition(".")[0] in (leader, parts[0]):
        index = Fact(str(parts[1]), "LWS_LEADER_ADDRESS")
    return {"LWSBOOT_GROUP_INDEX": index} if index else {}


def derive(pod: Pod, options: Options) -> Group:
    facts.check_scope(options, "a LeaderWorkerSet", "group", "subgroup", "workers")
    leader, subdomain, namespace = _leader(pod, options)
    size_fact = facts.agree("the group size", pod.variable("LWS_GROUP_SIZE"), pod.annotation(PREFIX + "size"))
    if not size_fact and options.scope == "group":
        size_fact = facts.option(options, "size")
    size_fact = facts.require(size_fact, "the group size", options)
    size = check_size(facts.number(size_fact), size_fact.source)
    index_fact, worker_prefix = _index(pod, options, leader)
    index = facts.number(index_fact)
    facts.check_rank(index, size, size_fact.source, "Recreate the group, so that its pods agree on its size.")

    set_name = pod.label(PREFIX + "name")
    owner = facts.owner_of(pod, "leaderworkersets", "leaderworkerset.x-k8s.io/v1", set_name) if set_name else None
    zone = facts.find_zone(pod, options, owner, size == 1, subdomain, namespace)
    subgroup, in_subgroup = subgroups.derive(pod, options, index, size, owner)
    if options.scope == "subgroup" and in_subgroup is None:
        raise Error(
            "the scope is subgroup, but this pod shows no subgroups",
            mount_podinfo(options.podinfo)
            if pod.labels is None or pod.annotations is None
            else "Add to leaderWorkerTemplate:\n  subGroupPolicy: {subGroupSize: 2}",
        )
    indices = {"group": range(size), "workers": range(1, size), "subgroup": in_subgroup or range(0)}[options.scope]
    notes = zone.notes
    if outside_scope := index not in indices:
        indices = range(1)
        notes += (
            Note("info", "outside-scope", f"the leader is outside --scope {options.scope}; it runs as a group of one"),
        )
    elif options.size not in (None, len(indices)):
        raise Error(
            f"{options.source('size')} is {options.size}, but by {size_fact.source} the {options.scope} scope "
            f"has {len(indices)} pods",
            "Remove the option, which a LeaderWorkerSet doesn't need. Or:\n" + set_option("size", len(indices)),
        )
    if subgroup and subgroup.size == 1 and subgroup.number != index:
        stale = f"subgroup-index is {subgroup.number} on worker {index}, as LWS 0.9 and older number subgroups of one"
        notes += (Note("warning", "subgroup-label", stale, "the pod is alone in its subgroup"),)
    # A hash-identity leader can't tell whether its workers are named after its hostname or its pod.
    hashed = index == 0 and pod.name and pod.label("pod-template-hash")
    other_prefix = facts.dns_name(Fact(pod.name, "the pod's name")) if hashed else ""
    member_list = _roster(leader, worker_prefix, other_prefix, indices, zone.suffix)
    return Group(
        "leaderworkerset",
        options.scope,
        member_list,
        indices.index(index),
        facts.whole_group(size, index, member(leader, zone.suffix)),
        subgroup,
        owner,
        exports(pod),
        {"rank": index_fact.source, "size": size_fact.source, "names": zone.source},
        notes,
        outside_scope,
    )


def _leader(pod: Pod, options: Options) -> tuple[str, Fact | None, Fact | None]:
    """The leader's host, and the subdomain and namespace as far as LWS states them."""
    address = facts.agree("the leader", pod.variable("LWS_LEADER_ADDRESS"), pod.annotation(PREFIX + "leader-address"))
    name, group_index = pod.label(PREFIX + "name"), pod.label(PREFIX + "group-index")
    if address and not is_ip(address.value):  # The first revision of hash identity gave an IP.
        parts = facts.dns_name(Fact(address.value.rstrip("."), address.source)).split(".")
        if len(parts) < 3:
            raise Error(
                f"{address.source} is {quoted(address.value)}, not <leader>.<subdomain>.<namespace>",
                "Remove it from the container's `env:`; LeaderWorkerSet sets it.",
            )
        if name and group_index and len(group_index.value) < 8:
            labelled = Fact(f"{name.value}-{group_index.value}", group_index.source)
            facts.agree("the leader", Fact(parts[0], address.source), labelled)
        return parts[0], Fact(parts[1], address.source), Fact(parts[2], address.source)
    name, group_index = facts.require(name, "its leader", options), facts.require(group_index, "its leader", options)
    host = facts.dns_name(Fact(f"{name.value}-{group_index.value[:8]}", "the LWS labels"))
    # UniquePerReplica came after LWS_LEADER_ADDRESS, so without that variable the subdomain is the set's name.
    return host, None if facts.own_subdomain(pod) or address else name, None


def _index(pod: Pod, options: Options, leader: str) -> tuple[Fact, str]:
    """The worker index, and the prefix of the workers' names."""
    stated = facts.agree("the worker index", pod.variable("LWS_WORKER_INDEX"), pod.label(PREFIX + "worker-index"))
    name = (facts.own_host(pod) if facts.own_subdomain(pod) else None) or pod.label(POD_NAME)
    if not name and not stated:
        name = facts.own_host(pod)
    prefix, by_name = leader, None
    if name and name.value == leader:
        by_name = Fact("0", name.source)
    elif (
        name
        and (parts := split_ordinal(name.value))
        and (parts[0] == leader or (stated and whole_number(stated.value)))
    ):
        prefix, by_name = facts.dns_name(Fact(parts[0], name.source)), Fact(str(parts[1]), name.source)
    elif name and stated:
        raise Error(
            f"{stated.source} is {quoted(stated.value)} in the group of {leader}, "
            f"but {name.source} is {quoted(name.value)}",
            "Remove any LWS_* variable from the container's `env:`, then recreate the pod.",
        )
    return facts.require(facts.agree("the worker index", stated, by_name), "its worker index", options), prefix


@lru_cache(maxsize=4)
def _roster(leader: str, prefix: str, other_prefix: str, indices: range, suffix: str) -> MemberList:
    return MemberList(
        member(f"{prefix}-{index}", suffix, other_host=other_prefix and f"{other_prefix}-{index}")
        if index
        else member(leader, suffix)
        for index in indices
    )


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    # The size is left to the pod's own value: during a rollout the live object may have another.
    policy = spec["leaderWorkerTemplate"].get("subGroupPolicy")
    return {"subgroup-policy": policy and policy.get("subGroupPolicyType", "LeaderWorker")}


def _find_peer(pod: Pod, group: Group, peer: Member) -> PodQuery:
    """Under hash identity a leader's pod has another name than its host, and no label need tell it."""
    leader = pod.annotation(PREFIX + "leader-name")
    is_leader = leader and is_dns_label(leader.value) and group.whole.leader.startswith(peer.host + ".")
    name = leader.value if leader and is_leader else peer.host
    return PodQuery(name, is_certain="LWSBOOT_GROUP_INDEX" in group.exports)


def _why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    if spec.get("startupPolicy") == "LeaderReady":
        return "workers are created only once the leader is ready; set `startupPolicy: LeaderCreated`"
    return None


def _sizes_in(pod: FromApi) -> set[str]:
    return {pod["metadata"].get("annotations", {}).get(PREFIX + "size", "")}


CONTROLLER = Controller(
    owns,
    derive,
    exports,
    options_from,
    sets_leader_address=True,
    pods_finish=False,
    revision=lambda pod: pod.label(PREFIX + "template-revision-hash"),
    fewest_pods=fewest_pods,
    find_peer=_find_peer,
    why_not_created=_why_not_created,
    sizes_in=_sizes_in,
)
