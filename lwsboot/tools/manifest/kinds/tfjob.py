"""TFJob, as the Training Operator 1.9 makes its pods."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from lwsboot.core.controllers import kubeflow, tfjob
from lwsboot.core.frameworks.tensorflow import compact
from lwsboot.tools.manifest.admission.fields import BOOLEAN, TEXT
from lwsboot.tools.manifest.admission.schema import fields
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract import Data, Kind, Sample, Template
from lwsboot.tools.manifest.kinds.kubeflow import (
    REPLICA_SPECS,
    RUN_POLICY,
    LiveKubeflowJob,
    WithOwnServices,
    sample_replicas,
)

_SPEC = fields(
    {"tfReplicaSpecs*": REPLICA_SPECS, "runPolicy": RUN_POLICY, "successPolicy": TEXT, "enableDynamicWorker": BOOLEAN}
)


class TFJob(WithOwnServices):
    operator, replicas_field = tfjob.OPERATOR, tfjob.REPLICAS_FIELD
    roles = ("Chief", "Master", "Worker", "PS", "Evaluator")
    container_name, port_name, default_port = "tensorflow", "tfjob-port", 2222
    takes_any_case = True

    @property
    def _is_sparse(self) -> bool:
        return self.spec["enableDynamicWorker"].is_true()

    def tells_facts(self, template: Template, container: str) -> bool:
        return container == template.wired and self.count() > 1 and not self._is_sparse

    @cached_property
    def _cluster(self) -> dict[str, list[str]]:
        ports = {role: self.port(role) for role in sorted(self.sizes)}
        return {
            role: [f"{self.pod_name(role, index)}.{self.namespace}.svc:{port}" for index in range(self.sizes[role])]
            for role, port in ports.items()
        }

    @cached_property
    def _cluster_text(self) -> str:
        return compact(self._cluster)

    def variables(self, template: Template, index: int) -> Mapping[str, Mapping[str, str]]:
        role, cluster = template.title, self._cluster
        task = compact({"type": role, "index": index})
        if self.count() == 1:
            return {}
        if not self._is_sparse:
            config = f'{{"cluster":{self._cluster_text},"task":{task},"environment":"cloud"}}'
        else:
            servers = cluster.get("ps") if role == "worker" else [cluster[role][index]] if role == "ps" else []
            sparse = {"worker": {index: cluster[role][index]} if role == "worker" else {}, "ps": servers}
            config = f'{{"cluster":{compact(sparse)},"task":{task}}}'
        return {self.container_name: {"TF_CONFIG": config}}

    def refusals(self) -> Iterator[Finding]:
        yield from super().refusals()
        if self.sizes.keys() >= {"chief", "master"}:
            message = "a TFJob can't have both a Chief and a Master"
            yield error("invalid-field", self.replica_specs["master"], message, "Keep one of them.")


def _sample_spec(sample: Sample) -> Data:
    return {"tfReplicaSpecs": sample_replicas(sample, "tensorflow", "")}


KIND = Kind(
    "TFJob", kubeflow.API_VERSION, TFJob, _SPEC, _sample_spec, "tfjob", has_namesakes=True, live=LiveKubeflowJob
)
