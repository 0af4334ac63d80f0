"""Rules on Services and probes that don't suit a server which runs on several pods."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import is_loopback
from lwsboot.core.model.framework_config import FrameworkConfig
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import container_probes, positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import HTTP_PROBE, Example, lwsboot, service
from lwsboot.tools.manifest.containers import argv
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.leaderworkerset.pods import LWS
from lwsboot.tools.manifest.related_objects import is_headless, selects
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_PROBES = ("readinessProbe", "livenessProbe", "startupProbe")
_ALL_INTERFACES = ("0.0.0.0", "::", "[::]", "")
_WRITTEN_AS_A_PORT = re.compile(r"(?i)(?:port\w{0,9}\W{1,3}|[\w*\]]:)([0-9]+)")

# The rules' examples use these.
_VLLM = {"container.command": lwsboot("-- vllm serve my-model -tp 2")}
_LEADERS = {"app": "demo", LWS + "worker-index": "0"}


class _Client(NamedTuple):
    """A probe or a Service that connects to a pod."""

    node: Node
    title: str
    ports: set[int]
    is_a_probe: bool


@rule(
    "serving-service",
    "error",
    Workload,
    "A Service sends requests to worker pods too, but only the leader serves requests",
    'Make the Service select only the leaders. In an LWS, add `leaderworkerset.sigs.k8s.io/worker-index: "0"` to its '
    "selector",
    Example(
        "LeaderWorkerSet",
        "service.spec.selector",
        {"app": "demo"},
        _LEADERS,
        {**_VLLM, "service": service("api", ports=[{"port": 8000}])},
    ),
)
def serving_service(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a Service that sends requests for the server to its headless workers too."""
    for container, pod, launch in _headless_workers(containers):
        stays_unready = bool(_unanswered_probes(container, launch))
        for name, candidate in container.related.services(workload.namespace).items():
            spec = candidate.node["spec"]
            targets = [_target_port(entry) for entry in spec["ports"]]
            ports = [container_probes.resolve_port(target, container.node) for target in targets]
            is_an_endpoint = selects(candidate, pod.all_labels())
            if is_an_endpoint and stays_unready:
                is_an_endpoint = spec["publishNotReadyAddresses"].is_true()
            if not is_headless(candidate) and is_an_endpoint and launch.serve_port in ports:
                message = f"the Service {name} sends requests to workers too, which serve none"
                yield Problem(spec["selector"], message, f'Add to its selector: {_index_label(pod)}: "0"')


def _target_port(service_port: Node) -> Node:
    if service_port["targetPort"].text() in ("", "0"):  # Kubernetes reads 0 as absent.
        return service_port["port"]
    return service_port["targetPort"]


def _index_label(pod: FakePod) -> str:
    """Returns the key of the label in which the controller gives the pod's index, or "role" if there is none."""
    for key in pod.labels:
        if key.endswith(("worker-index", "pod-index", "completion-index")):
            return key
    return "role"


@rule(
    "worker-probe",
    "error",
    Workload,
    "A probe checks the serving port on workers, which don't listen on it, so they are killed repeatedly. It is only "
    "a warning for a readiness probe, which leaves them unready",
    "Use an exec probe that runs `lwsboot probe ready` or `lwsboot probe live`. These work on both the leader and the "
    "workers",
    Example(
        "LeaderWorkerSet",
        "container.startupProbe",
        {**HTTP_PROBE, "failureThreshold": 360},
        {"exec": {"command": ["lwsboot", "probe", "ready"]}, "failureThreshold": 360},
        _VLLM,
    ),
)
def worker_probe(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a probe of the serving port in a worker that serves no requests."""
    for container, _, launch in _headless_workers(containers):
        probes = _unanswered_probes(container, launch)
        # The other probes don't run until the startup probe has passed.
        startup_probes = [probe for probe in probes if probe.key == "startupProbe"]
        for probe in startup_probes or probes:
            kills = probe.key != "readinessProbe"
            effect = "never turn ready"
            if kills:
                effect = "are killed again and again"
            message = f"{probe.key} asks for port {launch.serve_port}, but workers serve no HTTP, so they {effect}"
            yield Problem(probe, message, "Use `lwsboot probe`, which suits both roles.", is_certain=kills)


def _headless_workers(containers: Containers) -> Iterator[tuple[PlannedContainer, FakePod, Launch]]:
    """Yields the workers that serve no requests as the file is written, and not only in the preview."""
    for container in containers:
        if not container.meets_peers:
            continue
        for pod, launch in container.samples:
            if launch.headless and launch.serve_port and (container.mode or _has_a_workers_flag(launch)):
                yield container, pod, launch


def _has_a_workers_flag(launch: Launch) -> bool:
    """Returns whether the user's command has a setting that can stop the pod from serving, such as its rank."""
    settings: set[str] = set()
    for framework in frameworks.of(launch):
        settings.update(framework.command_line.rank_settings)
        if framework.serving:
            settings.update(framework.serving.headless_flags)
    return any(settings & config.given.keys() for config in launch.framework_configs)


def _unanswered_probes(container: PlannedContainer, launch: Launch) -> list[Node]:
    """Returns a headless worker's probes of the serving port, unless its framework answers them there."""
    servers = [framework.serving for framework in frameworks.of(launch) if framework.serving]
    if all(server.workers_answer_probes for server in servers):
        return []
    probes = [container.node[key] for key in _PROBES]
    return [probe for probe in probes if container_probes.port_of(probe, container.node) == launch.serve_port]


@rule(
    "dead-port",
    "warning",
    Workload,
    "A probe or a Service can't reach the server, because it uses another port, or because the server listens only on "
    "the loopback address",
    "Use the server's port in the probe or Service, and start the server with `--host 0.0.0.0`",
    Example(
        "LeaderWorkerSet",
        "service.spec.ports",
        [{"port": 8080}],
        [{"port": 8080, "targetPort": 8000}],
        {**_VLLM, "service": service("api", selector=_LEADERS)},
    ),
)
def dead_port(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a probe or a Service that can't reach the server, because of its port or the server's host."""
    for container in containers:
        if not container.meets_peers:
            continue
        for pod, launch in container.samples:
            config = _server_config(launch)
            if config and config.sees_all and launch.serve_port and not launch.headless:
                clients = list(_clients(container, pod))
                yield from _clients_of_wrong_ports(container, launch, config, clients)
                yield from _server_on_loopback(container, launch, config, clients)


def _server_config(launch: Launch) -> FrameworkConfig | None:
    for config in launch.framework_configs:
        if frameworks.named(config.framework).serves:
            return config
    return None


def _clients(container: PlannedContainer, pod: FakePod) -> Iterator[_Client]:
    """Yields the container's probes and the pod's Services, where their ports are known."""
    for key in _PROBES:
        probe = container.node[key]
        if port := container_probes.port_of(probe, container.node):
            yield _Client(probe, probe.key, {port}, is_a_probe=True)
    for name, candidate in container.related.services(container.workload.namespace).items():
        entries = candidate.node["spec"]["ports"]
        targets = [container_probes.resolve_port(_target_port(entry), container.node) for entry in entries]
        ports = {target for target in targets if target}
        if not is_headless(candidate) and selects(candidate, pod.all_labels()) and ports and None not in targets:
            yield _Client(entries, f"the Service {name}", ports, is_a_probe=False)


def _clients_of_wrong_ports(
    container: PlannedContainer, launch: Launch, config: FrameworkConfig, clients: list[_Client]
) -> Iterator[Problem]:
    has_other_containers = _runs_several_containers(container.template.spec)
    for client in clients:
        if has_other_containers and not client.is_a_probe:
            continue  # The Service may be meant for another container.
        if launch.serve_port in client.ports or client.ports & _other_ports(container, launch):
            continue
        port = min(client.ports)
        message = f"{client.title} uses port {port}, but {config.framework} listens on {launch.serve_port}"
        yield Problem(client.node, message, f"Use port {launch.serve_port} there, or give the server --port {port}.")


def _runs_several_containers(pod_spec: Node) -> bool:
    """Returns whether the pod has a second main container or a sidecar."""
    if len(list(pod_spec["containers"])) > 1:
        return True
    return any(container["restartPolicy"] for container in pod_spec["initContainers"])


def _other_ports(container: PlannedContainer, launch: Launch) -> set[int]:
    """Returns the ports that something else in the pod may serve.

    Any number in another container or another program's arguments counts. The server's own command and the variables
    hold sizes and settings too, so a number there counts only if it is written as a port.
    """
    spec = container.template.spec
    calls = launch.parsed_command.calls
    other_containers = [node for node in (*spec["initContainers"], *spec["containers"]) if node is not container.node]

    texts: list[str] = []
    for node in other_containers:
        texts.extend(argv(node))
    for node in other_containers:
        texts.extend(entry["containerPort"].text() for entry in node["ports"])
    for call in calls:
        if not frameworks.launchers([call]):
            texts.extend(call.words)

    settings = [" ".join(call.words) for call in calls]
    for node in (container.node, *other_containers):
        settings.extend(f"{entry['name'].text()}={entry['value'].text()}" for entry in node["env"])
    for setting in settings:
        texts.extend(_WRITTEN_AS_A_PORT.findall(setting))

    ports = {int(number) for number in re.findall(r"\b[0-9]{2,5}\b", " ".join(texts))}
    for framework in frameworks.every():
        ports.update(framework.ports.early)
    return ports


def _server_on_loopback(
    container: PlannedContainer, launch: Launch, config: FrameworkConfig, clients: list[_Client]
) -> Iterator[Problem]:
    server = frameworks.named(config.framework).serving
    assert server
    host = server.default_host
    if server.host_flag in config.given:
        host = config.given[server.host_flag].value
    client = next((client for client in clients if launch.serve_port in client.ports), None)
    if client and is_loopback(host) and host not in _ALL_INTERFACES:
        message = f"{config.framework} listens only on {host}, where {client.title} can't reach it"
        position = positions.of(container, server.host_flag, config.call)
        yield Problem(position, message, f"Give it {server.host_flag} 0.0.0.0.")


@rule(
    "service-link",
    "error",
    Workload,
    "Kubernetes sets a variable for each Service, such as `VLLM_PORT` for one named `vllm`, and the framework "
    "mistakes it for its own setting. It is only a warning if lwsboot removes the variable",
    "Rename the Service, or set `enableServiceLinks: false` in the pod's spec",
    Example(
        "LeaderWorkerSet",
        "service.metadata.name",
        "vllm",
        "api",
        {**_VLLM, "service": service("", ports=[{"port": 8000}], selector=_LEADERS)},
    ),
)
def service_link(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a Service whose name makes the kubelet set a variable that the framework reads as its own."""
    for container in containers:
        for launch in container.launches:
            yield from _harmful_links(container, launch)


def _harmful_links(container: PlannedContainer, launch: Launch) -> Iterator[Problem]:
    """Yields a Problem for each Service whose NAME_PORT variable lwsboot removes or replaces."""
    replaced = [name for name in launch.env if launch.pod.env.get(name, "").startswith("tcp://")]
    for variable in (*launch.unset, *replaced):
        name = variable.removesuffix("_PORT").lower().replace("_", "-")
        linked_service = container.related.services(container.workload.namespace).get(name)
        if not linked_service:
            continue
        if container.mode:
            effect = "lwsboot must remove"
            is_certain = False
        else:
            effect = f"{launch.frameworks[0]} can't read as a port"
            is_certain = _breaks_on_service_links(launch)
        yield Problem(
            linked_service.node["metadata"]["name"],
            f"the Service {name} sets {variable}=tcp://... in every pod, which {effect}",
            "Rename the Service, or set `enableServiceLinks: false` in the pod's spec.",
            is_certain,
        )


def _breaks_on_service_links(launch: Launch) -> bool:
    return any(framework.serving and framework.serving.breaks_on_service_links for framework in frameworks.of(launch))
