"""What the pods of Kubeflow's Training Operator and MPI Operator share."""

from collections.abc import Callable, Iterable

from lwsboot.core.controllers import facts, tasks
from lwsboot.core.controllers.contract import FromApi
from lwsboot.core.controllers.tasks import TaskPosition
from lwsboot.core.model.options import Options, Task
from lwsboot.core.model.pod import Pod

PREFIX = "training.kubeflow.org/"
API_VERSION = "kubeflow.org/v1"
JOB_NAME = PREFIX + "job-name"
OPERATOR = PREFIX + "operator-name"


def operator_of(pod: Pod) -> str:
    """Returns the operator that the pod's label names. It is empty without that label."""
    if label := pod.label(OPERATOR):
        return label.value
    return ""


def may_be_unlabelled(pod: Pod) -> bool:
    """Returns whether the pod's variables may stand in for the operator's label. Its pods have no subdomain."""
    if operator_of(pod) or facts.own_subdomain(pod):
        return False
    return pod.labels is None or JOB_NAME in pod.labels


def position_of(pod: Pod, roles: Iterable[str]) -> TaskPosition | None:
    """Returns the pod's place in its job, from its labels or else from its name."""
    job = pod.label(JOB_NAME)
    role = pod.label(PREFIX + "replica-type")
    index = pod.label(PREFIX + "replica-index")
    if job and role and index:
        return TaskPosition(job, role._replace(value=role.value.lower()), index)
    return tasks.position_in(tasks.own_name(pod), roles)


def tasks_reader(replicas_field: str) -> Callable[[FromApi, Pod, Options], dict[str, object]]:
    """Returns an `options_from` that reads --tasks from this field of the job's spec."""

    def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
        replica_specs = spec[replicas_field]
        listed = [Task(role.lower(), replica_spec.get("replicas", 1)) for role, replica_spec in replica_specs.items()]
        return {"tasks": tasks.as_option(tasks.in_rank_order(listed))}

    return options_from
