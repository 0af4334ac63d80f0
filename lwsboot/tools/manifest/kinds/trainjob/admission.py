"""What Trainer's webhook refuses in a TrainJob."""

from collections.abc import Iterator

from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.jobset import admission as jobset_admission
from lwsboot.tools.manifest.kinds.trainjob.workload import TrainJob

_RESERVED_FOR_TORCH = ("PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")


def check(job: TrainJob) -> Iterator[Finding]:
    """Yields the errors of a TrainJob, and of the JobSet that it would make."""
    yield from jobset_admission.check(job)
    if not job.settings.has_policy("torch"):
        return
    for entry in job.settings.trainer["env"]:
        name = entry["name"].text()
        if name in _RESERVED_FOR_TORCH:
            message = f"{name} is Trainer's to set, so the TrainJob is refused"
            yield error("invalid-field", entry, message, "Remove it; numNodes and numProcPerNode give the sizes.")
