"""Rules on roll calls that can't be completed."""

from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.errors import set_option
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.roll_call import DEFAULT_PORT, PORTS
from lwsboot.tools.lint import container_probes, job_pods
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import POLICY, Example, lwsboot
from lwsboot.tools.lint.unready_pods import is_init_container
from lwsboot.tools.manifest import network_policies
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.statefulset import StatefulSet
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

# The rules' examples use these.
_WITH_ROLL_CALL = lwsboot("--size 2 --roll-call on -- torchrun train.py")
_HIGH_PORTS = {"port": 29500, "endPort": 65535}
_LEADER = {"name": "main", "image": "my-image:1", "command": _WITH_ROLL_CALL}


def _launches_with_roll_call(containers: Containers) -> Iterator[tuple[PlannedContainer, Launch]]:
    """Yields the launches that have a roll call, without those that are only a preview."""
    for container in containers:
        for launch in container.launches:
            if launch.roll_call and container.mode:
                yield container, launch


def _port_of(launch: Launch) -> int:
    assert launch.roll_call
    return launch.roll_call.port


@rule(
    "roll-call-partial",
    "error",
    Workload,
    "The roll call waits for every pod of the job, but some pods don't take part in it, or use another port or scope",
    "Run lwsboot in every pod of the job, with the same `--roll-call`, `--roll-call-port` and `--scope`",
    Example(
        "LeaderWorkerSet",
        "parent.workerTemplate.spec.containers.0.command",
        lwsboot("-- torchrun train.py"),
        _WITH_ROLL_CALL,
        {"parent.leaderTemplate": {"spec": {"containers": [_LEADER]}}},
    ),
)
def roll_call_partial(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a pod that waits in the roll call for the pods of a template that never come to it."""
    launches = list(_launches_with_roll_call(containers))
    if not launches:
        return
    title_by_hostname = {pod.hostname: pod.template.title for pod in workload.pods()}
    containers_by_title = job_pods.by_template(containers)
    reported = set()
    for container, launch in launches:
        # The members are reversed so that each template's first pod is written last.
        first_pod_by_title = {title_by_hostname.get(peer.host): peer.host for peer in reversed(launch.group.members)}
        for title, peer in first_pod_by_title.items():
            peer_containers = containers_by_title.get(title or "")
            if not peer_containers or (container, title) in reported:
                continue
            if reason := _why_absent(launch, peer_containers):
                reported.add((container, title))
                may_join_unseen = any(other.node["envFrom"] or _may_call_lwsboot(other) for other in peer_containers)
                yield Problem(
                    container.command_node,
                    f"{launch.group.me.host} waits in the roll call for {peer}, which {reason}",
                    "Give every pod of the job the same --roll-call, --roll-call-port and --scope, or none of them.",
                    is_certain=not may_join_unseen,
                )


def _why_absent(launch: Launch, peer_containers: Containers) -> str | None:
    """Returns why a pod with these containers doesn't come to this launch's roll call, or None if it may come."""
    with_lwsboot = [container for container in peer_containers if container.mode]
    if any(container.failure for container in with_lwsboot):
        return None
    if any(_may_have_unseen_roll_call(container) for container in peer_containers):
        return None
    if not any(container.launches for container in with_lwsboot):
        return "doesn't run lwsboot"
    return _how_roll_call_differs(launch, with_lwsboot)


def _how_roll_call_differs(launch: Launch, peer_containers: Containers) -> str | None:
    """Returns how the roll calls of a peer that runs lwsboot differ from this launch's, or None if one matches."""
    peer_launches = [peer_launch for _, peer_launch in _launches_with_roll_call(peer_containers)]
    if not peer_launches:
        return "holds none"
    ports = {_port_of(peer_launch) for peer_launch in peer_launches if peer_launch.group.scope == launch.group.scope}
    if not ports:
        return "has another scope"
    if _port_of(launch) not in ports:
        return f"runs its own on port {min(ports)}"
    return None


def _may_call_lwsboot(container: PlannedContainer) -> bool:
    """Returns whether the container may call lwsboot through its image's ENTRYPOINT."""
    return not container.mode and not container.node["command"]


def _may_have_unseen_roll_call(container: PlannedContainer) -> bool:
    """Returns whether the container would have a roll call if its image's ENTRYPOINT were lwsboot."""
    return _may_call_lwsboot(container) and any(launch.roll_call for launch in container.launches)


@rule(
    "roll-call-update",
    "warning",
    StatefulSet,
    "A StatefulSet's rolling update would never finish. A new pod waits in the roll call for the old pods, which "
    "aren't replaced while it is unready or while `partition` excludes them",
    "Set `updateStrategy: {type: OnDelete}`, and delete all pods at once to update them. You can also turn the roll "
    "call off",
    Example(
        "StatefulSet",
        "spec.updateStrategy",
        None,
        {"type": "OnDelete"},
        {
            "container.command": _WITH_ROLL_CALL,
            "container.readinessProbe": {"exec": {"command": ["lwsboot", "probe", "ready"]}},
        },
    ),
)
def roll_call_update(statefulset: StatefulSet, containers: Containers) -> Iterator[Problem]:
    """Reports a rolling update whose new pods would wait in the roll call for old pods that have none."""
    strategy = statefulset.spec["updateStrategy"]
    if strategy["type"].text() == "OnDelete":
        return
    partition = strategy["rollingUpdate"]["partition"]
    fix = "Set `updateStrategy: {type: OnDelete}`, and delete all pods at once to update. Or:\n"
    fix += set_option("roll-call", "off")
    for container, launch in _launches_with_roll_call(containers):
        if launch.group.rank == 0:
            continue
        if partition.number(0) > 0:
            message = "a rolling update would deadlock: the new pods wait in the roll call for those below `partition`"
            yield Problem(partition, message, fix)
        elif field := _field_keeping_pod_unready(container, launch):
            message = (
                "a rolling update would deadlock: it goes on only once the new pod is ready, and that pod waits in "
                "the roll call for the old ones, which don't take part once they run"
            )
            yield Problem(field, message, fix)


def _field_keeping_pod_unready(container: PlannedContainer, launch: Launch) -> Node | None:
    """Returns the init container's command or the probe that keeps the pod unready during the roll call."""
    if is_init_container(container) and container.mode != "sidecar":
        return container.command_node
    for node in (container.node, *container.template.spec["containers"]):
        for probe in container_probes.gating_probes(node):
            depends_on_launch = node is container.node or container_probes.asks_server(probe, node, launch)
            if depends_on_launch and not container_probes.always_passes(probe):
                return probe
    return None


@rule(
    "roll-call-restart",
    "warning",
    Workload,
    "If the MPI leader restarts alone, it waits in the roll call for workers that are still running and don't take "
    "part again",
    "Have the controller recreate the whole group when a pod fails, or set `--roll-call off`",
    Example(
        "LeaderWorkerSet",
        "parent.restartPolicy",
        "None",
        None,
        {"container.command": lwsboot("--roll-call on --framework mpi -- ./start.sh")},
    ),
)
def roll_call_restart(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a leader that may restart alone, while its workers run on and never take part in another roll call."""
    for container, launch in _launches_with_roll_call(containers):
        workers_run_on = any(framework.processes.workers_outlive_leader for framework in frameworks.of(launch))
        if workers_run_on and launch.group.rank == 0 and workload.restarts.pod_restarts_alone(container.template):
            yield Problem(
                container.command_node,
                f"if {launch.group.me.host} restarts, it waits in the roll call for workers that keep running "
                "and don't take part",
                "Have the controller recreate the whole group. Or:\n" + set_option("roll-call", "off"),
            )


@rule(
    "roll-call-port",
    "error",
    Workload,
    "Two containers of a pod run a roll call on the same port. It is only a warning if the leader's pod declares that "
    "port as a `containerPort`",
    "Run the roll call in only one container, or set `--roll-call-port` to a free port in every pod",
    Example(
        "LeaderWorkerSet",
        "container.ports",
        [{"containerPort": DEFAULT_PORT}],
        None,
        {"container.command": _WITH_ROLL_CALL},
    ),
)
def roll_call_port(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a second roll call on the same port of a pod, and a leader that declares that port for something else."""
    containers_by_title = job_pods.by_template(containers)
    for container, launch in _launches_with_roll_call(containers):
        port = _port_of(launch)
        listeners = _listeners_on(port, containers_by_title[container.template.title])
        if container in listeners and container is not listeners[0]:
            message = f"the containers {listeners[0].name} and {container.name} both run a roll call on port {port}"
            yield Problem(container.command_node, message, "Turn it off in one, or give it another --roll-call-port.")
        if launch.group.rank == 0:
            for entry in _declarations_of(port, container.template.spec):
                message = f"the leader's roll call needs port {port}, so whatever listens there must not start first"
                fix = set_option("roll-call-port", port + 100, "in every pod")
                yield Problem(entry, message, fix, is_certain=False)


def _listeners_on(port: int, containers: Containers) -> list[PlannedContainer]:
    """Returns the containers with a roll call on this port, except `lwsboot init`, which frees it in time."""
    launches = _launches_with_roll_call(containers)
    return [container for container, launch in launches if container.mode != "init" and _port_of(launch) == port]


def _declarations_of(port: int, pod_spec: Node) -> Iterator[Node]:
    """Yields the entries in the containers' `ports` that declare this TCP port."""
    for container in (*pod_spec["initContainers"], *pod_spec["containers"]):
        for entry in container["ports"]:
            if entry["containerPort"].number(0) == port and entry["protocol"].text("TCP") == "TCP":
                yield entry


@rule(
    "roll-call-policy",
    "warning",
    Workload,
    "A NetworkPolicy in the files blocks the ports that the roll call uses",
    "Allow those TCP ports between the job's pods. By default they are 9902 to 9910",
    Example(
        "LeaderWorkerSet",
        "beside.spec.ingress",
        [{"ports": [_HIGH_PORTS]}],
        [{"ports": [_HIGH_PORTS, {"port": DEFAULT_PORT, "endPort": DEFAULT_PORT + PORTS - 1}]}],
        {"container.command": _WITH_ROLL_CALL, "beside": POLICY},
    ),
)
def roll_call_policy(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a NetworkPolicy that closes a port of the roll call."""
    for container in containers:
        if not container.mode or container.template.spec["hostNetwork"].is_true():
            continue
        for pod, launch in container.samples:
            if not launch.roll_call:
                continue
            if policy := _policy_blocking_roll_call(container, pod, launch):
                first_port = _port_of(launch)
                yield Problem(
                    policy.node,
                    f"NetworkPolicy {policy.name} closes ports that the roll call of {workload.title} needs",
                    f"Allow TCP ports {first_port} to {first_port + PORTS - 1} among its pods.",
                )


def _policy_blocking_roll_call(container: PlannedContainer, pod: FakePod, launch: Launch) -> KubeObject | None:
    policies = container.related.network_policies(container.workload.namespace)
    leader_port = _port_of(launch)
    worker_port = leader_port + 1
    listening_port = leader_port
    if launch.group.rank > 0:
        listening_port = worker_port
    for direction, port in (("Ingress", listening_port), ("Egress", leader_port), ("Egress", worker_port)):
        if policy := network_policies.blocking_policy(policies, pod.all_labels(), direction, port):
            return policy
    return None
