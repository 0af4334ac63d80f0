"""Pods that are held back until others are ready or done, which in turn need them."""

from collections.abc import Iterator

from lwsboot.core import frameworks, gates
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import container_probes, leader_address
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import deadlock, launches_that_may_meet, loses_the_race, need_names
from lwsboot.tools.lint.examples import HTTP_PROBE, Example, lwsboot
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.jobset.workload import JobSet
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import LeaderWorkerSet
from lwsboot.tools.manifest.kinds.statefulset import StatefulSet
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_PROBED = {"container.readinessProbe": HTTP_PROBE}
Held = tuple[PlannedContainer, Launch, bool]  # The last says whether that is certain.


@rule(
    "leader-ready",
    "error",
    LeaderWorkerSet,
    "`LeaderReady`, and a leader that is ready only with its workers",
    "`LeaderCreated`",
    Example("LeaderWorkerSet", "spec.startupPolicy", "LeaderReady", "LeaderCreated", _PROBED),
)
def leader_ready(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    message = "the workers are created only once the leader is ready, and it is ready only once they run"
    fix = "Set `startupPolicy: LeaderCreated`."
    for container, launch, is_certain in _unready(containers):
        if lws.waits_for_leader and launch.group.rank == launch.group.whole.rank == 0:
            yield deadlock(container, lws.spec["startupPolicy"], message, fix, is_certain)


@rule(
    "ordered-ready",
    "error",
    StatefulSet,
    "`OrderedReady`, and a first pod that is ready only with the others",
    "`Parallel`",
    Example("StatefulSet", "spec.podManagementPolicy", None, "Parallel", _PROBED),
)
def ordered_ready(statefulset: StatefulSet, containers: Containers) -> Iterator[Problem]:
    policy = statefulset.spec["podManagementPolicy"]
    message = "the other pods are created only once the first is ready, and it is ready only once they run"
    for container, launch, is_certain in _unready(containers):
        if policy.text() != "Parallel" and launch.group.rank == 0:
            yield deadlock(container, policy, message, "Set `podManagementPolicy: Parallel`.", is_certain)


@rule(
    "unready-hidden",
    "error",
    Workload,
    "The Service hides pods that are unready for want of peers",
    "`publishNotReadyAddresses: true`",
    Example("StatefulSet", "service.spec.publishNotReadyAddresses", None, True, _PROBED),
)
def unready_hidden(workload: Workload, containers: Containers) -> Iterator[Problem]:
    message = "the Service gives a pod its DNS name only once it is ready, and it is ready only once its peers find it"
    for container, launch, is_certain in _unready(containers):
        if launch.frameworks == ("mpi",) and launch.group.rank == 0 and not launch.roll_call:
            continue  # Its workers are given its address, and not its name.
        given = container.related.services(workload.namespace).get(launch.group.me.service)
        given = None if given and loses_the_race(given, container) else given
        if container not in need_names(containers):
            given = next((each.destination.service for each in leader_address.dials(container)), None)
            if not given:
                continue
        publishes = given.node["spec"]["publishNotReadyAddresses"] if given else workload.dns.publish_unready_field()
        if publishes is not None and not publishes.is_true(default=not given):
            fix = Dns.how_to_publish if given and not workload.dns.makes_service else workload.dns.how_to_publish
            yield deadlock(container, publishes, message, fix, is_certain)


@rule(
    "start-order",
    "error",
    JobSet,
    "One job over replicatedJobs that start in turn",
    "Remove the ordering, or use the default scope",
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
    fix = "Remove the ordering, or keep each replicatedJob a group of its own with the default scope."
    for container, launch in launches_that_may_meet(containers):
        for message in _out_of_order(jobset, container, launch) if launch.group.scope == "jobset" else ():
            yield deadlock(container, jobset.spec["startupPolicy"] or container.template.node, message, fix)


def _out_of_order(jobset: JobSet, container: PlannedContainer, launch: Launch) -> Iterator[str]:
    after, own = _predecessors(jobset), container.template.title
    needs_all = launch.roll_call or (
        launch.frameworks and all(each.processes.need_every_pod for each in frameworks.of(launch))
    )
    for other in dict.fromkeys(peer.job for peer in (launch.group.members if needs_all else launch.awaited)):
        if other not in after:
            continue
        if after[own].get(other) == "Complete":
            yield f"{own} needs {other}, but starts only once {other} has finished"
        elif after[other].get(own) == "Complete":
            yield f"{own} needs {other}, which starts only once {own} has finished"
        elif own in after[other] and unready_for_want_of_peers(container, launch._replace(wait="all")):
            yield f"{own} is ready only once {other} runs, which starts only once {own} is ready"


def _predecessors(jobset: JobSet) -> dict[str, dict[str, str]]:
    """For each replicatedJob, those that must first be Ready or Complete, directly or through others."""
    in_order = jobset.spec["startupPolicy"]["startupPolicyOrder"].text() == "InOrder"
    after: dict[str, dict[str, str]] = {}
    for job in jobset.spec["replicatedJobs"]:
        if in_order:
            needs = [(name, "Ready") for name in after]
        else:
            direct = {each["name"].text(): each["status"].text() for each in job["dependsOn"]}
            needs = [*direct.items(), *(pair for name in direct for pair in after.get(name, {}).items())]
        after[job["name"].text()] = dict(sorted(needs, key=lambda pair: pair[1] == "Complete"))  # The stronger wins.
    return after


def _unready(containers: Containers) -> Iterator[Held]:
    launches = list(launches_that_may_meet(containers))
    calls_all_by_name = any(launch.roll_call and launch.wait == "all" for _, launch in launches)
    for container, launch in launches:
        # A worker that waits only for a leader that is ready without it holds nobody up.
        if launch.group.rank == 0 or launch.wait == "all" or (launch.roll_call and calls_all_by_name):
            verdict = unready_for_want_of_peers(container, launch)
            if verdict is not False:
                yield container, launch, bool(verdict)


def unready_for_want_of_peers(container: PlannedContainer, launch: Launch) -> bool | None:
    """Whether the pod stays unready until its peers run. None where that depends on the workload."""
    spec = container.template.spec
    waits = bool(container.mode) and gates.need_every_pod(launch)
    is_init = any(each is container.node for each in spec["initContainers"])
    if is_init and waits and (container.mode != "sidecar" or container.node["startupProbe"]):
        return True
    verdicts = {
        _fails_without_peers(probe, node, launch, waits)
        for node in spec["containers"]
        for probe in filter(None, (node["readinessProbe"], node["startupProbe"]))
        if is_init or node is container.node or asks_server(probe, node, launch)
    }
    return True if True in verdicts else None if None in verdicts else False


def asks_server(probe: Node, node: Node, launch: Launch) -> bool:
    return bool(launch.serve_port) and container_probes.port_of(probe, node) == launch.serve_port


def _fails_without_peers(probe: Node, node: Node, launch: Launch, waits_for_all: bool) -> bool | None:
    # Of any framework, since a script may start another one beside it.
    early_ports = {launch.options.port or -1, *(port for each in frameworks.every() for port in each.ports.early)}
    own_ports = (
        each.port.value
        for each in launch.framework_configs
        if each.port and frameworks.named(each.framework).ports.early
    )
    early_ports |= {whole_number(each.rpartition(":")[2]) or -1 for each in own_ports}
    port = container_probes.port_of(probe, node)
    lists = (launch.pod.env.get(name, "") for each in frameworks.of(launch) for name in each.variables.peer_lists)
    is_for_peers = any(f':{port}"' in each for each in lists)  # So it is open before they have joined.
    asks_early_port = (port in early_ports or is_for_peers) and launch.wait != "all"
    asks_early_port = asks_early_port and not launch.roll_call
    own = container_probes.lwsboot_arguments(probe)
    asks_only_lwsboot = own and not launch.serve_port and not any("--serve-port" in word for word in own)
    if container_probes.always_passes(probe) or asks_early_port or (asks_only_lwsboot and not waits_for_all):
        return False
    asks_workload = own or not probe["exec"] or container_probes.fetches(probe)
    return True if waits_for_all or (launch.frameworks and asks_workload) else None
