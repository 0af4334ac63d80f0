"""The runtimes of Kubeflow Trainer.

A runtime that no TrainJob in the files uses is planned as if one did, and changed nothing.
"""

from lwsboot.core.controllers.trainjob import NODE
from lwsboot.tools.manifest.kinds import trainjob
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Expansion, Kind, KindNaming, Sample
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.trainjob.runtimes import CLUSTER_RUNTIME, runtime_of
from lwsboot.tools.manifest.kinds.trainjob.settings import STEP
from lwsboot.tools.manifest.kinds.trainjob.workload import TrainJob, TrainJobEditingRules
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import COPY_OF, RelatedObjects
from lwsboot.tools.manifest.tree import FieldError


class UnusedRuntime(TrainJob):
    """A runtime that stands in for its own TrainJob."""

    def __init__(self, runtime: KubeObject) -> None:
        # A TrainJob's name must suit DNS, and a runtime's name needn't.
        job_name = runtime.name.replace(".", "-")[:24].rstrip("-")
        super().__init__(runtime, runtime, job_name)
        self.editing = _EditingRules(self)

    @property
    def title(self) -> str:
        return f"{self.source.kind} {self.source.name}"


class _EditingRules(TrainJobEditingRules):
    def why_not_wrap(self, template: Template, container: str) -> str:
        return "other jobs may use a runtime; give it in one file with a TrainJob, which then gets a copy"


def _uses_runtime(job: KubeObject, runtime: KubeObject, related: RelatedObjects) -> bool:
    """Returns whether the TrainJob refers to this runtime, or to a copy that `inject` has made of it."""
    try:
        jobs_runtime = runtime_of(job, related)
        if not jobs_runtime:
            return False
        original = jobs_runtime.node["metadata"]["annotations"][COPY_OF].text()
        return jobs_runtime is runtime or original == f"{runtime.kind}/{runtime.name}"
    except FieldError:  # It is reported for that TrainJob.
        return False


def _combine(runtime: KubeObject, related: RelatedObjects) -> list[Workload]:
    if any(_uses_runtime(job, runtime, related) for job in related.of_kind("TrainJob")):
        return []
    return [UnusedRuntime(runtime)]


def _sample_spec(sample: Sample) -> Data:
    first, *others = sample.pod_spec["containers"]
    template = sample.template(containers=[{**first, "name": NODE}, *others])
    job = {"name": NODE, "template": {"metadata": {"labels": {STEP: "trainer"}}, "spec": {"template": template}}}
    return {"mlPolicy": {"numNodes": sample.size, "torch": {}}, "template": {"spec": {"replicatedJobs": [job]}}}


KIND = Kind(
    CLUSTER_RUNTIME,
    trainjob.API_VERSION,
    UnusedRuntime,
    _sample_spec,
    controller="trainjob",
    admission_errors=trainjob.KIND.admission_errors,
    naming=KindNaming(aliases=("TrainingRuntime",)),
    expansion=Expansion(combine=_combine),
)
