"""Volcano Job. Its `svc` plugin gives the pods their names, and lists them in VC_<TASK>_HOSTS."""

import re
from collections.abc import Iterator, Mapping, Sequence

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import is_dns_label, is_ip, whole_number
from lwsboot.core.controllers import facts, tasks
from lwsboot.core.controllers.contract import Controller, FromApi
from lwsboot.core.controllers.tasks import TaskLayout, TaskPosition
from lwsboot.core.model.group import Group, Member, OperatorSetup, Owner
from lwsboot.core.model.options import Options, Task
from lwsboot.core.model.pod import Fact, Pod

PREFIX = "volcano.sh/"
API_VERSION = "batch.volcano.sh/v1alpha1"
SVC_PLUGIN = 'svc: ["--publish-not-ready-addresses=true"]'
_HOSTS = re.compile(r"VC_([A-Z0-9_]+)_HOSTS")
_OF_THE_PYTORCH_PLUGIN = ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")


def _lists(pod: Pod) -> Iterator[tuple[str, int, str]]:
    """Each task's name, its size and its first pod's address."""
    for name in (each for each in pod.env if each.startswith("VC_")):
        if (found := _HOSTS.fullmatch(name)) and (size := whole_number(pod.env.get(f"VC_{found[1]}_NUM", ""))):
            yield found[1].lower().replace("_", "-"), size, pod.env[name][:128].partition(",")[0]


def _index_variable(pod: Pod) -> Fact | None:
    return pod.variable("VC_TASK_INDEX") or pod.variable("VK_TASK_INDEX")


def owns(pod: Pod) -> bool:
    if pod.metadata(PREFIX + "job-name") and pod.metadata(PREFIX + "task-spec"):
        return True
    return pod.labels is None and bool(_index_variable(pod) or any(_lists(pod)))


def _possible_tasks(pod: Pod, options: Options) -> Iterator[str]:
    """The likeliest first. Unless the template has its own subdomain, that is the job's name."""
    if (job := facts.own_subdomain(pod)) and pod.host.startswith(f"{job.value}-"):
        yield pod.host.removeprefix(f"{job.value}-").rpartition("-")[0]
    yield from (name for name, _, _ in _lists(pod))
    yield from (task.name for task in options.tasks)


def _place(pod: Pod, options: Options) -> TaskPosition:
    job, task = pod.metadata(PREFIX + "job-name"), pod.metadata(PREFIX + "task-spec")
    by_name = tasks.place_in(tasks.own_name(pod), [task.value] if task else _possible_tasks(pod, options))
    index = facts.agree(
        "the task index", pod.metadata(PREFIX + "task-index"), _index_variable(pod), by_name and by_name.number
    )
    return TaskPosition(
        facts.require(job or (by_name and by_name.job), "its Volcano Job's name", options),
        facts.require(task or (by_name and by_name.task), "its task's name", options),
        facts.require(index, "its task index", options),
    )


def _seen(pod: Pod, job: str) -> TaskLayout | None:
    found = []
    for name, size, first in _lists(pod):
        host, _, subdomain = first.partition(".")
        is_own_choice = not is_ip(first) and is_dns_label(host) and is_dns_label(subdomain)  # `local` gives addresses.
        hostname = host if is_own_choice and size == 1 and host != f"{job}-{name}-0" else ""
        found.append(Task(name, size, hostname, subdomain if is_own_choice else ""))
    return TaskLayout(tasks.in_rank_order(found), "VC_<TASK>_NUM") if found else None


def _by_pytorch_plugin(pod: Pod, place: TaskPosition, seen: TaskLayout) -> tuple[Task, ...]:
    """It ranks one task and then another, whatever their names, and gives the rest its variables but no RANK."""
    if not all(map(pod.variable, _OF_THE_PYTORCH_PLUGIN)):
        return ()
    host, world = pod.env["MASTER_ADDR"].partition(".")[0], whole_number(pod.env["WORLD_SIZE"])
    job, own = place.job.value, next((task for task in seen.tasks if task.name == place.task.value), None)
    master = next((task for task in seen.tasks if host == (task.hostname or f"{job}-{task.name}-0")), None)
    workers = [task for task in seen.tasks if master and task != master and world == master.size + task.size]
    if not master or not workers or not own:
        return ()
    if pod.variable("RANK"):
        return master, own if own in workers else workers[0]
    is_a_third_task = own != master and workers != [own]  # Else the user has set these, and a script sets RANK.
    return (own,) if is_a_third_task else ()


def _unclear(found: Sequence[Task]) -> Error:
    """The ranks differ by which tasks belong to the job, and by their order."""
    listed = tasks.as_option(found)
    return Error(
        f"the names of the tasks don't show which of them form the job, or which leads: {listed}",
        set_option("tasks", listed, "only those of the job, with its leader first")
        + "\nOr set LWSBOOT_SCOPE to task, which makes each task a group of its own.",
        "unclear-tasks",
    )


def _operator(pod: Pod) -> OperatorSetup:
    by_plugin = {"torch": (*_OF_THE_PYTORCH_PLUGIN, "RANK"), "tensorflow": ("TF_CONFIG",), "mpi": ("MPI_HOST",)}
    return OperatorSetup(tuple(name for name, variables in by_plugin.items() if all(map(pod.variable, variables))))


def derive(pod: Pod, options: Options) -> Group:
    facts.check_scope(options, "a Volcano Job", "group", "task")
    if not (facts.own_subdomain(pod) or pod.hosts.host_network or options.size == 1):
        raise Error(
            "this pod's Volcano Job lacks the svc plugin, so its pods have no DNS names",
            f"Add to the Job's spec:\n  plugins:\n    {SVC_PLUGIN}",
            "no-svc-plugin",
        )
    place = _place(pod, options)
    owner: Owner | None = facts.owner_of(pod, "jobs", API_VERSION, place.job)
    seen = _seen(pod, place.job.value)
    options = tasks.sized_as_one_task(options, place, seen)
    layout = tasks.choose(options, place, seen, owner)
    if not options.tasks and options.scope == "group":
        if by_plugin := _by_pytorch_plugin(pod, place, layout):
            layout = layout._replace(tasks=by_plugin)
        elif not tasks.is_plain(layout.tasks):
            raise _unclear(layout.tasks)
    listed = next((task.subdomain for task in layout.tasks if task.name == place.task.value), "")
    stated = Fact(listed, "VC_<TASK>_HOSTS") if listed else None
    zone = facts.find_zone(pod, options, owner, sum(task.size for task in layout.tasks) == 1, stated)
    group = tasks.group_of("volcano", options, place, layout, zone, owner)
    return group._replace(operator=_operator(pod))


def plugin_flag(arguments: Sequence[str], name: str, default: str) -> str:
    """As Go reads them, for a flag that isn't a switch or is given with `=`. A bare switch is `true`."""
    for at, word in reversed(list(enumerate(arguments))):
        flag, equals, value = word.lstrip("-").partition("=")
        if flag == name:
            is_switch = default in ("true", "false")
            return value if equals else "true" if is_switch else "".join(arguments[at + 1 : at + 2])
    return default


def pytorch_tasks(plugins: Mapping[str, Sequence[str]]) -> list[str]:
    """The names that its master and its worker have."""
    return [plugin_flag(plugins.get("pytorch", ()), role, role) for role in ("master", "worker")]


def ranked(sizes: Mapping[str, int], plugins: Mapping[str, Sequence[str]], own: str) -> tuple[Task, ...]:
    """By the job's spec, the tasks of the group to which the task `own` belongs."""
    if "pytorch" in plugins:
        pair = pytorch_tasks(plugins)
        if pair[0] in sizes:
            return tuple(Task(name, sizes[name]) for name in (pair if own in pair else [own]) if sizes.get(name))
    return tasks.in_rank_order(Task(name, size) for name, size in sizes.items() if size)


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    place, plugins = _place(pod, options), spec.get("plugins") or {}
    sizes = {task["name"]: task.get("replicas", 0) for task in spec["tasks"]}
    plugins = {name: flags or () for name, flags in plugins.items()}
    layout = ranked(sizes, plugins, place.task.value)
    is_ranked_by_plugin = "pytorch" in plugins and pytorch_tasks(plugins)[0] in sizes
    is_chosen = options.tasks or options.size or options.scope != "group"
    if not (is_chosen or is_ranked_by_plugin or tasks.is_plain(layout)):
        raise _unclear(layout)
    return {
        "tasks": None if options.size else tasks.as_option(layout),
        "subdomain": place.job.value if "svc" in plugins and not facts.own_subdomain(pod) else None,
    }


def _why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    for task in spec.get("tasks", []):
        if task["name"] == peer.job and (others := task.get("dependsOn", {}).get("name")):
            return f"the task {peer.job} is created only once {' and '.join(others)} is ready; remove its dependsOn"
    return None


CONTROLLER = Controller(
    owns,
    derive,
    lambda pod: {},
    options_from,
    may_run_alone=True,
    fits=lambda pod, names: bool(facts.own_subdomain(pod)),
    attempt=lambda pod: pod.annotation(PREFIX + "job-version"),
    why_not_created=_why_not_created,
)
