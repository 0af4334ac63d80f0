"""A runtime of Kubeflow Trainer. One that no TrainJob in the files uses is planned as if one did, changing nothing."""

from lwsboot.core.controllers.trainjob import NODE
from lwsboot.tools.manifest.admission.fields import METADATA
from lwsboot.tools.manifest.admission.schema import fields
from lwsboot.tools.manifest.kinds import jobset
from lwsboot.tools.manifest.kinds.contract import Data, Kind, Sample, Template, Workload
from lwsboot.tools.manifest.kinds.trainjob import API_VERSION, CLUSTER_RUNTIME, STEP, TrainJob, runtime_of
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import COPY_OF, RelatedObjects
from lwsboot.tools.manifest.tree import FieldError

_SPEC = fields(
    {"template": fields({"metadata": METADATA, "spec": jobset.SPEC}), "mlPolicy podGroupPolicy scheduling": None}
)


class UnusedRuntime(TrainJob):
    def __init__(self, runtime: KubeObject) -> None:
        name = runtime.name.replace(".", "-")[:24].rstrip("-")  # A TrainJob's name must suit DNS. This needn't.
        super().__init__(runtime, runtime, name)

    @property
    def title(self) -> str:
        return f"{self.source.kind} {self.source.name}"

    def why_not_wrap(self, template: Template, container: str) -> str:
        return "other jobs may use a runtime; give it in one file with a TrainJob, which then gets a copy"


def _is_used_by(source: KubeObject, runtime: KubeObject, related: RelatedObjects) -> bool:
    try:
        used = runtime_of(source, related)
        original = used.node["metadata"]["annotations"][COPY_OF].text() if used else ""
        return used is runtime or original == f"{runtime.kind}/{runtime.name}"
    except FieldError:  # It is reported for that TrainJob.
        return False


def _combine(runtime: KubeObject, related: RelatedObjects) -> list[Workload]:
    is_used = any(_is_used_by(each, runtime, related) for each in related.of_kind("TrainJob"))
    return [] if is_used else [UnusedRuntime(runtime)]


def _sample_spec(sample: Sample) -> Data:
    first, *others = sample.pod_spec["containers"]
    template = sample.template(containers=[{**first, "name": NODE}, *others])
    job = {"name": NODE, "template": {"metadata": {"labels": {STEP: "trainer"}}, "spec": {"template": template}}}
    return {"mlPolicy": {"numNodes": sample.size, "torch": {}}, "template": {"spec": {"replicatedJobs": [job]}}}


KIND = Kind(
    CLUSTER_RUNTIME,
    API_VERSION,
    UnusedRuntime,
    _SPEC,
    _sample_spec,
    "trainjob",
    other_names=("TrainingRuntime",),
    combine=_combine,
)
