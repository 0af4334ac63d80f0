"""The pods of one group, with the labels, annotations and variables that LWS's controller and webhook give them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lwsboot.core.controllers import POD_GROUP, subgroups
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.kinds import statefulset
from lwsboot.tools.manifest.kinds.contract.pods import REVISION, FakePod, Template

LWS = subgroups.PREFIX


class GroupLayout(NamedTuple):
    """What all groups of a LeaderWorkerSet have in common. It is read from the manifest once, for all pods."""

    set_name: str
    namespace: str
    templates: list[Template]  # The leader's comes first, and the workers' last. They may be the same.
    size: int
    subgroup_size: int
    excludes_leader: bool  # The leader is in no subgroup.
    has_hash_identity: bool
    on_volcano: bool
    has_unique_subdomains: bool
    tpu_requests: list[tpu.TpuRequests]  # There is one for each template.
    annotations: Mapping[str, str]
    extra_labels: Mapping[str, str]

    @property
    def leader_has_tpus(self) -> bool:
        """Whether a container of the leader asks for TPUs."""
        return bool(self.tpu_requests[0].names)


class _Group(NamedTuple):
    group_index: str  # It is a hash under hash identity.
    leader: str
    subdomain: str
    labels: Mapping[str, str]


def leader_name(set_name: str, group_index: str) -> str:
    """Returns the name of a group's leader. An index that is a hash is cut short."""
    return f"{set_name}-{group_index[:8]}"


def group_pods(layout: GroupLayout, group_index: str) -> Iterator[FakePod]:
    """Yields the leader of one group, and then its workers."""
    group = _describe_group(layout, group_index)
    for worker_index in range(layout.size):
        yield _make_pod(layout, group, worker_index)


def _describe_group(layout: GroupLayout, group_index: str) -> _Group:
    leader = leader_name(layout.set_name, group_index)
    subdomain = layout.set_name
    if layout.has_unique_subdomains:
        subdomain = leader
    group_key = group_index
    if not layout.has_hash_identity:
        group_key = names.hashed(layout.namespace, leader)
    labels = {
        **layout.extra_labels,
        LWS + "name": layout.set_name,
        LWS + "group-index": group_index,
        LWS + "group-key": group_key,
        LWS + "template-revision-hash": REVISION,
    }
    return _Group(group_index, leader, subdomain, labels)


def _make_pod(layout: GroupLayout, group: _Group, worker_index: int) -> FakePod:
    is_leader = worker_index == 0
    if is_leader:
        name = group.leader
        template = layout.templates[0]
        tpu_requests = layout.tpu_requests[0]
    else:
        name = f"{group.leader}-{worker_index}"
        template = layout.templates[-1]
        tpu_requests = layout.tpu_requests[-1]

    labels = {**group.labels, LWS + "worker-index": str(worker_index), **_owners_labels(layout, group, worker_index)}
    subgroup = 0
    if layout.subgroup_size:
        subgroup, members = subgroups.members(worker_index, layout.size, layout.subgroup_size, layout.excludes_leader)
        if members:
            labels[LWS + "subgroup-index"] = str(subgroup)
            labels[LWS + "subgroup-key"] = names.hashed(group.leader, subgroup)

    env = {
        "LWS_LEADER_ADDRESS": f"{group.leader}.{group.subdomain}.{layout.namespace}",
        "LWS_GROUP_SIZE": str(layout.size),
        "LWS_WORKER_INDEX": str(worker_index),
    }
    tpu_slice, place = tpu.slice_of(worker_index, layout.size, subgroup, layout.subgroup_size, layout.leader_has_tpus)
    tpu_env = tpu.variables(tpu_requests, group.leader, group.subdomain, tpu_slice, place, bool(layout.subgroup_size))
    return FakePod(
        name=name,
        hostname=name,
        subdomain=group.subdomain,
        template=template,
        group=group.leader,
        labels=labels,
        annotations=_annotations(layout, group, is_leader),
        env_before=env,
        env_by_container=tpu_env,
    )


def _owners_labels(layout: GroupLayout, group: _Group, worker_index: int) -> dict[str, str]:
    """Returns the labels from the object through which LWS creates this pod, which is mostly a StatefulSet."""
    if worker_index > 0:
        return statefulset.pod_labels(group.leader, worker_index)
    if layout.has_hash_identity:
        return {"pod-template-hash": REVISION}
    return statefulset.pod_labels(layout.set_name, int(group.group_index))


def _annotations(layout: GroupLayout, group: _Group, is_leader: bool) -> dict[str, str]:
    annotations = dict(layout.annotations)
    if layout.on_volcano:
        annotations[POD_GROUP] = f"{group.leader}-{REVISION}"
    if not is_leader:
        annotations[LWS + "leader-name"] = group.leader
        if layout.leader_has_tpus:
            annotations[LWS + "leader-requests-tpus"] = "true"
    elif layout.has_unique_subdomains:
        annotations[LWS + "subdomainPolicy"] = "UniquePerReplica"
    return annotations
