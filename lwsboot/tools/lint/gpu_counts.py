"""Counts the processes that each want a GPU, and the GPUs that they have."""

from collections.abc import Iterable
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.wording import counted
from lwsboot.core.model.framework_config import FrameworkConfig
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint.contract import Containers
from lwsboot.tools.manifest.containers import gpus
from lwsboot.tools.plan.container import PlannedContainer

_VISIBLE_DEVICES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


class GpuCount(NamedTuple):
    """The processes and the GPUs of one pod, or of the whole group where Ray or MPI places the processes."""

    processes: int | None  # It is None unless this pod's command gives the number for certain.
    devices: int
    where: str  # What the numbers refer to, in words, such as "in each pod".


def of(container: PlannedContainer, launch: Launch, containers: Containers) -> GpuCount:
    """Returns the number of processes that this pod's command starts, and the number of GPUs for them."""
    configs = with_process_per_gpu(launch.framework_configs)
    is_certain = bool(configs) and all(config.sees_all or _states_processes(config) for config in configs)
    processes = None
    if not launch.pooled_processes:
        if is_certain:
            processes = launch.processes
        return GpuCount(processes, gpus(container.node), "in each pod")

    worker = _worker_container(containers) or container
    devices = gpus(container.node) + gpus(worker.node) * (launch.group.size - 1)
    if is_certain and not launch.group.rank:
        processes = launch.pooled_processes
    return GpuCount(processes, devices, f"over {counted(launch.group.size, 'pod')}")


def with_process_per_gpu(configs: Iterable[FrameworkConfig]) -> list[FrameworkConfig]:
    """Returns the configs of the frameworks that the command calls, and that start one process for each GPU."""
    return [config for config in configs if config.call and frameworks.named(config.framework).processes.one_per_gpu]


def _states_processes(config: FrameworkConfig) -> bool:
    """Returns whether a launcher is given its number of processes.

    Unlike a server, a launcher has only one flag for that, so no hidden flag can multiply the number.
    """
    is_stated = any(setting.subject == "parallel size" and setting.is_known for setting in config.checked_settings)
    return is_stated and not frameworks.named(config.framework).serves


def _worker_container(containers: Containers) -> PlannedContainer | None:
    for container in containers:
        if any(launch.group.rank for launch in container.launches):
            return container
    return None


def leaves_gpus_to_others(container: PlannedContainer, launch: Launch) -> bool:
    """Returns whether a launcher is given only some of the pod's GPUs, or runs beside another launcher."""
    return _sees_only_some_gpus(container, launch) or _runs_launchers_side_by_side(launch)


def _sees_only_some_gpus(container: PlannedContainer, launch: Launch) -> bool:
    calls = [config.call for config in launch.framework_configs if config.call]
    for call in calls:
        env = {**launch.pod.env, **call.assigned}
        for name in _VISIBLE_DEVICES:
            if name in env and len(env[name].split(",")) < gpus(container.node):
                return True
    return False


def _runs_launchers_side_by_side(launch: Launch) -> bool:
    launchers = frameworks.each_launcher(launch.parsed_command.calls)
    calls = [call for name, call in launchers if frameworks.named(name).processes.one_per_gpu]
    return len(calls) > 1 and any(call.in_background for call in calls)
