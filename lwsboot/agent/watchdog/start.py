"""Starts the watchdog just before the exec. It doesn't wait for it, and no failure here stops the workload."""

import os
import pickle
import sys
from collections.abc import Mapping

from lwsboot.agent.watchdog import status_file, yama
from lwsboot.agent.watchdog.settings import WatchdogSettings, WorkloadSort
from lwsboot.core import frameworks
from lwsboot.core.base.encoding import encode
from lwsboot.core.model.launch import Launch
from lwsboot.core.system import log
from lwsboot.core.system.own_command import own_command


def start(launch: Launch, addresses: Mapping[str, str]) -> dict[str, str]:
    """Spawns the watchdog, and returns the variables that the workload needs for its stacks to be read."""
    if sys.platform != "linux":
        log.warning("watchdog", "the watchdog is off: it needs Linux")
        return {}
    try:
        pid = _spawn(_settings_for(launch, addresses))
        return yama.variables_for(launch, pid)
    except OSError as error:
        log.warning("watchdog", f"the watchdog is off: it can't be started: {error.strerror}")
    except Exception as error:  # Only the type is logged, since the text may hold a value of the workload's.
        log.warning("watchdog", f"the watchdog's start failed with an internal {type(error).__name__}; the job runs on")
    return {}


def _settings_for(launch: Launch, addresses: Mapping[str, str]) -> WatchdogSettings:
    serve_port = launch.serve_port
    if launch.headless or launch.passive:
        serve_port = None
    return WatchdogSettings(
        pod=launch.pod,
        group=launch.group,
        options=launch.options,
        pod_ip=launch.pod_ip,
        workload_pid=os.getpid(),
        workload_sort=_sort_of(launch),
        serve_port=serve_port,
        leader_ip=addresses.get(launch.group.leader.name, ""),
        ras_address=launch.environment().get("NCCL_RAS_ADDR", ""),
    )


def _sort_of(launch: Launch) -> WorkloadSort:
    if any(framework.serves for framework in frameworks.of(launch)):
        return "server"
    if launch.passive:
        return "passive"
    if launch.frameworks:
        return "training"
    return "unknown"


def _spawn(settings: WatchdogSettings) -> int:
    """The watchdog leaves the workload's process group, so that a signal to that group doesn't reach it.

    Its settings come in the status file. It shares only stderr with the workload.
    """
    command = [*own_command(), status_file.COMMAND]
    env = {encode(name): encode(value) for name, value in settings.pod.env.items()}
    with open(status_file.create(), "wb") as file:
        pickle.dump(settings, file)
        file.flush()
        actions = [(os.POSIX_SPAWN_DUP2, file.fileno(), status_file.STATUS_DESCRIPTOR)]
        if file.fileno() == 2 or sys.stderr is None:
            actions.append((os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0))  # type: ignore[arg-type]
        try:
            return os.posix_spawn(command[0], command, env, file_actions=actions, setsid=True)
        except NotImplementedError:  # conda's Pythons are built for an old glibc, and can't start a session here.
            return os.posix_spawn(command[0], command, env, file_actions=actions, setpgroup=0)
