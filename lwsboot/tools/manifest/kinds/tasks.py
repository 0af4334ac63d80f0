"""What the kinds of Volcano and Kubeflow share: one job of a few tasks, each with a template of its own."""

from collections.abc import Iterator
from functools import cached_property

from lwsboot.core.base import limits
from lwsboot.core.controllers.tasks import as_option
from lwsboot.core.model.options import Options, Task
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay, ExpectedPod, LiveWorkload
from lwsboot.tools.manifest.kinds.contract.pods import FakePod, Template
from lwsboot.tools.manifest.kinds.contract.ranks import Ranks
from lwsboot.tools.manifest.kinds.contract.restarts import RestartsUntilDone
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node


class TaskJob(Workload):
    """A job of several tasks. A subclass must give `make_templates` and `make_pod`."""

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.ranks = TaskRanks(self)
        self.dns = TaskDns(self)
        self.restarts = RestartsUntilDone(self)

    def make_templates(self) -> list[Template]:
        """Returns the tasks' templates in the order of the ranks. Each has its task's name and replicas."""
        raise NotImplementedError

    def make_pod(self, template: Template, index: int) -> FakePod:
        """Returns the pod that has this index within its task."""
        raise NotImplementedError

    def templates(self) -> list[Template]:
        return self._templates

    @cached_property
    def _templates(self) -> list[Template]:
        return self.make_templates()

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of pods of each task, by the task's name."""
        return {template.title: template.replicas for template in self.templates()}

    def count(self) -> int:
        return sum(self.sizes.values())

    def pods(self) -> Iterator[FakePod]:
        for template in self.templates():
            for index in range(template.replicas):
                yield self.make_pod(template, index)

    def pod_name(self, task: str, index: int) -> str:
        """Returns the name of the pod that has this index within its task."""
        return f"{self.name}-{task}-{index}"

    def awaited_tasks(self, template: Template) -> tuple[Node, list[str]]:
        """Returns the field that delays the template's pods, and the tasks that must be ready before they start."""
        return self.spec, []

    def min_available(self) -> tuple[Node, int] | None:
        """Returns the field that says how many pods are enough to start the job, and that number."""
        return None


class TaskRanks(Ranks):
    """The ranks in a job of tasks, where by default all tasks are one group."""

    workload: TaskJob

    def tasks_in_group(self, template: Template) -> tuple[Task, ...]:
        """Returns the tasks that form a group with this template's pods, in the order of the ranks."""
        return tuple(Task(name, size) for name, size in self.workload.sizes.items())

    def options_for(self, template: Template, scope: str) -> dict[str, str]:
        if scope == "task":
            return {"size": str(max(template.replicas, 1))}
        return {"tasks": as_option(self.tasks_in_group(template))}

    def options_beside(self, template: Template, options: Options) -> dict[str, str]:
        """Keeps the user's own choice of tasks, and their order."""
        if options.tasks:
            sizes = self.workload.sizes
            return {"tasks": as_option(Task(task.name, sizes.get(task.name, 0)) for task in options.tasks)}
        if options.size and options.scope == "group":
            group_size = sum(task.size for task in self.tasks_in_group(template))
            if options.size == template.replicas:
                return self.options_for(template, "task")
            return {"size": str(group_size), **self.options_for(template, "group")}
        return self.options_for(template, options.scope)


class TaskDns(Dns):
    """The DNS names in a job of tasks, whose controller makes a Service with the job's name."""

    makes_service = True
    subdomain_setting = ""

    @property
    def new_subdomain(self) -> str:
        return self.workload.name


def check_lengths(job: TaskJob) -> Iterator[Finding]:
    """Yields an error if a hostname, or a variable that the controller sets, is too long for the pods to start."""
    name_field = job.source.node["metadata"]["name"]
    last_hosts = [job.pod_name(task, size - 1) for task, size in job.sizes.items() if size]
    yield from names.too_long(name_field, max(last_hosts, key=len, default=""), 63, "the hostname")

    if job.count() > limits.PLAN_PODS:
        return
    first_pod = next(job.pods(), None)
    if first_pod is None:
        return
    for variables in first_pod.env_last.values():
        for name, value in variables.items():
            if len(f"{name}={value}") >= limits.STRING_BYTES:
                message = f"{name} would take {len(value)} bytes, past the kernel's 128 KiB, so no container starts"
                fix = "Use fewer pods or shorter names; or have the operator leave the list of hosts out."
                yield error("variable-too-long", name_field, message, fix)
                return


def with_cluster_dns(template: Node, replace_users_policy: bool) -> Node:
    """Returns the template with the cluster's resolver, which Volcano and the MPI Operator give a hostNetwork pod."""
    spec = template["spec"]
    if spec["hostNetwork"].is_true() and (replace_users_policy or not spec["dnsPolicy"]):
        return overlay.replaced(template, "spec.dnsPolicy", "ClusterFirstWithHostNet")
    return template


class LiveTaskJob(LiveWorkload):
    """A job of tasks in a cluster, where a task may start only once others are ready."""

    workload: TaskJob
    label_is_name = True
    groups_fail_together = True

    @property
    def is_listed(self) -> bool:
        return True

    def creator_of(self, pod: FakePod) -> str:
        """Returns a name for the pod's task, since the pods of each task may be delayed by themselves."""
        return f"{self.workload.name}-{pod.template.title}"

    def creation_delay(self, expected: ExpectedPod) -> CreationDelay | None:
        return self._delays_by_task.get(expected.template.title)

    @cached_property
    def _delays_by_task(self) -> dict[str, CreationDelay]:
        delays = {}
        for template in self.workload.templates():
            field, awaited_tasks = self.workload.awaited_tasks(template)
            if awaited_tasks:
                hosts = [pod.host for pod in self.expected_pods() if pod.template.title in awaited_tasks]
                why = f"its task starts only once {' and '.join(awaited_tasks)} is ready"
                delays[template.title] = CreationDelay(why, f"remove {field.key}", "task-order", hosts)
        return delays
