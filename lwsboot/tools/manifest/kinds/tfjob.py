"""The kind TFJob, as the Training Operator 1.9 makes its pods."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from lwsboot.core.controllers import kubeflow, tfjob
from lwsboot.core.frameworks.tensorflow import compact
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Kind, KindNaming, Sample
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.kubeflow import (
    OLD_VERSIONS,
    LiveKubeflowJob,
    TrainingOperatorJob,
    check_common_rules,
    sample_replicas,
)
from lwsboot.tools.manifest.kinds.tasks import TaskRanks
from lwsboot.tools.manifest.loading import KubeObject


class TFJob(TrainingOperatorJob):
    """A TensorFlow job, in which one container of each pod gets TF_CONFIG."""

    operator = tfjob.OPERATOR
    replicas_field = tfjob.REPLICAS_FIELD
    roles = ("Chief", "Master", "Worker", "PS", "Evaluator")
    roles_ignore_case = True
    container_name = "tensorflow"
    port_name = "tfjob-port"
    default_port = 2222

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.ranks = _Ranks(self)

    @property
    def has_dynamic_workers(self) -> bool:
        """Whether workers may come and go, so that TF_CONFIG lists only a part of the cluster."""
        return self.spec["enableDynamicWorker"].is_true()

    def variables(self, template: Template, index: int) -> Mapping[str, Mapping[str, str]]:
        addresses = self._cluster  # This checks the ports, even in a job of one pod.
        if self.count() == 1:
            return {}
        role = template.title  # It is in lower case, as TF_CONFIG spells it.
        task = compact({"type": role, "index": index})
        if self.has_dynamic_workers:
            cluster = compact(_sparse_cluster(addresses, role, index))
            config = f'{{"cluster":{cluster},"task":{task}}}'
        else:
            config = f'{{"cluster":{self._cluster_json},"task":{task},"environment":"cloud"}}'
        return {self.container_name: {"TF_CONFIG": config}}

    @cached_property
    def _cluster(self) -> dict[str, list[str]]:
        """The addresses of the pods of each role."""
        cluster = {}
        for role in sorted(self.sizes):
            port = self.port(role)
            hosts = (self.pod_name(role, index) for index in range(self.sizes[role]))
            cluster[role] = [f"{host}.{self.namespace}.svc:{port}" for host in hosts]
        return cluster

    @cached_property
    def _cluster_json(self) -> str:
        return compact(self._cluster)


def _sparse_cluster(cluster: dict[str, list[str]], role: str, index: int) -> dict[str, object]:
    """Returns what one pod is told of the cluster: a worker sees itself and the servers, and a server only itself."""
    if role == "worker":
        return {"worker": {index: cluster[role][index]}, "ps": cluster.get("ps")}
    if role == "ps":
        return {"worker": {}, "ps": [cluster[role][index]]}
    return {"worker": {}, "ps": []}


class _Ranks(TaskRanks):
    workload: TFJob

    def needs_no_options(self, template: Template, container: str) -> bool:
        job = self.workload
        return container == template.configured_container and job.count() > 1 and not job.has_dynamic_workers


class _LiveTFJob(LiveKubeflowJob):
    operator = TFJob.operator


def _admission_errors(job: TFJob) -> Iterator[Finding]:
    yield from check_common_rules(job)
    if "chief" in job.sizes and "master" in job.sizes:
        message = "a TFJob can't have both a Chief and a Master"
        yield error("invalid-field", job.replica_specs["master"], message, "Keep one of them.")


def _sample_spec(sample: Sample) -> Data:
    return {"tfReplicaSpecs": sample_replicas(sample, "tensorflow")}


KIND = Kind(
    "TFJob",
    kubeflow.API_VERSION,
    TFJob,
    _sample_spec,
    controller="tfjob",
    admission_errors=_admission_errors,
    live=_LiveTFJob,
    naming=KindNaming(is_in_other_groups=True, other_versions=OLD_VERSIONS),
)
