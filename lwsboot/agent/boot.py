"""`lwsboot run`: prepare the Launch, wait at the gates, and exec the workload."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NoReturn

from lwsboot.agent import process
from lwsboot.agent.pod import read
from lwsboot.agent.process_env import original_env
from lwsboot.agent.start import Startup
from lwsboot.core import options, pipeline
from lwsboot.core.base.errors import Error
from lwsboot.core.command.calls import defers_to_inner
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import DEFAULT_PODINFO
from lwsboot.core.system import log, workload_files


def run(flags: Mapping[str, str], command: tuple[str, ...]) -> NoReturn:
    """Replaces this process by the workload, once its peers are there."""
    env = original_env()
    if command and not flags and defers_to_inner(command):
        process.execute(command, env)
    try:
        launch = prepare(flags, command, env).check_mode("run")
    except Error as error:
        if error.code == "no-framework":
            process.find_program(command[0], env)  # A misspelt launcher is no framework either, and that says more.
        raise
    _check_exec_can_work(launch)
    startup = Startup(launch, execs=True)
    launch = startup.run()
    if launch.frameworks and launch.group.size > 1:
        from lwsboot.core.render.masked import exec_message

        log.info("exec", exec_message(launch))
    environment = launch.environment()
    if launch.has_watchdog:
        from lwsboot.agent.watchdog import start

        environment |= start.start(launch, startup.context.addresses)
    process.execute(launch.command or (), environment)


def prepare(
    flags: Mapping[str, str],
    command: Sequence[str] | None,
    env: Mapping[str, str],
    specs: read.OwnerSpecs = read.OWNER_SPECS,
    is_beside_workload: bool = False,
) -> Launch:
    """Reads the pod and returns its Launch. `specs` keeps the API's answers, however often a sidecar prepares again."""
    pod = read.read_pod_and_set_up_log(flags, env)
    script_context = workload_files.script_context(pod, is_beside_workload)
    read_spec = partial(read.read_owner_spec, pod, specs)
    launch = pipeline.derive(pod, flags, command, read_spec, workload_files.read_config, script_context)
    podinfo = options.resolve_options(flags, env, {}).podinfo
    if podinfo != DEFAULT_PODINFO and pod.labels is None and pod.annotations is None:
        warning = Note("warning", "no-podinfo", f"{podinfo} holds neither `labels` nor `annotations`")
        launch = launch._replace(notes=(warning, *launch.notes))
    return launch


def _check_exec_can_work(launch: Launch) -> None:
    """A missing program is reported before the wait, which may be long."""
    assert launch.command
    environment = launch.environment()
    for command in (launch.command, *launch.helpers.values()):
        process.find_program(command[0], environment)
    process.check_total_size(launch.command, environment)
