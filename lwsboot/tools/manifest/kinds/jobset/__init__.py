"""The kind JobSet. TrainJob builds on it."""

from lwsboot.tools.manifest.kinds import job
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Kind, Sample
from lwsboot.tools.manifest.kinds.job.admission import check_scripts
from lwsboot.tools.manifest.kinds.jobset import admission
from lwsboot.tools.manifest.kinds.jobset.live import LiveJobSet
from lwsboot.tools.manifest.kinds.jobset.workload import JobSet


def _sample_spec(sample: Sample) -> Data:
    return {"replicatedJobs": [{"name": "worker", "template": {"spec": job.sample_spec(sample)}}]}


KIND = Kind(
    "JobSet",
    "jobset.x-k8s.io/v1alpha2",
    JobSet,
    _sample_spec,
    controller="jobset",
    admission_errors=admission.check,
    errors_with_related=check_scripts,
    live=LiveJobSet,
)
