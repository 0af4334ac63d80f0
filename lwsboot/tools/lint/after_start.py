"""Rules for what breaks a job once it runs: too little shared memory, and a rank that restarts alone."""

from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import in_company
from lwsboot.tools.lint.examples import MOUNTS, VOLUMES, Example, lwsboot
from lwsboot.tools.manifest import mounts
from lwsboot.tools.manifest.containers import gpus
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlannedContainer

# These two are for an example.
_SHM_MOUNT = {"name": "shm", "mountPath": "/dev/shm"}
_SHM_VOLUME = {"name": "shm", "emptyDir": {"medium": "Memory"}}


@rule(
    "shared-memory",
    "warning",
    Workload,
    "The container has several GPUs, but only the default 64 MiB of `/dev/shm`. That is too little for their "
    "processes to share",
    "Mount a volume with `emptyDir: {medium: Memory}` at `/dev/shm`",
    Example(
        "LeaderWorkerSet",
        "container.volumeMounts",
        MOUNTS,
        [*MOUNTS, _SHM_MOUNT],
        {
            "container.command": lwsboot("-- torchrun --nproc-per-node 8 train.py"),
            "container.resources.limits": {"nvidia.com/gpu": 8},
            "pod.volumes": [*VOLUMES, _SHM_VOLUME],
        },
    ),
)
def shared_memory(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a container with several GPUs whose processes have only the default /dev/shm to share."""
    for container in containers:
        spec = container.template.spec
        if not container.meets_peers or spec["hostIPC"].is_true() or not _uses_shared_memory(container):
            continue
        for node in spec["containers"]:
            if gpus(node) > 1 and not mounts.mounts_at(node, "/dev/shm", "/dev"):
                yield Problem(
                    node["volumeMounts"],
                    f"the processes of {gpus(node)} GPUs share the default 64 MiB of /dev/shm, which is too little",
                    "Mount a volume with `emptyDir: {medium: Memory}` at /dev/shm.",
                )


def _uses_shared_memory(container: PlannedContainer) -> bool:
    used_frameworks = [framework for launch in container.launches for framework in frameworks.of(launch)]
    return any(framework.processes.share_memory for framework in used_frameworks)


@rule(
    "lone-restart",
    "warning",
    Workload,
    "A pod that fails is restarted alone, but the framework can't let it rejoin the others, which wait until they "
    "time out",
    "Have the controller restart the whole group. In an LWS, set `restartPolicy: RecreateGroupOnPodRestart`",
    Example("LeaderWorkerSet", "parent.restartPolicy", "None", "RecreateGroupOnPodRestart"),
)
def lone_restart(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a field that makes a failed pod restart alone, in a job that no pod can rejoin."""
    message = "a pod that fails is restarted alone and can't rejoin the others, which wait until they time out"
    for container in containers:
        for _, launch in in_company(container):
            setting = workload.restarts.lone_restart_setting(container.template)
            if setting and _cannot_rejoin(launch) and not _restart_has_own_rule(container, launch):
                node, fix = setting
                yield Problem(node, message, fix)


def _cannot_rejoin(launch: Launch) -> bool:
    used_frameworks = frameworks.of(launch)
    if launch.rejoining != "never" or not used_frameworks:
        return False
    return all(framework.processes.need_every_pod for framework in used_frameworks)


def _restart_has_own_rule(container: PlannedContainer, launch: Launch) -> bool:
    """Returns whether the restarted pod would be stuck in one of lwsboot's own waits, which other rules report."""
    if container.template.batch is not None and launch.options.wait == "all":
        return True
    if not launch.roll_call:
        return False
    return any(framework.processes.workers_outlive_leader for framework in frameworks.of(launch))
