"""The steps in a real pod: prepare, start (which waits), exec."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from lwsboot.agent import process
from lwsboot.agent.pod.read import read_pod
from lwsboot.agent.start import Startup
from lwsboot.core import pipeline
from lwsboot.core.base import masking
from lwsboot.core.base.errors import Error
from lwsboot.core.model.group import Owner
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import DEFAULT_PODINFO
from lwsboot.core.model.pod import Pod
from lwsboot.core.render import masked
from lwsboot.core.system import log, workload_files

Specs = dict[Owner, Mapping[str, Any] | Error]
_specs: Specs = {}


def prepare(
    flags: Mapping[str, str],
    command: Sequence[str] | None,
    env: Mapping[str, str],
    specs: Specs = _specs,
    is_beside_workload: bool = False,
) -> Launch:
    """`specs` keeps the API's answers, so that it is asked once, however often a sidecar prepares again."""
    log.use_format(flags.get("log-format") or env.get("LWSBOOT_LOG_FORMAT", ""))  # For errors in the options, too.
    early = pipeline.resolve_options(flags, env, {})
    log.hide(masking.secret_values(env))
    pod = read_pod(env, early.podinfo)
    log.use_format(pipeline.resolve_options(flags, env, pod.annotations or {}).log_format)
    launch = pipeline.derive(
        pod,
        flags,
        command,
        lambda owner: _read_spec(pod, owner, specs),
        workload_files.read_config,
        workload_files.script_context(pod, is_beside_workload),
    )
    if early.podinfo != DEFAULT_PODINFO and pod.labels is None and pod.annotations is None:
        missing = Note("warning", "no-podinfo", f"{early.podinfo} holds neither `labels` nor `annotations`")
        launch = launch._replace(notes=(missing, *launch.notes))
    return launch


def _read_spec(pod: Pod, owner: Owner, specs: Specs) -> Mapping[str, Any]:
    from lwsboot.agent.kube import owners

    if owner not in specs:
        try:
            specs[owner] = owners.read_spec(pod, owner)
        except Error as error:
            specs[owner] = error
    spec = specs[owner]
    if isinstance(spec, Error):
        raise Error(spec.cause, spec.fix)
    return spec


def run(launch: Launch) -> NoReturn:
    assert launch.command
    environment = launch.environment()
    for command in (launch.command, *launch.helpers.values()):
        process.find_program(command[0], environment)
    process.check_total_size(launch.command, environment)
    launch = Startup(launch, execs=True).run()
    assert launch.command
    if launch.frameworks and launch.group.size > 1:
        log.info("exec", masked.exec_message(launch))
    process.execute(launch.command, launch.environment())
