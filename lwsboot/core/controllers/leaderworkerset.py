"""LeaderWorkerSet, from v0.1 (labels only) to hash identity. A name alone never gives the rank."""

from functools import lru_cache

from lwsboot.core.base.errors import set_option
from lwsboot.core.base.parsing import is_ip, split_ordinal, whole_number
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import facts, signs
from lwsboot.core.controllers.contract import Controller, from_api_reads
from lwsboot.core.model.group import Group, MemberList, check_size, member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

PREFIX = signs.LWS_PREFIX
_SUBGROUP_SIZES = (PREFIX + "subgroup-size", signs.LWS_OLD_SUBGROUP_SIZE)


def exports(pod: Pod) -> dict[str, Fact]:
    """Returns the group's index, from its label or else from the leader's name."""
    if index := pod.label(PREFIX + "group-index"):
        return {"LWSBOOT_GROUP_INDEX": index}
    leader, _, rest = pod.env.get("LWS_LEADER_ADDRESS", "").partition(".")
    parts = split_ordinal(leader)
    # Eight digits may be the start of a hash, and no set has ten million groups.
    if parts and parts[1] < 10**7 and rest.partition(".")[0] in (leader, parts[0]):
        return {"LWSBOOT_GROUP_INDEX": Fact(str(parts[1]), "LWS_LEADER_ADDRESS")}
    return {}


def derive(pod: Pod, options: Options) -> Group:
    """Returns the pod's group, or the part of it that --scope selects."""
    facts.check_scope(options, "a LeaderWorkerSet", "group", "subgroup", "workers")
    leader, subdomain, namespace = _leader(pod, options)
    size, size_source = _size(pod, options)
    index_fact, worker_prefix = _worker_index(pod, options, leader)
    index = facts.number(index_fact)
    facts.check_rank(index, size, size_source, "Recreate the group, so that its pods agree on its size.")
    owner = facts.owner_of(pod, "leaderworkersets", "leaderworkerset.x-k8s.io/v1", pod.label(PREFIX + "name"))
    zone = facts.find_zone(pod, options, owner, size == 1, subdomain, namespace)

    indices = range(size)
    subgroup = None
    notes = zone.notes
    if options.scope != "group" or any(map(pod.annotation, _SUBGROUP_SIZES)):
        from lwsboot.core.controllers import subgroups

        indices, subgroup, scope_notes = subgroups.select(pod, options, index, size, owner)
        notes += scope_notes
    outside_scope = index not in indices
    if outside_scope:
        indices = range(1)
    elif options.size not in (None, len(indices)):
        problem = f"is {options.size}, but by {size_source} the {options.scope} scope has {len(indices)} pods"
        fix = "Remove the option, which a LeaderWorkerSet doesn't need. Or:\n" + set_option("size", len(indices))
        raise facts.error_about(options.source("size"), problem, fix)

    other_prefix = ""
    # A hash-identity leader can't tell whether its workers are named after its hostname or its pod.
    if index == 0 and pod.name and pod.label("pod-template-hash"):
        other_prefix = facts.dns_name(Fact(pod.name, "the pod's name"))
    return Group(
        "leaderworkerset",
        options.scope,
        _members(leader, worker_prefix, other_prefix, indices, zone.suffix),
        rank=indices.index(index),
        whole=facts.whole_group(size, index, member(leader, zone.suffix)),
        subgroup=subgroup,
        owner=owner,
        exports=exports(pod),
        sources={"rank": index_fact.source, "size": size_source, "names": zone.source},
        notes=notes,
        outside_scope=outside_scope,
    )


def _leader(pod: Pod, options: Options) -> tuple[str, Fact | None, Fact | None]:
    """Returns the leader's host, and the subdomain and namespace as far as LWS states them."""
    address = facts.agree("the leader", pod.variable("LWS_LEADER_ADDRESS"), pod.annotation(PREFIX + "leader-address"))
    name = pod.label(PREFIX + "name")
    group_index = pod.label(PREFIX + "group-index")
    if not address or is_ip(address.value):  # The first revision of hash identity gave an IP.
        name = facts.require(name, "its leader", options)
        group_index = facts.require(group_index, "its leader", options)
        host = facts.dns_name(Fact(f"{name.value}-{group_index.value[:8]}", "the LWS labels"))
        if address or facts.own_subdomain(pod):
            return host, None, None
        # UniquePerReplica came after LWS_LEADER_ADDRESS, so without that variable the subdomain is the set's name.
        return host, name, None
    parts = facts.dns_name(Fact(address.value.rstrip("."), address.source)).split(".")
    if len(parts) < 3:
        problem = f"is {quoted(address.value)}, not <leader>.<subdomain>.<namespace>"
        fix = "Remove it from the container's `env:`; LeaderWorkerSet sets it."
        raise facts.error_about(address.source, problem, fix)
    if name and group_index and len(group_index.value) < 8:
        labelled = Fact(f"{name.value}-{group_index.value}", group_index.source)
        facts.agree("the leader", Fact(parts[0], address.source), labelled)
    return parts[0], Fact(parts[1], address.source), Fact(parts[2], address.source)


def _size(pod: Pod, options: Options) -> tuple[int, str]:
    """Returns the size of the whole group, and its source."""
    size = facts.agree("the group size", pod.variable("LWS_GROUP_SIZE"), pod.annotation(PREFIX + "size"))
    if not size and options.scope == "group":
        size = facts.option(options, "size")
    size = facts.require(size, "the group size", options)
    return check_size(facts.number(size), size.source), size.source


def _worker_index(pod: Pod, options: Options, leader: str) -> tuple[Fact, str]:
    """Returns the worker index, and the prefix of the workers' names."""
    stated = facts.agree("the worker index", pod.variable("LWS_WORKER_INDEX"), pod.label(PREFIX + "worker-index"))
    name = pod.label(signs.STATEFULSET_POD_NAME)
    if facts.own_subdomain(pod) or not (name or stated):
        name = facts.own_host(pod)
    prefix = leader
    by_name = None
    if name:
        parts = split_ordinal(name.value)
        is_stated_worker = stated and whole_number(stated.value)
        if name.value == leader:
            by_name = Fact("0", name.source)
        elif parts and (parts[0] == leader or is_stated_worker):
            prefix = facts.dns_name(Fact(parts[0], name.source))
            by_name = Fact(str(parts[1]), name.source)
        elif stated:
            problem = f"is {quoted(stated.value)} in the group of {leader}, but {name.source} is {quoted(name.value)}"
            fix = "Remove any LWS_* variable from the container's `env:`, then recreate the pod."
            raise facts.error_about(stated.source, problem, fix)
    return facts.require(facts.agree("the worker index", stated, by_name), "its worker index", options), prefix


@lru_cache(maxsize=4)
def _members(leader: str, prefix: str, other_prefix: str, indices: range, suffix: str) -> MemberList:
    members = []
    for index in indices:
        if index == 0:
            members.append(member(leader, suffix))
        elif other_prefix:
            members.append(member(f"{prefix}-{index}", suffix, other_host=f"{other_prefix}-{index}"))
        else:
            members.append(member(f"{prefix}-{index}", suffix))
    return MemberList(members)


CONTROLLER = Controller(
    derive,
    exports=exports,
    sets_leader_address=True,
    pods_finish=False,
    revision=lambda pod: pod.label(PREFIX + "template-revision-hash"),
    options_from=from_api_reads("leaderworkerset", "options_from"),
    fewest_pods=from_api_reads("statefulset", "fewest_pods"),
    find_peer=from_api_reads("leaderworkerset", "find_peer"),
    why_not_created=from_api_reads("leaderworkerset", "why_not_created"),
    sizes_in=from_api_reads("leaderworkerset", "sizes_in"),
)
