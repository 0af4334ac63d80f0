"""What Volcano and Kubeflow share: a job is a few tasks, such as master and worker, with pods <job>-<task>-<index>."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import split_ordinal
from lwsboot.core.controllers import facts
from lwsboot.core.model.group import Group, MemberList, MissingFactError, Owner, check_size, member
from lwsboot.core.model.options import TF_ROLES, Options, Task
from lwsboot.core.model.pod import Fact, Pod

_LEADS = re.compile(r"(master|chief|launcher|leader|head|coordinator)(?![a-z])")
_FOLLOWS = re.compile(r"worker|train|node|follower|slave|replica")
_MEANING = "each task with its replicas, in the order of the ranks"
_FIX_TASKS = set_option("tasks", "master=1,worker=3", _MEANING)


class TaskPosition(NamedTuple):
    """Of this pod."""

    job: Fact
    task: Fact
    number: Fact  # Its index in the task.


class TaskLayout(NamedTuple):
    tasks: tuple[Task, ...]
    source: str


def in_rank_order(tasks: Iterable[Task]) -> tuple[Task, ...]:
    """By their names, since a pod can't see the order of the spec."""
    return tuple(sorted(tasks, key=lambda task: (not _LEADS.search(task.name), "worker" not in task.name, task.name)))


def is_plain(tasks: Sequence[Task]) -> bool:
    """Whether the names leave no doubt who leads, and that no task is a side one, such as a dashboard."""
    first, *others = in_rank_order(tasks) or [Task("", 0)]
    if _LEADS.search(first.name) and len(others) == 1 and _FOLLOWS.search(others[0].name):
        return not _LEADS.search(others[0].name)
    names = [task.name for task in (*([] if _LEADS.search(first.name) else [first]), *others)]
    return not others or all("worker" in name or name in TF_ROLES for name in names)


def as_option(tasks: Iterable[Task]) -> str:
    return ",".join(f"{task.name}={task.size}" for task in tasks if task.size)


def own_name(pod: Pod) -> Fact | None:
    return facts.own_host(pod) or (Fact(pod.name, "the pod's name") if pod.name else None)


def place_in(name: Fact | None, task_names: Iterable[str]) -> TaskPosition | None:
    stem, index = (name and split_ordinal(name.value)) or ("", 0)
    for task in task_names:
        if name and stem.endswith(f"-{task}"):
            return TaskPosition(
                *(Fact(part, name.source) for part in (stem.removesuffix(f"-{task}"), task, str(index)))
            )
    return None


def choose(
    options: Options,
    place: TaskPosition,
    seen: TaskLayout | None,
    owner: Owner | None,
    example: str = "master=1,worker=3",
) -> TaskLayout:
    """The tasks that form the group: as the user lists them, or else as the controller shows them."""
    own = place.task.value
    if options.tasks:
        layout = TaskLayout(options.tasks, options.source("tasks"))
        if all(task.name != own for task in options.tasks):
            fix = _FIX_TASKS + "\nFor a task that is no part of the group, leave it out and set LWSBOOT_SCOPE to task."
            raise Error(f"{layout.source} does not list this pod's task, {own}", fix)
        if seen:
            layout = _checked(layout, seen)
    elif seen:
        layout = seen
    elif options.scope == "task" and options.size:
        layout = TaskLayout((Task(own, options.size),), options.source("size"))
    else:
        fix = set_option("tasks", example, _MEANING)
        raise MissingFactError("the group is unknown: this container can't see its job's replicas", fix, owner)
    if options.scope == "task":
        return layout._replace(tasks=tuple(task for task in layout.tasks if task.name == own))
    return layout


def _checked(given: TaskLayout, seen: TaskLayout) -> TaskLayout:
    known = {task.name: task for task in seen.tasks}
    for task in given.tasks:
        theirs = Fact(str(known[task.name].size if task.name in known else 0), seen.source)
        facts.agree(f"the size of {task.name}", Fact(str(task.size), given.source), theirs, fix=_FIX_TASKS)
    return given._replace(tasks=tuple(known[task.name] for task in given.tasks))


def sized_as_one_task(options: Options, place: TaskPosition, seen: TaskLayout | None) -> Options:
    """A size that counts this pod's task, and maybe not the others, makes that task the group."""
    if options.tasks or options.scope != "group":
        return options
    if not seen:
        options = facts.grown(options, facts.number(place.number))
        return options._replace(scope="task") if options.size else options
    counts_own = any(task[:2] == (place.task.value, options.size) for task in seen.tasks)
    return options._replace(scope="task") if counts_own and len(seen.tasks) > 1 else options


def group_of(
    controller: str, options: Options, place: TaskPosition, layout: TaskLayout, zone: facts.Zone, owner: Owner | None
) -> Group:
    tasks, source = layout
    size, index = check_size(sum(task.size for task in tasks), source), facts.number(place.number)
    at = next((at for at, task in enumerate(tasks) if task.name == place.task.value), None)
    if at is None or index >= tasks[at].size:
        count = 0 if at is None else tasks[at].size
        raise Error(f"this pod is {place.task.value} {index}, but by {source} that task has {count} pods", _FIX_TASKS)
    if options.size not in (None, size):
        cause = f"{options.source('size')} is {options.size}, but by {source} the group has {size} pods"
        raise Error(cause, "Remove the option. Or:\n" + set_option("size", size))
    member_list = _roster(facts.dns_name(place.job), tasks, zone.suffix)
    rank = sum(task.size for task in tasks[:at]) + index
    return Group(
        controller,
        options.scope,
        member_list,
        rank,
        facts.whole_group(size, rank, member_list.members[0]),
        owner=owner,
        sources={"rank": f"task and index in {place.number.source}", "size": source, "names": zone.source},
        notes=zone.notes,
    )


@lru_cache(maxsize=4)
def _roster(job: str, tasks: tuple[Task, ...], suffix: str) -> MemberList:
    members = []
    for task in tasks:
        own_suffix = f"{task.subdomain}.{suffix.partition('.')[2]}" if task.subdomain and suffix else suffix
        hosts = (task.hostname or f"{job}-{task.name}-{index}" for index in range(task.size))
        members += [member(host, own_suffix, task.name) for host in hosts]
    return MemberList(members)
