"""Cheap tests for each controller's pods. After a `may_be_` test, the controller's `owns` takes a closer look."""

from lwsboot.core.base.parsing import split_ordinal
from lwsboot.core.controllers.facts import own_subdomain
from lwsboot.core.model.pod import Pod

LWS_PREFIX = "leaderworkerset.sigs.k8s.io/"
LWS_OLD_SUBGROUP_SIZE = "leaderworkerset.gke.io/subgroup-size"  # LWS 0.3 to 0.5 set it, and had no policies.
JOBSET_PREFIX = "jobset.sigs.k8s.io/"
STATEFULSET_POD_NAME = "statefulset.kubernetes.io/pod-name"


def _has_variable(pod: Pod, *names: str) -> bool:
    return any(pod.variable(name) for name in names)


def _has_operator(pod: Pod, name: str) -> bool:
    return (pod.labels or {}).get("training.kubeflow.org/operator-name") == name


def is_leaderworkerset(pod: Pod) -> bool:
    """Goes by the labels. Where those are visible and don't say LWS, the variables are the user's own."""
    if pod.labels:
        return bool(pod.label(LWS_PREFIX + "name") or pod.label(LWS_PREFIX + "worker-index"))
    return _has_variable(pod, "LWS_LEADER_ADDRESS", "LWS_GROUP_SIZE", "LWS_WORKER_INDEX")


def may_be_trainjob(pod: Pod) -> bool:
    """Looks for a Job's pod with the variables of a runtime's policy, or with the hostfile of its MPI policy."""
    return is_job(pod) and (_has_variable(pod, "PET_NNODES", "JAX_NUM_PROCESSES") or "-node-0-" in pod.hostfile)


def is_jobset(pod: Pod) -> bool:
    """Goes by the JobSet's name, which is both a label and an annotation."""
    return bool(pod.metadata(JOBSET_PREFIX + "jobset-name"))


def is_mpijob(pod: Pod) -> bool:
    """Goes by the operator's label, or by its variable where the labels aren't visible."""
    return _has_operator(pod, "mpi-operator") or (pod.labels is None and "K_MPI_JOB_ROLE" in pod.env)


def may_be_volcano(pod: Pod) -> bool:
    """Looks for Volcano's metadata, or for its plugins' variables where the labels aren't visible."""
    has_variables = pod.labels is None and any(name.startswith(("VC_", "VK_")) for name in pod.env)
    return has_variables or bool(pod.metadata("volcano.sh/task-spec"))


def may_be_pytorchjob(pod: Pod) -> bool:
    """Looks for the operator's label, or for its variables in a pod without a subdomain."""
    has_variables = _has_variable(pod, "PET_NNODES", "PET_MASTER_ADDR", "MASTER_ADDR")
    return _has_operator(pod, "pytorchjob-controller") or (has_variables and not own_subdomain(pod))


def may_be_tfjob(pod: Pod) -> bool:
    """Looks for the operator's label, or for TF_CONFIG in a pod without a subdomain."""
    return _has_operator(pod, "tfjob-controller") or ("TF_CONFIG" in pod.env and not own_subdomain(pod))


def is_job(pod: Pod) -> bool:
    """Goes by the completion index, or by the Job's name."""
    if pod.label(STATEFULSET_POD_NAME):  # Its user may set the variable, for code that expects a Job.
        return False
    has_index = pod.variable("JOB_COMPLETION_INDEX") or pod.metadata("batch.kubernetes.io/job-completion-index")
    has_old_labels = pod.label("job-name") and pod.label("controller-uid")  # They predate Kubernetes 1.27.
    return bool(has_index or pod.label("batch.kubernetes.io/job-name") or has_old_labels)


def is_statefulset(pod: Pod) -> bool:
    """Goes by the label, or else by a numbered hostname in a subdomain, unless the pod is a Deployment's."""
    if pod.label(STATEFULSET_POD_NAME):
        return True
    return not pod.label("pod-template-hash") and bool(own_subdomain(pod) and split_ordinal(pod.host))
