"""What Volcano and Kubeflow share: a job is a few tasks, such as master and worker, with pods <job>-<task>-<index>."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import split_ordinal
from lwsboot.core.controllers import facts, sizes
from lwsboot.core.model.group import Group, MemberList, MissingFactError, Owner, check_size, member
from lwsboot.core.model.options import TF_ROLES, Options, Task
from lwsboot.core.model.pod import Fact, Pod

_LEADS = re.compile(r"(master|chief|launcher|leader|head|coordinator)(?![a-z])")
_FOLLOWS = re.compile(r"worker|train|node|follower|slave|replica")
_MEANING = "each task with its replicas, in the order of the ranks"
_FIX_TASKS = set_option("tasks", "master=1,worker=3", _MEANING)


class TaskPosition(NamedTuple):
    """The place of a pod in its job."""

    job: Fact
    task: Fact
    number: Fact  # This is its index in the task.


class TaskLayout(NamedTuple):
    """The tasks of a job in rank order, and where that list came from."""

    tasks: tuple[Task, ...]
    source: str


def guess_controller(pod: Pod, options: Options) -> str:
    """Returns the controller of a pod that only --tasks marks as a job's, such as an init container without labels."""
    task_names = {task.name for task in options.tasks}
    if task_names == {"launcher", "worker"} and not pod.host.endswith("-launcher-0"):
        return "mpijob"
    if facts.own_subdomain(pod):
        return "volcano"
    if task_names <= {"master", "worker"}:
        return "pytorchjob"
    return "tfjob"


def in_rank_order(tasks: Iterable[Task]) -> tuple[Task, ...]:
    """Sorts the tasks by their names, since a pod can't see the order of the spec: leaders, workers, then the rest."""
    return tuple(sorted(tasks, key=lambda task: (not _LEADS.search(task.name), "worker" not in task.name, task.name)))


def has_clear_roles(tasks: Sequence[Task]) -> bool:
    """Returns whether the names leave no doubt who leads, and that no task is a side one, such as a dashboard."""
    names = [task.name for task in in_rank_order(tasks)]
    if len(names) <= 1:
        return True
    followers = names
    if _LEADS.search(names[0]):
        followers = names[1:]
    if len(followers) == 1 and _FOLLOWS.search(followers[0]):
        return not _LEADS.search(followers[0])
    return all("worker" in name or name in TF_ROLES for name in followers)


def as_option(tasks: Iterable[Task]) -> str:
    """Returns the tasks that have pods, as the value of --tasks."""
    return ",".join(f"{task.name}={task.size}" for task in tasks if task.size)


def own_name(pod: Pod) -> Fact | None:
    """Returns the pod's hostname, or under hostNetwork its name from the Downward API."""
    if host := facts.own_host(pod):
        return host
    if pod.name:
        return Fact(pod.name, "the pod's name")
    return None


def position_in(name: Fact | None, task_names: Iterable[str]) -> TaskPosition | None:
    """Splits a name <job>-<task>-<index>. Returns None unless its task is one of `task_names`."""
    if not name or not (parts := split_ordinal(name.value)):
        return None
    stem, index = parts
    for task in task_names:
        if stem.endswith(f"-{task}"):
            job = stem.removesuffix(f"-{task}")
            return TaskPosition(Fact(job, name.source), Fact(task, name.source), Fact(str(index), name.source))
    return None


def choose(
    options: Options,
    position: TaskPosition,
    observed: TaskLayout | None,
    owner: Owner | None,
    example: str = "master=1,worker=3",
) -> TaskLayout:
    """Returns the tasks that form the group: as the user lists them, or else as the controller shows them."""
    own_task = position.task.value
    if options.tasks:
        layout = _listed_layout(options, own_task, observed)
    elif observed:
        layout = observed
    elif options.scope == "task" and options.size:
        layout = TaskLayout((Task(own_task, options.size),), options.source("size"))
    else:
        fix = set_option("tasks", example, _MEANING)
        raise MissingFactError("the group is unknown: this container can't see its job's replicas", fix, owner)
    if options.scope == "task":
        return layout._replace(tasks=tuple(task for task in layout.tasks if task.name == own_task))
    return layout


def _listed_layout(options: Options, own_task: str, observed: TaskLayout | None) -> TaskLayout:
    """Returns the tasks in --tasks. Raises Error if they contradict what the controller shows."""
    source = options.source("tasks")
    if all(task.name != own_task for task in options.tasks):
        fix = _FIX_TASKS + "\nFor a task that is not part of the group, leave it out and set LWSBOOT_SCOPE to task."
        raise facts.error_about(source, f"does not list this pod's task, {own_task}", fix)
    if not observed:
        return TaskLayout(options.tasks, source)
    observed_by_name = {task.name: task for task in observed.tasks}
    for task in options.tasks:
        observed_task = observed_by_name.get(task.name, Task(task.name, 0))
        observed_size = Fact(str(observed_task.size), observed.source)
        facts.agree(f"the size of {task.name}", Fact(str(task.size), source), observed_size, fix=_FIX_TASKS)
    # The observed tasks also have the hostnames and subdomains that the controller gives.
    return TaskLayout(tuple(observed_by_name[task.name] for task in options.tasks), source)


def sized_as_one_task(options: Options, position: TaskPosition, observed: TaskLayout | None) -> Options:
    """Returns the options with the scope `task` if the size counts this pod's task, and maybe not the others."""
    if options.tasks or options.scope != "group":
        return options
    if observed:
        counts_own_task = any(task.name == position.task.value and task.size == options.size for task in observed.tasks)
        is_one_task = counts_own_task and len(observed.tasks) > 1
    else:
        options = sizes.grown(options, facts.number(position.number))
        is_one_task = bool(options.size)
    if is_one_task:
        return options._replace(scope="task")
    return options


def group_of(
    controller: str, options: Options, position: TaskPosition, layout: TaskLayout, zone: facts.Zone, owner: Owner | None
) -> Group:
    """Returns the group of all pods of these tasks. Raises Error if this pod or --size doesn't fit them."""
    size = check_size(sum(task.size for task in layout.tasks), layout.source)
    rank = _rank(position, layout)
    if options.size not in (None, size):
        problem = f"is {options.size}, but by {layout.source} the group has {size} pods"
        raise facts.error_about(options.source("size"), problem, "Remove the option. Or:\n" + set_option("size", size))
    member_list = _members(facts.dns_name(position.job), layout.tasks, zone.suffix)
    return Group(
        controller,
        options.scope,
        member_list,
        rank,
        facts.whole_group(size, rank, member_list.members[0]),
        owner=owner,
        sources={"rank": f"task and index in {position.number.source}", "size": layout.source, "names": zone.source},
        notes=zone.notes,
    )


def _rank(position: TaskPosition, layout: TaskLayout) -> int:
    index = facts.number(position.number)
    pods_before = 0
    task_size = 0
    for task in layout.tasks:
        if task.name == position.task.value:
            task_size = task.size
            break
        pods_before += task.size
    if index >= task_size:
        cause = f"this pod is {position.task.value} {index}, but by {layout.source} that task has {task_size} pods"
        raise Error(cause, _FIX_TASKS)
    return pods_before + index


@lru_cache(maxsize=4)
def _members(job: str, tasks: tuple[Task, ...], suffix: str) -> MemberList:
    members = []
    for task in tasks:
        task_suffix = suffix
        if task.subdomain and suffix:
            task_suffix = f"{task.subdomain}.{suffix.partition('.')[2]}"
        for index in range(task.size):
            host = task.hostname or f"{job}-{task.name}-{index}"
            members.append(member(host, task_suffix, task.name))
    return MemberList(members)
