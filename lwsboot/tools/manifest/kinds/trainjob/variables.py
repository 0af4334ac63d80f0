"""The variables that Trainer gives the trainer's container, for each framework of the mlPolicy."""

from collections.abc import Mapping
from math import ceil

from lwsboot.core.controllers.job import INDEX
from lwsboot.core.controllers.trainjob import LAUNCHER, PORT
from lwsboot.core.model.pod import HOSTFILE
from lwsboot.tools.manifest.admission import pod
from lwsboot.tools.manifest.containers import gpus
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.trainjob.settings import TrainerSettings
from lwsboot.tools.manifest.tree import Node

_FROM_POD_INDEX = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX}']"}}
_SSH_RETRY = "-o ConnectionAttempts=10"


def env_entries(settings: TrainerSettings, replicated_job: Node, container: Node) -> list[Data]:
    """Returns the entries that Trainer adds to the container's `env`."""
    entries: list[Data] = []
    for name, value in _variables(settings, replicated_job, container).items():
        if isinstance(value, str):
            entries.append({"name": name, "value": value})
        else:
            entries.append({"name": name, "valueFrom": value})
    return entries


def _variables(settings: TrainerSettings, replicated_job: Node, container: Node) -> Mapping[str, object]:
    """Returns each variable's text, or the source from which the kubelet takes it."""
    nodes = settings.pod_count(replicated_job)
    if settings.has_policy("mpi") and replicated_job["name"].text() == LAUNCHER:
        return _mpi_variables(settings.mpi_slots(container))
    if settings.has_policy("torch"):
        return _torch_variables(settings, container, nodes)
    if settings.has_policy("jax") and replicated_job["replicas"].number(1) == 1:
        return {
            "JAX_NUM_PROCESSES": str(nodes),
            "JAX_PROCESS_ID": _FROM_POD_INDEX,
            "JAX_COORDINATOR_ADDRESS": f"{settings.leader_address}:{PORT}",
        }
    if settings.has_policy("xgboost"):
        return {
            "DMLC_TRACKER_URI": settings.leader_address,
            "DMLC_TRACKER_PORT": str(PORT),
            "DMLC_TASK_ID": _FROM_POD_INDEX,
            "DMLC_NUM_WORKER": str(nodes * max(gpus(container), 1)),
        }
    return {}


def _mpi_variables(slots: int) -> dict[str, str]:
    return {
        "OMPI_MCA_orte_default_hostfile": HOSTFILE,
        "OMPI_MCA_orte_set_default_slots": str(slots),
        "PRTE_MCA_prte_default_hostfile": HOSTFILE,
        "PRTE_MCA_prte_set_default_slots": str(slots),
        "OMPI_MCA_plm_rsh_args": _SSH_RETRY,
        "PRTE_MCA_plm_ssh_args": _SSH_RETRY,
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "PRTE_MCA_prte_keep_fqdn_hostnames": "false",
    }


def _torch_variables(settings: TrainerSettings, container: Node, nodes: int) -> Mapping[str, object]:
    master = {}
    if not settings.runs_torchtune:  # That gets the address as a flag.
        master = {"PET_MASTER_ADDR": settings.leader_address, "PET_MASTER_PORT": str(PORT)}
    return {
        "PET_NNODES": str(nodes),
        "PET_NPROC_PER_NODE": _torch_processes(settings, container),
        "PET_NODE_RANK": _FROM_POD_INDEX,
        **master,
    }


def _torch_processes(settings: TrainerSettings, container: Node) -> str:
    """Returns the number of processes in each pod. Without GPUs, `auto` becomes the number of CPUs."""
    runtimes_value = settings.ml_policy["torch"]["numProcPerNode"].text("auto")
    processes = settings.trainer["numProcPerNode"].text(runtimes_value)
    if processes != "auto" or gpus(container):
        return processes
    resources = container["resources"]
    cpus = pod.amount(resources["requests"]["cpu"]) or pod.amount(resources["limits"]["cpu"]) or 1
    return str(max(ceil(cpus), 1))
