"""The pods that Volcano's controller makes of a Job."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from lwsboot.core.controllers import POD_GROUP
from lwsboot.core.controllers.tasks import has_clear_roles, in_rank_order
from lwsboot.core.controllers.volcano import PREFIX, SVC_PLUGIN, pytorch_tasks, ranked_tasks
from lwsboot.core.model.options import Task
from lwsboot.tools.manifest import editable, overlay
from lwsboot.tools.manifest.containers import argv, recognised
from lwsboot.tools.manifest.kinds.contract.additions import ControllerAdditions
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.editing import EditingRules
from lwsboot.tools.manifest.kinds.contract.pods import UID, FakePod, PodGroup, Template
from lwsboot.tools.manifest.kinds.tasks import TaskDns, TaskJob, TaskRanks, with_cluster_dns
from lwsboot.tools.manifest.kinds.volcano.plugins import PUBLISH_UNREADY, PluginOutput, VolcanoPlugins
from lwsboot.tools.manifest.kinds.volcano.restarts import VolcanoRestarts
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import FieldError, Node


class VolcanoJob(TaskJob):
    """A list of tasks, whose pods get DNS names and variables only from the plugins that are on."""

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.ranks = _Ranks(self)
        self.dns = _Dns(self)
        self.restarts = VolcanoRestarts(self)
        self.additions = _Additions(self)
        self.editing = _EditingRules(self)

    @property
    def title(self) -> str:
        return f"Volcano Job {self.name}"

    @property
    def queue(self) -> str:
        """The queue of Volcano's scheduler in which the job waits."""
        return self.spec["queue"].text("default")

    @cached_property
    def tasks(self) -> dict[str, Node]:
        """The tasks by their names, in the manifest's order. Volcano names one that has no name by its index."""
        return {task["name"].text(f"default{index}"): task for index, task in enumerate(self.spec["tasks"])}

    @cached_property
    def plugins(self) -> VolcanoPlugins:
        """The plugins that are on."""
        return VolcanoPlugins(self.spec["plugins"])

    @cached_property
    def plugin_output(self) -> PluginOutput:
        """The variables and files that the plugins give the pods."""
        return PluginOutput(self.name, self.plugins, self.templates())

    def make_templates(self) -> list[Template]:
        if not self.tasks or len(self.tasks) < len(list(self.spec["tasks"])):
            raise FieldError(self.spec["tasks"], "a list of tasks with different names")
        sizes = {name: task["replicas"].number(0) for name, task in self.tasks.items()}
        pytorch_master, _ = pytorch_tasks(self.plugins.flags)
        ranked_names = [task.name for task in ranked_tasks(sizes, self.plugins.flags, pytorch_master)]
        ordered_names = dict.fromkeys([*ranked_names, *sizes])  # The tasks outside that group come last.
        indices = {name: index for index, name in enumerate(self.tasks)}
        return [self._make_template(name, indices[name], sizes[name]) for name in ordered_names]

    def _make_template(self, task: str, task_index: int, replicas: int) -> Template:
        node = with_cluster_dns(self.tasks[task]["template"], replace_users_policy=False)
        node = self._with_ray_commands(task, node)
        default_subdomain = ""
        if "svc" in self.plugins:
            default_subdomain = self.name
        return Template(
            title=task,
            node=node,
            subdomain=node["spec"]["subdomain"].text(default_subdomain),
            path=("tasks", task_index, "template"),
            replicas=replicas,
            configured_container=self._configured_container(task, node),
            is_mpi_worker=self._only_runs_sshd(node),
        )

    def ray_command(self, task: str, container: str) -> str:
        """Returns the command with which the ray plugin replaces this container's, or nothing if it doesn't."""
        plugins = self.plugins
        if "ray" not in plugins:
            return ""
        port = plugins.flag("ray", "port", "6379")
        head_task = plugins.task_for("ray", "head")
        if task == head_task and container == plugins.flag("ray", "headContainer", "head"):
            return f"ray start --head --block --port={port}"
        if task == plugins.task_for("ray", "worker") and container == plugins.flag("ray", "workerContainer", "worker"):
            return f"ray start --block --address={self.pod_name(head_task, 0)}.{self.name}:{port}"
        return ""

    def _with_ray_commands(self, task: str, template: Node) -> Node:
        containers = []
        for container in template["spec"]["containers"]:
            if command := self.ray_command(task, container["name"].text()):
                container = overlay.replaced(container, "command", ["sh", "-c", command])
            containers.append(container)
        if "ray" not in self.plugins:
            return template
        return overlay.replaced(template, "spec.containers", containers)

    def _configured_container(self, task: str, template: Node) -> str:
        """Returns the name of the first container, if a plugin gives this task a framework's variables."""
        master, worker = pytorch_tasks(self.plugins.flags)
        is_for_pytorch = "pytorch" in self.plugins and master in self.tasks and task in (master, worker)
        is_configured = is_for_pytorch or self.plugins.is_mpi_master(task) or "tensorflow" in self.plugins
        first = next(iter(template["spec"]["containers"]), None)
        if first and is_configured:
            return first["name"].text()
        return ""

    def _only_runs_sshd(self, template: Node) -> bool:
        words: list[str] = []
        for container in template["spec"]["containers"]:
            words += argv(container)
        commands = " ".join(words)
        return self._is_mpi_job and bool(re.search(r"\bsshd +-D", commands)) and "mpi" not in commands

    @cached_property
    def _is_mpi_job(self) -> bool:
        """Whether it uses SSH for MPI alone. DeepSpeed uses SSH too, but with lwsboot every pod runs its launcher."""
        if "ssh" not in self.plugins and "mpi" not in self.plugins:
            return False
        for task in self.tasks.values():
            for container in task["template"]["spec"]["containers"]:
                if recognised(container).keys() - {"mpi"}:
                    return False
        return True

    def make_pod(self, template: Template, index: int) -> FakePod:
        task = template.title
        name = self.pod_name(task, index)
        shared = {"job-name": self.name, "task-spec": task, "task-index": index, "queue-name": self.queue}
        labels = {**shared, "job-namespace": self.namespace}
        if partition_policy := self.tasks[task]["partitionPolicy"]:
            partition_size = partition_policy["partitionSize"].number(0)
            labels["partition-id"] = index // partition_size if partition_size else 0
        annotations = {**shared, "job-version": 0, "job-retry-count": 0, "template-uid": f"{self.name}-{task}"}
        return FakePod(
            name=name,
            hostname=template.spec["hostname"].text(name),
            subdomain=template.subdomain,
            template=template,
            group=self.name,
            labels=_with_prefix(labels),
            annotations=_with_prefix(annotations) | {POD_GROUP: f"{self.name}-{UID}"},
            env_last=self.plugin_output.variables(template, index),
        )

    def min_available(self) -> tuple[Node, int]:
        """Returns the job's own minAvailable, or else the sum of its tasks', with the first field that lowers it."""
        job_field = self.spec["minAvailable"]
        if job_minimum := job_field.number(0):
            return job_field, job_minimum
        sizes_by_field = {task["minAvailable"]: self.sizes[name] for name, task in self.tasks.items()}
        total = sum(field.number(size) for field, size in sizes_by_field.items())
        for field, size in sizes_by_field.items():
            if field.number(size) < size:
                return field, total
        return job_field, total

    def awaited_tasks(self, template: Template) -> tuple[Node, list[str]]:
        field = self.tasks[template.title]["dependsOn"]
        return field, field["name"].texts()


def _with_prefix(values: Mapping[str, object]) -> dict[str, str]:
    return {PREFIX + key: str(value) for key, value in values.items()}


class _Ranks(TaskRanks):
    workload: VolcanoJob

    def tasks_in_group(self, template: Template) -> tuple[Task, ...]:
        return ranked_tasks(self.workload.sizes, self.workload.plugins.flags, template.title)

    def needs_no_options(self, template: Template, container: str) -> bool:
        """Returns whether the lists of hosts in the env lead to the same group as the manifest does."""
        job = self.workload
        listed_tasks = in_rank_order(Task(name, size) for name, size in job.sizes.items() if size)
        if not job.plugins.lists_hosts_in_env:
            return False
        return self.tasks_in_group(template) == listed_tasks and has_clear_roles(listed_tasks)

    def other_scopes(self) -> tuple[str, ...]:
        if len(self.workload.sizes) > 1:
            return ("task",)
        return ()


class _Dns(TaskDns):
    workload: VolcanoJob
    how_to_publish = f"Give the Job the plugin `{SVC_PLUGIN}`."

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        # Without the second flag, the plugin would shut out all traffic from other pods.
        editable.mapping(spec, "plugins")["svc"] = [f"--{PUBLISH_UNREADY}=true", "--disable-network-policy=true"]
        return self.workload.name

    def publish_unready_field(self) -> Node:
        plugins = self.workload.plugins
        publishes = plugins.is_flag_on("svc", PUBLISH_UNREADY, default="svc" not in plugins)
        return overlay.to_node(publishes, self.workload.spec["plugins"]["svc"])


class _Additions(ControllerAdditions):
    workload: VolcanoJob

    def mounted_files(self, template: Template, container: str) -> Mapping[str, str]:
        if "svc" not in self.workload.plugins:
            return {}
        return self.workload.plugin_output.files()

    def volume_names(self, template: Template) -> Iterable[str]:
        return [f"{self.workload.name}-{plugin}" for plugin in ("svc", "ssh") if plugin in self.workload.plugins]

    def shared_claims(self) -> Iterable[tuple[str, Node]]:
        volumes = [volume for volume in self.workload.spec["volumes"] if volume["volumeClaim"]]
        return [(_claim_name(volume), volume["volumeClaim"]) for volume in volumes]

    def claims_by_path(self) -> Mapping[str, str]:
        return {volume["mountPath"].text(): _claim_name(volume) for volume in self.workload.spec["volumes"]}

    def pod_groups(self) -> Iterable[PodGroup]:
        job = self.workload
        _, min_member = job.min_available()
        return [PodGroup(f"{job.name}-{UID}", min_member, job.queue, annotations={})]


def _claim_name(volume: Node) -> str:
    """Volcano makes up a name for a claim that it creates."""
    return volume["volumeClaimName"].text(f"for {volume['mountPath'].text()}")


class _EditingRules(EditingRules):
    workload: VolcanoJob

    def why_not_wrap(self, template: Template, container: str) -> str:
        if self.workload.ray_command(template.title, container):
            return "the ray plugin replaces its command"
        return ""
