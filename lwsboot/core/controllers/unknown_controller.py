"""Signs that a pod belongs to a group whose controller lwsboot doesn't know."""

import re

from lwsboot.core.base.errors import set_option
from lwsboot.core.base.parsing import split_ordinal, whole_number
from lwsboot.core.model.pod import Fact, Pod

KUEUE_SIZE = "kueue.x-k8s.io/pod-group-total-count"
OPTIONS = "--rank-from, --size-from, --leader-from and --peer-pattern"
SAY_WHO = f"Say who the pod is, with {OPTIONS}. " + set_option("rank-from", "$(MY_INDEX)")
_SIZES = (
    *("RBG_LWP_GROUP_SIZE", "GROVE_PCSG_TEMPLATE_NUM_PODS", "PET_NNODES", "NNODES"),
    *("JAX_NUM_PROCESSES", "PADDLE_NNODES", "DMLC_NUM_WORKER"),
)
_RANKS = ("RBG_LWP_WORKER_INDEX", "PET_NODE_RANK", "NODE_RANK", "GROUP_RANK")
_VARIABLES = ("GROVE_PCLQ_NAME", "PET_RDZV_ENDPOINT", "OMPI_MCA_plm_rsh_agent")
_OF_AN_OPERATOR = r".+-((master|chief|worker|ps)-[0-9]{1,4}|launcher)"  # An init container has no other sign.
_LABELS = ("training.kubeflow.org/job-name", "grove.io/podclique", "ray.io/cluster")


def _above(fact: Fact | None, least: int) -> Fact | None:
    """Of a range, the upper end counts."""
    return fact if fact and (whole_number(fact.value.rpartition(":")[2]) or 0) > least else None


def of_a_group(pod: Pod) -> Fact | None:
    return proof_of_peers(pod) or hint_of_peers(pod)


def proof_of_peers(pod: Pod) -> Fact | None:
    """Returns a count above one, or a rank above zero."""
    is_a_process = pod.variable("LOCAL_RANK")  # Then these two may count the processes of this pod alone.
    lists = (pod.variable("TPU_WORKER_HOSTNAMES"), pod.variable("TF_CONFIG"))
    found = (
        *(_above(pod.variable(name), 1) for name in (*_SIZES, *(() if is_a_process else ["WORLD_SIZE"]))),
        *(_above(pod.variable(name), 0) for name in (*_RANKS, *(() if is_a_process else ["RANK"]))),
        _above(pod.annotation(KUEUE_SIZE), 1),
        _above(pod.label("rbg.workloads.x-k8s.io/component-index"), 0),
        *(fact for fact in lists if fact and _lists_several(fact)),
    )
    return next(filter(None, found), None)


def hint_of_peers(pod: Pod) -> Fact | None:
    """Returns a sign of a controller that makes groups. This one may have a single pod."""
    found = (
        _above(pod.variable("NUM_PROCESSES"), 1),  # They may all be in this pod.
        *map(pod.variable, _VARIABLES),
        *map(pod.label, _LABELS),
        Fact(pod.host, "the hostname") if pod.labels is None and re.fullmatch(_OF_AN_OPERATOR, pod.host) else None,
    )
    return next(filter(None, found), None)


def index_above_zero(pod: Pod) -> bool:
    """For a pod of Volcano or Kubeflow, whose name ends in its index in its task."""
    numbered = split_ordinal(pod.name or ("" if pod.hosts.host_network else pod.host))
    return bool(numbered and numbered[1])


def _lists_several(fact: Fact) -> bool:
    if fact.source == "TF_CONFIG":
        return len(re.findall(r':[0-9]+"', fact.value)) > 1  # Each address ends in a port.
    return "," in fact.value
