"""The kind PyTorchJob, as the Training Operator 1.9 makes its pods."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from lwsboot.core.controllers import kubeflow, pytorchjob
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Kind, KindNaming, Sample
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.kubeflow import (
    OLD_VERSIONS,
    LiveKubeflowJob,
    TrainingOperatorJob,
    check_common_rules,
    check_single_replica,
    check_worker_replicas,
    sample_replicas,
)
from lwsboot.tools.manifest.kinds.tasks import TaskRanks
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node


class PyTorchJob(TrainingOperatorJob):
    """A Master and Workers, all of whose containers get the variables of torch.distributed and torchrun."""

    operator = pytorchjob.OPERATOR
    replicas_field = pytorchjob.REPLICAS_FIELD
    roles = ("Master", "Worker")
    container_name = "pytorch"
    port_name = "pytorchjob-port"
    default_port = 23456

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.ranks = _Ranks(self)

    @property
    def is_elastic(self) -> bool:
        """Whether the spec has an elasticPolicy, even an empty one."""
        return self.spec["elasticPolicy"].value is not None

    @property
    def processes_per_pod(self) -> int:
        """The number of processes that WORLD_SIZE counts for each pod. `auto` and the like count as 1."""
        text = self.spec["nprocPerNode"].text()
        if text.isascii() and text.isdigit() and len(text) < 10:
            return int(text)
        return 1

    def adjust_template(self, template: Template) -> Template:
        if self.is_elastic or "master" in self.replica_specs:
            return template
        return template._replace(configured_only_for="torchrun")

    def min_available(self) -> tuple[Node, int] | None:
        if self.is_elastic:
            return None
        return super().min_available()

    def variables(self, template: Template, index: int) -> Mapping[str, Mapping[str, str]]:
        container_names = template.names_of("containers")
        variables = dict(self._shared_variables)
        if "master" in self.sizes:
            rank = index
            if template.title == "worker":
                rank += 1
            variables |= {"RANK": str(rank), "PET_NODE_RANK": str(rank)}
        return dict.fromkeys(container_names, variables)

    @cached_property
    def _shared_variables(self) -> dict[str, str]:
        variables = {
            "PYTHONUNBUFFERED": "1",
            "PET_NNODES": str(self.count()),
            "PET_NPROC_PER_NODE": self.spec["nprocPerNode"].text("auto"),
        }
        if "master" in self.sizes:
            address = self.pod_name("master", 0)
            port = str(self.port("master"))
            variables |= {
                "MASTER_ADDR": address,
                "MASTER_PORT": port,
                "PET_MASTER_ADDR": address,
                "PET_MASTER_PORT": port,
                "WORLD_SIZE": str(self.count() * self.processes_per_pod),
            }
        if self.is_elastic and "worker" in self.sizes:
            variables |= self._elastic_variables()
        return variables

    def _elastic_variables(self) -> dict[str, str]:
        policy = self.spec["elasticPolicy"]
        min_nodes = policy["minReplicas"].number(policy["maxReplicas"].number(self.sizes["worker"]))
        max_nodes = policy["maxReplicas"].number(min_nodes)
        host = policy["rdzvHost"].text(self.pod_name("worker", 0))
        port = policy["rdzvPort"].number(self.port("worker"))
        optional = {
            "PET_MAX_RESTARTS": policy["maxRestarts"].text(),
            "PET_NPROC_PER_NODE": policy["nProcPerNode"].text(),
            "PET_RDZV_ID": policy["rdzvId"].text(),
            "PET_RDZV_CONF": ",".join(f"{entry['key'].text()}={entry['value'].text()}" for entry in policy["rdzvConf"]),
        }
        variables = {
            "PET_NNODES": f"{min_nodes}:{max_nodes}",
            "PET_RDZV_ENDPOINT": f"{host}:{port}",
            "PET_RDZV_BACKEND": policy["rdzvBackend"].text("c10d"),
        }
        variables |= {name: value for name, value in optional.items() if value}
        if policy["standalone"].is_true():
            variables["PET_STANDALONE"] = ""
        return variables


class _Ranks(TaskRanks):
    def needs_no_options(self, template: Template, container: str) -> bool:
        return container in template.names_of("containers")


class _LivePyTorchJob(LiveKubeflowJob):
    operator = PyTorchJob.operator


def _admission_errors(job: PyTorchJob) -> Iterator[Finding]:
    yield from check_common_rules(job)
    yield from check_single_replica(job, "master")
    master = job.replica_specs.get("master")
    if master and not master["replicas"]:
        yield error("invalid-field", master, "the Master lacks replicas, which is required", "Add `replicas: 1`.")
    yield from check_worker_replicas(job)
    policy = job.spec["elasticPolicy"]
    if job.is_elastic and "worker" not in job.sizes:
        yield error("invalid-field", policy, "an elasticPolicy needs a Worker", "Add one, or remove the policy.")
    if policy["nProcPerNode"] and job.spec["nprocPerNode"]:
        message = "nProcPerNode is refused beside the spec's nprocPerNode"
        yield error("invalid-field", policy["nProcPerNode"], message, "Remove this one.")


def _sample_spec(sample: Sample) -> Data:
    return {"nprocPerNode": "1", "pytorchReplicaSpecs": sample_replicas(sample, "pytorch", leader_role="Master")}


KIND = Kind(
    "PyTorchJob",
    kubeflow.API_VERSION,
    PyTorchJob,
    _sample_spec,
    controller="pytorchjob",
    admission_errors=_admission_errors,
    live=_LivePyTorchJob,
    naming=KindNaming(is_in_other_groups=True, other_versions=OLD_VERSIONS),
)
