"""What PyTorchJob, TFJob and MPIJob share: a mapping of replica types, and a runPolicy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.controllers.kubeflow import JOB_NAME, OPERATOR, PREFIX
from lwsboot.core.controllers.tasks import in_rank_order
from lwsboot.core.model.options import Task
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.admission.fields import BOOLEAN, COUNT, NUMBER, TEMPLATE, TEXT, one_of
from lwsboot.tools.manifest.admission.schema import MapOf, fields
from lwsboot.tools.manifest.containers import GATING_PROBES
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract import Data, FakePod, Sample, Template, Workload, labels_of
from lwsboot.tools.manifest.kinds.tasks import LiveTaskJob, TaskJob
from lwsboot.tools.manifest.tree import FieldError, Node

REPLICA_SPECS = MapOf(
    fields({"replicas": COUNT, "template": TEMPLATE, "restartPolicy": one_of("Always OnFailure Never ExitCode")})
)
RUN_POLICY = fields(
    {
        "cleanPodPolicy managedBy": TEXT,
        "ttlSecondsAfterFinished activeDeadlineSeconds backoffLimit": NUMBER,
        "suspend": BOOLEAN,
        "schedulingPolicy": fields(
            {"minAvailable scheduleTimeoutSeconds": COUNT, "queue priorityClass": TEXT, "minResources": None}
        ),
    }
)


class KubeflowJob(TaskJob):
    operator: ClassVar[str]
    replicas_field: ClassVar[str]
    roles: ClassVar[tuple[str, ...]]
    takes_any_case: ClassVar[bool] = False  # In the names of the roles.
    container_name: ClassVar[str] = ""  # That the operator insists on. Without one, it sets up the first.
    how_to_publish = "Let the pod get ready without its peers, such as by removing the probe."

    @classmethod
    def pod_selector(cls) -> str:
        return f"{OPERATOR}={cls.operator}"

    @cached_property
    def replica_specs(self) -> dict[str, Node]:
        """By their names in lower case."""
        given = self.spec[self.replicas_field]
        found = {role.lower(): spec for role, spec in given.mapping().items() if spec.value is not None}
        if not found:
            raise FieldError(given, f"a mapping with {' or '.join(self.roles)}")
        return found

    def make_templates(self) -> list[Template]:
        ranked = in_rank_order(Task(role, spec["replicas"].number(1)) for role, spec in self.replica_specs.items())
        found = []
        for role, size, *_ in ranked:
            spec = self.replica_specs[role]
            template = Template(role, spec["template"], "", path=(self.replicas_field, spec.key, "template"))
            found.append(self.as_made(template._replace(replicas=size, wired=self.container_name)))
        return found

    def as_made(self, template: Template) -> Template:
        return template

    def gang(self) -> tuple[Node, int] | None:
        field = self.spec["runPolicy"]["schedulingPolicy"]["minAvailable"]
        return (field, field.number(0)) if field else None

    def publishes_unready(self) -> Node:
        probes = (
            each[key] for template in self.templates() for each in template.spec["containers"] for key in GATING_PROBES
        )
        return overlay.made(False, next(filter(None, probes), self.spec))

    def refusals(self) -> Iterator[Finding]:
        yield from super().refusals()
        known = {role.lower() for role in self.roles} if self.takes_any_case else ()
        for spec in (
            each for role, each in self.replica_specs.items() if each.key not in self.roles and role not in known
        ):
            message = f"there is no replica type {quoted(spec.key)}{did_you_mean(spec.key[:40].title(), self.roles)}"
            yield error("unknown-job", spec, message, f"Use {' or '.join(self.roles)}.")


class WithOwnServices(KubeflowJob):
    """The Training Operator gives each pod a Service, and neither a hostname nor a subdomain."""

    port_name: ClassVar[str]
    default_port: ClassVar[int]

    def variables(self, template: Template, index: int) -> Mapping[str, Mapping[str, str]]:
        """By container."""
        raise NotImplementedError

    def restarts_pods_alone(self, template: Template) -> bool:
        policy = self.replica_specs[template.title]["restartPolicy"]
        return policy.text() != "Never" or template.has_own_restart_policy

    def port(self, role: str) -> int:
        containers = self.replica_specs[role]["template"]["spec"]["containers"]
        ports = (port for each in containers if each["name"].text() == self.container_name for port in each["ports"])
        named = (port["containerPort"].number(0) for port in ports if port["name"].text() == self.port_name)
        return next(named, self.default_port)

    def make_pod(self, template: Template, index: int) -> FakePod:
        role, name = template.title, self.pod_name(template.title, index)
        labels = {OPERATOR: self.operator, JOB_NAME: self.name}
        labels |= {PREFIX + "replica-type": role, PREFIX + "replica-index": str(index)}
        leads = role in ("master", "chief") or (role == "worker" and not index and role == self.templates()[0].title)
        labels |= {PREFIX + "job-role": "master"} if leads else {}
        variables = self.variables(template, index)
        return FakePod(name, name, "", template, self.name, labels, env_last=variables, has_own_service=True)

    @property
    def new_subdomain(self) -> str:
        return ""

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        return ""


def one_only(job: KubeflowJob, role: str) -> Iterator[Finding]:
    if job.sizes.get(role, 1) != 1:
        field = job.replica_specs[role]["replicas"]
        yield error("invalid-field", field, f"a {type(job).__name__} has one {role}", "Set `replicas: 1`.")


def some_workers(job: KubeflowJob) -> Iterator[Finding]:
    if job.sizes.get("worker") == 0:
        field = job.replica_specs["worker"]["replicas"]
        yield error("invalid-field", field, "a Worker must have at least 1 replica", "Remove the Worker instead.")


class LiveKubeflowJob(LiveTaskJob):
    pod_label = JOB_NAME
    suspension = ("runPolicy", "suspend")

    def __init__(self, workload: Workload, data: Data, parts: Sequence[Data], pods: Sequence[Data]) -> None:
        assert isinstance(workload, KubeflowJob)
        own = [pod for pod in pods if labels_of(pod).get(OPERATOR) == workload.operator]  # Kinds may share a name.
        super().__init__(workload, data, parts, own)


def sample_replicas(sample: Sample, container: str, leader: str) -> Data:
    first, *others = sample.pod_spec["containers"]
    template = sample.template(containers=[{**first, "name": container}, *others])
    sizes = {leader: 1, "Worker": sample.size - 1} if leader else {"Worker": sample.size}
    return {role: {"replicas": size, "template": template} for role, size in sizes.items() if size}
