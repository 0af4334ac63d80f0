"""The kind Job of Volcano, with its plugins. This was read from Volcano's source; its controller has not been run."""

from lwsboot.core.controllers.volcano import API_VERSION
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Kind, KindNaming, Sample
from lwsboot.tools.manifest.kinds.volcano import admission
from lwsboot.tools.manifest.kinds.volcano.live import LiveVolcanoJob
from lwsboot.tools.manifest.kinds.volcano.plugins import PUBLISH_UNREADY
from lwsboot.tools.manifest.kinds.volcano.workload import VolcanoJob


def _sample_spec(sample: Sample) -> Data:
    task = {"name": "worker", "replicas": sample.size, "template": sample.template(restartPolicy="Never")}
    return {"plugins": {"svc": [f"--{PUBLISH_UNREADY}=true"]}, "tasks": [task]}


KIND = Kind(
    "Job",
    API_VERSION,
    VolcanoJob,
    _sample_spec,
    controller="volcano",
    admission_errors=admission.check,
    live=LiveVolcanoJob,
    naming=KindNaming(label="Volcano Job", is_in_other_groups=True),
)
