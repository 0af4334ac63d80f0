"""TrainJob. Its pods are those of a JobSet, and its runtime's policy tells them what a JobSet's can't see.

Under a runtime without a policy, nothing tells them from any other JobSet's.
"""

from typing import NamedTuple

from lwsboot.core.controllers import facts, job, jobset, signs
from lwsboot.core.controllers.contract import Controller
from lwsboot.core.model.group import Group, MemberList, OperatorSetup, check_size, member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import HOSTFILE, Fact, Pod
from lwsboot.core.options import with_defaults

NODE = "node"
LAUNCHER = "launcher"
PORT = 29500


class RuntimePolicy(NamedTuple):
    """The variables that a runtime's policy sets for one framework."""

    framework: str
    size_variable: str
    rank_variable: str
    address_variable: str


# `signs.may_be_trainjob` must know the size variable of each policy.
_POLICIES = (
    RuntimePolicy("torchrun", "PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR"),
    RuntimePolicy("jax", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS"),
)


def owns(pod: Pod) -> bool:
    """Returns whether the pod has the variables of a policy, or is the launcher of the MPI policy."""
    return bool(_policy(pod) or _count_nodes_in_hostfile(pod))


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of the job's nodes. That of an MPI launcher has the launcher too."""
    policy = _policy(pod)
    if not policy:
        return _derive_for_launcher(pod, options)
    scope = options.scope  # Under --scope pod it isn't that of the settings, which `with_defaults` parses anew.
    if scope != "jobset" and not options.jobs and not options.min_size:
        options = with_defaults(options, {"size": pod.env[policy.size_variable]}, policy.size_variable)
    if pod.hosts.host_network and pod.env.get(policy.address_variable):
        options = with_defaults(options, {"subdomain": _trainjob_name(pod, NODE)}, policy.address_variable)
    group = _derive_as_jobset(pod, options._replace(scope=scope))
    return group._replace(controller="trainjob", operator=OperatorSetup((policy.framework,)))


def _trainjob_name(pod: Pod, replicated_job: str) -> str:
    """Returns the TrainJob's name if this pod is of the only Job of that replicatedJob, and otherwise nothing."""
    if not signs.is_job(pod) or (pod.labels and not signs.is_jobset(pod)):
        return ""
    replicas = pod.metadata(jobset.PREFIX + "replicatedjob-replicas")
    if replicas and replicas.value != "1":
        return ""
    job_name = pod.host.rpartition("-")[0]
    if label := pod.label(job.NAME) or pod.label(job.OLD_NAME):
        job_name = label.value
    suffix = f"-{replicated_job}-0"
    if not job_name.endswith(suffix):
        return ""
    return job_name.removesuffix(suffix)


def _policy(pod: Pod) -> RuntimePolicy | None:
    """Returns the policy whose variables the pod has, with the values that the policy gives them."""
    name = _trainjob_name(pod, NODE)
    if not name:
        return None
    for policy in _POLICIES:
        size = pod.env.get(policy.size_variable, "")
        rank = pod.env.get(policy.rank_variable, "")
        address = pod.env.get(policy.address_variable, "")
        if not size.isdigit() or rank != pod.env.get(job.INDEX_VARIABLE):
            continue
        names_the_leader = address.removesuffix(f":{PORT}") == f"{name}-{NODE}-0-0.{name}"
        # `tune run` gets the address as an argument instead, and `local` replaces it.
        if names_the_leader or not address or pod.port_offsets:
            return policy
    return None


def _count_nodes_in_hostfile(pod: Pod) -> int:
    """Returns how many nodes the launcher of the MPI policy has. For any other pod it is 0."""
    name = _trainjob_name(pod, LAUNCHER)
    if not name:
        return 0
    return sum(host.startswith(f"{name}-{NODE}-0-") for host in pod.listed_hosts)


def _derive_as_jobset(pod: Pod, options: Options) -> Group:
    if pod.labels is None and options.scope == "group":
        return job.derive(pod, options._replace(scope="job"))._replace(scope="group")
    if signs.is_jobset(pod):
        return jobset.derive(pod, options)
    return job.derive(pod, options)


def _derive_for_launcher(pod: Pod, options: Options) -> Group:
    """Returns the group of an MPI launcher and its nodes, unless the options ask for another."""
    if options.scope != "group" or options.size == 1 or options.jobs:
        return _derive_as_jobset(pod, options)._replace(controller="trainjob")
    name = _trainjob_name(pod, LAUNCHER)
    nodes = _count_nodes_in_hostfile(pod)
    size = check_size(nodes + 1, HOSTFILE)
    facts.agree("the group size", facts.option(options, "size"), Fact(str(size), HOSTFILE))
    owner = facts.owner_of(pod, "jobsets", jobset.API_VERSION, Fact(name, HOSTFILE))
    zone = facts.find_zone(pod, options, owner, alone=False)
    launcher = member(f"{name}-{LAUNCHER}-0-0", zone.suffix, LAUNCHER)
    workers = [member(f"{name}-{NODE}-0-{index}", zone.suffix, NODE) for index in range(nodes)]
    return Group(
        "trainjob",
        options.scope,
        MemberList([launcher, *workers]),
        0,
        facts.whole_group(size, 0, launcher),
        owner=owner,
        exports=jobset.exports(pod),
        sources={"rank": _launcher_rank_source(pod), "size": HOSTFILE, "names": zone.source},
        notes=zone.notes,
        operator=OperatorSetup(("mpi",), hostfile=HOSTFILE),
    )


def _launcher_rank_source(pod: Pod) -> str:
    from lwsboot.core.controllers import tasks

    if name := tasks.own_name(pod):
        return name.source
    return job.NAME


CONTROLLER: Controller = jobset.CONTROLLER._replace(derive=derive, owns=owns)
