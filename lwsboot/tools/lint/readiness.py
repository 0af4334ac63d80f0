"""Rules on pods that are delayed until others are ready or done, which in turn need them."""

from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import leader_address
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import deadlock, launches_that_may_meet, may_follow_controllers_service, need_names
from lwsboot.tools.lint.examples import HTTP_PROBE, Example, lwsboot
from lwsboot.tools.lint.unready_pods import needs_peers_to_be_ready
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.jobset.workload import JobSet
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import LeaderWorkerSet
from lwsboot.tools.manifest.kinds.statefulset import StatefulSet
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import is_headless
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_PROBED = {"container.readinessProbe": HTTP_PROBE}  # The rules' examples use this.


@rule(
    "leader-ready",
    "error",
    LeaderWorkerSet,
    "With `startupPolicy: LeaderReady`, the workers are created only once the leader is ready. This leader can't "
    "become ready without its workers",
    "Set `spec.startupPolicy` to `LeaderCreated`",
    Example("LeaderWorkerSet", "spec.startupPolicy", "LeaderReady", "LeaderCreated", _PROBED),
)
def leader_ready(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports workers that are created only once the leader is ready, where the leader needs them to be ready."""
    message = "the workers are created only once the leader is ready, and it is ready only once they run"
    fix = "Set `startupPolicy: LeaderCreated`."
    for container, launch, is_certain in _unready_without_peers(containers):
        if lws.waits_for_leader and launch.group.rank == 0 and launch.group.whole.rank == 0:
            yield deadlock(container, lws.spec["startupPolicy"], message, fix, is_certain)


@rule(
    "ordered-ready",
    "error",
    StatefulSet,
    "With the default `podManagementPolicy: OrderedReady`, the other pods are created only once the first is ready. "
    "This first pod can't become ready without them",
    "Set `spec.podManagementPolicy` to `Parallel`",
    Example("StatefulSet", "spec.podManagementPolicy", None, "Parallel", _PROBED),
)
def ordered_ready(statefulset: StatefulSet, containers: Containers) -> Iterator[Problem]:
    """Reports a StatefulSet that creates its pods in turn, where the first needs the others to be ready."""
    policy = statefulset.spec["podManagementPolicy"]
    message = "the other pods are created only once the first is ready, and it is ready only once they run"
    for container, launch, is_certain in _unready_without_peers(containers):
        if policy.text() != "Parallel" and launch.group.rank == 0:
            yield deadlock(container, policy, message, "Set `podManagementPolicy: Parallel`.", is_certain)


@rule(
    "unready-hidden",
    "error",
    Workload,
    "The Service publishes a pod's address only once the pod is ready, but the pod can't become ready until the other "
    "pods connect to it",
    "Set `publishNotReadyAddresses: true` in the headless Service, or in `spec.network` of a JobSet. Under Volcano, "
    "give the `svc` plugin `--publish-not-ready-addresses`, and under Kubeflow, remove the probe",
    Example("StatefulSet", "service.spec.publishNotReadyAddresses", None, True, _PROBED),
)
def unready_hidden(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a Service that leaves out unready pods, where a pod is ready only once its peers have found it."""
    message = "the Service gives a pod its DNS name only once it is ready, and it is ready only once its peers find it"
    for container, launch, is_certain in _unready_without_peers(containers):
        if launch.frameworks == ("mpi",) and launch.group.rank == 0 and not launch.roll_call:
            continue  # Its workers are given its address, and not its name.
        if container in need_names(containers):
            service = _users_subdomain_service(container, launch)
            if service and not is_headless(service):  # It gives no pod a name, and that has a rule of its own.
                continue
        else:
            service = _service_used_as_leader(container)
            if not service:
                continue
        field = _field_hiding_unready_pods(workload, service)
        if field is None:
            continue
        fix = workload.dns.how_to_publish
        if service and not workload.dns.makes_service:
            fix = Dns.how_to_publish
        if service and not is_headless(service):  # Clients may use it too, and must not reach a pod that is loading.
            fix = "Give the pods the leader's own DNS name, from a headless Service that lists pods which aren't ready."
        yield deadlock(container, field, message, fix, is_certain)


def _users_subdomain_service(container: PlannedContainer, launch: Launch) -> KubeObject | None:
    """Returns the Service in the files that gives the pod its name, unless the controller's may come first."""
    service = container.related.services(container.workload.namespace).get(launch.group.me.service)
    if service and may_follow_controllers_service(service, container):
        return None
    return service


def _service_used_as_leader(container: PlannedContainer) -> KubeObject | None:
    """Returns the Service that the command's first address for the leader names, if it names one."""
    reference = next(leader_address.references(container), None)
    if reference is None:
        return None
    return reference.destination.service


def _field_hiding_unready_pods(workload: Workload, service: KubeObject | None) -> Node | None:
    """Returns the field by which this Service, or else the controller's, leaves out unready pods, if it does."""
    if service:
        service_field = service.node["spec"]["publishNotReadyAddresses"]
        if service_field.is_true():
            return None
        return service_field
    workload_field = workload.dns.publish_unready_field()
    if workload_field is None or workload_field.is_true(default=True):
        return None
    return workload_field


@rule(
    "start-order",
    "error",
    JobSet,
    "Several replicatedJobs form one job under `--scope jobset`, but `dependsOn` or `InOrder` delays one of them "
    "until another, which needs it, is ready or complete",
    "Remove `dependsOn` or `InOrder`. If the replicatedJobs are separate jobs, remove `--scope jobset` instead",
    Example(
        "JobSet",
        "spec.replicatedJobs.1.dependsOn",
        [{"name": "worker", "status": "Complete"}],
        None,
        {
            "container.command": lwsboot("--scope jobset --jobs worker=1x2,late=1x2 -- torchrun train.py"),
            "spec.replicatedJobs.1.name": "late",
        },
    ),
)
def start_order(jobset: JobSet, containers: Containers) -> Iterator[Problem]:
    """Reports replicatedJobs that form one job, though one of them starts only after another."""
    fix = "Remove the ordering, or keep each replicatedJob a group of its own with the default scope."
    for container, launch in launches_that_may_meet(containers):
        if launch.group.scope != "jobset":
            continue
        for message in _order_conflicts(jobset, container, launch):
            yield deadlock(container, jobset.spec["startupPolicy"] or container.template.node, message, fix)


def _order_conflicts(jobset: JobSet, container: PlannedContainer, launch: Launch) -> Iterator[str]:
    """Yields a message for each replicatedJob that this pod needs, and that the start order keeps from it."""
    predecessors = _predecessors(jobset)
    job = container.template.title
    for other in _jobs_needed(launch):
        if other not in predecessors:
            continue
        if predecessors[job].get(other) == "Complete":
            yield f"{job} needs {other}, but starts only once {other} has finished"
        elif predecessors[other].get(job) == "Complete":
            yield f"{job} needs {other}, which starts only once {job} has finished"
        elif job in predecessors[other] and needs_peers_to_be_ready(container, launch._replace(wait="all")) == "yes":
            yield f"{job} is ready only once {other} runs, which starts only once {job} is ready"


def _jobs_needed(launch: Launch) -> list[str]:
    """Returns the replicatedJobs of the peers that this pod needs, each once."""
    frameworks_need_all = all(framework.processes.need_every_pod for framework in frameworks.of(launch))
    if launch.roll_call or (launch.frameworks and frameworks_need_all):
        return list(dict.fromkeys(peer.job for peer in launch.group.members))
    return list(dict.fromkeys(peer.job for peer in launch.awaited))


def _predecessors(jobset: JobSet) -> dict[str, dict[str, str]]:
    """Returns, for each replicatedJob, those that must first be Ready or Complete, directly or through others."""
    is_in_order = jobset.spec["startupPolicy"]["startupPolicyOrder"].text() == "InOrder"
    predecessors: dict[str, dict[str, str]] = {}
    for job in jobset.spec["replicatedJobs"]:
        if is_in_order:
            dependencies = [(name, "Ready") for name in predecessors]
        else:
            direct = {entry["name"].text(): entry["status"].text() for entry in job["dependsOn"]}
            dependencies = list(direct.items())
            for name in direct:
                dependencies.extend(predecessors.get(name, {}).items())
        # Complete is the stronger status, so it goes last and replaces a Ready for the same job.
        dependencies.sort(key=lambda dependency: dependency[1] == "Complete")
        predecessors[job["name"].text()] = dict(dependencies)
    return predecessors


def _unready_without_peers(containers: Containers) -> Iterator[tuple[PlannedContainer, Launch, bool]]:
    """Yields the pods that others wait for and that may need those to be ready, and whether that is certain."""
    launches = list(launches_that_may_meet(containers))
    roll_call_needs_all_names = any(launch.roll_call and launch.wait == "all" for _, launch in launches)
    for container, launch in launches:
        # A worker that waits only for a leader that is ready without it blocks nobody.
        if launch.group.rank == 0 or launch.wait == "all" or (launch.roll_call and roll_call_needs_all_names):
            answer = needs_peers_to_be_ready(container, launch)
            if answer != "no":
                yield container, launch, answer == "yes"
