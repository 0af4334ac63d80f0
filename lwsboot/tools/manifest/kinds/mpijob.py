"""The kind MPIJob v2beta1, as the MPI Operator 0.8 makes its pods. Those of v1 have no DNS names, so it is left out."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from lwsboot.core.controllers import mpijob
from lwsboot.core.controllers.kubeflow import JOB_NAME, OPERATOR, PREFIX
from lwsboot.core.model.pod import HOSTFILE
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract.additions import ControllerAdditions
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Kind, KindNaming, Sample
from lwsboot.tools.manifest.kinds.contract.pods import FakePod, Template
from lwsboot.tools.manifest.kinds.job.workload import controller_labels, generated_name
from lwsboot.tools.manifest.kinds.kubeflow import (
    KubeflowDns,
    KubeflowJob,
    KubeflowRestarts,
    LiveKubeflowJob,
    check_common_rules,
    check_single_replica,
    check_worker_replicas,
    sample_replicas,
)
from lwsboot.tools.manifest.kinds.tasks import TaskRanks, with_cluster_dns
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

_SSH_RETRY = "-o ConnectionAttempts=10"


class MPIJob(KubeflowJob):
    """A Launcher that runs mpirun, and Workers that run sshd for it."""

    operator = mpijob.OPERATOR
    replicas_field = mpijob.REPLICAS_FIELD
    roles = ("Launcher", "Worker")

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.ranks = _Ranks(self)
        self.dns = _Dns(self)
        self.additions = _Additions(self)
        self.restarts = KubeflowRestarts(self)

    @property
    def launcher_is_worker(self) -> bool:
        """Whether MPI processes run in the launcher's pod too."""
        return self.spec["runLauncherAsWorker"].is_true()

    @property
    def implementation(self) -> str:
        """The implementation of MPI, which decides the form of the hostfile and the names of the variables."""
        return self.spec["mpiImplementation"].text("OpenMPI")

    @property
    def slots_per_worker(self) -> int:
        """The number of MPI processes in each pod."""
        return self.spec["slotsPerWorker"].number(1)

    def adjust_template(self, template: Template) -> Template:
        node = with_cluster_dns(template.node, replace_users_policy=True)
        is_worker = template.title == "worker"
        containers = node["spec"]["containers"]
        first, *others = list(containers) or [containers]  # The field itself stands in if it lists no container.
        first_name = ""
        if first:
            if is_worker and not first["command"] and not first["args"]:
                with_sshd = overlay.replaced(first, "command", ["/usr/sbin/sshd", "-De"])
                node = overlay.replaced(node, "spec.containers", [with_sshd, *others])
            first_name = first["name"].text()
        return template._replace(
            node=node, subdomain=self.name, configured_container=first_name, is_mpi_worker=is_worker
        )

    def pod_name(self, task: str, index: int) -> str:
        if task == "launcher":
            return f"{self.name}-launcher"
        return super().pod_name(task, index)

    def make_pod(self, template: Template, index: int) -> FakePod:
        role = template.title
        name = self.pod_name(role, index)
        labels = {OPERATOR: self.operator, JOB_NAME: self.name, mpijob.ROLE: role}
        if role == "worker" and self.launcher_is_worker:
            labels[PREFIX + "replica-index"] = str(index + 1)  # The launcher has the index 0.
        elif role == "worker" or self.launcher_is_worker:
            labels[PREFIX + "replica-index"] = str(index)

        variables = {mpijob.ROLE_VARIABLE: role}
        api_name = ""
        if role != "worker":  # The operator runs the launcher through a Job.
            labels |= controller_labels(name)
            variables |= self._launcher_variables()
            api_name = generated_name(name)
        env = {template.configured_container: variables}
        return FakePod(name, name, self.name, template, self.name, labels, env_last=env, api_name=api_name)

    def _launcher_variables(self) -> dict[str, str]:
        slots = str(self.slots_per_worker)
        by_implementation = {
            "OpenMPI": {
                "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
                "OMPI_MCA_orte_default_hostfile": HOSTFILE,
                "OMPI_MCA_plm_rsh_args": _SSH_RETRY,
                "OMPI_MCA_orte_set_default_slots": slots,
            },
            "Intel": {
                "I_MPI_HYDRA_HOST_FILE": HOSTFILE,
                "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": _SSH_RETRY,
                "I_MPI_PERHOST": slots,
            },
            "MPICH": {"HYDRA_HOST_FILE": HOSTFILE, "HYDRA_LAUNCH_EXTRA_ARGS": _SSH_RETRY},
        }
        variables = by_implementation.get(self.implementation, {})
        if not self.launcher_is_worker:  # Then the operator hides the node's GPUs from it.
            variables |= {"NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}
        return variables

    def awaited_tasks(self, template: Template) -> tuple[Node, list[str]]:
        policy = self.spec["launcherCreationPolicy"]
        if template.title == "launcher" and policy.text() == "WaitForWorkersReady" and "worker" in self.sizes:
            return policy, ["worker"]
        return policy, []


def _has_hostfile(template: Template, container: str) -> bool:
    return template.title == "launcher" and container == template.configured_container


class _Ranks(TaskRanks):
    def needs_no_options(self, template: Template, container: str) -> bool:
        return _has_hostfile(template, container) and self.workload.count() > 1


class _Dns(KubeflowDns):
    workload: MPIJob

    def publish_unready_field(self) -> Node:
        return overlay.to_node(self.workload.launcher_is_worker, super().publish_unready_field())


class _Additions(ControllerAdditions):
    workload: MPIJob

    def volume_names(self, template: Template) -> Iterable[str]:
        if template.is_mpi_worker:
            return ["ssh-auth"]
        return ["ssh-auth", "mpi-job-config"]

    def mounted_files(self, template: Template, container: str) -> Mapping[str, str]:
        if _has_hostfile(template, container):
            return {HOSTFILE: self._hostfile}
        return {}

    @cached_property
    def _hostfile(self) -> str:
        job = self.workload
        hosts = []
        if job.launcher_is_worker:
            hosts.append(job.pod_name("launcher", 0))
        hosts += [job.pod_name("worker", index) for index in range(job.sizes.get("worker", 0))]
        slots = f":{job.slots_per_worker}"
        if job.implementation == "OpenMPI":
            slots = f" slots={job.slots_per_worker}"
        return "".join(f"{host}.{job.name}.{job.namespace}.svc{slots}\n" for host in hosts)


class _LiveMPIJob(LiveKubeflowJob):
    operator = MPIJob.operator


def _admission_errors(job: MPIJob) -> Iterator[Finding]:
    yield from check_common_rules(job)
    yield from check_single_replica(job, "launcher")
    yield from check_worker_replicas(job)
    worker = job.replica_specs.get("worker")
    if worker and not worker["replicas"]:
        yield error("invalid-field", worker, "the Worker lacks replicas, which default to 0 here", "Add them.")
    if "launcher" not in job.sizes:
        yield error("invalid-field", job.spec[job.replicas_field], "an MPIJob needs a Launcher", "Add one.")
    for spec in job.replica_specs.values():
        policy = spec["restartPolicy"]
        if policy.text() in ("Always", "ExitCode"):
            message = f"an MPIJob's pods can't have restartPolicy {policy.text()}"
            yield error("restart-policy", policy, message, "Use Never or OnFailure.")


def _sample_spec(sample: Sample) -> Data:
    return {"mpiReplicaSpecs": sample_replicas(sample, "main", leader_role="Launcher")}


KIND = Kind(
    "MPIJob",
    mpijob.API_VERSION,
    MPIJob,
    _sample_spec,
    controller="mpijob",
    admission_errors=_admission_errors,
    live=_LiveMPIJob,
    naming=KindNaming(is_in_other_groups=True, other_versions=("v1", "v1alpha1", "v1alpha2")),
)
