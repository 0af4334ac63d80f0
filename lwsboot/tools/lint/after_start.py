"""What breaks a job once it runs: too little shared memory, and a rank that restarts alone."""

from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import in_company
from lwsboot.tools.lint.examples import MOUNTS, VOLUMES, Example, lwsboot
from lwsboot.tools.manifest import mounts
from lwsboot.tools.manifest.containers import gpus
from lwsboot.tools.manifest.kinds.contract.workload import Workload

_SHM_MOUNT, _SHM_VOLUME = {"name": "shm", "mountPath": "/dev/shm"}, {"name": "shm", "emptyDir": {"medium": "Memory"}}


@rule(
    "shared-memory",
    "warning",
    Workload,
    "Several GPUs in a container, and only the default 64 MiB of `/dev/shm`",
    "Mount an `emptyDir` there",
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
    for container in containers:
        spec = container.template.spec
        used = [each for launch in container.launches for each in frameworks.of(launch)]
        if (
            not container.meets_peers
            or spec["hostIPC"].is_true()
            or not any(each.processes.share_memory for each in used)
        ):
            continue
        for node in spec["containers"]:
            if gpus(node) > 1 and not mounts.mounts_at(node, "/dev/shm", "/dev"):
                yield Problem(
                    node["volumeMounts"],
                    f"the processes of {gpus(node)} GPUs share the default 64 MiB of /dev/shm, which is too little",
                    "Mount a volume with `emptyDir: {medium: Memory}` at /dev/shm.",
                )


@rule(
    "lone-restart",
    "warning",
    Workload,
    "A rank that fails is restarted alone, and can't rejoin the others",
    "Have the whole group restarted",
    Example("LeaderWorkerSet", "parent.restartPolicy", "None", "RecreateGroupOnPodRestart"),
)
def lone_restart(workload: Workload, containers: Containers) -> Iterator[Problem]:
    message = "a pod that fails is restarted alone and can't rejoin the others, which wait until they time out"
    for container in containers:
        for _, launch in in_company(container):
            used = frameworks.of(launch)
            is_fixed = launch.rejoining == "never" and used and all(each.processes.need_every_pod for each in used)
            asked = workload.restarts.lone_restart_setting(container.template)
            waits_for_all = container.template.batch is not None and launch.options.wait == "all"
            has_own_rule = waits_for_all or (
                launch.roll_call and any(each.processes.workers_outlive_leader for each in used)
            )
            if is_fixed and asked and not has_own_rule:
                yield Problem(asked[0], message, asked[1])
