"""Rules on waits for something that won't come, and on waits that a probe cuts short."""

from collections.abc import Iterator
from math import inf

from lwsboot.core import frameworks, gates
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import container_probes
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import deadlock, launches_that_may_meet, may_meet
from lwsboot.tools.lint.examples import HTTP_PROBE, Example, lwsboot
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_USUAL_IMAGE_PULL_SECONDS = 300
_USUAL_MODEL_LOAD_SECONDS = 300


@rule(
    "parallelism",
    "error",
    Workload,
    "The Job's pods must all run at the same time, but its `parallelism` is lower than its `completions`",
    "Set `parallelism` to the same number as `completions`",
    Example("Job", "spec.parallelism", 1, 2),
)
def parallelism(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a Job whose pods must meet, but which runs only some of them at a time."""
    for container in may_meet(containers):
        job_spec = container.template.batch
        if job_spec is None:
            continue
        completions = container.template.completions
        launches = container.launches
        if launches and all(_only_joins_a_cluster(launch) for launch in launches):
            continue
        at_once = job_spec["parallelism"].number(1)
        if at_once < completions:
            message = f"only {at_once} of the Job's {completions} pods run at once"
            fix = f"Set `parallelism: {completions}`; or, for independent pods under lwsboot, LWSBOOT_SCOPE to pod."
            yield deadlock(container, job_spec["parallelism"], message, fix)


def _only_joins_a_cluster(launch: Launch) -> bool:
    """Returns whether the pod only serves a leader outside its group, as a Ray worker does whose head is elsewhere."""
    addresses = [config.leader.value for config in launch.framework_configs if config.leader]
    if not addresses or any("$" in address or launch.group.leader.host in address for address in addresses):
        return False
    return not any(framework.processes.are_the_job for framework in frameworks.of(launch))


@rule(
    "finished-peer",
    "warning",
    Workload,
    "The Job retries a failed pod alone, and `--wait all` makes that pod wait for every other pod's DNS name. Pods "
    "that have finished no longer have one",
    "Set `backoffLimit: 0`, or use `--wait leader`",
    Example(
        "Job", "spec.backoffLimit", None, 0, {"container.command": lwsboot("--size 2 --wait all -- torchrun train.py")}
    ),
)
def finished_peer(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a Job that retries single pods, which then wait for the names of peers that have finished."""
    message = "a pod that is retried alone waits for all, but finished peers have no DNS name"
    for container, launch in launches_that_may_meet(containers):
        job_spec = container.template.batch
        if job_spec is None:
            continue
        is_retried = job_spec["backoffLimit"].number(6) != 0 and not job_spec["podFailurePolicy"]
        if is_retried and not workload.restarts.are_in_place and container.mode and launch.options.wait == "all":
            yield Problem(job_spec["backoffLimit"], message, "Set `backoffLimit: 0`, or wait for the leader only.")


@rule(
    "wait-port",
    "error",
    Workload,
    "`--wait-port` makes the workers wait for the leader's serving port, which opens only after the workers have "
    "joined",
    "Remove `--wait-port`. The framework retries its connection by itself",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("--wait-port 8000 -- vllm serve my-model -tp 2"),
        lwsboot("-- vllm serve my-model -tp 2"),
    ),
)
def wait_port(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports workers that wait for the leader's serving port, which opens only once they have joined."""
    for container, launch in launches_that_may_meet(containers):
        if launch.wait_port and launch.wait_port == launch.serve_port:
            message = f"workers wait for port {launch.wait_port}, on which the leader serves only once they have joined"
            yield Problem(container.command_node, message, "Remove --wait-port: the framework retries by itself.")


@rule(
    "probe-too-short",
    "warning",
    Workload,
    "A startup or liveness probe may kill the container while it is still waiting for the other pods",
    "Add a `startupProbe` that allows enough time for the wait, or use `lwsboot probe live` as the liveness probe",
    Example(
        "LeaderWorkerSet", "container.livenessProbe", HTTP_PROBE, {"exec": {"command": ["lwsboot", "probe", "live"]}}
    ),
)
def probe_too_short(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a probe that may kill the container while it still waits for its peers."""
    fix = "Add or lengthen a startupProbe, or use `lwsboot probe live` for liveness."
    for container, launch in launches_that_may_meet(containers):
        probe = _first_killing_probe(container)
        asks_sidecars_health = container.mode == "sidecar" and probe["httpGet"]["path"].text() == "/healthz"
        if not probe or asks_sidecars_health or not _waits_for_a_peer(container, launch):
            continue
        if container_probes.always_passes(probe):
            continue
        if _kills_during_load(probe, container, launch):
            continue  # probe-during-load reports it.
        seconds = container_probes.seconds_until_kill(probe)
        if seconds < _longest_wait(container, launch):
            message = f"{probe.key} kills the container after {seconds}s, while a peer may still be pulling its image"
            yield Problem(probe, message, fix)


def _first_killing_probe(container: PlannedContainer) -> Node:
    """Returns the startup probe, or else the liveness probe, which runs only after a startup probe has passed."""
    return container.node["startupProbe"] or container.node["livenessProbe"]


def _waits_for_a_peer(container: PlannedContainer, launch: Launch) -> bool:
    if container.mode:
        return gates.wait_for_a_peer(launch)
    return container.meets_peers


def _longest_wait(container: PlannedContainer, launch: Launch) -> float:
    """Returns the seconds for which the pod may wait. The default timeout is ignored: it says nothing of this job."""
    if container.mode and "timeout" in launch.options.settings:
        return launch.options.timeout or inf
    return _USUAL_IMAGE_PULL_SECONDS


@rule(
    "probe-during-load",
    "warning",
    Workload,
    "A startup or liveness probe kills the server if it doesn't answer within five minutes or less, and loading a "
    "model often takes longer",
    "Add a `startupProbe` that allows enough time, such as one with `periodSeconds: 10` and `failureThreshold: 360`",
    Example(
        "LeaderWorkerSet",
        "container.startupProbe",
        None,
        {**HTTP_PROBE, "failureThreshold": 360},
        {
            "container.command": lwsboot("--timeout 10m -- sglang serve --tp 2 --host 0.0.0.0 --port 8000"),
            "container.livenessProbe": HTTP_PROBE,
        },
    ),
)
def probe_during_load(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a probe that may kill a server while it still loads its model."""
    fix = "Give it a startupProbe that outlasts the load: `periodSeconds: 10, failureThreshold: 360`."
    for container in containers:
        if not container.meets_peers:
            continue
        probe = _first_killing_probe(container)
        for launch in container.launches:
            if probe and _kills_during_load(probe, container, launch):
                seconds = container_probes.seconds_until_kill(probe)
                message = f"{probe.key} kills the container after {seconds}s, while the model may still load"
                yield Problem(probe, message, fix)


def _kills_during_load(probe: Node, container: PlannedContainer, launch: Launch) -> bool:
    """Returns whether the probe fails until the model is loaded, and gives up sooner than a load usually takes."""
    servers = [framework.serving for framework in frameworks.of(launch) if framework.serving]
    if not servers or container_probes.seconds_until_kill(probe) > _USUAL_MODEL_LOAD_SECONDS:
        return False
    answers_probes = not launch.headless or any(server.workers_answer_probes for server in servers)
    port = container_probes.port_of(probe, container.node)
    may_be_serving_port = bool(port) and launch.serve_port in (None, port)
    asks_server = may_be_serving_port or container_probes.runs_http_client(probe)
    asks_lwsboot = "ready" in container_probes.lwsboot_arguments(probe)
    return (answers_probes and asks_server) or asks_lwsboot
