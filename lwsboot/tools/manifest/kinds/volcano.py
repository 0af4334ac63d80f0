"""Volcano Job, with its plugins. Read from Volcano's source; its controller has not been run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.controllers import POD_GROUP
from lwsboot.core.controllers.tasks import in_rank_order, is_plain
from lwsboot.core.controllers.volcano import API_VERSION, PREFIX, SVC_PLUGIN, plugin_flag, pytorch_tasks, ranked
from lwsboot.core.frameworks.tensorflow import compact
from lwsboot.core.model.options import Task
from lwsboot.tools.manifest import editable, overlay
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.admission.fields import COUNT, NUMBER, TEMPLATE, TEXT, TEXTS, one_of
from lwsboot.tools.manifest.admission.schema import ListOf, MapOf, fields
from lwsboot.tools.manifest.containers import argv, recognised
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract import UID, Data, FakePod, JobResult, Kind, PodGroup, Sample, Template
from lwsboot.tools.manifest.kinds.tasks import LiveTaskJob, TaskJob, with_cluster_dns
from lwsboot.tools.manifest.tree import FieldError, Node

FILES = "/etc/volcano"
_NEED_SVC = ("pytorch", "tensorflow", "mpi", "ray")
_PLUGINS = ("env", "svc", "ssh", "hcclrank", *_NEED_SVC)
_PUBLISH = "publish-not-ready-addresses"
_POLICIES = ListOf(fields({"action event timeout": TEXT, "events": TEXTS, "exitCode": NUMBER}))
_TASK = fields(
    {
        "name topologyPolicy": TEXT,
        "replicas minAvailable maxRetry": COUNT,
        "template": TEMPLATE,
        "policies": _POLICIES,
        "dependsOn": fields({"name": TEXTS, "iteration": one_of("any all")}),
        "partitionPolicy": None,
    }
)
_SPEC = fields(
    {
        "tasks": ListOf(_TASK),
        "schedulerName queue priorityClassName runningEstimate": TEXT,
        "minAvailable minSuccess maxRetry ttlSecondsAfterFinished": COUNT,
        "plugins": MapOf(TEXTS),
        "policies": _POLICIES,
        "volumes networkTopology": None,
    }
)


class VolcanoJob(TaskJob):
    how_to_publish = f"Give the Job the plugin `{SVC_PLUGIN}`."

    @property
    def title(self) -> str:
        return f"Volcano Job {self.name}"

    @cached_property
    def plugins(self) -> dict[str, list[str]]:
        """With svc where another one switches it on."""
        given = {
            name: flags.texts() for name, flags in self.spec["plugins"].mapping().items() if flags.value is not None
        }
        return {"svc": [], **given} if given.keys() & _NEED_SVC else given

    def _flag(self, plugin: str, name: str, default: str) -> str:
        return plugin_flag(self.plugins.get(plugin, ()), name, default)

    def _is_on(self, plugin: str, name: str, default: bool) -> bool:
        return self._flag(plugin, name, str(default).lower()).lower() in ("true", "t", "1")

    @property
    def lists_hosts(self) -> bool:
        return "svc" in self.plugins and self._is_on("svc", "inject-hosts-env", True)

    @cached_property
    def tasks(self) -> dict[str, Node]:
        return {task["name"].text(f"default{place}"): task for place, task in enumerate(self.spec["tasks"])}

    def make_templates(self) -> list[Template]:
        if len(self.tasks) < max(len(list(self.spec["tasks"])), 1):
            raise FieldError(self.spec["tasks"], "a list of tasks with different names")
        sizes = {name: task["replicas"].number(0) for name, task in self.tasks.items()}
        first = ranked(sizes, self.plugins, pytorch_tasks(self.plugins)[0])
        places = {name: place for place, name in enumerate(self.tasks)}
        found = []
        for name in dict.fromkeys([*(task.name for task in first), *sizes]):
            node = self._with_rays_command(name, with_cluster_dns(self.tasks[name]["template"], is_forced=False))
            subdomain = node["spec"]["subdomain"].text(self.name if "svc" in self.plugins else "")
            path, wired = ("tasks", places[name], "template"), self._wired(name, node)
            template = Template(name, node, subdomain, path=path, replicas=sizes[name], wired=wired)
            found.append(template._replace(only_lends_slots=self._only_runs_sshd(node)))
        return found

    def _rays_command(self, task: str, container: str) -> str:
        """That plugin replaces the command of its two containers."""
        head, port = self._flag("ray", "head", "head"), self._flag("ray", "port", "6379")
        commands = {
            "head": f"ray start --head --block --port={port}",
            "worker": f"ray start --block --address={self.pod_name(head, 0)}.{self.name}:{port}",
        }
        for role, command in commands.items() if "ray" in self.plugins else ():
            if (task, container) == (self._flag("ray", role, role), self._flag("ray", f"{role}Container", role)):
                return command
        return ""

    def _with_rays_command(self, task: str, template: Node) -> Node:
        containers = [
            overlay.replaced(each, "command", ["sh", "-c", command])
            if (command := self._rays_command(task, each["name"].text()))
            else each
            for each in template["spec"]["containers"]
        ]
        return overlay.replaced(template, "spec.containers", containers) if "ray" in self.plugins else template

    def restarts_pods_alone(self, template: Template) -> bool:
        policies = (*self.spec["policies"], *self.tasks[template.title]["policies"])
        if any(each["action"].text() in ("RestartTask", "RestartPod", "RestartPartition") for each in policies):
            return True
        return template.spec["restartPolicy"].text() != "Never" or template.has_own_restart_policy

    def why_not_wrap(self, template: Template, container: str) -> str:
        return "the ray plugin replaces its command" if self._rays_command(template.title, container) else ""

    def _only_runs_sshd(self, template: Node) -> bool:
        line = " ".join(word for each in template["spec"]["containers"] for word in argv(each))
        return self._is_for_mpi and bool(re.search(r"\bsshd +-D", line)) and "mpi" not in line

    @cached_property
    def _is_for_mpi(self) -> bool:
        """DeepSpeed uses SSH too, but with lwsboot it needs its launcher in every pod."""
        containers = (each for task in self.tasks.values() for each in task["template"]["spec"]["containers"])
        return bool(self.plugins.keys() & {"ssh", "mpi"}) and all(
            recognised(each).keys() <= {"mpi"} for each in containers
        )

    def _wired(self, task: str, template: Node) -> str:
        master, worker = pytorch_tasks(self.plugins)
        by_pytorch = "pytorch" in self.plugins and master in self.tasks and task in (master, worker)
        by_mpi = "mpi" in self.plugins and task == self._flag("mpi", "master", "master")
        first = next(iter(template["spec"]["containers"]), None)
        return first["name"].text() if first and (by_pytorch or by_mpi or "tensorflow" in self.plugins) else ""

    def other_scopes(self) -> tuple[str, ...]:
        return ("task",) if len(self.sizes) > 1 else ()

    def group_of(self, template: Template) -> tuple[Task, ...]:
        return ranked(self.sizes, self.plugins, template.title)

    def tells_facts(self, template: Template, container: str) -> bool:
        by_name = in_rank_order(Task(name, size) for name, size in self.sizes.items() if size)
        return self.lists_hosts and self.group_of(template) == by_name and is_plain(by_name)

    @cached_property
    def _hosts(self) -> dict[str, list[str]]:
        """A task whose template fixes the hostname lists that once."""
        found = {}
        for each in self.templates():
            fixed = each.spec["hostname"].text()
            hosts = (
                [fixed][: each.replicas] if fixed else [self.pod_name(each.title, at) for at in range(each.replicas)]
            )
            found[each.title] = [f"{host}.{each.subdomain}" for host in hosts]
        return found

    @cached_property
    def _host_variables(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for task, hosts in self._hosts.items():
            prefix = "VC_" + task.upper().replace("-", "_")
            found |= {f"{prefix}_HOSTS": ",".join(hosts), f"{prefix}_NUM": str(len(hosts))}
        return found

    def files(self, template: Template, container: str) -> Mapping[str, str]:
        if "svc" not in self.plugins:
            return {}
        lists = {f"{task.replace('-', '_')}.host": "\n".join(hosts) for task, hosts in self._hosts.items()}
        return {f"{FILES}/{name}": text for name, text in (lists | self._host_variables).items()}

    def make_pod(self, template: Template, index: int) -> FakePod:
        task, name = template.title, self.pod_name(template.title, index)
        shared = {"job-name": self.name, "task-spec": task, "task-index": index, "queue-name": self._queue}
        labels = {**shared, "job-namespace": self.namespace}
        if partitions := self.tasks[task]["partitionPolicy"]:
            labels["partition-id"] = index // (partitions["partitionSize"].number(0) or index + 1)
        annotations = {**shared, "job-version": 0, "job-retry-count": 0, "template-uid": f"{self.name}-{task}"}
        for_all = dict(self._host_variables if self.lists_hosts else {})
        for_all |= dict.fromkeys(("VC_TASK_INDEX", "VK_TASK_INDEX") if "env" in self.plugins else (), str(index))
        if "mpi" in self.plugins and task == self._flag("mpi", "master", "master"):
            workers = self._hosts.get(self._flag("mpi", "worker", "worker"))
            for_all |= {} if workers is None else {"MPI_HOST": ",".join(workers)}
        for_main = for_all | self._for_pytorch(task, index) | self._for_tensorflow(task, index)
        return FakePod(
            name,
            template.spec["hostname"].text(name),
            template.subdomain,
            template,
            self.name,
            {PREFIX + key: str(value) for key, value in labels.items()},
            {PREFIX + key: str(value) for key, value in annotations.items()} | {POD_GROUP: f"{self.name}-{UID}"},
            env_last=dict.fromkeys(template.names_of("initContainers"), for_all)
            | dict.fromkeys(template.names_of("containers"), for_main),
        )

    def _for_pytorch(self, task: str, index: int) -> dict[str, str]:
        master, worker = pytorch_tasks(self.plugins)
        if "pytorch" not in self.plugins or not self._hosts.get(master):
            return {}
        return {
            "MASTER_ADDR": self._hosts[master][0],
            "MASTER_PORT": self._flag("pytorch", "port", "23456"),
            "WORLD_SIZE": str(sum(self.sizes.get(each, 0) for each in {master, worker})),
            **({"RANK": str(index + 1 if task == worker else 0)} if task in (master, worker) else {}),
        }

    @cached_property
    def _tensorflow_cluster(self) -> tuple[dict[str, str], str]:
        """Each task's role, and the cluster as JSON."""
        roles = {self._flag("tensorflow", role, role): role for role in ("ps", "worker", "chief", "evaluator")}
        port = self._flag("tensorflow", "port", "2222")
        cluster = {role: [f"{host}:{port}" for host in self._hosts.get(task, ())] for task, role in roles.items()}
        return roles, compact({role: hosts for role, hosts in cluster.items() if hosts})

    def _for_tensorflow(self, task: str, index: int) -> dict[str, str]:
        if "tensorflow" not in self.plugins or list(self.sizes.values()) == [1]:
            return {}
        roles, cluster = self._tensorflow_cluster
        return {"TF_CONFIG": f'{{"cluster":{cluster},"task":{{"type":"{roles.get(task, task)}","index":{index}}}}}'}

    @property
    def _queue(self) -> str:
        return self.spec["queue"].text("default")

    def gang(self) -> tuple[Node, int]:
        if whole := self.spec["minAvailable"].number(0):
            return self.spec["minAvailable"], whole
        own = {task["minAvailable"]: self.sizes[name] for name, task in self.tasks.items()}
        lowered = (node for node, size in own.items() if node.number(size) < size)
        return next(lowered, self.spec["minAvailable"]), sum(node.number(size) for node, size in own.items())

    def pod_groups(self) -> Iterable[PodGroup]:
        return [PodGroup(f"{self.name}-{UID}", self.gang()[1], self._queue, {})]

    def waits_until_ready(self, template: Template) -> tuple[Node, list[str]]:
        field = self.tasks[template.title]["dependsOn"]
        return field, field["name"].texts()

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        """Without the second flag, the plugin would shut out all traffic from other pods."""
        editable.mapping(spec, "plugins")["svc"] = [f"--{_PUBLISH}=true", "--disable-network-policy=true"]
        return self.name

    def publishes_unready(self) -> Node:
        plugins = self.spec["plugins"]
        return overlay.made(self._is_on("svc", _PUBLISH, "svc" not in self.plugins), plugins["svc"])

    def refusals(self) -> Iterator[Finding]:
        yield from super().refusals()
        for name, task in self.tasks.items():
            yield from names.dns_label(task["name"], name, "the task's name", first_letter=False)
            if task["minAvailable"].number(0) > self.sizes[name]:
                yield error("gang-policy", task["minAvailable"], f"{name} has fewer replicas than this", "Lower it.")
        if self.spec["minAvailable"].number(0) > self.count():
            message = f"minAvailable is above the job's {self.count()} pods"
            yield error("gang-policy", self.spec["minAvailable"], message, "Lower it, or remove it.")
        for name in (each for each in self.plugins if each not in _PLUGINS):
            message = f"Volcano has no plugin {quoted(name)}{did_you_mean(name[:40], _PLUGINS)}"
            yield error("unknown-field", self.spec["plugins"][name], message, "Correct it, or remove it.")
        if "mpi" in self.plugins and (master := self._flag("mpi", "master", "master")) not in self.tasks:
            message = f"the mpi plugin needs the task {quoted(master)}"
            yield error("unknown-job", self.spec["plugins"]["mpi"], message, "Name the task with --master=NAME.")
        yield from self._order()

    def _order(self) -> Iterator[Finding]:
        after = {each.title: self.waits_until_ready(each) for each in self.templates()}
        for field, first in after.values():
            for name in (each for each in first if each not in after):
                yield error("unknown-job", field, f"there is no task {quoted(name)}", "Correct the name.")
        try:
            TopologicalSorter({name: first for name, (_, first) in after.items()}).prepare()
        except CycleError as cycle:
            field = after[cycle.args[1][0]][0]
            yield error("depends-on", field, "the tasks depend on each other in a circle", "Remove one dependsOn.")


class LiveVolcanoJob(LiveTaskJob):
    short_names = ("vcjob", "vj")
    pod_label = PREFIX + "job-name"

    @property
    def outcome(self) -> JobResult | None:
        state = self.status.get("state", {})
        if state.get("phase") not in ("Completed", "Failed", "Aborted", "Terminated"):
            return None
        return JobResult(state["phase"] == "Completed", ": ".join(filter(None, (state["phase"], state.get("message")))))

    @property
    def pod_group(self) -> str:
        return "" if self.pods else f"{self.workload.name}-{self.data['metadata']['uid']}"

    def earlier_starts(self, pod: Data) -> int:
        return int(self.status.get("retryCount", 0))


def _sample_spec(sample: Sample) -> Data:
    task = {"name": "worker", "replicas": sample.size, "template": sample.template(restartPolicy="Never")}
    return {"plugins": {"svc": [f"--{_PUBLISH}=true"]}, "tasks": [task]}


KIND = Kind(
    "Job",
    API_VERSION,
    VolcanoJob,
    _SPEC,
    _sample_spec,
    "volcano",
    own_name="Volcano Job",
    has_namesakes=True,
    live=LiveVolcanoJob,
)
