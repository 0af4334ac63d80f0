"""MPIJob v2beta1, as the MPI Operator 0.8 makes its pods. Those of v1 have no DNS names, so it is left out."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from lwsboot.core.controllers import mpijob
from lwsboot.core.controllers.kubeflow import JOB_NAME, OPERATOR, PREFIX
from lwsboot.core.model.pod import HOSTFILE
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.admission.fields import BOOLEAN, COUNT, TEXT, one_of
from lwsboot.tools.manifest.admission.schema import fields
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds import job
from lwsboot.tools.manifest.kinds.contract import Data, FakePod, Kind, Sample, Template
from lwsboot.tools.manifest.kinds.kubeflow import (
    REPLICA_SPECS,
    RUN_POLICY,
    KubeflowJob,
    LiveKubeflowJob,
    one_only,
    sample_replicas,
    some_workers,
)
from lwsboot.tools.manifest.kinds.tasks import with_cluster_dns
from lwsboot.tools.manifest.tree import Node

_RETRY = "-o ConnectionAttempts=10"
_SPEC = fields(
    {
        "mpiReplicaSpecs*": REPLICA_SPECS,
        "runPolicy": RUN_POLICY,
        "slotsPerWorker": COUNT,
        "runLauncherAsWorker": BOOLEAN,
        "sshAuthMountPath launcherCreationPolicy": TEXT,
        "mpiImplementation": one_of("OpenMPI Intel MPICH"),
    }
)


class MPIJob(KubeflowJob):
    operator, replicas_field, roles = mpijob.OPERATOR, mpijob.REPLICAS_FIELD, ("Launcher", "Worker")

    @property
    def _launcher_works(self) -> bool:
        return self.spec["runLauncherAsWorker"].is_true()

    @property
    def _implementation(self) -> str:
        return self.spec["mpiImplementation"].text("OpenMPI")

    def as_made(self, template: Template) -> Template:
        node, is_worker = with_cluster_dns(template.node, is_forced=True), template.title == "worker"
        first, *others = list(node["spec"]["containers"]) or [node["spec"]["containers"]]
        if is_worker and first and not (first["command"] or first["args"]):
            first = overlay.replaced(first, "command", ["/usr/sbin/sshd", "-De"])
            node = overlay.replaced(node, "spec.containers", [first, *others])
        wired = first["name"].text() if first else ""
        return template._replace(node=node, subdomain=self.name, wired=wired, only_lends_slots=is_worker)

    def pod_name(self, task: str, index: int) -> str:
        return f"{self.name}-launcher" if task == "launcher" else super().pod_name(task, index)

    def tells_facts(self, template: Template, container: str) -> bool:
        return template.title == "launcher" and container == template.wired and self.count() > 1

    @cached_property
    def _hostfile(self) -> str:
        hosts = [self.pod_name("launcher", 0)] if self._launcher_works else []
        hosts += (self.pod_name("worker", index) for index in range(self.sizes.get("worker", 0)))
        slots = f"{' slots=' if self._implementation == 'OpenMPI' else ':'}{self.spec['slotsPerWorker'].number(1)}"
        return "".join(f"{host}.{self.name}.{self.namespace}.svc{slots}\n" for host in hosts)

    def files(self, template: Template, container: str) -> Mapping[str, str]:
        return {HOSTFILE: self._hostfile} if (template.title, container) == ("launcher", template.wired) else {}

    def _launchers_variables(self) -> dict[str, str]:
        slots = str(self.spec["slotsPerWorker"].number(1))
        by_implementation = {
            "OpenMPI": {
                "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
                "OMPI_MCA_orte_default_hostfile": HOSTFILE,
                "OMPI_MCA_plm_rsh_args": _RETRY,
                "OMPI_MCA_orte_set_default_slots": slots,
            },
            "Intel": {
                "I_MPI_HYDRA_HOST_FILE": HOSTFILE,
                "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": _RETRY,
                "I_MPI_PERHOST": slots,
            },
            "MPICH": {"HYDRA_HOST_FILE": HOSTFILE, "HYDRA_LAUNCH_EXTRA_ARGS": _RETRY},
        }
        no_gpus = () if self._launcher_works else ("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES")
        return by_implementation.get(self._implementation, {}) | dict.fromkeys(no_gpus, "")

    def make_pod(self, template: Template, index: int) -> FakePod:
        role, name = template.title, self.pod_name(template.title, index)
        labels = {OPERATOR: self.operator, JOB_NAME: self.name, mpijob.ROLE: role}
        variables = {mpijob.ROLE_VARIABLE: role}
        if role == "worker" or self._launcher_works:
            labels[PREFIX + "replica-index"] = str(index + (role == "worker" and self._launcher_works))
        pod = FakePod(name, name, self.name, template, self.name, labels, env_last={template.wired: variables})
        if role == "worker":
            return pod
        return pod._replace(
            labels=labels | job.own_labels(name),
            env_last={template.wired: variables | self._launchers_variables()},
            api_name=job.generated_name(name),
        )

    def waits_until_ready(self, template: Template) -> tuple[Node, list[str]]:
        policy = self.spec["launcherCreationPolicy"]
        is_held = template.title == "launcher" and policy.text() == "WaitForWorkersReady" and "worker" in self.sizes
        return policy, ["worker"] if is_held else []

    def publishes_unready(self) -> Node:
        return overlay.made(self._launcher_works, super().publishes_unready())

    def refusals(self) -> Iterator[Finding]:
        yield from super().refusals()
        yield from one_only(self, "launcher")
        yield from some_workers(self)
        if (worker := self.replica_specs.get("worker")) and not worker["replicas"]:
            yield error("invalid-field", worker, "the Worker lacks replicas, which default to 0 here", "Add them.")
        if "launcher" not in self.sizes:
            yield error("invalid-field", self.spec[self.replicas_field], "an MPIJob needs a Launcher", "Add one.")
        for policy in (spec["restartPolicy"] for spec in self.replica_specs.values()):
            if policy.text() in ("Always", "ExitCode"):
                message = f"an MPIJob's pods can't have restartPolicy {policy.text()}"
                yield error("restart-policy", policy, message, "Use Never or OnFailure.")


def _sample_spec(sample: Sample) -> Data:
    return {"mpiReplicaSpecs": sample_replicas(sample, "main", "Launcher")}


KIND = Kind(
    "MPIJob",
    mpijob.API_VERSION,
    MPIJob,
    _SPEC,
    _sample_spec,
    "mpijob",
    has_namesakes=True,
    other_versions_differ=True,
    live=LiveKubeflowJob,
)
