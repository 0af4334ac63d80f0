"""The kind LeaderWorkerSet (LWS)."""

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Kind, Sample
from lwsboot.tools.manifest.kinds.leaderworkerset import admission
from lwsboot.tools.manifest.kinds.leaderworkerset.live import LiveLeaderWorkerSet
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import LeaderWorkerSet


def sample_spec(sample: Sample) -> Data:
    """Returns the spec of a LeaderWorkerSet with one group and one template."""
    group = {"size": sample.size, "workerTemplate": sample.template()}
    if sample.subgroup_size:
        group["subGroupPolicy"] = {"subGroupSize": sample.subgroup_size, "subGroupPolicyType": sample.subgroup_policy}
    return {"leaderWorkerTemplate": group}


KIND = Kind(
    "LeaderWorkerSet",
    "leaderworkerset.x-k8s.io/v1",
    LeaderWorkerSet,
    sample_spec,
    controller="leaderworkerset",
    has_subgroups=True,
    admission_errors=admission.check,
    live=LiveLeaderWorkerSet,
)
