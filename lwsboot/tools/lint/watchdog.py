"""Rules for a watchdog that would stay silent though the job hangs."""

from collections.abc import Iterator

from lwsboot.core.base.errors import set_option
from lwsboot.core.model.options import WATCHDOG_PORT
from lwsboot.tools.lint import container_probes
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import MOUNTS, POLICY, VOLUMES, Example, lwsboot
from lwsboot.tools.manifest import network_policies
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlannedContainer

_WITH_WATCHDOG = lwsboot("--watchdog on -- torchrun train.py")
_STALL_PROBE = {"exec": {"command": ["lwsboot", "probe", "live", "--fail-on-stall"]}}
_HIGH_PORTS = {"port": 29500, "endPort": 65535}


def _has_watchdog(container: PlannedContainer) -> bool:
    return container.mode == "run" and any(launch.has_watchdog for launch in container.launches)


@rule(
    "watchdog-off",
    "warning",
    Workload,
    "This container runs no watchdog, although its probe has `--fail-on-stall` or other pods of the job run one. "
    "`lwsboot init` and `lwsboot sidecar` never start one",
    "Start the command with `lwsboot run --watchdog on` in every pod of the job",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("-- torchrun train.py"),
        _WITH_WATCHDOG,
        {"container.livenessProbe": _STALL_PROBE},
    ),
)
def watchdog_off(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a container that needs a watchdog. One with `envFrom` may get the option from there."""
    with_watchdog = [container for container in containers if _has_watchdog(container)]
    watched_leaders = {launch.group.leader for container in with_watchdog for launch in container.launches}
    watched_templates = {container.template.title for container in with_watchdog}
    for container in containers:
        if not container.mode or not container.launches or container in with_watchdog or container.node["envFrom"]:
            continue
        fix = set_option("watchdog", "on")
        if container.mode != "run":
            fix = "Start the workload with `lwsboot run --watchdog on`; `lwsboot inject` arranges that for any image."
        probe = container.node["livenessProbe"]
        has_watched_peers = any(launch.group.leader in watched_leaders for launch in container.launches)
        if "--fail-on-stall" in container_probes.lwsboot_arguments(probe):
            yield Problem(probe, f"--fail-on-stall can never fail, since {container.name} runs no watchdog", fix)
        elif container.template.title in watched_templates:
            continue
        elif has_watched_peers:
            message = f"other pods of the job have the watchdog, but those of {container.template.title} don't"
            yield Problem(container.command_node, message, fix)
        elif container.mode != "run" and any(launch.has_watchdog for launch in container.launches):
            yield Problem(container.command_node, f"`lwsboot {container.mode}` starts no watchdog", fix)


@rule(
    "watchdog-policy",
    "warning",
    Workload,
    "A NetworkPolicy in the files blocks the port that the watchdog uses",
    "Allow the job's pods to connect to their leader on that TCP port. By default it is 9911",
    Example(
        "LeaderWorkerSet",
        "beside.spec.ingress",
        [{"ports": [_HIGH_PORTS]}],
        [{"ports": [_HIGH_PORTS, {"port": WATCHDOG_PORT}]}],
        {"container.command": _WITH_WATCHDOG, "beside": POLICY},
    ),
)
def watchdog_policy(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a NetworkPolicy that keeps the workers from their leader's watchdog."""
    for container in containers:
        if not _has_watchdog(container) or container.template.spec["hostNetwork"].is_true():
            continue
        policies = container.related.network_policies(workload.namespace)
        for pod, launch in container.samples:
            port = launch.options.watchdog_port
            direction = "Egress" if launch.group.rank else "Ingress"
            policy = network_policies.blocking_policy(policies, pod.all_labels(), direction, port)
            if policy and launch.group.size > 1:
                message = f"NetworkPolicy {policy.name} closes the port that the watchdog of {workload.title} needs"
                yield Problem(policy.node, message, f"Allow TCP port {port} among its pods.")


_INSTALLS_BUNDLE = {"name": "install", "image": "my-lwsboot:1", "command": ["lwsboot", "install", "/lwsboot"]}
_BUNDLE_MOUNT = {"name": "lwsboot", "mountPath": "/lwsboot"}


@rule(
    "probe-path",
    "warning",
    Workload,
    "A probe calls `lwsboot` by its name, but the container gets lwsboot from a volume, which isn't on its `PATH`",
    "Give the full path, or add the probe to your own manifest and run `lwsboot inject` on that again",
    Example(
        "LeaderWorkerSet",
        "container.livenessProbe",
        _STALL_PROBE,
        {"exec": {"command": ["/lwsboot/bin/lwsboot", "probe", "live", "--fail-on-stall"]}},
        {
            "pod.initContainers": [{**_INSTALLS_BUNDLE, "volumeMounts": [_BUNDLE_MOUNT]}],
            "pod.volumes": [*VOLUMES, {"name": "lwsboot", "emptyDir": {}}],
            "container.volumeMounts": [*MOUNTS, _BUNDLE_MOUNT],
            "container.command": ["/lwsboot/bin/lwsboot", *_WITH_WATCHDOG[1:]],
        },
    ),
)
def probe_path(_workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a probe that can't be started. The kubelet doesn't count that as a failure of a liveness probe."""
    for container in containers:
        commands = [each["command"].texts() for each in container.template.spec["initContainers"]]
        folders = {command[2] for command in commands if len(command) == 3 and command[:2] == ["lwsboot", "install"]}
        mounted = [path for mount in container.node["volumeMounts"] if (path := mount["mountPath"].text()) in folders]
        search_paths = [entry["value"].text() for entry in container.node["env"] if entry["name"].text() == "PATH"]
        if not mounted or any(mounted[0] in search_path for search_path in search_paths):
            continue
        for key in ("startupProbe", "readinessProbe", "livenessProbe"):
            command = container.node[key]["exec"]["command"]
            if command.texts()[:1] == ["lwsboot"]:
                message = f"the {key} of {container.name} calls lwsboot, which isn't on the PATH of an injected image"
                yield Problem(command, message, f"Call {mounted[0]}/bin/lwsboot.")
