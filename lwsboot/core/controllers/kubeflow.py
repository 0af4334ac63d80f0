"""What the pods of Kubeflow's Training Operator and MPI Operator share."""

from collections.abc import Callable, Iterable

from lwsboot.core.controllers import facts, tasks
from lwsboot.core.controllers.contract import Controller, FromApi
from lwsboot.core.controllers.tasks import TaskPosition
from lwsboot.core.model.group import Group
from lwsboot.core.model.options import Options, Task
from lwsboot.core.model.pod import Pod

PREFIX = "training.kubeflow.org/"
API_VERSION = "kubeflow.org/v1"
JOB_NAME, OPERATOR = PREFIX + "job-name", PREFIX + "operator-name"


def operator_of(pod: Pod) -> str:
    label = pod.label(OPERATOR)
    return label.value if label else ""


def may_be_unlabelled(pod: Pod) -> bool:
    """Whether its variables may stand in for the operator's label. Its pods have no subdomain."""
    return not operator_of(pod) and not facts.own_subdomain(pod) and (pod.labels is None or JOB_NAME in pod.labels)


def place_of(pod: Pod, roles: Iterable[str]) -> TaskPosition | None:
    job, role, index = (pod.label(PREFIX + key) for key in ("job-name", "replica-type", "replica-index"))
    if job and role and index:
        return TaskPosition(job, role._replace(value=role.value.lower()), index)
    return tasks.place_in(tasks.own_name(pod), roles)


def controller(
    owns: Callable[[Pod], bool],
    derive: Callable[[Pod, Options], Group],
    fits: Callable[[Pod, set[str]], bool],
    replicas_field: str,
) -> Controller:
    def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
        found = (Task(role.lower(), each.get("replicas", 1)) for role, each in spec[replicas_field].items())
        return {"tasks": tasks.as_option(tasks.in_rank_order(found))}

    return Controller(owns, derive, lambda pod: {}, options_from, may_run_alone=True, fits=fits)
