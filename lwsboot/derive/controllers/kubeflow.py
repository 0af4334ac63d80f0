"""What the pods of Kubeflow's Training Operator and MPI Operator share."""

from collections.abc import Iterable

from lwsboot.derive.controllers import facts, tasks
from lwsboot.derive.controllers.contract import FromApi
from lwsboot.derive.controllers.tasks import Place
from lwsboot.model.options import Task
from lwsboot.model.pod import Pod

PREFIX = "training.kubeflow.org/"
API_VERSION = "kubeflow.org/v1"
JOB_NAME, OPERATOR = PREFIX + "job-name", PREFIX + "operator-name"


def operator_of(pod: Pod) -> str:
    label = pod.label(OPERATOR)
    return label.value if label else ""


def may_be_unlabelled(pod: Pod) -> bool:
    """Whether its variables may stand in for the operator's label. Its pods have no subdomain."""
    return not operator_of(pod) and not facts.own_subdomain(pod) and (pod.labels is None or JOB_NAME in pod.labels)


def place_of(pod: Pod, roles: Iterable[str]) -> Place | None:
    job, role, index = (pod.label(PREFIX + key) for key in ("job-name", "replica-type", "replica-index"))
    if job and role and index:
        return Place(job, role._replace(value=role.value.lower()), index)
    return tasks.place_in(tasks.own_name(pod), roles)


def tasks_in(replica_specs: FromApi) -> dict[str, object]:
    found = (Task(role.lower(), spec.get("replicas", 1)) for role, spec in replica_specs.items())
    return {"tasks": tasks.as_option(tasks.in_rank_order(found))}
