"""Services and probes that don't suit a server which runs on several pods."""

import re
from collections.abc import Iterator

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

_VLLM = {"container.command": lwsboot("-- vllm serve my-model -tp 2")}
_PROBES = ("readinessProbe", "livenessProbe", "startupProbe")
_AS_A_PORT = re.compile(r"(?i)(?:port\w{0,9}\W{1,3}|[\w*\]]:)([0-9]+)")
_LEADERS = {"app": "demo", LWS + "worker-index": "0"}


@rule(
    "serving-service",
    "error",
    Workload,
    "A Service sends requests to workers that serve none",
    "Select only the leaders",
    Example(
        "LeaderWorkerSet",
        "service.spec.selector",
        {"app": "demo"},
        _LEADERS,
        {**_VLLM, "service": service("api", ports=[{"port": 8000}])},
    ),
)
def serving_service(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container, pod, launch in _headless_workers(containers):
        stays_unready = bool(_unanswered_probes(container, launch))
        for name, each in container.related.services(workload.namespace).items():
            spec = each.node["spec"]
            ports = [port["targetPort"] or port["port"] for port in spec["ports"]]
            to_server = launch.serve_port in [container_probes.resolve_port(port, container.node) for port in ports]
            is_listed = selects(each, pod.all_labels()) and (
                not stays_unready or spec["publishNotReadyAddresses"].is_true()
            )
            if not is_headless(each) and is_listed and to_server:
                indices = (key for key in pod.labels if key.endswith(("worker-index", "pod-index", "completion-index")))
                message = f"the Service {name} sends requests to workers too, which serve none"
                yield Problem(spec["selector"], message, f'Add to its selector: {next(indices, "role")}: "0"')


@rule(
    "worker-probe",
    "error",
    Workload,
    "A headless worker is probed on the serving port; a warning for readiness",
    "`lwsboot probe`",
    Example(
        "LeaderWorkerSet",
        "container.startupProbe",
        {**HTTP_PROBE, "failureThreshold": 360},
        {"exec": {"command": ["lwsboot", "probe", "ready"]}, "failureThreshold": 360},
        _VLLM,
    ),
)
def worker_probe(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container, _, launch in _headless_workers(containers):
        probes = _unanswered_probes(container, launch)
        for probe in [each for each in probes if each.key == "startupProbe"] or probes:  # The others wait for it.
            kills = probe.key != "readinessProbe"
            effect = "are killed again and again" if kills else "never turn ready"
            message = f"{probe.key} asks for port {launch.serve_port}, but workers serve no HTTP, so they {effect}"
            yield Problem(probe, message, "Use `lwsboot probe`, which suits both roles.", is_certain=kills)


def _headless_workers(containers: Containers) -> Iterator[tuple[PlannedContainer, FakePod, Launch]]:
    """Those that are so as the file is written, and not only in the preview."""
    for container in containers:
        for pod, launch in container.samples if container.meets_peers else ():
            flags = _settings_that_stop_serving(launch)
            as_written = container.mode or any(flags & wiring.given.keys() for wiring in launch.framework_configs)
            if launch.headless and launch.serve_port and as_written:
                yield container, pod, launch


def _unanswered_probes(container: PlannedContainer, launch: Launch) -> list[Node]:
    if not any(each.serving and not each.serving.workers_answer_probes for each in frameworks.of(launch)):
        return []
    probes = [container.node[key] for key in _PROBES]
    return [probe for probe in probes if container_probes.port_of(probe, container.node) == launch.serve_port]


@rule(
    "dead-port",
    "warning",
    Workload,
    "A probe or a Service uses a port on which the server doesn't listen, or it listens only on loopback",
    "Make the ports agree; `--host 0.0.0.0`",
    Example(
        "LeaderWorkerSet",
        "service.spec.ports",
        [{"port": 8080}],
        [{"port": 8080, "targetPort": 8000}],
        {**_VLLM, "service": service("api", selector=_LEADERS)},
    ),
)
def dead_port(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in (each for each in containers if each.meets_peers):
        for pod, launch in container.samples:
            wiring = next((each for each in launch.framework_configs if frameworks.named(each.framework).serves), None)
            if wiring and wiring.sees_all and launch.serve_port and not launch.headless:
                yield from _dead_ports(container, pod, launch, wiring)


def _dead_ports(
    container: PlannedContainer, pod: FakePod, launch: Launch, wiring: FrameworkConfig
) -> Iterator[Problem]:
    server, spec = frameworks.named(wiring.framework).serving, container.template.spec
    assert server
    has_neighbours = len(list(spec["containers"])) > 1 or any(each["restartPolicy"] for each in spec["initContainers"])
    callers = list(_callers(container, pod))
    for node, title, ports in callers:
        is_a_neighbours = has_neighbours and node.key not in _PROBES
        if launch.serve_port not in ports and not is_a_neighbours and not ports & _other_ports(container, launch):
            message = f"{title} uses port {min(ports)}, but {wiring.framework} listens on {launch.serve_port}"
            yield Problem(node, message, f"Use port {launch.serve_port} there, or give the server --port {min(ports)}.")
    host = wiring.given[server.host_flag].value if server.host_flag in wiring.given else server.default_host
    caller = next((title for _, title, ports in callers if launch.serve_port in ports), None)
    if caller and is_loopback(host) and host not in ("0.0.0.0", "::", "[::]", ""):
        message = f"{wiring.framework} listens only on {host}, where {caller} can't reach it"
        yield Problem(
            positions.of(container, server.host_flag, wiring.call), message, f"Give it {server.host_flag} 0.0.0.0."
        )


def _callers(container: PlannedContainer, pod: FakePod) -> Iterator[tuple[Node, str, set[int]]]:
    for probe in (container.node[key] for key in _PROBES):
        if port := container_probes.port_of(probe, container.node):
            yield probe, probe.key, {port}
    for name, each in container.related.services(container.workload.namespace).items():
        entries = each.node["spec"]["ports"]
        targets = [
            container_probes.resolve_port(port["targetPort"] or port["port"], container.node) for port in entries
        ]
        if not is_headless(each) and selects(each, pod.all_labels()) and targets and None not in targets:
            yield entries, f"the Service {name}", set(filter(None, targets))


def _other_ports(container: PlannedContainer, launch: Launch) -> set[int]:
    """Those that something else in the pod may serve: any number, but for the server's sizes and settings."""
    spec, own = container.template.spec, container.node
    others = [each for each in (*spec["initContainers"], *spec["containers"]) if each is not own]
    texts = [word for each in others for word in argv(each)]
    texts += [port["containerPort"].text() for each in others for port in each["ports"]]
    texts += [word for call in launch.parsed_command.calls if not frameworks.launchers([call]) for word in call.words]
    settings = [f"{entry['name'].text()}={entry['value'].text()}" for each in (own, *others) for entry in each["env"]]
    settings += [" ".join(call.words) for call in launch.parsed_command.calls]
    texts += [number for text in settings for number in _AS_A_PORT.findall(text)]
    early = {port for each in frameworks.every() for port in each.ports.early}
    return early | {int(number) for text in texts for number in re.findall(r"\b[0-9]{2,5}\b", text)}


@rule(
    "service-link",
    "error",
    Workload,
    "A Service's name sets a variable that breaks the framework; a warning where lwsboot removes it",
    "Rename it, or `enableServiceLinks: false`",
    Example(
        "LeaderWorkerSet",
        "service.metadata.name",
        "vllm",
        "api",
        {**_VLLM, "service": service("", ports=[{"port": 8000}], selector=_LEADERS)},
    ),
)
def service_link(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        for launch in container.launches:
            yield from _links(container, launch)


def _links(container: PlannedContainer, launch: Launch) -> Iterator[Problem]:
    replaced = [name for name in launch.env if launch.pod.env.get(name, "").startswith("tcp://")]
    for variable in (*launch.unset, *replaced):
        name = variable.removesuffix("_PORT").lower().replace("_", "-")
        if found := container.related.services(container.workload.namespace).get(name):
            effect = "lwsboot must remove" if container.mode else f"{launch.frameworks[0]} can't read as a port"
            yield Problem(
                found.node["metadata"]["name"],
                f"the Service {name} sets {variable}=tcp://... in every pod, which {effect}",
                "Rename the Service, or set `enableServiceLinks: false` in the pod's spec.",
                is_certain=not container.mode
                and any(each.serving and each.serving.breaks_on_service_links for each in frameworks.of(launch)),
            )


def _settings_that_stop_serving(launch: Launch) -> set[str]:
    settings: set[str] = set()
    for framework in frameworks.of(launch):
        settings.update(framework.command_line.rank_settings)
        if framework.serving:
            settings.update(framework.serving.headless_flags)
    return settings
