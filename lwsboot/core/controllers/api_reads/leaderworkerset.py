"""Reads a LeaderWorkerSet's spec and pods."""

from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.controllers.contract import FromApi, PodQuery
from lwsboot.core.controllers.leaderworkerset import PREFIX
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    """Returns the subgroup policy. The size stays the pod's own: during a rollout the live object may have another."""
    policy = spec["leaderWorkerTemplate"].get("subGroupPolicy")
    return {"subgroup-policy": policy and policy.get("subGroupPolicyType", "LeaderWorker")}


def find_peer(pod: Pod, group: Group, peer: Member) -> PodQuery:
    """Asks by name. Under hash identity a leader's pod has another name than its host, and no label need tell it."""
    name = peer.host
    leader_name = pod.annotation(PREFIX + "leader-name")
    if leader_name and is_dns_label(leader_name.value) and group.whole.leader.startswith(peer.host + "."):
        name = leader_name.value
    return PodQuery(name, is_certain="LWSBOOT_GROUP_INDEX" in group.exports)


def why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    """Returns the cause if the startup policy delays the workers."""
    if spec.get("startupPolicy") == "LeaderReady":
        return "workers are created only once the leader is ready; set `startupPolicy: LeaderCreated`"
    return None


def sizes_in(peers_pod: FromApi) -> set[str]:
    """Returns the size in the pod's annotation. Empty text stands for an unknown size."""
    return {peers_pod["metadata"].get("annotations", {}).get(PREFIX + "size", "")}
