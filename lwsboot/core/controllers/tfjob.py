"""TFJob. Each pod has a Service of its own, and TF_CONFIG lists them all."""

import json

from lwsboot.core.base.errors import Error, mount_podinfo
from lwsboot.core.controllers import facts, kubeflow, tasks
from lwsboot.core.controllers.tasks import TaskLayout, TaskPosition
from lwsboot.core.model.group import Group, OperatorSetup
from lwsboot.core.model.options import TF_ROLES, Options, Task
from lwsboot.core.model.pod import Fact, Pod

OPERATOR = "tfjob-controller"
REPLICAS_FIELD = "tfReplicaSpecs"


def _config(pod: Pod) -> tuple[TaskLayout | None, TaskPosition | None]:
    """With `enableDynamicWorker` the workers are a mapping that holds only this pod, and the size is unknown."""
    try:
        config = json.loads(pod.env.get("TF_CONFIG", ""))
        cluster, role, index = config["cluster"], config["task"]["type"], config["task"]["index"]
        is_whole = all(isinstance(hosts, list) for hosts in cluster.values())
        host, *rest = cluster[role][index if isinstance(cluster[role], list) else str(index)].split(":")[0].split(".")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None, None
    layout = TaskLayout(
        tasks.in_rank_order(Task(name, len(hosts)) for name, hosts in cluster.items() if hosts), "TF_CONFIG"
    )
    place = tasks.place_in(Fact(host, "TF_CONFIG"), [role]) if rest[1:2] == ["svc"] else None
    return layout if is_whole else None, place


def owns(pod: Pod) -> bool:
    if kubeflow.operator_of(pod) == OPERATOR:
        return True
    if "TF_CONFIG" not in pod.env or not kubeflow.may_be_unlabelled(pod) or not (place := _config(pod)[1]):
        return False
    return pod.hosts.host_network or pod.host == "-".join(fact.value for fact in place)


def derive(pod: Pod, options: Options) -> Group:
    facts.check_scope(options, "a TFJob", "group", "task")
    seen, by_config = _config(pod)
    if not (place := kubeflow.place_of(pod, (*TF_ROLES, "master")) or by_config):
        raise Error("nothing in this pod gives its place in its TFJob", mount_podinfo(options.podinfo))
    for what, ours, theirs in zip(("job's name", "role", "index"), place, by_config or (), strict=False):
        facts.agree(f"the {what}", ours, theirs)
    owner = facts.owner_of(pod, "tfjobs", kubeflow.API_VERSION, place.job)
    layout = tasks.choose(options, place, seen, owner)
    group = tasks.group_of("tfjob", options, place, layout, facts.namespace_zone(pod, options), owner)
    set_up = ("tensorflow",) if pod.variable("TF_CONFIG") else ()
    has_chief = group.leader.job in ("chief", "master")  # The job ends with it, so no pod comes later.
    may_be_independent = not has_chief or "none" in options.framework
    return group._replace(operator=OperatorSetup(set_up, pods_may_be_independent=may_be_independent))


CONTROLLER = kubeflow.controller(owns, derive, lambda pod, task_names: not facts.own_subdomain(pod), REPLICAS_FIELD)
