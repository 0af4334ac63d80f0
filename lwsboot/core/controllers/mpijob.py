"""MPIJob v2beta1. The launcher leads, and only it has a list of the workers: the operator's hostfile."""

from lwsboot.core.base.errors import Error, mount_podinfo
from lwsboot.core.controllers import facts, kubeflow, tasks
from lwsboot.core.controllers.contract import FromApi, PodQuery
from lwsboot.core.controllers.tasks import TaskLayout, TaskPosition
from lwsboot.core.model.group import Group, Member, OperatorSetup
from lwsboot.core.model.options import Options, Task
from lwsboot.core.model.pod import HOSTFILE, Fact, Pod

OPERATOR, API_VERSION = "mpi-operator", "kubeflow.org/v2beta1"
REPLICAS_FIELD = "mpiReplicaSpecs"
ROLE_VARIABLE, ROLE = "K_MPI_JOB_ROLE", kubeflow.PREFIX + "job-role"
_NAME_FILE = "\n      - {path: name, fieldRef: {fieldPath: metadata.name}}"


def owns(pod: Pod) -> bool:
    return kubeflow.operator_of(pod) == OPERATOR or (pod.labels is None and ROLE_VARIABLE in pod.env)


def _place(pod: Pod, options: Options) -> TaskPosition:
    """A worker's index comes from its name: the label counts from 1 where the launcher is a worker too."""
    role = facts.agree("the role", pod.label(ROLE), pod.variable(ROLE_VARIABLE))
    if not role and pod.host.endswith("-launcher"):
        role = Fact("launcher", "the hostname")
    if role and role.value == "launcher":
        listed = (tasks.place_in(Fact(host, HOSTFILE), ["worker"]) for host in pod.listed_hosts[-1:])
        job = pod.label(kubeflow.JOB_NAME) or facts.own_subdomain(pod) or next((at.job for at in listed if at), None)
        return TaskPosition(facts.require(job, "its MPIJob's name", options), role, Fact("0", role.source))
    if not (place := tasks.place_in(tasks.own_name(pod), ["worker"])):
        cause = "this worker of an MPIJob can't see its own name, as happens under hostNetwork"
        raise Error(cause, mount_podinfo(options.podinfo) + _NAME_FILE)
    facts.agree("the job's name", pod.label(kubeflow.JOB_NAME), place.job)
    return place


def derive(pod: Pod, options: Options) -> Group:
    facts.check_scope(options, "an MPIJob", "group", "task")
    place = _place(pod, options)
    job, is_launcher = place.job.value, place.task.value == "launcher"
    owner = facts.owner_of(pod, "mpijobs", API_VERSION, place.job)
    workers = sum(host.startswith(f"{job}-worker-") for host in pod.listed_hosts)
    seen = TaskLayout((Task("launcher", 1), Task("worker", workers)), HOSTFILE) if is_launcher and workers else None
    options = tasks.sized_as_one_task(options, place, seen)
    layout = tasks.choose(options, place, seen, owner, "launcher=1,worker=3")
    named = (task._replace(hostname=f"{job}-launcher") if task.name == "launcher" else task for task in layout.tasks)
    zone = facts.find_zone(pod, options, owner, alone=False, stated=place.job)
    group = tasks.group_of("mpijob", options, place, layout._replace(tasks=tuple(named)), zone, owner)
    return group if options.scope == "task" else group._replace(operator=OperatorSetup(("mpi",), hostfile=HOSTFILE))


def _find_peer(pod: Pod, group: Group, peer: Member) -> PodQuery:
    """The launcher is a Job's pod, whose name ends in random characters."""
    if peer.job != "launcher":
        return PodQuery(peer.host)
    return PodQuery(selector=f"{kubeflow.JOB_NAME}={peer.service},{ROLE}=launcher")


def _why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    if peer.job == "launcher" and spec.get("launcherCreationPolicy") == "WaitForWorkersReady":
        return "the launcher is created only once the workers are ready; remove launcherCreationPolicy"
    return None


def _fits(pod: Pod, task_names: set[str]) -> bool:
    return task_names == {"launcher", "worker"} and not pod.host.endswith("-launcher-0")


CONTROLLER = kubeflow.controller(owns, derive, _fits, REPLICAS_FIELD)._replace(
    find_peer=_find_peer, why_not_created=_why_not_created
)
