"""The steps in a real pod: prepare, start (which waits), exec."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from lwsboot.base import log, masking
from lwsboot.base.errors import Error
from lwsboot.derive import pipeline
from lwsboot.model.group import Owner
from lwsboot.model.launch import Launch
from lwsboot.model.note import Note
from lwsboot.model.options import DEFAULT_PODINFO
from lwsboot.model.pod import Pod
from lwsboot.render import shown
from lwsboot.runtime import process
from lwsboot.runtime.pod import users_files
from lwsboot.runtime.pod.read import read_pod
from lwsboot.runtime.start import Start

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
        users_files.read_config,
        users_files.sight(pod, is_beside_workload),
    )
    if early.podinfo != DEFAULT_PODINFO and pod.labels is None and pod.annotations is None:
        missing = Note("warning", "no-podinfo", f"{early.podinfo} holds neither `labels` nor `annotations`")
        launch = launch._replace(notes=(missing, *launch.notes))
    return launch


def _read_spec(pod: Pod, owner: Owner, specs: Specs) -> Mapping[str, Any]:
    from lwsboot.kube import owners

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
    launch = Start(launch, execs=True).run()
    assert launch.command
    if launch.frameworks and launch.group.size > 1:
        log.info("exec", shown.exec_message(launch))
    process.execute(launch.command, launch.environment())
