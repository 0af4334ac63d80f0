"""A LeaderWorkerSet in a cluster."""

import re
from collections.abc import Iterator, Sequence

from lwsboot.core.base import limits
from lwsboot.core.base.parsing import whole_number
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay, ExpectedPod, LiveWorkload
from lwsboot.tools.manifest.kinds.leaderworkerset.pods import LWS, leader_name
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import LeaderWorkerSet


class LiveLeaderWorkerSet(LiveWorkload):
    """A LeaderWorkerSet and its StatefulSets: one for all leaders, and one for the workers of each group."""

    workload: LeaderWorkerSet
    short_names = ("lws",)
    pod_label = LWS + "name"
    label_is_name = True
    part_kind = "StatefulSet"

    @classmethod
    def reconstruct(cls, name: str, parts: Sequence[Data], pods: Sequence[Data]) -> Data | None:
        specs_by_name = {part["metadata"]["name"]: part["spec"] for part in parts}
        leaders_spec = specs_by_name.pop(name, None)
        if not leaders_spec:
            return None
        workers_spec = next(iter(specs_by_name.values()), leaders_spec)
        size = _group_size(leaders_spec["template"]) or 1

        # A leader that has a node but no StatefulSet of workers shows that the workers wait for it to be ready.
        scheduled_leaders = (pod for pod in pods if pod["spec"].get("nodeName") and _label(pod, "worker-index") == "0")
        startup_policy = "LeaderCreated"
        if size > 1 and any(pod["metadata"]["name"] not in specs_by_name for pod in scheduled_leaders):
            startup_policy = "LeaderReady"
        return {
            "spec": {
                "replicas": leaders_spec["replicas"],
                "startupPolicy": startup_policy,
                "leaderWorkerTemplate": {
                    "size": size,
                    "leaderTemplate": leaders_spec["template"],
                    "workerTemplate": workers_spec["template"],
                },
            }
        }

    @property
    def is_listed(self) -> bool:
        return True

    def expected_pods(self) -> Iterator[ExpectedPod]:
        """Follows a rollout, in which there may be more groups than the spec says, and old ones keep their size."""
        lws = self.workload
        staying_pods = (pod for pod in self.pods if "deletionTimestamp" not in pod["metadata"])
        existing_sizes = {_label(pod, "group-index")[:8]: _group_size(pod) for pod in staying_pods}
        if lws.has_hash_identity:
            numbered_groups = lws.replicas - len(existing_sizes)  # Numbers stand in for hashes that don't exist yet.
        else:
            replicas_with_surge = self.parts.get(lws.name, {}).get("spec", {}).get("replicas", 0)
            numbered_groups = max(lws.replicas, replicas_with_surge)
        group_indices = {*map(str, range(numbered_groups)), *existing_sizes}

        templates = lws.templates()
        for index in sorted(group_indices, key=lambda index: (len(index), index)):
            leader = f"{lws.name}-{index}"
            yield ExpectedPod(leader, group=leader, rank=0, creator=lws.name, template=templates[0])
            for rank in range(1, existing_sizes.get(index) or lws.size):
                yield ExpectedPod(f"{leader}-{rank}", group=leader, rank=rank, creator=leader, template=templates[-1])

    def pods_with_hosts(self) -> Iterator[tuple[str, Data]]:
        for pod in self.pods:
            leader = leader_name(self.workload.name, _label(pod, "group-index"))
            worker_index = _label(pod, "worker-index")
            if worker_index == "0":
                yield leader, pod
            else:
                yield f"{leader}-{worker_index}", pod

    def creation_delay(self, expected: ExpectedPod) -> CreationDelay | None:
        if not expected.rank or expected.creator in self.parts or not self.workload.waits_for_leader:
            return None
        why = f"workers are created only once the leader {expected.group} is ready"
        return CreationDelay(why, "set `startupPolicy: LeaderCreated`", "leader-ready", [expected.group])

    def revision(self, pod: Data) -> str | None:
        return _label(pod, "template-revision-hash") or None

    @property
    def wanted_revision(self) -> str | None:
        leaders_statefulset = self.parts.get(self.workload.name)
        if not leaders_statefulset:
            return None
        return self.revision(leaders_statefulset)

    def rollout_exemption(self, expected: ExpectedPod) -> str:
        partition = self.workload.spec["rolloutStrategy"]["rollingUpdateConfiguration"]["partition"].number(0)
        group_index = whole_number(expected.group.rpartition("-")[2]) or 0
        if group_index < partition:
            return f"partition: {partition}"
        return ""

    def blamed_for_restart(self, event: Data) -> str | None:
        match = re.search(r"pod ([-\w.]+) failed", event.get("message", ""))
        if match and event.get("reason") == "RecreateGroup":
            return match[1]
        return None


def _label(data: Data, name: str) -> str:
    return str(labels_of(data).get(LWS + name, ""))


def _group_size(pod: Data) -> int | None:
    """Returns the size in the annotation of a pod or a template, unless it is missing or past lwsboot's limit."""
    size = whole_number(pod["metadata"].get("annotations", {}).get(LWS + "size", ""))
    if size and size <= limits.GROUP_SIZE:
        return size
    return None
