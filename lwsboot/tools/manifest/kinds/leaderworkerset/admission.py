"""What LWS's webhooks refuse. The rules on hash identity, restart limits and gangs came after LWS 0.10."""

import math
from collections.abc import Iterator

from lwsboot.core.base.limits import INT32
from lwsboot.core.base.parsing import whole_number
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds import statefulset
from lwsboot.tools.manifest.kinds.leaderworkerset.pods import LWS
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import LeaderWorkerSet
from lwsboot.tools.manifest.tree import FieldError, Node


def check(lws: LeaderWorkerSet) -> Iterator[Finding]:
    """Yields the errors of a LeaderWorkerSet, and of the StatefulSets that it would make."""
    for template in lws.templates():
        yield from statefulset.check_pod_spec(template.spec)
    replicas = lws.spec["replicas"].bounded(1, 0, 1_000_000)
    size = lws.group_spec["size"].bounded(1, 1, INT32 // max(replicas, 1))
    yield from _check_subgroups(lws)

    rolling_update = lws.spec["rolloutStrategy"]["rollingUpdateConfiguration"]
    max_unavailable = math.floor(_number_of_groups(rolling_update["maxUnavailable"], 1, replicas))
    max_surge = math.ceil(_number_of_groups(rolling_update["maxSurge"], 0, replicas))
    if replicas and not max_unavailable and not max_surge:
        message = "maxUnavailable and maxSurge both come to 0, so no update could start"
        yield error("rollout", rolling_update, message, "Raise one.")

    if lws.has_hash_identity:
        yield from _check_hash_identity(lws, size, rolling_update)
    else:
        yield from _check_statefulset_names(lws, size, most_groups=replicas + min(max_surge, replicas))
    yield from _check_restart_limit(lws.group_spec)
    yield from _check_gang(lws)


def _check_subgroups(lws: LeaderWorkerSet) -> Iterator[Finding]:
    policy = lws.group_spec["subGroupPolicy"]
    if policy.value is None:
        if topology := lws.annotations[LWS + "subgroup-exclusive-topology"]:
            message = "subgroup-exclusive-topology is refused without subgroups"
            yield error("subgroup-size", topology, message, "Add `subGroupPolicy` to leaderWorkerTemplate.")
        return

    size = lws.size
    subgroup_size = lws.subgroup_size
    excludes_leader = lws.subgroup_policy == "LeaderExcluded"
    totals = [size, size - 1]
    if excludes_leader:
        totals = [size - 1]
    if not 1 <= subgroup_size <= size or all(total % subgroup_size for total in totals):
        message = f"subGroupSize {subgroup_size} doesn't fit a group of {size}"
        fix = f"Under {lws.subgroup_policy} it must divide {' or '.join(map(str, totals))}."
        yield error("subgroup-size", policy["subGroupSize"], message, fix)

    leaders_tpus = tpu.requests_of(lws.templates()[0].spec)
    if excludes_leader and leaders_tpus.names and not leaders_tpus.set_by_hand:
        message = "LWS's webhook refuses a leader that asks for TPUs and is in no subgroup"
        fix = "Give the leader a template without TPUs, or use LeaderWorker."
        yield error("invalid-pod", policy["subGroupPolicyType"], message, fix)


def _number_of_groups(field: Node, default: int, replicas: int) -> float:
    """Reads a field that holds a number of groups, or a percentage of all groups."""
    if not field or field.scalar_type() != "text":
        return field.number(default)
    percent = None
    if field.text().endswith("%"):
        percent = whole_number(field.text()[:-1])
    if percent is None or percent > 100:
        raise FieldError(field, "a whole number without quotes, or from 0% to 100%")
    return percent * replicas / 100


def _check_hash_identity(lws: LeaderWorkerSet, size: int, rolling_update: Node) -> Iterator[Finding]:
    limit = 43 if size > 1 else 54
    yield from names.too_long(lws.source.node["metadata"]["name"], lws.name, limit, "under hash identity, the name")
    if rolling_update["partition"].number(0) or lws.group_spec["volumeClaimTemplates"]:
        message = "hash identity allows neither a partition nor volumeClaimTemplates"
        yield error("hash-identity", lws.spec["groupIdentity"], message, "Remove those, or `groupIdentity`.")


def _check_statefulset_names(lws: LeaderWorkerSet, size: int, most_groups: int) -> Iterator[Finding]:
    """Checks the longest name. The leaders' StatefulSet is named like the set, and each group's like its leader."""
    longest = lws.name
    if size > 1:
        longest = f"{lws.name}-{max(most_groups - 1, 0)}"
    name_field = lws.source.node["metadata"]["name"]
    yield from names.too_long(name_field, longest, statefulset.LONGEST_NAME, "the generated StatefulSet")


def _check_restart_limit(group_spec: Node) -> Iterator[Finding]:
    if group_spec["maxGroupRestarts"] and group_spec["restartPolicy"].text() == "None":
        message = "maxGroupRestarts is refused with `restartPolicy: None`"
        yield error("restart-policy", group_spec["maxGroupRestarts"], message, "Remove one of them.")


def _check_gang(lws: LeaderWorkerSet) -> Iterator[Finding]:
    scheduling = lws.spec["scheduling"]
    if _mentions_gang(scheduling) and (lws.waits_for_leader or lws.annotations[LWS + "exclusive-topology"]):
        message = "a gang can't form when LeaderReady or exclusive-topology delays the workers"
        yield error("gang-policy", scheduling, message, "Remove the gang, or the setting that delays the workers.")


def _mentions_gang(node: Node) -> bool:
    if not isinstance(node.value, dict):
        return False
    return any(key == "gang" or _mentions_gang(child) for key, child in node.value.items())
