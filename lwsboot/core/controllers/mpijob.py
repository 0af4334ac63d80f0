"""MPIJob v2beta1. The launcher leads, and only it has a list of the workers: the operator's hostfile."""

from lwsboot.core.base.errors import Error, mount_podinfo
from lwsboot.core.controllers import facts, kubeflow, tasks
from lwsboot.core.controllers.contract import Controller, FromApi, PodQuery
from lwsboot.core.controllers.tasks import TaskLayout, TaskPosition
from lwsboot.core.model.group import Group, Member, OperatorSetup
from lwsboot.core.model.options import Options, Task
from lwsboot.core.model.pod import HOSTFILE, Fact, Pod

OPERATOR = "mpi-operator"
API_VERSION = "kubeflow.org/v2beta1"
REPLICAS_FIELD = "mpiReplicaSpecs"
ROLE_VARIABLE = "K_MPI_JOB_ROLE"
ROLE = kubeflow.PREFIX + "job-role"
_NAME_FILE = "\n      - {path: name, fieldRef: {fieldPath: metadata.name}}"


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of the launcher and its workers, or under `--scope task` that of the pod's own role."""
    facts.check_scope(options, "an MPIJob", "group", "task")
    position = _position(pod, options)
    owner = facts.owner_of(pod, "mpijobs", API_VERSION, position.job)
    observed = _layout_in_hostfile(pod, position)
    options = tasks.sized_as_one_task(options, position, observed)
    layout = tasks.choose(options, position, observed, owner, "launcher=1,worker=3")
    layout = _with_launcher_hostname(layout, position.job.value)
    zone = facts.find_zone(pod, options, owner, alone=False, stated=position.job)
    group = tasks.group_of("mpijob", options, position, layout, zone, owner)
    if options.scope == "task":
        return group
    return group._replace(operator=OperatorSetup(("mpi",), hostfile=HOSTFILE))


def _position(pod: Pod, options: Options) -> TaskPosition:
    role = facts.agree("the role", pod.label(ROLE), pod.variable(ROLE_VARIABLE))
    if not role and pod.host.endswith("-launcher"):
        role = Fact("launcher", "the hostname")
    if role and role.value == "launcher":
        job = pod.label(kubeflow.JOB_NAME) or facts.own_subdomain(pod) or _job_in_hostfile(pod)
        return TaskPosition(facts.require(job, "its MPIJob's name", options), role, Fact("0", role.source))
    # A worker's index comes from its name, since the label counts from 1 where the launcher is a worker too.
    position = tasks.position_in(tasks.own_name(pod), ["worker"])
    if not position:
        cause = "this worker of an MPIJob can't see its own name, as happens under hostNetwork"
        raise Error(cause, mount_podinfo(options.podinfo) + _NAME_FILE)
    facts.agree("the job's name", pod.label(kubeflow.JOB_NAME), position.job)
    return position


def _job_in_hostfile(pod: Pod) -> Fact | None:
    """Returns the job's name, as the last worker's name has it."""
    hosts = pod.listed_hosts
    if hosts and (last_worker := tasks.position_in(Fact(hosts[-1], HOSTFILE), ["worker"])):
        return last_worker.job
    return None


def _layout_in_hostfile(pod: Pod, position: TaskPosition) -> TaskLayout | None:
    workers = sum(host.startswith(f"{position.job.value}-worker-") for host in pod.listed_hosts)
    if position.task.value != "launcher" or not workers:
        return None
    return TaskLayout((Task("launcher", 1), Task("worker", workers)), HOSTFILE)


def _with_launcher_hostname(layout: TaskLayout, job: str) -> TaskLayout:
    """Gives the launcher its hostname, which has no index."""
    named_tasks = []
    for task in layout.tasks:
        if task.name == "launcher":
            task = task._replace(hostname=f"{job}-launcher")
        named_tasks.append(task)
    return layout._replace(tasks=tuple(named_tasks))


def _find_peer(pod: Pod, group: Group, peer: Member) -> PodQuery:
    if peer.job != "launcher":
        return PodQuery(peer.host)
    # The launcher is a Job's pod, whose name ends in random characters.
    return PodQuery(selector=f"{kubeflow.JOB_NAME}={peer.service},{ROLE}=launcher")


def _why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    if peer.job == "launcher" and spec.get("launcherCreationPolicy") == "WaitForWorkersReady":
        return "the launcher is created only once the workers are ready; remove launcherCreationPolicy"
    return None


CONTROLLER = Controller(
    derive,
    may_run_alone=True,
    options_from=kubeflow.tasks_reader(REPLICAS_FIELD),
    find_peer=_find_peer,
    why_not_created=_why_not_created,
)
