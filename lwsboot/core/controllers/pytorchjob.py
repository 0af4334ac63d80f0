"""PyTorchJob. Each pod has a Service of its own. WORLD_SIZE counts processes, and RANK and PET_* count pods."""

from lwsboot.core.base.errors import Error, mount_podinfo
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.controllers import facts, kubeflow, tasks
from lwsboot.core.controllers.tasks import TaskLayout, TaskPosition
from lwsboot.core.model.group import Group, OperatorSetup
from lwsboot.core.model.options import Options, Task
from lwsboot.core.model.pod import Fact, Pod

OPERATOR = "pytorchjob-controller"
REPLICAS_FIELD = "pytorchReplicaSpecs"
_ROLES = ("master", "worker")


def _given(pod: Pod, name: str, old_name: str) -> Fact | None:
    """Operators before 1.7 set only the old names, to which torchrun gives other values in its processes."""
    is_old = not pod.variable("PET_NNODES") and not pod.variable("LOCAL_RANK")
    return pod.variable(old_name if is_old else name)


def _by_master(pod: Pod) -> TaskPosition | None:
    """Under hostNetwork the hostname is the node's."""
    master = tasks.place_in(_given(pod, "PET_MASTER_ADDR", "MASTER_ADDR"), ["master"])
    rank = _given(pod, "PET_NODE_RANK", "RANK")
    number = whole_number(rank.value) if rank else None
    if not master or not rank or number is None:
        return None
    return TaskPosition(master.job, Fact(_ROLES[number > 0], rank.source), Fact(str(max(number - 1, 0)), rank.source))


def _place(pod: Pod) -> TaskPosition | None:
    return kubeflow.place_of(pod, _ROLES) or (_by_master(pod) if pod.hosts.host_network else None)


def owns(pod: Pod) -> bool:
    if kubeflow.operator_of(pod) == OPERATOR:
        return True
    is_wired = pod.variable("PYTHONUNBUFFERED") and (pod.variable("PET_NNODES") or _by_master(pod))
    return bool(is_wired and kubeflow.may_be_unlabelled(pod) and _place(pod))


def _has_master(pod: Pod, place: TaskPosition) -> bool:
    """The operator gives a rank only then. Under `local`, the master's address no longer shows its name."""
    is_ranked_here = pod.port_offsets and pod.variable("PET_NODE_RANK")
    return bool(place.task.value == "master" or _by_master(pod) or is_ranked_here)


def _seen(pod: Pod, place: TaskPosition, options: Options) -> tuple[TaskLayout | None, bool]:
    """Also whether the job is elastic. Such a pod counts the group up to itself."""
    if not (nodes := _given(pod, "PET_NNODES", "WORLD_SIZE")):
        return None, False
    masters = int(_has_master(pod, place))
    rank = 0 if place.task.value == "master" else masters + facts.number(place.number)
    if by_master := _by_master(pod):
        facts.agree("the job's name", place.job, by_master.job)
        facts.agree("the rank", _given(pod, "PET_NODE_RANK", "RANK"), Fact(str(rank), place.number.source))
    fewest, colon, _ = nodes.value.partition(":")
    size = facts.number(nodes._replace(value=fewest))
    if colon:
        size = sum(task.size for task in options.tasks) or options.size or max(size, rank + 1)
    found = (Task("master", masters), Task("worker", size - masters))
    return TaskLayout(tuple(task for task in found if task.size > 0), nodes.source), bool(colon)


def derive(pod: Pod, options: Options) -> Group:
    facts.check_scope(options, "a PyTorchJob", "group", "task")
    if not (place := _place(pod)):
        raise Error("nothing in this pod gives its place in its PyTorchJob", mount_podinfo(options.podinfo))
    owner = facts.owner_of(pod, "pytorchjobs", kubeflow.API_VERSION, place.job)
    seen, is_elastic = _seen(pod, place, options)
    layout = tasks.choose(options, place, seen, owner)
    group = tasks.group_of("pytorchjob", options, place, layout, facts.namespace_zone(pod, options), owner)
    if is_elastic:
        return group._replace(operator=OperatorSetup(("torchrun",), is_elastic=True))
    if group.leader.job != "master":
        return group._replace(operator=OperatorSetup(gives_no_ranks=True, pods_may_be_independent=True))
    return group._replace(operator=OperatorSetup(("torch",) if seen else ()))


def _fits(pod: Pod, task_names: set[str]) -> bool:
    return not facts.own_subdomain(pod) and task_names <= set(_ROLES)


CONTROLLER = kubeflow.controller(owns, derive, _fits, REPLICAS_FIELD)
