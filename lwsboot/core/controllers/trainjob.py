"""TrainJob. Its pods are those of a JobSet, and its runtime's policy tells them what a JobSet's can't see.

Under a runtime without a policy, nothing tells them from any other JobSet's.
"""

from typing import NamedTuple

from lwsboot.core.controllers import facts, job, jobset, tasks
from lwsboot.core.controllers.contract import Controller
from lwsboot.core.model.group import Group, MemberList, OperatorSetup, check_size, member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import HOSTFILE, Fact, Pod
from lwsboot.core.options import with_defaults

NODE, LAUNCHER, PORT = "node", "launcher", 29500


class RuntimePolicy(NamedTuple):
    framework: str
    size: str
    rank: str
    address: str


_POLICIES = (
    RuntimePolicy("torchrun", "PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR"),
    RuntimePolicy("jax", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS"),
)


def _name(pod: Pod, replicated_job: str) -> str:
    """The TrainJob's, if this pod is of the only Job of that replicatedJob."""
    replicas = pod.metadata(jobset.PREFIX + "replicatedjob-replicas")
    if not job.owns(pod) or (replicas and replicas.value != "1") or (pod.labels and not jobset.owns(pod)):
        return ""
    label = pod.label(job.NAME) or pod.label(job.OLD_NAME)
    name, suffix = label.value if label else pod.host.rpartition("-")[0], f"-{replicated_job}-0"
    return name.removesuffix(suffix) if name.endswith(suffix) else ""


def _policy(pod: Pod) -> RuntimePolicy | None:
    for policy in _POLICIES:
        size, rank, address = (pod.env.get(variable, "") for variable in policy[1:])
        if size.isdigit() and rank == pod.env.get(job.INDEX_VARIABLE) and (name := _name(pod, NODE)):
            is_to_leader = address.removesuffix(f":{PORT}") == f"{name}-{NODE}-0-0.{name}"
            if is_to_leader or not address or pod.port_offsets:  # `tune run` gets an argument instead.
                return policy
    return None


def _nodes_listed(pod: Pod) -> int:
    """For the launcher of the MPI policy."""
    name = _name(pod, LAUNCHER) if pod.listed_hosts else ""
    return sum(host.startswith(f"{name}-{NODE}-0-") for host in pod.listed_hosts) if name else 0


def owns(pod: Pod) -> bool:
    return bool(_policy(pod) or _nodes_listed(pod))


def _as_a_jobsets(pod: Pod, options: Options) -> Group:
    if pod.labels is None and options.scope == "group":
        return job.derive(pod, options._replace(scope="job"))._replace(scope="group")
    return jobset.derive(pod, options) if jobset.owns(pod) else job.derive(pod, options)


def derive(pod: Pod, options: Options) -> Group:
    if not (policy := _policy(pod)):
        return _with_its_nodes(pod, options)
    scope = options.scope  # Under --scope pod it isn't that of the settings, which are parsed anew.
    if scope != "jobset" and not options.jobs and not options.min_size:
        options = with_defaults(options, {"size": pod.env[policy.size]}, policy.size)
    if pod.hosts.host_network and pod.env.get(policy.address):
        options = with_defaults(options, {"subdomain": _name(pod, NODE)}, policy.address)
    group = _as_a_jobsets(pod, options._replace(scope=scope))
    return group._replace(controller="trainjob", operator=OperatorSetup((policy.framework,)))


def _with_its_nodes(pod: Pod, options: Options) -> Group:
    name, nodes = _name(pod, LAUNCHER), _nodes_listed(pod)
    if options.scope != "group" or options.size == 1 or options.jobs:
        return _as_a_jobsets(pod, options)._replace(controller="trainjob")
    size = check_size(nodes + 1, HOSTFILE)
    facts.agree("the group size", facts.option(options, "size"), Fact(str(size), HOSTFILE))
    owner = facts.owner_of(pod, "jobsets", jobset.API_VERSION, Fact(name, HOSTFILE))
    zone = facts.find_zone(pod, options, owner, alone=False)
    places = [(LAUNCHER, 0), *((NODE, index) for index in range(nodes))]
    member_list = MemberList(member(f"{name}-{role}-0-{index}", zone.suffix, role) for role, index in places)
    return Group(
        "trainjob",
        options.scope,
        member_list,
        0,
        facts.whole_group(size, 0, member_list.members[0]),
        owner=owner,
        exports=jobset.exports(pod),
        sources={"rank": (tasks.own_name(pod) or Fact("", job.NAME)).source, "size": HOSTFILE, "names": zone.source},
        notes=zone.notes,
        operator=OperatorSetup(("mpi",), hostfile=HOSTFILE),
    )


CONTROLLER: Controller = jobset.CONTROLLER._replace(owns=owns, derive=derive)
