"""What the kinds of Volcano and Kubeflow share: one job of a few tasks, each with a template of its own."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from lwsboot.core.base import limits
from lwsboot.core.controllers.tasks import as_option
from lwsboot.core.model.options import Options, Task
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract import CreationDelay, ExpectedPod, FakePod, LiveWorkload, Template, Workload
from lwsboot.tools.manifest.tree import Node


class TaskJob(Workload):
    """Its templates are in the order of the ranks. Each has its task's name as its title, and its replicas."""

    makes_service = True
    pods_end = True
    subdomain_setting = ""

    def make_templates(self) -> list[Template]:
        raise NotImplementedError

    def make_pod(self, template: Template, index: int) -> FakePod:
        raise NotImplementedError

    def templates(self) -> list[Template]:
        return self._templates

    @cached_property
    def _templates(self) -> list[Template]:
        return self.make_templates()

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {each.title: each.replicas for each in self.templates()}

    def count(self) -> int:
        return sum(self.sizes.values())

    def pods(self) -> Iterator[FakePod]:
        return (self.make_pod(each, index) for each in self.templates() for index in range(each.replicas))

    def pod_name(self, task: str, index: int) -> str:
        return f"{self.name}-{task}-{index}"

    def group_of(self, template: Template) -> tuple[Task, ...]:
        return tuple(Task(*each) for each in self.sizes.items())

    def facts(self, template: Template, scope: str) -> dict[str, str]:
        if scope == "task":
            return {"size": str(max(template.replicas, 1))}
        return {"tasks": as_option(self.group_of(template))}

    def facts_beside(self, template: Template, options: Options) -> dict[str, str]:
        """The user's own choice of tasks, and their order, stay."""
        if options.tasks:
            return {"tasks": as_option(Task(each.name, self.sizes.get(each.name, 0)) for each in options.tasks)}
        if options.size and options.scope == "group":
            whole = sum(each.size for each in self.group_of(template))
            if options.size == template.replicas:
                return self.facts(template, "task")
            return {"size": str(whole), **self.facts(template, "group")}
        return self.facts(template, options.scope)

    @property
    def new_subdomain(self) -> str:
        return self.name

    def waits_until_ready(self, template: Template) -> tuple[Node, list[str]]:
        """The field that holds its pods back, and the tasks that must be ready first."""
        return self.spec, []

    def gang(self) -> tuple[Node, int] | None:
        """The field that says how many pods are enough to start, and that number."""
        return None

    def refusals(self) -> Iterator[Finding]:
        longest = max((self.pod_name(task, size - 1) for task, size in self.sizes.items() if size), key=len, default="")
        yield from names.too_long(self.source.node["metadata"]["name"], longest, 63, "the hostname")
        for pod in islice(self.pods(), 1 if self.count() <= limits.PLAN_PODS else 0):
            for name, value in (each for variables in pod.env_last.values() for each in variables.items()):
                if len(f"{name}={value}") >= limits.STRING_BYTES:
                    message = f"{name} would take {len(value)} bytes, past the kernel's 128 KiB, so no container starts"
                    fix = "Use fewer pods or shorter names; or have the operator leave the list of hosts out."
                    yield error("variable-too-long", self.source.node["metadata"]["name"], message, fix)
                    return


def with_cluster_dns(template: Node, is_forced: bool) -> Node:
    """Volcano and the MPI Operator give a hostNetwork pod the cluster's resolver."""
    spec = template["spec"]
    if spec["hostNetwork"].is_true() and (is_forced or not spec["dnsPolicy"]):
        return overlay.replaced(template, "spec.dnsPolicy", "ClusterFirstWithHostNet")
    return template


class LiveTaskJob(LiveWorkload):
    label_is_name = True
    groups_fail_together = True

    @property
    def is_listed(self) -> bool:
        return True

    def maker_of(self, pod: FakePod) -> str:
        """The pods of each task may be held back by themselves."""
        return f"{self.workload.name}-{pod.template.title}"

    def hold(self, seat: ExpectedPod) -> CreationDelay | None:
        return self._holds.get(seat.template.title)

    @cached_property
    def _holds(self) -> dict[str, CreationDelay]:
        """By task."""
        assert isinstance(self.workload, TaskJob)
        holds = {}
        for template in self.workload.templates():
            field, first = self.workload.waits_until_ready(template)
            if first:
                hosts = [each.host for each in self.seats() if each.template.title in first]
                why = f"its task starts only once {' and '.join(first)} is ready"
                holds[template.title] = CreationDelay(why, f"remove {field.key}", "task-order", hosts)
        return holds
