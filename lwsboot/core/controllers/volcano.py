"""Volcano Job. Its `svc` plugin gives the pods their names, and lists them in VC_<TASK>_HOSTS."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import is_dns_label, is_ip, whole_number
from lwsboot.core.controllers import facts, tasks
from lwsboot.core.controllers.contract import Controller, FromApi
from lwsboot.core.controllers.tasks import TaskLayout, TaskPosition
from lwsboot.core.model.group import Group, Member, OperatorSetup
from lwsboot.core.model.options import Options, Task
from lwsboot.core.model.pod import Fact, Pod

PREFIX = "volcano.sh/"
API_VERSION = "batch.volcano.sh/v1alpha1"
SVC_PLUGIN = 'svc: ["--publish-not-ready-addresses=true"]'
_HOSTS = re.compile(r"VC_([A-Z0-9_]+)_HOSTS")
_PYTORCH_PLUGIN_VARIABLES = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")
_VARIABLES_BY_FRAMEWORK = {  # Volcano's plugin for the framework sets them.
    "torch": (*_PYTORCH_PLUGIN_VARIABLES, "RANK"),
    "tensorflow": ("TF_CONFIG",),
    "mpi": ("MPI_HOST",),
}


class _HostList(NamedTuple):
    """What VC_<TASK>_HOSTS and VC_<TASK>_NUM say about one task."""

    task: str
    size: int
    first_address: str


def owns(pod: Pod) -> bool:
    """Returns whether the pod has Volcano's metadata, or its plugins' variables where the labels aren't visible."""
    if pod.metadata(PREFIX + "job-name") and pod.metadata(PREFIX + "task-spec"):
        return True
    return pod.labels is None and bool(_index_variable(pod) or _host_lists(pod))


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of the tasks that form the job, or under `--scope task` that of the pod's own task."""
    facts.check_scope(options, "a Volcano Job", "group", "task")
    if not (facts.own_subdomain(pod) or pod.hosts.host_network or options.size == 1):
        raise Error(
            "this pod's Volcano Job lacks the svc plugin, so its pods have no DNS names",
            f"Add to the Job's spec:\n  plugins:\n    {SVC_PLUGIN}",
            "no-svc-plugin",
        )
    position = _position(pod, options)
    owner = facts.owner_of(pod, "jobs", API_VERSION, position.job)
    observed = _layout_in_host_lists(pod, position.job.value)
    options = tasks.sized_as_one_task(options, position, observed)
    layout = tasks.choose(options, position, observed, owner)
    if not options.tasks and options.scope == "group":
        if ranked_tasks := _ranked_by_pytorch_plugin(pod, position, layout):
            layout = layout._replace(tasks=ranked_tasks)
        elif not tasks.has_clear_roles(layout.tasks):
            raise _unclear_tasks(layout.tasks)
    is_alone = sum(task.size for task in layout.tasks) == 1
    zone = facts.find_zone(pod, options, owner, is_alone, _listed_subdomain(position, layout))
    group = tasks.group_of("volcano", options, position, layout, zone, owner)
    frameworks = [name for name, variables in _VARIABLES_BY_FRAMEWORK.items() if all(map(pod.variable, variables))]
    return group._replace(operator=OperatorSetup(tuple(frameworks)))


def _host_lists(pod: Pod) -> list[_HostList]:
    host_lists = []
    for name in pod.env:
        match = _HOSTS.fullmatch(name)
        if match and (size := whole_number(pod.env.get(f"VC_{match[1]}_NUM", ""))):
            task = match[1].lower().replace("_", "-")
            first_address = pod.env[name][:128].partition(",")[0]
            host_lists.append(_HostList(task, size, first_address))
    return host_lists


def _index_variable(pod: Pod) -> Fact | None:
    return pod.variable("VC_TASK_INDEX") or pod.variable("VK_TASK_INDEX")


def _position(pod: Pod, options: Options) -> TaskPosition:
    """Returns the pod's place in its job. Its name makes up for any metadata that it can't see."""
    job = pod.metadata(PREFIX + "job-name")
    task = pod.metadata(PREFIX + "task-spec")
    index = facts.agree("the task index", pod.metadata(PREFIX + "task-index"), _index_variable(pod))
    if by_name := tasks.position_in(tasks.own_name(pod), _possible_tasks(pod, options)):
        job = job or by_name.job
        task = task or by_name.task
        index = facts.agree("the task index", index, by_name.number)
    return TaskPosition(
        facts.require(job, "its Volcano Job's name", options),
        facts.require(task, "its task's name", options),
        facts.require(index, "its task index", options),
    )


def _possible_tasks(pod: Pod, options: Options) -> Iterator[str]:
    """Yields the names that the pod's task may have, the likeliest first."""
    if task := pod.metadata(PREFIX + "task-spec"):
        yield task.value
        return
    job = facts.own_subdomain(pod)  # Unless the template has a subdomain of its own, this is the job's name.
    if job and pod.host.startswith(f"{job.value}-"):
        yield pod.host.removeprefix(f"{job.value}-").rpartition("-")[0]
    yield from (host_list.task for host_list in _host_lists(pod))
    yield from (listed.name for listed in options.tasks)


def _layout_in_host_lists(pod: Pod, job: str) -> TaskLayout | None:
    listed_tasks = [_listed_task(host_list, job) for host_list in _host_lists(pod)]
    if not listed_tasks:
        return None
    return TaskLayout(tasks.in_rank_order(listed_tasks), "VC_<TASK>_NUM")


def _listed_task(host_list: _HostList, job: str) -> Task:
    """Returns the task with its subdomain, and with its hostname if its template has chosen one."""
    name, size, address = host_list
    host, _, subdomain = address.partition(".")
    if is_ip(address) or not is_dns_label(host) or not is_dns_label(subdomain):  # `local` gives IP addresses.
        return Task(name, size)
    if size == 1 and host != f"{job}-{name}-0":
        return Task(name, size, hostname=host, subdomain=subdomain)
    return Task(name, size, subdomain=subdomain)


def _task_of(position: TaskPosition, layout: TaskLayout) -> Task | None:
    return next((task for task in layout.tasks if task.name == position.task.value), None)


def _listed_subdomain(position: TaskPosition, layout: TaskLayout) -> Fact | None:
    task = _task_of(position, layout)
    if task and task.subdomain:
        return Fact(task.subdomain, "VC_<TASK>_HOSTS")
    return None


def _ranked_by_pytorch_plugin(pod: Pod, position: TaskPosition, layout: TaskLayout) -> tuple[Task, ...]:
    """Returns the tasks of this pod's group as the pytorch plugin sees it, or nothing if the plugin isn't at work.

    It ranks one task and then another, whatever their names, and gives the rest its variables but no RANK.
    """
    if not all(map(pod.variable, _PYTORCH_PLUGIN_VARIABLES)):
        return ()
    own_task = _task_of(position, layout)
    master = _task_with_host(pod.env["MASTER_ADDR"].partition(".")[0], position.job.value, layout)
    if not own_task or not master:
        return ()
    world_size = whole_number(pod.env["WORLD_SIZE"])
    possible_workers = [task for task in layout.tasks if task != master and master.size + task.size == world_size]
    if not possible_workers:
        return ()
    if pod.variable("RANK"):
        if own_task in possible_workers:
            return master, own_task
        return master, possible_workers[0]
    if own_task == master or possible_workers == [own_task]:  # The user has set the variables, and a script sets RANK.
        return ()
    return (own_task,)


def _task_with_host(host: str, job: str, layout: TaskLayout) -> Task | None:
    """Returns the task whose first pod has this hostname."""
    for task in layout.tasks:
        if host == (task.hostname or f"{job}-{task.name}-0"):
            return task
    return None


def _unclear_tasks(all_tasks: Sequence[Task]) -> Error:
    """Returns the error that asks for --tasks. The ranks differ by which tasks form the job, and by their order."""
    listed = tasks.as_option(all_tasks)
    return Error(
        f"the names of the tasks don't show which of them form the job, or which leads: {listed}",
        set_option("tasks", listed, "only those of the job, with its leader first")
        + "\nOr set LWSBOOT_SCOPE to task, which makes each task a group of its own.",
        "unclear-tasks",
    )


def plugin_flag(arguments: Sequence[str], name: str, default: str) -> str:
    """Returns the value of a plugin's flag as Go reads it. The last one counts, and a bare switch is `true`."""
    is_switch = default in ("true", "false")
    for position, argument in reversed(list(enumerate(arguments))):
        flag, equals, value = argument.lstrip("-").partition("=")
        if flag != name:
            continue
        if equals:
            return value
        if is_switch:
            return "true"
        if position + 1 < len(arguments):
            return arguments[position + 1]
        return ""
    return default


def pytorch_tasks(plugins: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns the names of the tasks that the pytorch plugin takes for the master and the worker."""
    return [plugin_flag(plugins.get("pytorch", ()), role, role) for role in ("master", "worker")]


def _pytorch_plugin_ranks(sizes: Mapping[str, int], plugins: Mapping[str, Sequence[str]]) -> bool:
    """Returns whether the job has the pytorch plugin, and the master task that the plugin needs."""
    return "pytorch" in plugins and pytorch_tasks(plugins)[0] in sizes


def ranked_tasks(sizes: Mapping[str, int], plugins: Mapping[str, Sequence[str]], own_task: str) -> tuple[Task, ...]:
    """Returns the tasks of the group to which `own_task` belongs, in rank order, going by the job's spec."""
    if not _pytorch_plugin_ranks(sizes, plugins):
        return tasks.in_rank_order(Task(name, size) for name, size in sizes.items() if size)
    names = pytorch_tasks(plugins)
    if own_task not in names:
        names = [own_task]
    return tuple(Task(name, sizes[name]) for name in names if sizes.get(name))


def _options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    position = _position(pod, options)
    sizes = {task["name"]: task.get("replicas", 0) for task in spec["tasks"]}
    given_plugins = spec.get("plugins") or {}
    plugins = {name: flags or () for name, flags in given_plugins.items()}
    group_tasks = ranked_tasks(sizes, plugins, position.task.value)
    user_has_chosen = options.tasks or options.size or options.scope != "group"
    if not (user_has_chosen or _pytorch_plugin_ranks(sizes, plugins) or tasks.has_clear_roles(group_tasks)):
        raise _unclear_tasks(group_tasks)
    settled: dict[str, object] = {}
    if not options.size:
        settled["tasks"] = tasks.as_option(group_tasks)
    if "svc" in plugins and not facts.own_subdomain(pod):
        settled["subdomain"] = position.job.value
    return settled


def _why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    for task in spec.get("tasks", []):
        if task["name"] == peer.job and (awaited := task.get("dependsOn", {}).get("name")):
            return f"the task {peer.job} is created only once {' and '.join(awaited)} is ready; remove its dependsOn"
    return None


CONTROLLER = Controller(
    derive,
    owns,
    may_run_alone=True,
    attempt=lambda pod: pod.annotation(PREFIX + "job-version"),
    options_from=_options_from,
    why_not_created=_why_not_created,
)
