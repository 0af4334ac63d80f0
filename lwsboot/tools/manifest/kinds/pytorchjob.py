"""PyTorchJob, as the Training Operator 1.9 makes its pods."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from lwsboot.core.controllers import kubeflow, pytorchjob
from lwsboot.tools.manifest.admission.fields import BOOLEAN, COUNT, TEXT
from lwsboot.tools.manifest.admission.schema import ListOf, fields
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract import Data, Kind, Sample, Template
from lwsboot.tools.manifest.kinds.kubeflow import (
    REPLICA_SPECS,
    RUN_POLICY,
    LiveKubeflowJob,
    WithOwnServices,
    one_only,
    sample_replicas,
    some_workers,
)
from lwsboot.tools.manifest.tree import Node

_ELASTIC = fields(
    {
        "minReplicas maxReplicas rdzvPort nProcPerNode maxRestarts": COUNT,
        "rdzvBackend rdzvHost rdzvId": TEXT,
        "rdzvConf": ListOf(fields({"key value": TEXT})),
        "standalone": BOOLEAN,
        "metrics": None,
    }
)
_SPEC = fields(
    {"pytorchReplicaSpecs*": REPLICA_SPECS, "runPolicy": RUN_POLICY, "elasticPolicy": _ELASTIC, "nprocPerNode": TEXT}
)


class PyTorchJob(WithOwnServices):
    operator, replicas_field, roles = pytorchjob.OPERATOR, pytorchjob.REPLICAS_FIELD, ("Master", "Worker")
    container_name, port_name, default_port = "pytorch", "pytorchjob-port", 23456

    @property
    def is_elastic(self) -> bool:
        return self.spec["elasticPolicy"].value is not None

    @property
    def processes_per_pod(self) -> int:
        """As WORLD_SIZE counts them: `auto` and the like are 1."""
        text = self.spec["nprocPerNode"].text()
        return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else 1

    def as_made(self, template: Template) -> Template:
        return (
            template
            if self.is_elastic or "master" in self.replica_specs
            else template._replace(is_wired_for="torchrun")
        )

    def tells_facts(self, template: Template, container: str) -> bool:
        return container in template.names_of("containers")

    def variables(self, template: Template, index: int) -> Mapping[str, Mapping[str, str]]:
        rank = str(index + (template.title == "worker"))
        own = dict.fromkeys(("RANK", "PET_NODE_RANK") if "master" in self.sizes else (), rank)
        return dict.fromkeys(template.names_of("containers"), self._shared | own)

    @cached_property
    def _shared(self) -> dict[str, str]:
        found = {"PYTHONUNBUFFERED": "1", "PET_NNODES": str(self.count())}
        found["PET_NPROC_PER_NODE"] = self.spec["nprocPerNode"].text("auto")
        if "master" in self.sizes:
            master = {"MASTER_ADDR": self.pod_name("master", 0), "MASTER_PORT": str(self.port("master"))}
            found |= master | {f"PET_{name}": value for name, value in master.items()}
            found["WORLD_SIZE"] = str(self.count() * self.processes_per_pod)
        return found | (self._elastic() if self.is_elastic and "worker" in self.sizes else {})

    def _elastic(self) -> dict[str, str]:
        policy = self.spec["elasticPolicy"]
        fewest = policy["minReplicas"].number(policy["maxReplicas"].number(self.sizes["worker"]))
        host, port = policy["rdzvHost"].text(self.pod_name("worker", 0)), policy["rdzvPort"].number(self.port("worker"))
        optional = {
            "PET_MAX_RESTARTS": policy["maxRestarts"].text(),
            "PET_NPROC_PER_NODE": policy["nProcPerNode"].text(),
            "PET_RDZV_ID": policy["rdzvId"].text(),
            "PET_RDZV_CONF": ",".join(f"{each['key'].text()}={each['value'].text()}" for each in policy["rdzvConf"]),
        }
        return {
            "PET_NNODES": f"{fewest}:{policy['maxReplicas'].number(fewest)}",
            "PET_RDZV_ENDPOINT": f"{host}:{port}",
            "PET_RDZV_BACKEND": policy["rdzvBackend"].text("c10d"),
            **{name: value for name, value in optional.items() if value},
            **({"PET_STANDALONE": ""} if policy["standalone"].is_true() else {}),
        }

    def gang(self) -> tuple[Node, int] | None:
        return None if self.is_elastic else super().gang()

    def refusals(self) -> Iterator[Finding]:
        yield from super().refusals()
        yield from one_only(self, "master")
        master, policy = self.replica_specs.get("master"), self.spec["elasticPolicy"]
        if master and not master["replicas"]:
            yield error("invalid-field", master, "the Master lacks replicas, which is required", "Add `replicas: 1`.")
        yield from some_workers(self)
        if self.is_elastic and "worker" not in self.sizes:
            yield error("invalid-field", policy, "an elasticPolicy needs a Worker", "Add one, or remove the policy.")
        if policy["nProcPerNode"] and self.spec["nprocPerNode"]:
            message = "nProcPerNode is refused beside the spec's nprocPerNode"
            yield error("invalid-field", policy["nProcPerNode"], message, "Remove this one.")


def _sample_spec(sample: Sample) -> Data:
    return {"nprocPerNode": "1", "pytorchReplicaSpecs": sample_replicas(sample, "pytorch", "Master")}


KIND = Kind(
    "PyTorchJob",
    kubeflow.API_VERSION,
    PyTorchJob,
    _SPEC,
    _sample_spec,
    "pytorchjob",
    has_namesakes=True,
    live=LiveKubeflowJob,
)
