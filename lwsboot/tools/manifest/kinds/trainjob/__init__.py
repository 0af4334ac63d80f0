"""The kind TrainJob. Its workload is the JobSet that Kubeflow Trainer 2.4 makes of it and its runtime."""

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Expansion, Kind, Sample
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.trainjob import admission, runtimes
from lwsboot.tools.manifest.kinds.trainjob.workload import TrainJob
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects

API_VERSION = "trainer.kubeflow.org/v1alpha1"


def _combine(source: KubeObject, related: RelatedObjects) -> list[Workload]:
    runtime = runtimes.runtime_of(source, related)
    if not runtime:
        return []
    return [TrainJob(source, runtime, source.name)]


def _sample_spec(sample: Sample) -> Data:
    return {"runtimeRef": {"name": sample.name}, "trainer": {"numNodes": sample.size}}


KIND = Kind(
    "TrainJob",
    API_VERSION,
    TrainJob,
    _sample_spec,
    admission_errors=admission.check,
    expansion=Expansion(combine=_combine, why_not_plannable=runtimes.why_missing, wraps="JobSet"),
)
