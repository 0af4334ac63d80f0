"""The plugins of a Volcano Job, and the variables and files that they give its pods."""

from collections.abc import Sequence
from functools import cached_property

from lwsboot.core.controllers.volcano import plugin_flag, pytorch_tasks
from lwsboot.core.frameworks.tensorflow import compact
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.tree import Node

FILES = "/etc/volcano"
PUBLISH_UNREADY = "publish-not-ready-addresses"  # A flag of the svc plugin.
_NEED_SVC = ("pytorch", "tensorflow", "mpi", "ray")
KNOWN_PLUGINS = ("env", "svc", "ssh", "hcclrank", *_NEED_SVC)


class VolcanoPlugins:
    """The plugins that are on, with their flags. That includes svc where another plugin switches it on."""

    def __init__(self, field: Node) -> None:
        self.flags = {name: flags.texts() for name, flags in field.mapping().items() if flags.value is not None}
        if self.flags.keys() & _NEED_SVC:
            self.flags = {"svc": [], **self.flags}

    def __contains__(self, plugin: str) -> bool:
        return plugin in self.flags

    def flag(self, plugin: str, name: str, default: str) -> str:
        """Returns the value of one flag of a plugin."""
        return plugin_flag(self.flags.get(plugin, ()), name, default)

    def is_flag_on(self, plugin: str, name: str, default: bool) -> bool:
        """Returns the value of a boolean flag of a plugin."""
        return self.flag(plugin, name, str(default).lower()).lower() in ("true", "t", "1")

    def task_for(self, plugin: str, role: str) -> str:
        """Returns the task that has this role for a plugin. Unless a flag says otherwise, it is named like the role."""
        return self.flag(plugin, role, default=role)

    @property
    def lists_hosts_in_env(self) -> bool:
        """Whether the pods get the variables VC_<TASK>_HOSTS and VC_<TASK>_NUM."""
        return "svc" in self and self.is_flag_on("svc", "inject-hosts-env", default=True)

    def is_mpi_master(self, task: str) -> bool:
        """Returns whether the mpi plugin is on, and takes this task for the one that runs mpirun."""
        return "mpi" in self and task == self.task_for("mpi", "master")


class PluginOutput:
    """The variables and files that the plugins give the pods of one job. What all pods share is worked out once."""

    def __init__(self, job_name: str, plugins: VolcanoPlugins, templates: Sequence[Template]) -> None:
        self._job_name = job_name
        self._plugins = plugins
        self._templates = templates
        self._sizes = {template.title: template.replicas for template in templates}

    def files(self) -> dict[str, str]:
        """Returns the text of each file that the svc plugin mounts, by its path."""
        host_lists = {f"{task.replace('-', '_')}.host": "\n".join(hosts) for task, hosts in self._hosts.items()}
        return {f"{FILES}/{name}": text for name, text in (host_lists | self._host_variables).items()}

    def variables(self, template: Template, index: int) -> dict[str, dict[str, str]]:
        """Returns the variables of one pod, by container. Only main containers get those for a framework."""
        task = template.title
        for_all = self._common_variables(task, index)
        for_main = for_all | self._pytorch_variables(task, index) | self._tensorflow_variables(task, index)
        by_container = dict.fromkeys(template.names_of("initContainers"), for_all)
        return by_container | dict.fromkeys(template.names_of("containers"), for_main)

    @cached_property
    def _hosts(self) -> dict[str, list[str]]:
        """The DNS names of the pods of each task."""
        hosts_by_task = {}
        for template in self._templates:
            hostnames = [f"{self._job_name}-{template.title}-{index}" for index in range(template.replicas)]
            fixed_hostname = template.spec["hostname"].text()
            if fixed_hostname and hostnames:  # Volcano lists that only once, however many pods have it.
                hostnames = [fixed_hostname]
            hosts_by_task[template.title] = [f"{hostname}.{template.subdomain}" for hostname in hostnames]
        return hosts_by_task

    @cached_property
    def _host_variables(self) -> dict[str, str]:
        variables = {}
        for task, hosts in self._hosts.items():
            prefix = "VC_" + task.upper().replace("-", "_")
            variables[f"{prefix}_HOSTS"] = ",".join(hosts)
            variables[f"{prefix}_NUM"] = str(len(hosts))
        return variables

    def _common_variables(self, task: str, index: int) -> dict[str, str]:
        variables: dict[str, str] = {}
        if self._plugins.lists_hosts_in_env:
            variables |= self._host_variables
        if "env" in self._plugins:
            variables |= {"VC_TASK_INDEX": str(index), "VK_TASK_INDEX": str(index)}
        if self._plugins.is_mpi_master(task):
            workers = self._hosts.get(self._plugins.task_for("mpi", "worker"))
            if workers is not None:
                variables["MPI_HOST"] = ",".join(workers)
        return variables

    def _pytorch_variables(self, task: str, index: int) -> dict[str, str]:
        master, worker = pytorch_tasks(self._plugins.flags)
        if "pytorch" not in self._plugins or not self._hosts.get(master):
            return {}
        variables = {
            "MASTER_ADDR": self._hosts[master][0],
            "MASTER_PORT": self._plugins.flag("pytorch", "port", "23456"),
            "WORLD_SIZE": str(sum(self._sizes.get(name, 0) for name in {master, worker})),
        }
        if task == worker:
            variables["RANK"] = str(index + 1)
        elif task == master:
            variables["RANK"] = "0"
        return variables

    def _tensorflow_variables(self, task: str, index: int) -> dict[str, str]:
        if "tensorflow" not in self._plugins or list(self._sizes.values()) == [1]:
            return {}
        role = self._tensorflow_roles.get(task, task)
        return {"TF_CONFIG": f'{{"cluster":{self._tensorflow_cluster},"task":{{"type":"{role}","index":{index}}}}}'}

    @cached_property
    def _tensorflow_roles(self) -> dict[str, str]:
        """The role in TensorFlow of each task that has one."""
        return {self._plugins.task_for("tensorflow", role): role for role in ("ps", "worker", "chief", "evaluator")}

    @cached_property
    def _tensorflow_cluster(self) -> str:
        """The addresses of the pods of each role, as JSON."""
        port = self._plugins.flag("tensorflow", "port", "2222")
        cluster = {}
        for task, role in self._tensorflow_roles.items():
            if hosts := self._hosts.get(task):
                cluster[role] = [f"{host}:{port}" for host in hosts]
        return compact(cluster)
