"""A LeaderWorkerSet, as its manifest describes it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.kinds.contract.additions import ControllerAdditions
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.editing import EditingRules
from lwsboot.tools.manifest.kinds.contract.pods import REVISION, FakePod, PodGroup, Template
from lwsboot.tools.manifest.kinds.contract.ranks import Ranks
from lwsboot.tools.manifest.kinds.contract.restarts import Restarts
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.leaderworkerset.pods import LWS, GroupLayout, group_pods, leader_name
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

QUEUE = "scheduling.volcano.sh/queue-name"
TOPOLOGIES = (LWS + "exclusive-topology", LWS + "subgroup-exclusive-topology")


class LeaderWorkerSet(Workload):
    """Several groups that are all alike, each of one leader and its workers."""

    # A DisaggregatedSet sets these for its roles.
    extra_labels: Mapping[str, str] = {}
    is_scaled_externally = False  # Such a role starts with one group, whatever its spec says.

    def __init__(self, source: KubeObject, spec: Node | None = None) -> None:
        super().__init__(source, spec)
        self.ranks = _Ranks(self)
        self.dns = _Dns(self)
        self.restarts = _Restarts(self)
        self.additions = _Additions(self)
        self.editing = _EditingRules(self)

    @property
    def group_spec(self) -> Node:
        """The part of the spec that describes one group."""
        return self.spec["leaderWorkerTemplate"]

    @property
    def size(self) -> int:
        """The number of pods in a group, including the leader."""
        return self.group_spec["size"].number(1)

    @property
    def replicas(self) -> int:
        """The number of groups."""
        if self.is_scaled_externally:
            return 1
        return self.spec["replicas"].number(1)

    @property
    def subgroup_size(self) -> int:
        """The number of pods in a subgroup, or 0 if there are no subgroups."""
        return self.group_spec["subGroupPolicy"]["subGroupSize"].number(0)

    @property
    def subgroup_policy(self) -> str:
        """LeaderWorker if the leader is in the first subgroup, or LeaderExcluded if it is in none."""
        return self.group_spec["subGroupPolicy"]["subGroupPolicyType"].text("LeaderWorker")

    @property
    def has_hash_identity(self) -> bool:
        """Whether groups are named by a hash, and not by a number."""
        return self.spec["groupIdentity"].text() == "Hash"

    @property
    def has_unique_subdomains(self) -> bool:
        """Whether each group has a headless Service of its own."""
        return self.spec["networkConfig"]["subdomainPolicy"].text() == "UniquePerReplica"

    @property
    def waits_for_leader(self) -> bool:
        """Whether the workers are created only once their leader is ready."""
        return self.spec["startupPolicy"].text() == "LeaderReady"

    @property
    def on_volcano(self) -> bool:
        """Whether a template names Volcano as its scheduler."""
        return any(template.spec["schedulerName"].text() == "volcano" for template in self.templates())

    def templates(self) -> list[Template]:
        """Returns the leader's template first, and the workers' last. They may be one and the same."""
        keys = ["workerTemplate"]
        if self.group_spec["leaderTemplate"]:
            keys.insert(0, "leaderTemplate")
        return [Template(key, self.group_spec[key], self.name, path=("leaderWorkerTemplate", key)) for key in keys]

    def count(self) -> int:
        return self.replicas * max(self.size, 1)

    def pods(self) -> Iterator[FakePod]:
        for group_index in self.group_indices():
            yield from group_pods(self.layout, group_index)

    def group_indices(self) -> Iterator[str]:
        """Yields the value of the label group-index for each group."""
        return map(self.group_index, range(self.replicas))

    def group_index(self, number: int) -> str:
        """Returns the value of the label group-index for one group."""
        if self.has_hash_identity:
            return names.hashed(str(number))
        return str(number)

    @cached_property
    def layout(self) -> GroupLayout:
        """What all groups have in common."""
        templates = self.templates()
        return GroupLayout(
            set_name=self.name,
            namespace=self.namespace,
            templates=templates,
            size=self.size,
            subgroup_size=self.subgroup_size,
            excludes_leader=self.subgroup_policy == "LeaderExcluded",
            has_hash_identity=self.has_hash_identity,
            on_volcano=self.on_volcano,
            has_unique_subdomains=self.has_unique_subdomains,
            tpu_requests=[tpu.requests_of(template.spec) for template in templates],
            annotations=self._pod_annotations(),
            extra_labels=self.extra_labels,
        )

    def _pod_annotations(self) -> dict[str, str]:
        values = {"size": str(self.size), "exclusive-topology": self.annotations[LWS + "exclusive-topology"].text()}
        if self.subgroup_size:
            values |= {
                "subgroup-size": str(self.subgroup_size),
                "subgroup-policy-type": self.subgroup_policy,
                "subgroup-exclusive-topology": self.annotations[LWS + "subgroup-exclusive-topology"].text(),
            }
        return {LWS + key: value for key, value in values.items() if value}


class _Ranks(Ranks):
    workload: LeaderWorkerSet
    makes_groups = True

    def group_count(self) -> int:
        return self.workload.replicas

    def pods_of_group(self, number: int) -> Iterator[FakePod]:
        return group_pods(self.workload.layout, self.workload.group_index(number))

    def options_for(self, template: Template, scope: str) -> dict[str, str]:
        if self.workload.subgroup_size:
            return {"subgroup-policy": self.workload.subgroup_policy}
        return {}

    def other_scopes(self) -> tuple[str, ...]:
        scopes = []
        if self.workload.subgroup_size:
            scopes.append("subgroup")
        if self.workload.group_spec["leaderTemplate"]:
            scopes.append("workers")
        return tuple(scopes)

    def first_group_size(self) -> int:
        return min(self.workload.size, self.workload.count())


class _Dns(Dns):
    workload: LeaderWorkerSet
    makes_service = True

    def pods_per_subdomain(self) -> int:
        if self.workload.has_unique_subdomains:
            return self.workload.ranks.first_group_size()
        return self.workload.count()


class _Restarts(Restarts):
    workload: LeaderWorkerSet

    def pod_restarts_alone(self, template: Template) -> bool:
        return self.workload.group_spec["restartPolicy"].text() in ("None", "Default")

    def lone_restart_setting(self, template: Template) -> tuple[Node, str] | None:
        if not self.pod_restarts_alone(template):
            return None
        return self.workload.group_spec["restartPolicy"], "Set `restartPolicy: RecreateGroupOnPodRestart`."


class _Additions(ControllerAdditions):
    workload: LeaderWorkerSet
    env_has_subdomain = True

    @property
    def env_has_identity(self) -> bool:
        return not self.workload.subgroup_size and not self.workload.has_hash_identity

    def volume_claims(self) -> Iterable[Node]:
        return self.workload.group_spec["volumeClaimTemplates"]

    def pod_groups(self) -> Iterator[PodGroup]:
        lws = self.workload
        annotations = lws.annotations.text_map()
        if not lws.on_volcano:
            return
        queue = annotations.get(QUEUE, "default")
        inherited = {key: value for key, value in annotations.items() if key.startswith("volcano.sh/")}
        for group_index in lws.group_indices():
            min_member = 1 if lws.waits_for_leader else lws.size
            yield PodGroup(f"{leader_name(lws.name, group_index)}-{REVISION}", min_member, queue, inherited)


class _EditingRules(EditingRules):
    workload: LeaderWorkerSet

    def removable_template(self) -> Template | None:
        if self.workload.group_spec["leaderTemplate"]:
            return self.workload.templates()[0]
        return None
