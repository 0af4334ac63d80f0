"""Roll calls that can't be completed."""

from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.errors import set_option
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.roll_call import DEFAULT_PORT, PORTS
from lwsboot.tools.lint import container_probes, job_pods
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import POLICY, Example, lwsboot
from lwsboot.tools.lint.readiness import asks_server
from lwsboot.tools.manifest import network_policies
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.statefulset import StatefulSet
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_WITH = lwsboot("--size 2 --roll-call on -- torchrun train.py")
_HIGH_PORTS = {"port": 29500, "endPort": 65535}
_LEADER = {"name": "main", "image": "my-image:1", "command": _WITH}


def _holding_one(containers: Containers) -> Iterator[tuple[PlannedContainer, Launch]]:
    for container in containers:
        yield from ((container, launch) for launch in container.launches if launch.roll_call and container.mode)


@rule(
    "roll-call-partial",
    "error",
    Workload,
    "Only some pods of a job hold the roll call, or on different ports",
    "The same `--roll-call` in every pod",
    Example(
        "LeaderWorkerSet",
        "parent.workerTemplate.spec.containers.0.command",
        lwsboot("-- torchrun train.py"),
        _WITH,
        {"parent.leaderTemplate": {"spec": {"containers": [_LEADER]}}},
    ),
)
def roll_call_partial(workload: Workload, containers: Containers) -> Iterator[Problem]:
    holders = list(_holding_one(containers))
    title_of = {pod.hostname: pod.template.title for pod in workload.pods()} if holders else {}
    reported, of_template = set(), job_pods.by_template(containers)
    for container, launch in holders:
        first_pods = {title_of.get(peer.host): peer.host for peer in reversed(launch.group.members)}
        for title, peer in first_pods.items():
            others = of_template.get(title or "", [])
            if others and (container, title) not in reported and (lack := _why_absent(launch, others)):
                reported.add((container, title))
                yield Problem(
                    container.command_node,
                    f"{launch.group.me.host} waits in the roll call for {peer}, which {lack}",
                    "Give every pod of the job the same --roll-call, --roll-call-port and --scope, or none of them.",
                    is_certain=not any(each.node["envFrom"] or _may_call_lwsboot(each) for each in others),
                )


def _why_absent(launch: Launch, others: Containers) -> str | None:
    assert launch.roll_call
    theirs = [each for other in others if other.mode for each in other.launches]
    if any(other.failure and other.mode for other in others) or any(map(_may_call_lwsboot_with_it, others)):
        return None
    if not theirs:
        return "doesn't run lwsboot"
    ports = {each.roll_call.port for each in theirs if each.roll_call and each.group.scope == launch.group.scope}
    if ports:
        return None if launch.roll_call.port in ports else f"holds its own on port {min(ports)}"
    return "has another scope" if any(each.roll_call for each in theirs) else "holds none"


def _may_call_lwsboot(container: PlannedContainer) -> bool:
    """Through its image's ENTRYPOINT."""
    return not container.mode and not container.node["command"]


def _may_call_lwsboot_with_it(container: PlannedContainer) -> bool:
    return _may_call_lwsboot(container) and any(each.roll_call for each in container.launches)


@rule(
    "roll-call-update",
    "warning",
    StatefulSet,
    "A rolling update waits for a new pod to be ready, and that pod for the roll call",
    "`updateStrategy: {type: OnDelete}`",
    Example(
        "StatefulSet",
        "spec.updateStrategy",
        None,
        {"type": "OnDelete"},
        {"container.command": _WITH, "container.readinessProbe": {"exec": {"command": ["lwsboot", "probe", "ready"]}}},
    ),
)
def roll_call_update(statefulset: StatefulSet, containers: Containers) -> Iterator[Problem]:
    strategy = statefulset.spec["updateStrategy"]
    if strategy["type"].text() == "OnDelete":
        return
    partition = strategy["rollingUpdate"]["partition"]
    fix = "Set `updateStrategy: {type: OnDelete}`, and delete all pods at once to update. Or:\n"
    fix += set_option("roll-call", "off")
    for container, launch in _holding_one(containers):
        if launch.group.rank and partition.number(0) > 0:
            message = "a rolling update would deadlock: the new pods wait in the roll call for those below `partition`"
            yield Problem(partition, message, fix)
        elif launch.group.rank and (gate := _keeps_it_unready(container, launch)):
            message = (
                "a rolling update would deadlock: it goes on only once the new pod is ready, and that pod waits in "
                "the roll call for the old ones, which hold none while they run"
            )
            yield Problem(gate, message, fix)


def _keeps_it_unready(container: PlannedContainer, launch: Launch) -> Node | None:
    spec = container.template.spec
    is_init = any(each is container.node for each in spec["initContainers"])
    if is_init and container.mode != "sidecar":
        return container.command_node
    probes = (
        probe
        for node in (container.node, *spec["containers"])
        for probe in filter(None, (node["readinessProbe"], node["startupProbe"]))
        if node is container.node or asks_server(probe, node, launch)
    )
    return next((probe for probe in probes if not container_probes.always_passes(probe)), None)


@rule(
    "roll-call-restart",
    "warning",
    Workload,
    "An MPI leader restarts alone, and its workers never come to another roll call",
    "Restart the whole group, or turn the roll call off",
    Example(
        "LeaderWorkerSet",
        "parent.restartPolicy",
        "None",
        None,
        {"container.command": lwsboot("--roll-call on --framework mpi -- ./start.sh")},
    ),
)
def roll_call_restart(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container, launch in _holding_one(containers):
        outlived = any(each.processes.workers_outlive_leader for each in frameworks.of(launch))
        if outlived and launch.group.rank == 0 and workload.restarts.pod_restarts_alone(container.template):
            yield Problem(
                container.command_node,
                f"if {launch.group.me.host} restarts, it waits in the roll call for workers that run on without one",
                "Have the controller recreate the whole group. Or:\n" + set_option("roll-call", "off"),
            )


@rule(
    "roll-call-port",
    "error",
    Workload,
    "Another container of the pod holds the roll call too, or has its port",
    "One roll call in each pod, on ports of its own",
    Example(
        "LeaderWorkerSet", "container.ports", [{"containerPort": DEFAULT_PORT}], None, {"container.command": _WITH}
    ),
)
def roll_call_port(workload: Workload, containers: Containers) -> Iterator[Problem]:
    of_template = job_pods.by_template(containers)
    for container, launch in _holding_one(containers):
        spec, port = container.template.spec, _port_of(launch)
        holders = _holding_one(of_template[container.template.title])
        twins = [other for other, theirs in holders if other.mode != "init" and _port_of(theirs) == port]
        if container in twins and container is not twins[0]:
            message = f"the containers {twins[0].name} and {container.name} both hold the roll call on port {port}"
            yield Problem(container.command_node, message, "Turn it off in one, or give it another --roll-call-port.")
        declared = (each for node in (*spec["initContainers"], *spec["containers"]) for each in node["ports"])
        for each in declared if launch.group.rank == 0 else ():
            if each["containerPort"].number(0) == port and each["protocol"].text("TCP") == "TCP":
                message = f"the leader's roll call needs port {port}, so whatever listens there must not start first"
                yield Problem(each, message, set_option("roll-call-port", port + 100, "in every pod"), is_certain=False)


def _port_of(launch: Launch) -> int:
    assert launch.roll_call
    return launch.roll_call.port


@rule(
    "roll-call-policy",
    "warning",
    Workload,
    "A NetworkPolicy in the files closes the roll call's ports",
    "Allow them among the job's pods",
    Example(
        "LeaderWorkerSet",
        "beside.spec.ingress",
        [{"ports": [_HIGH_PORTS]}],
        [{"ports": [_HIGH_PORTS, {"port": DEFAULT_PORT, "endPort": DEFAULT_PORT + PORTS - 1}]}],
        {"container.command": _WITH, "beside": POLICY},
    ),
)
def roll_call_policy(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in (each for each in containers if each.mode and not each.template.spec["hostNetwork"].is_true()):
        policies = container.related.network_policies(workload.namespace)
        for pod, launch in (each for each in container.samples if each[1].roll_call):
            first = _port_of(launch)
            ways = [("Ingress", first + bool(launch.group.rank)), ("Egress", first), ("Egress", first + 1)]
            closed = (network_policies.blocking_policy(policies, pod.all_labels(), *way) for way in ways)
            if policy := next(filter(None, closed), None):
                yield Problem(
                    policy.node,
                    f"NetworkPolicy {policy.name} closes ports that the roll call of {workload.title} needs",
                    f"Allow TCP ports {first} to {first + PORTS - 1} among its pods.",
                )
