"""LeaderWorkerSet, with its webhooks' rules. Those on hash identity, restart limits and gangs came after 0.10."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from lwsboot.core.base import limits
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.controllers import POD_GROUP, subgroups
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.admission.fields import (
    CLAIMS,
    COUNT,
    INT32,
    NUMBER,
    NUMBER_OR_TEXT,
    RETENTION,
    TEMPLATE,
    between,
    one_of,
)
from lwsboot.tools.manifest.admission.schema import fields
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds import statefulset
from lwsboot.tools.manifest.kinds.contract import (
    REVISION,
    CreationDelay,
    Data,
    ExpectedPod,
    FakePod,
    Kind,
    LiveWorkload,
    PodGroup,
    Sample,
    Template,
    Workload,
    labels_of,
)
from lwsboot.tools.manifest.tree import FieldError, Node

LWS = subgroups.PREFIX
QUEUE = "scheduling.volcano.sh/queue-name"
TOPOLOGIES = (LWS + "exclusive-topology", LWS + "subgroup-exclusive-topology")


SPEC = fields(
    {
        "replicas": between(0, 1_000_000),
        "leaderWorkerTemplate*": fields(
            {
                "leaderTemplate workerTemplate*": TEMPLATE,
                "size": between(1),
                "restartPolicy": one_of("RecreateGroupOnPodRestart RecreateGroupAfterStart None Default"),
                "subGroupPolicy": fields(
                    {"subGroupSize": NUMBER, "subGroupPolicyType": one_of("LeaderWorker LeaderExcluded")}
                ),
                "volumeClaimTemplates": CLAIMS,
                "persistentVolumeClaimRetentionPolicy": RETENTION,
                "maxGroupRestarts restartBackoff": None,  # After 0.10.
            }
        ),
        "networkConfig": fields({"subdomainPolicy": one_of("Shared UniquePerReplica")}),
        "rolloutStrategy": fields(
            {
                "type": one_of("RollingUpdate"),
                "rollingUpdateConfiguration": fields({"maxSurge maxUnavailable": NUMBER_OR_TEXT, "partition": COUNT}),
            }
        ),
        "startupPolicy": one_of("LeaderCreated LeaderReady"),
        "groupIdentity scheduling": None,  # After 0.10.
    }
)


class LeaderWorkerSet(Workload):
    resource = "leaderworkersets"
    makes_groups = makes_service = tells_subdomain = True
    extra_labels: Mapping[str, str] = {}
    scaled_from_outside = False  # Such a role of a DisaggregatedSet starts with one group, whatever its spec says.

    @property
    def shape(self) -> Node:
        return self.spec["leaderWorkerTemplate"]

    @property
    def size(self) -> int:
        return self.shape["size"].number(1)

    @property
    def replicas(self) -> int:
        return 1 if self.scaled_from_outside else self.spec["replicas"].number(1)

    @property
    def subgroup_size(self) -> int:
        return self.shape["subGroupPolicy"]["subGroupSize"].number(0)

    @property
    def subgroup_policy(self) -> str:
        return self.shape["subGroupPolicy"]["subGroupPolicyType"].text("LeaderWorker")

    @property
    def hashed(self) -> bool:
        return self.spec["groupIdentity"].text() == "Hash"

    @property
    def waits_for_leader(self) -> bool:
        return self.spec["startupPolicy"].text() == "LeaderReady"

    @property
    def on_volcano(self) -> bool:
        return any(template.spec["schedulerName"].text() == "volcano" for template in self.templates())

    def templates(self) -> list[Template]:
        """The leader's comes first, and the workers' last."""
        keys = ("leaderTemplate", "workerTemplate") if self.shape["leaderTemplate"] else ("workerTemplate",)
        return [Template(key, self.shape[key], self.name, path=("leaderWorkerTemplate", key)) for key in keys]

    def restarts_pods_alone(self, template: Template) -> bool:
        return self.shape["restartPolicy"].text() in ("None", "Default")

    def asks_for_lone_restarts(self, template: Template) -> tuple[Node, str] | None:
        fix = "Set `restartPolicy: RecreateGroupOnPodRestart`."
        return (self.shape["restartPolicy"], fix) if self.restarts_pods_alone(template) else None

    @property
    def _has_unique_subdomains(self) -> bool:
        return self.spec["networkConfig"]["subdomainPolicy"].text() == "UniquePerReplica"

    def pods_per_subdomain(self) -> int:
        return self.first_group_size() if self._has_unique_subdomains else self.count()

    def count(self) -> int:
        return self.replicas * max(self.size, 1)

    @property
    def tells_identity(self) -> bool:
        return not self.subgroup_size and not self.hashed

    def spare_template(self) -> Template | None:
        return self.templates()[0] if self.shape["leaderTemplate"] else None

    def other_scopes(self) -> tuple[str, ...]:
        return (*(["subgroup"] if self.subgroup_size else []), *(["workers"] if self.shape["leaderTemplate"] else []))

    def _group_indices(self) -> Iterator[str]:
        for index in map(str, range(self.replicas)):
            yield names.hashed(index) if self.hashed else index

    def pod_groups(self) -> Iterator[PodGroup]:
        annotations = self.annotations.text_map()
        inherited = {key: value for key, value in annotations.items() if key.startswith("volcano.sh/")}
        for index in self._group_indices() if self.on_volcano else ():
            minimum = 1 if self.waits_for_leader else self.size
            yield PodGroup(f"{self.name}-{index[:8]}-{REVISION}", minimum, annotations.get(QUEUE, "default"), inherited)

    def pods(self) -> Iterator[FakePod]:
        templates, size, each = self.templates(), self.size, self.subgroup_size
        excluded, hashed, volcano = self.subgroup_policy == "LeaderExcluded", self.hashed, self.on_volcano
        unique = self._has_unique_subdomains
        tpus = [tpu.requests_of(template.spec) for template in templates]
        on_all = self._pod_annotations()
        on_leader = {LWS + "subdomainPolicy": "UniquePerReplica"} if unique else {}
        on_workers = {LWS + "leader-requests-tpus": "true"} if tpus[0].names else {}
        for group in self._group_indices():
            leader = f"{self.name}-{group[:8]}"
            subdomain = leader if unique else self.name
            gang = {POD_GROUP: f"{leader}-{REVISION}"} if volcano else {}
            group_labels = {
                **self.extra_labels,
                LWS + "name": self.name,
                LWS + "group-index": group,
                LWS + "group-key": group if hashed else names.hashed(self.namespace, leader),
                LWS + "template-revision-hash": REVISION,
            }
            for index in range(size):
                name, role = (f"{leader}-{index}", -1) if index else (leader, 0)
                subgroup, members = subgroups.members(index, size, each, excluded) if each else (0, range(0))
                labels = {**group_labels, LWS + "worker-index": str(index)}
                if index:
                    labels |= statefulset.pod_labels(leader, index)
                elif hashed:
                    labels["pod-template-hash"] = REVISION
                else:
                    labels |= statefulset.pod_labels(self.name, int(group))
                if members:
                    labels[LWS + "subgroup-index"] = str(subgroup)
                    labels[LWS + "subgroup-key"] = names.hashed(leader, subgroup)
                env = {
                    "LWS_LEADER_ADDRESS": f"{leader}.{subdomain}.{self.namespace}",
                    "LWS_GROUP_SIZE": str(size),
                    "LWS_WORKER_INDEX": str(index),
                }
                tpu_slice, place = tpu.slice_of(index, size, subgroup, each, bool(tpus[0].names))
                yield FakePod(
                    name,
                    name,
                    subdomain,
                    templates[role],
                    leader,
                    labels,
                    on_all | gang | ({LWS + "leader-name": leader, **on_workers} if index else on_leader),
                    env_before=env,
                    env_by_container=tpu.variables(tpus[role], leader, subdomain, tpu_slice, place, bool(each)),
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

    def facts(self, template: Template, scope: str) -> dict[str, str]:
        return {"subgroup-policy": self.subgroup_policy} if self.subgroup_size else {}

    def first_group_size(self) -> int:
        return min(self.size, self.count())

    def refusals(self) -> Iterator[Finding]:
        for template in self.templates():
            yield from statefulset.check_pod_spec(template.spec)
        yield from _check(self)

    def volume_claims(self) -> Iterable[Node]:
        return self.shape["volumeClaimTemplates"]


def _check(lws: LeaderWorkerSet) -> Iterator[Finding]:
    spec, shape, name = lws.spec, lws.shape, lws.source.node["metadata"]["name"]
    replicas = spec["replicas"].bounded(1, 0, 1_000_000)
    size = shape["size"].bounded(1, 1, INT32 // max(replicas, 1))
    yield from _subgroups(lws)

    rolling = spec["rolloutStrategy"]["rollingUpdateConfiguration"]
    unavailable = math.floor(_groups(rolling["maxUnavailable"], 1, replicas))
    surge = math.ceil(_groups(rolling["maxSurge"], 0, replicas))
    if replicas and not unavailable and not surge:
        message = "maxUnavailable and maxSurge both come to 0, so no update could start"
        yield error("rollout", rolling, message, "Raise one.")
    if lws.hashed:
        yield from names.too_long(name, lws.name, 43 if size > 1 else 54, "under hash identity, the name")
        if rolling["partition"].number(0) or shape["volumeClaimTemplates"]:
            message = "hash identity allows neither a partition nor volumeClaimTemplates"
            yield error("hash-identity", spec["groupIdentity"], message, "Remove those, or `groupIdentity`.")
    else:
        longest = f"{lws.name}-{max(replicas + min(surge, replicas) - 1, 0)}" if size > 1 else lws.name
        yield from names.too_long(name, longest, statefulset.LONGEST_NAME, "the generated StatefulSet")
    if shape["maxGroupRestarts"] and shape["restartPolicy"].text() == "None":
        message = "maxGroupRestarts is refused with `restartPolicy: None`"
        yield error("restart-policy", shape["maxGroupRestarts"], message, "Remove one of them.")
    if _mentions_gang(spec["scheduling"]) and (lws.waits_for_leader or lws.annotations[LWS + "exclusive-topology"]):
        message = "a gang can't form when LeaderReady or exclusive-topology holds the workers back"
        yield error("gang-policy", spec["scheduling"], message, "Remove the gang, or what holds the workers back.")


def _mentions_gang(node: Node) -> bool:
    return isinstance(node.value, dict) and any(
        key == "gang" or _mentions_gang(child) for key, child in node.value.items()
    )


def _groups(node: Node, default: int, replicas: int) -> float:
    """A number of groups, or a percentage of them."""
    if not node or node.read_as() != "text":
        return node.number(default)
    percent = whole_number(node.text()[:-1]) if node.text().endswith("%") else None
    if percent is None or percent > 100:
        raise FieldError(node, "a whole number without quotes, or from 0% to 100%")
    return percent * replicas / 100


def _subgroups(lws: LeaderWorkerSet) -> Iterator[Finding]:
    policy, size, each = lws.shape["subGroupPolicy"], lws.size, lws.subgroup_size
    if policy.value is None:
        if topology := lws.annotations[LWS + "subgroup-exclusive-topology"]:
            message = "subgroup-exclusive-topology is refused without subgroups"
            yield error("subgroup-size", topology, message, "Add `subGroupPolicy` to leaderWorkerTemplate.")
        return
    excluded = lws.subgroup_policy == "LeaderExcluded"
    totals = (size - 1,) if excluded else (size, size - 1)
    if not 1 <= each <= size or all(total % each for total in totals):
        fix = f"Under {lws.subgroup_policy} it must divide {' or '.join(map(str, totals))}."
        yield error("subgroup-size", policy["subGroupSize"], f"subGroupSize {each} doesn't fit a group of {size}", fix)
    leaders = tpu.requests_of(lws.templates()[0].spec)
    if excluded and leaders.names and not leaders.set_by_hand:
        message = "LWS's webhook refuses a leader that asks for TPUs and is in no subgroup"
        fix = "Give the leader a template without TPUs, or use LeaderWorker."
        yield error("invalid-pod", policy["subGroupPolicyType"], message, fix)


class LiveLeaderWorkerSet(LiveWorkload):
    short_names = ("lws",)
    pod_label, label_is_name, part_kind = LWS + "name", True, "StatefulSet"
    workload: LeaderWorkerSet

    @classmethod
    def surmise(cls, name: str, parts: Sequence[Data], pods: Sequence[Data]) -> Data | None:
        specs = {part["metadata"]["name"]: part["spec"] for part in parts}
        if not (leaders := specs.pop(name, None)):
            return None
        size = _size_of(leaders["template"]) or 1
        templates = {
            "leaderTemplate": leaders["template"],
            "workerTemplate": next(iter(specs.values()), leaders)["template"],
        }
        placed = (pod for pod in pods if pod["spec"].get("nodeName") and _label(pod, "worker-index") == "0")
        lacks_workers = size > 1 and any(pod["metadata"]["name"] not in specs for pod in placed)
        return {
            "spec": {
                "replicas": leaders["replicas"],
                "startupPolicy": "LeaderReady" if lacks_workers else "LeaderCreated",
                "leaderWorkerTemplate": {"size": size, **templates},
            }
        }

    @property
    def is_listed(self) -> bool:
        return True

    def seats(self) -> Iterator[ExpectedPod]:
        """In a rollout there may be more groups than the spec says, and old ones keep their size."""
        lws = self.workload
        staying = (pod for pod in self.pods if "deletionTimestamp" not in pod["metadata"])
        seen = {_label(pod, "group-index")[:8]: _size_of(pod) for pod in staying}
        wanted = self.parts.get(lws.name, {}).get("spec", {}).get("replicas", 0)  # With the surge.
        expected = map(str, range(lws.replicas - len(seen) if lws.hashed else max(lws.replicas, wanted)))
        templates = lws.templates()
        for index in sorted({*expected, *seen}, key=lambda index: (len(index), index)):
            leader = f"{lws.name}-{index}"
            yield ExpectedPod(leader, leader, 0, lws.name, templates[0])
            for rank in range(1, seen.get(index) or lws.size):
                yield ExpectedPod(f"{leader}-{rank}", leader, rank, leader, templates[-1])

    def hosts(self) -> Iterator[tuple[str, Data]]:
        for pod in self.pods:
            leader, rank = f"{self.workload.name}-{_label(pod, 'group-index')[:8]}", _label(pod, "worker-index")
            yield leader if rank == "0" else f"{leader}-{rank}", pod

    def hold(self, seat: ExpectedPod) -> CreationDelay | None:
        if not seat.rank or seat.maker in self.parts or not self.workload.waits_for_leader:
            return None
        why = f"workers are created only once the leader {seat.group} is ready"
        return CreationDelay(why, "set `startupPolicy: LeaderCreated`", "leader-ready", [seat.group])

    def revision(self, pod: Data) -> str | None:
        return _label(pod, "template-revision-hash") or None

    @property
    def wanted_revision(self) -> str | None:
        leaders = self.parts.get(self.workload.name)
        return self.revision(leaders) if leaders else None

    def keeps_old(self, seat: ExpectedPod) -> str:
        partition = self.workload.spec["rolloutStrategy"]["rollingUpdateConfiguration"]["partition"].number(0)
        return f"partition: {partition}" if (whole_number(seat.group.rpartition("-")[2]) or 0) < partition else ""

    def restart_in(self, event: Data) -> str | None:
        blamed = re.search(r"pod ([-\w.]+) failed", event.get("message", ""))
        return blamed[1] if blamed and event.get("reason") == "RecreateGroup" else None


def _label(data: Data, name: str) -> str:
    return str(labels_of(data).get(LWS + name, ""))


def _size_of(pod: Data) -> int | None:
    size = whole_number(pod["metadata"].get("annotations", {}).get(LWS + "size", ""))
    return size if size and size <= limits.GROUP_SIZE else None


def sample_spec(sample: Sample) -> Data:
    shape = {"size": sample.size, "workerTemplate": sample.template()}
    if sample.subgroup_size:
        shape["subGroupPolicy"] = {"subGroupSize": sample.subgroup_size, "subGroupPolicyType": sample.subgroup_policy}
    return {"leaderWorkerTemplate": shape}


KIND = Kind(
    "LeaderWorkerSet",
    "leaderworkerset.x-k8s.io/v1",
    LeaderWorkerSet,
    SPEC,
    sample_spec,
    "leaderworkerset",
    has_subgroups=True,
    live=LiveLeaderWorkerSet,
)
