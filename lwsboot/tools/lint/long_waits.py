"""Waits for what won't come, or that a probe cuts short."""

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

_USUAL_PULL = _USUAL_LOAD = 300  # Seconds.


@rule(
    "parallelism",
    "error",
    Workload,
    "Fewer pods run at once than must meet",
    "Make it equal to `completions`",
    Example("Job", "spec.parallelism", 1, 2),
)
def parallelism(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in may_meet(containers):
        batch, completions = container.template.batch, container.template.completions
        launches = container.launches
        serves_others = launches and all(map(_only_joins_a_cluster, launches))
        if batch is not None and not serves_others and (at_once := batch["parallelism"].number(1)) < completions:
            message = f"only {at_once} of the Job's {completions} pods run at once"
            fix = f"Set `parallelism: {completions}`; or, for independent pods under lwsboot, LWSBOOT_SCOPE to pod."
            yield deadlock(container, batch["parallelism"], message, fix)


def _only_joins_a_cluster(launch: Launch) -> bool:
    """Such as a Ray worker whose head is elsewhere."""
    used = frameworks.of(launch)
    leaders = [each.leader.value for each in launch.framework_configs if each.leader]
    is_elsewhere = bool(leaders) and not any("$" in each or launch.group.leader.host in each for each in leaders)
    return is_elsewhere and not any(each.processes.are_the_job for each in used)


@rule(
    "finished-peer",
    "warning",
    Workload,
    "A pod retried alone waits for peers that have finished",
    "`backoffLimit: 0`",
    Example(
        "Job", "spec.backoffLimit", None, 0, {"container.command": lwsboot("--size 2 --wait all -- torchrun train.py")}
    ),
)
def finished_peer(workload: Workload, containers: Containers) -> Iterator[Problem]:
    message = "a pod that is retried alone waits for all, but finished peers have no DNS name"
    for container, launch in launches_that_may_meet(containers):
        if (batch := container.template.batch) is None:
            continue
        is_retried = batch["backoffLimit"].number(6) and not batch["podFailurePolicy"]
        if is_retried and not workload.restarts.are_in_place and container.mode and launch.options.wait == "all":
            yield Problem(batch["backoffLimit"], message, "Set `backoffLimit: 0`, or wait for the leader only.")


@rule(
    "wait-port",
    "error",
    Workload,
    "Workers wait for the port on which the leader serves once they have joined",
    "Remove `--wait-port`",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("--wait-port 8000 -- vllm serve my-model -tp 2"),
        lwsboot("-- vllm serve my-model -tp 2"),
    ),
)
def wait_port(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container, launch in launches_that_may_meet(containers):
        if launch.wait_port and launch.wait_port == launch.serve_port:
            message = f"workers wait for port {launch.wait_port}, on which the leader serves only once they have joined"
            yield Problem(container.command_node, message, "Remove --wait-port: the framework retries by itself.")


@rule(
    "probe-too-short",
    "warning",
    Workload,
    "A probe kills the container sooner than the wait may last",
    "A startup probe, or `probe live`",
    Example(
        "LeaderWorkerSet", "container.livenessProbe", HTTP_PROBE, {"exec": {"command": ["lwsboot", "probe", "live"]}}
    ),
)
def probe_too_short(workload: Workload, containers: Containers) -> Iterator[Problem]:
    fix = "Add or lengthen a startupProbe, or use `lwsboot probe live` for liveness."
    for container, launch in launches_that_may_meet(containers):
        probe = container.node["startupProbe"] or container.node["livenessProbe"]
        waits = gates.wait_for_a_peer(launch) if container.mode else container.meets_peers
        on_own_health = container.mode == "sidecar" and probe["httpGet"]["path"].text() == "/healthz"
        if (
            not waits
            or not probe
            or on_own_health
            or container_probes.always_passes(probe)
            or _kills_loading(container, launch)
        ):
            continue
        longest: float = _USUAL_PULL
        if container.mode and "timeout" in launch.options.settings:  # The default says nothing about this job.
            longest = launch.options.timeout or inf
        if (patience := container_probes.patience(probe)) < longest:
            message = f"{probe.key} kills the container after {patience}s, while a peer may still be pulling its image"
            yield Problem(probe, message, fix)


@rule(
    "probe-during-load",
    "warning",
    Workload,
    "A probe kills a server within five minutes, while it may still load its model",
    "A long startup probe",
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
    for container in (each for each in containers if each.meets_peers):
        for launch in container.launches:
            if probe := _kills_loading(container, launch):
                seconds = container_probes.patience(probe)
                yield Problem(
                    probe,
                    f"{probe.key} kills the container after {seconds}s, while the model may still load",
                    "Give it a startupProbe that outlasts the load: `periodSeconds: 10, failureThreshold: 360`.",
                )


def _kills_loading(container: PlannedContainer, launch: Launch) -> Node | None:
    probe = container.node["startupProbe"] or container.node["livenessProbe"]
    servers = [each.serving for each in frameworks.of(launch) if each.serving]
    if not probe or not servers or container_probes.patience(probe) > _USUAL_LOAD:
        return None
    answers = not launch.headless or any(each.workers_answer_probes for each in servers)
    port = container_probes.port_of(probe, container.node)
    asks_server = (port and launch.serve_port in (None, port)) or container_probes.fetches(probe)
    asks_lwsboot = "ready" in container_probes.lwsboot_arguments(probe)
    return probe if (answers and asks_server) or asks_lwsboot else None
