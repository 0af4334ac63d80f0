"""PyTorchJob. Each pod has a Service of its own. WORLD_SIZE counts processes, and RANK and PET_* count pods."""

from lwsboot.core.base.errors import Error, mount_podinfo
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.controllers import facts, kubeflow, tasks
from lwsboot.core.controllers.contract import Controller
from lwsboot.core.controllers.tasks import TaskLayout, TaskPosition
from lwsboot.core.model.group import Group, OperatorSetup
from lwsboot.core.model.options import Options, Task
from lwsboot.core.model.pod import Fact, Pod

OPERATOR = "pytorchjob-controller"
REPLICAS_FIELD = "pytorchReplicaSpecs"


def owns(pod: Pod) -> bool:
    """Returns whether the pod has the operator's label, or else its variables and a place in a job."""
    if kubeflow.operator_of(pod) == OPERATOR:
        return True
    has_variables = pod.variable("PYTHONUNBUFFERED") and (pod.variable("PET_NNODES") or _position_by_variables(pod))
    return bool(has_variables and kubeflow.may_be_unlabelled(pod) and _position(pod))


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of the master and the workers, or under `--scope task` that of the pod's own role."""
    facts.check_scope(options, "a PyTorchJob", "group", "task")
    position = _position(pod)
    if not position:
        raise Error("nothing in this pod gives its rank in its PyTorchJob", mount_podinfo(options.podinfo))
    owner = facts.owner_of(pod, "pytorchjobs", kubeflow.API_VERSION, position.job)
    observed, is_elastic = _layout_by_variables(pod, position, options)
    layout = tasks.choose(options, position, observed, owner)
    group = tasks.group_of("pytorchjob", options, position, layout, facts.namespace_zone(pod, options), owner)
    if is_elastic:
        setup = OperatorSetup(("torchrun",), is_elastic=True)
    elif group.leader.job != "master":
        setup = OperatorSetup(gives_no_ranks=True, pods_may_be_independent=True)
    elif observed:
        setup = OperatorSetup(("torch",))
    else:
        setup = OperatorSetup()
    return group._replace(operator=setup)


def _operator_variable(pod: Pod, name: str, old_name: str) -> Fact | None:
    """Operators before 1.7 set only the old names, to which torchrun gives other values in its processes."""
    if pod.variable("PET_NNODES") or pod.variable("LOCAL_RANK"):
        return pod.variable(name)
    return pod.variable(old_name)


def _position(pod: Pod) -> TaskPosition | None:
    position = kubeflow.position_of(pod, ("master", "worker"))
    if not position and pod.hosts.host_network:  # The hostname is the node's.
        return _position_by_variables(pod)
    return position


def _position_by_variables(pod: Pod) -> TaskPosition | None:
    """Returns the pod's place by its rank and the master's address."""
    master = tasks.position_in(_operator_variable(pod, "PET_MASTER_ADDR", "MASTER_ADDR"), ["master"])
    rank_fact = _operator_variable(pod, "PET_NODE_RANK", "RANK")
    if not master or not rank_fact:
        return None
    rank = whole_number(rank_fact.value)
    if rank is None:
        return None
    source = rank_fact.source
    if rank == 0:
        return TaskPosition(master.job, Fact("master", source), Fact("0", source))
    return TaskPosition(master.job, Fact("worker", source), Fact(str(rank - 1), source))


def _has_master(pod: Pod, position: TaskPosition) -> bool:
    if position.task.value == "master" or _position_by_variables(pod):
        return True
    # Under `local`, the master's address doesn't show its name. But only with a master does the operator give a rank.
    return bool(pod.port_offsets and pod.variable("PET_NODE_RANK"))


def _layout_by_variables(pod: Pod, position: TaskPosition, options: Options) -> tuple[TaskLayout | None, bool]:
    """Returns the tasks that the operator's variables show, and whether the job is elastic."""
    nodes = _operator_variable(pod, "PET_NNODES", "WORLD_SIZE")
    if not nodes:
        return None, False
    masters = int(_has_master(pod, position))
    rank = 0
    if position.task.value != "master":
        rank = masters + facts.number(position.number)
    if by_variables := _position_by_variables(pod):
        facts.agree("the job's name", position.job, by_variables.job)
        stated_rank = _operator_variable(pod, "PET_NODE_RANK", "RANK")
        facts.agree("the rank", stated_rank, Fact(str(rank), position.number.source))

    size = facts.number(nodes._replace(value=nodes.value.partition(":")[0]))
    is_elastic = ":" in nodes.value
    if is_elastic:  # Unless an option gives the size, the pod counts the group up to itself.
        size = sum(task.size for task in options.tasks) or options.size or max(size, rank + 1)
    roles = (Task("master", masters), Task("worker", size - masters))
    return TaskLayout(tuple(role for role in roles if role.size > 0), nodes.source), is_elastic


CONTROLLER = Controller(derive, owns, may_run_alone=True, options_from=kubeflow.tasks_reader(REPLICAS_FIELD))
