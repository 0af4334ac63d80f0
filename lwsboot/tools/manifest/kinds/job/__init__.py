"""The kind Job. JobSet builds on it."""

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Kind, KindNaming, Sample
from lwsboot.tools.manifest.kinds.job import admission
from lwsboot.tools.manifest.kinds.job.admission import check_scripts
from lwsboot.tools.manifest.kinds.job.live import LiveJob
from lwsboot.tools.manifest.kinds.job.workload import Job


def sample_spec(sample: Sample) -> Data:
    """Returns the spec of an Indexed Job whose pods all run at once."""
    template = sample.template(subdomain=sample.name, restartPolicy="Never")
    return {"completionMode": "Indexed", "completions": sample.size, "parallelism": sample.size, "template": template}


KIND = Kind(
    "Job",
    "batch/v1",
    Job,
    sample_spec,
    controller="job",
    admission_errors=admission.check,
    errors_with_related=check_scripts,
    live=LiveJob,
    naming=KindNaming(in_messages="Indexed Job", is_in_other_groups=True),
)
