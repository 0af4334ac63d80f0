"""What PyTorchJob, TFJob and MPIJob share: a mapping of replica types, which are called roles here, and a runPolicy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.controllers.kubeflow import JOB_NAME, OPERATOR, PREFIX
from lwsboot.core.controllers.tasks import in_rank_order
from lwsboot.core.model.options import Task
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.containers import GATING_PROBES
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.manifest.kinds.contract.kind import Sample
from lwsboot.tools.manifest.kinds.contract.pods import FakePod, Template
from lwsboot.tools.manifest.kinds.contract.restarts import RestartsUntilDone
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.tasks import LiveTaskJob, TaskDns, TaskJob, check_lengths
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import FieldError, Node

OLD_VERSIONS = ("v1alpha1", "v1alpha2", "v1beta1", "v1beta2")  # PyTorchJob and TFJob have had these.


class KubeflowJob(TaskJob):
    """A job of one of Kubeflow's operators. Its tasks are its roles, in lower case."""

    operator: ClassVar[str]  # The value of the label that names the operator.
    replicas_field: ClassVar[str]  # The key in the spec under which the roles are.
    roles: ClassVar[tuple[str, ...]]
    roles_ignore_case: ClassVar[bool] = False
    container_name: ClassVar[str] = (
        ""  # The operator insists on this name. Without one, it sets up the first container.
    )

    @cached_property
    def replica_specs(self) -> dict[str, Node]:
        """The spec of each role, by the role's name in lower case."""
        field = self.spec[self.replicas_field]
        specs = {role.lower(): spec for role, spec in field.mapping().items() if spec.value is not None}
        if not specs:
            raise FieldError(field, f"a mapping with {' or '.join(self.roles)}")
        return specs

    def make_templates(self) -> list[Template]:
        tasks = in_rank_order(Task(role, spec["replicas"].number(1)) for role, spec in self.replica_specs.items())
        templates = []
        for task in tasks:
            spec = self.replica_specs[task.name]
            template = Template(
                title=task.name,
                node=spec["template"],
                subdomain="",
                path=(self.replicas_field, spec.key, "template"),
                replicas=task.size,
                configured_container=self.container_name,
            )
            templates.append(self.adjust_template(template))
        return templates

    def adjust_template(self, template: Template) -> Template:
        """Returns the template with the changes that this operator makes to it."""
        return template

    def min_available(self) -> tuple[Node, int] | None:
        field = self.spec["runPolicy"]["schedulingPolicy"]["minAvailable"]
        if not field:
            return None
        return field, field.number(0)


class KubeflowDns(TaskDns):
    """The DNS names of a Kubeflow job, whose Services list only ready pods and have no setting to change that."""

    workload: KubeflowJob
    how_to_publish = "Let the pod get ready without its peers, such as by removing the probe."

    def publish_unready_field(self) -> Node:
        """Returns a field that is false, and that stands where the probe is, since that is what the user can change."""
        return overlay.to_node(False, self._first_gating_probe() or self.workload.spec)

    def _first_gating_probe(self) -> Node | None:
        for template in self.workload.templates():
            for container in template.spec["containers"]:
                for key in GATING_PROBES:
                    if container[key]:
                        return container[key]
        return None


class TrainingOperatorJob(KubeflowJob):
    """A job of the Training Operator, which gives each pod a Service, and neither a hostname nor a subdomain."""

    port_name: ClassVar[str]  # The name of the container's port that the operator tells the framework.
    default_port: ClassVar[int]

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.dns = _ServicePerPodDns(self)
        self.restarts = _Restarts(self)

    def variables(self, template: Template, index: int) -> Mapping[str, Mapping[str, str]]:
        """Returns the variables that the operator gives one pod, by container."""
        raise NotImplementedError

    def port(self, role: str) -> int:
        """Returns the port at which the operator expects the pods of this role to listen."""
        for container in self.replica_specs[role]["template"]["spec"]["containers"]:
            if container["name"].text() != self.container_name:
                continue
            for port in container["ports"]:
                if port["name"].text() == self.port_name:
                    return port["containerPort"].number(0)
        return self.default_port

    def make_pod(self, template: Template, index: int) -> FakePod:
        role = template.title
        name = self.pod_name(role, index)
        labels = {
            OPERATOR: self.operator,
            JOB_NAME: self.name,
            PREFIX + "replica-type": role,
            PREFIX + "replica-index": str(index),
        }
        is_leading_worker = role == "worker" and index == 0 and role == self.templates()[0].title
        if role in ("master", "chief") or is_leading_worker:
            labels[PREFIX + "job-role"] = "master"
        variables = self.variables(template, index)
        return FakePod(name, name, "", template, self.name, labels, env_last=variables, has_own_service=True)


class _ServicePerPodDns(KubeflowDns):
    @property
    def new_subdomain(self) -> str:
        return ""

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        return ""


class KubeflowRestarts(RestartsUntilDone):
    """The restarts and the end of a Kubeflow job. Its first role decides when it has succeeded."""

    workload: KubeflowJob

    def are_asked_for(self, template: Template) -> bool:
        spec = self.workload.spec
        policy = self.workload.replica_specs[template.title]["restartPolicy"].text()
        has_retries = spec["runPolicy"]["backoffLimit"].number(0) > 0
        return policy in ("OnFailure", "ExitCode") or has_retries or bool(spec["elasticPolicy"])

    def must_complete(self, template: Template) -> bool:
        roles = [role for role in ("launcher", "master", "chief", "worker") if role in self.workload.replica_specs]
        return template.title in roles[:1]

    def restart_after_success(self, template: Template) -> tuple[Node, str] | None:
        policy = self.workload.replica_specs[template.title]["restartPolicy"]
        if policy.text() != "Always":
            return None
        return policy, "Set `restartPolicy: OnFailure` or `Never`."

    def setting_that_keeps_running(self, template: Template) -> tuple[Node, str] | None:
        run_policy = self.workload.spec["runPolicy"]
        if run_policy["cleanPodPolicy"].text("None") != "None" or run_policy["ttlSecondsAfterFinished"]:
            return None
        return run_policy["cleanPodPolicy"], "Set `runPolicy.cleanPodPolicy: Running`. The default is None."


class _Restarts(KubeflowRestarts):
    def pod_restarts_alone(self, template: Template) -> bool:
        policy = self.workload.replica_specs[template.title]["restartPolicy"]
        return policy.text() != "Never" or template.has_own_restart_policy


def check_common_rules(job: KubeflowJob) -> Iterator[Finding]:
    """Yields the errors that any Kubeflow job can have: names that are too long, and roles that don't exist."""
    yield from check_lengths(job)
    lower_case_roles = {role.lower() for role in job.roles}
    for role, spec in job.replica_specs.items():
        if spec.key in job.roles or (job.roles_ignore_case and role in lower_case_roles):
            continue
        message = f"there is no replica type {quoted(spec.key)}{did_you_mean(spec.key[:40].title(), job.roles)}"
        yield error("unknown-job", spec, message, f"Use {' or '.join(job.roles)}.")


def check_single_replica(job: KubeflowJob, role: str) -> Iterator[Finding]:
    """Yields an error if the job has this role with any other number of replicas than one."""
    if job.sizes.get(role, 1) != 1:
        field = job.replica_specs[role]["replicas"]
        yield error("invalid-field", field, f"a {type(job).__name__} has one {role}", "Set `replicas: 1`.")


def check_worker_replicas(job: KubeflowJob) -> Iterator[Finding]:
    """Yields an error if the job has a Worker with no replicas."""
    if job.sizes.get("worker") == 0:
        field = job.replica_specs["worker"]["replicas"]
        yield error("invalid-field", field, "a Worker must have at least 1 replica", "Remove the Worker instead.")


class LiveKubeflowJob(LiveTaskJob):
    """A Kubeflow job in a cluster. The kinds share `pod_label`, so only the operator's label tells their pods apart."""

    operator: ClassVar[str]
    pod_label = JOB_NAME
    suspend_path = ("runPolicy", "suspend")

    def __init__(self, workload: Workload, data: Data, parts: Sequence[Data], pods: Sequence[Data]) -> None:
        # Jobs of different kinds may have the same name.
        pods_of_kind = [pod for pod in pods if labels_of(pod).get(OPERATOR) == self.operator]
        super().__init__(workload, data, parts, pods_of_kind)

    @classmethod
    def kind_selector(cls) -> str:
        return f"{OPERATOR}={cls.operator}"


def sample_replicas(sample: Sample, container_name: str, leader_role: str = "") -> Data:
    """Returns the roles of a sample: one pod of the leader's role if there is one, and Workers for the rest."""
    first, *others = sample.pod_spec["containers"]
    template = sample.template(containers=[{**first, "name": container_name}, *others])
    sizes = {"Worker": sample.size}
    if leader_role:
        sizes = {leader_role: 1, "Worker": sample.size - 1}
    return {role: {"replicas": size, "template": template} for role, size in sizes.items() if size}
