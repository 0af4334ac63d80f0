"""TFJob. Each pod has a Service of its own, and TF_CONFIG lists them all."""

import json

from lwsboot.core.base.errors import Error, mount_podinfo
from lwsboot.core.controllers import facts, kubeflow, tasks
from lwsboot.core.controllers.contract import Controller
from lwsboot.core.controllers.tasks import TaskLayout, TaskPosition
from lwsboot.core.model.group import Group, OperatorSetup
from lwsboot.core.model.options import TF_ROLES, Options, Task
from lwsboot.core.model.pod import Fact, Pod

OPERATOR = "tfjob-controller"
REPLICAS_FIELD = "tfReplicaSpecs"


def owns(pod: Pod) -> bool:
    """Returns whether the pod has the operator's label, or else a TF_CONFIG that names it as the operator would."""
    if kubeflow.operator_of(pod) == OPERATOR:
        return True
    if not kubeflow.may_be_unlabelled(pod):
        return False
    _, position = _read_tf_config(pod)
    if not position:
        return False
    return pod.hosts.host_network or pod.host == "-".join(fact.value for fact in position)


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of all roles, or under `--scope task` that of the pod's own role."""
    facts.check_scope(options, "a TFJob", "group", "task")
    observed, by_config = _read_tf_config(pod)
    position = kubeflow.position_of(pod, (*TF_ROLES, "master")) or by_config
    if not position:
        raise Error("nothing in this pod gives its rank in its TFJob", mount_podinfo(options.podinfo))
    if by_config:
        facts.agree("the job's name", position.job, by_config.job)
        facts.agree("the role", position.task, by_config.task)
        facts.agree("the index", position.number, by_config.number)
    owner = facts.owner_of(pod, "tfjobs", kubeflow.API_VERSION, position.job)
    layout = tasks.choose(options, position, observed, owner)
    group = tasks.group_of("tfjob", options, position, layout, facts.namespace_zone(pod, options), owner)

    has_chief = group.leader.job in ("chief", "master")  # The job ends with its chief, so no pod comes later.
    setup = OperatorSetup(pods_may_be_independent=not has_chief or "none" in options.framework)
    if pod.variable("TF_CONFIG"):
        setup = setup._replace(frameworks=("tensorflow",))
    return group._replace(operator=setup)


def _read_tf_config(pod: Pod) -> tuple[TaskLayout | None, TaskPosition | None]:
    """Returns the tasks and this pod's place, as far as TF_CONFIG shows them."""
    try:
        config = json.loads(pod.env.get("TF_CONFIG", ""))
        cluster = config["cluster"]
        role = config["task"]["type"]
        index = config["task"]["index"]
        # With `enableDynamicWorker` the workers are a mapping that holds only this pod, and the size is unknown.
        lists_all_pods = all(isinstance(addresses, list) for addresses in cluster.values())
        if not isinstance(cluster[role], list):
            index = str(index)
        own_name = cluster[role][index].split(":")[0]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None, None
    layout = None
    if lists_all_pods:
        roles = [Task(name, len(addresses)) for name, addresses in cluster.items() if addresses]
        layout = TaskLayout(tasks.in_rank_order(roles), "TF_CONFIG")
    labels = own_name.split(".")
    if labels[2:3] != ["svc"]:  # The operator writes <pod>.<namespace>.svc.
        return layout, None
    return layout, tasks.position_in(Fact(labels[0], "TF_CONFIG"), [role])


CONTROLLER = Controller(derive, owns, may_run_alone=True, options_from=kubeflow.tasks_reader(REPLICAS_FIELD))
