"""Signs that a pod belongs to a group whose controller lwsboot doesn't know."""

import re
from typing import Literal, NamedTuple

from lwsboot.core.base.errors import set_option
from lwsboot.core.base.parsing import split_ordinal, whole_number
from lwsboot.core.model.pod import Fact, Pod

KUEUE_SIZE = "kueue.x-k8s.io/pod-group-total-count"
OPTIONS = "--rank-from, --size-from, --leader-from and --peer-pattern"
SAY_WHO = f"Give the pod's rank and group with {OPTIONS}. " + set_option("rank-from", "$(MY_INDEX)")

_SIZE_VARIABLES = (
    "RBG_LWP_GROUP_SIZE",
    "GROVE_PCSG_TEMPLATE_NUM_PODS",
    "PET_NNODES",
    "NNODES",
    "JAX_NUM_PROCESSES",
    "PADDLE_NNODES",
    "DMLC_NUM_WORKER",
)
_RANK_VARIABLES = ("RBG_LWP_WORKER_INDEX", "PET_NODE_RANK", "NODE_RANK", "GROUP_RANK")
_RANK_LABEL = "rbg.workloads.x-k8s.io/component-index"
_HINT_VARIABLES = ("GROVE_PCLQ_NAME", "PET_RDZV_ENDPOINT", "OMPI_MCA_plm_rsh_agent")
_HINT_LABELS = ("training.kubeflow.org/job-name", "grove.io/podclique", "ray.io/cluster")
_HINT_HOSTNAME = r".+-((master|chief|worker|ps)-[0-9]{1,4}|launcher)"  # An init container has no other sign.


class PeerSign(NamedTuple):
    """Something in a pod that shows or suggests that it has peers."""

    kind: Literal["variable", "label", "annotation", "hostname"]
    source: str  # For a variable, this is its name.

    @property
    def variable(self) -> str:
        """The variable's name. It is empty for another kind of sign."""
        if self.kind == "variable":
            return self.source
        return ""

    @property
    def names_a_controller(self) -> bool:
        """Whether a controller has left the sign. A user may set a framework's variables in any pod."""
        return self.kind == "label" or self.variable.startswith(("RBG_", "GROVE_"))


def _is_above(fact: Fact | None, limit: int) -> bool:
    """Returns whether the fact is a number above the limit. Of a range such as 1:4, the upper end counts."""
    if not fact:
        return False
    number = whole_number(fact.value.rpartition(":")[2])
    return number is not None and number > limit


def sign_of_peers(pod: Pod) -> PeerSign | None:
    """Returns a proof of peers, or else a hint of them."""
    return proof_of_peers(pod) or hint_of_peers(pod)


def proof_of_peers(pod: Pod) -> PeerSign | None:
    """Returns a count above one, a rank above zero, or a list of several hosts."""
    if variable := _variable_with_count_or_rank(pod):
        return PeerSign("variable", variable)
    kueue_size = pod.annotation(KUEUE_SIZE)
    if kueue_size and _is_above(kueue_size, 1):
        return PeerSign("annotation", kueue_size.source)
    labelled_rank = pod.label(_RANK_LABEL)
    if labelled_rank and _is_above(labelled_rank, 0):
        return PeerSign("label", labelled_rank.source)
    if "," in pod.env.get("TPU_WORKER_HOSTNAMES", ""):
        return PeerSign("variable", "TPU_WORKER_HOSTNAMES")
    ports = re.findall(r':[0-9]+"', pod.env.get("TF_CONFIG", ""))  # Each address ends in a port.
    if len(ports) > 1:
        return PeerSign("variable", "TF_CONFIG")
    return None


def _variable_with_count_or_rank(pod: Pod) -> str | None:
    size_variables = list(_SIZE_VARIABLES)
    rank_variables = list(_RANK_VARIABLES)
    if not pod.variable("LOCAL_RANK"):  # In a launcher's process, these two may count the processes of this pod alone.
        size_variables.append("WORLD_SIZE")
        rank_variables.append("RANK")
    for name in size_variables:
        if _is_above(pod.variable(name), 1):
            return name
    for name in rank_variables:
        if _is_above(pod.variable(name), 0):
            return name
    return None


def hint_of_peers(pod: Pod) -> PeerSign | None:
    """Returns a sign of a controller that makes groups. This pod's group may have no other pod."""
    if _is_above(pod.variable("NUM_PROCESSES"), 1):  # They may all be in this pod.
        return PeerSign("variable", "NUM_PROCESSES")
    for name in _HINT_VARIABLES:
        if pod.variable(name):
            return PeerSign("variable", name)
    for key in _HINT_LABELS:
        if label := pod.label(key):
            return PeerSign("label", label.source)
    if pod.labels is None and re.fullmatch(_HINT_HOSTNAME, pod.host):
        return PeerSign("hostname", "the hostname")
    return None


def index_above_zero(pod: Pod) -> bool:
    """Returns whether a pod of Volcano or Kubeflow comes after another in its task. Its name ends in its index."""
    name = pod.name
    if not name and not pod.hosts.host_network:
        name = pod.host
    parts = split_ordinal(name)
    return parts is not None and parts[1] > 0
