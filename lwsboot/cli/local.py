"""The command `local`, which runs one group as processes on this machine."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from lwsboot.agent import process
from lwsboot.agent.process_env import original_env
from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.core.options import resolve_options
from lwsboot.core.render import masked
from lwsboot.core.system import arguments, log
from lwsboot.tools.local import local_pods, workload_choice
from lwsboot.tools.local.local_pods import LocalPod
from lwsboot.tools.local.supervisor import Supervisor
from lwsboot.tools.local.workload_choice import CONTROLLERS, DEFAULT_CONTROLLER
from lwsboot.tools.manifest import loading
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import admit


@click.command("local", context_settings=arguments.TAKES_A_COMMAND)
@click.option(
    "-f",
    "--file",
    "path",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Run the first group of this manifest, or its whole JobSet.",
)
@click.option("--only", metavar="WORKLOAD", help="The workload to run, if the file has several.")
@click.option(
    "-y",
    "--yes",
    is_flag=True,
    help="Run the manifest's command without asking. This is required if there is no terminal.",
)
@click.option(
    "--controller",
    type=click.Choice(CONTROLLERS, case_sensitive=False),
    help=f"The kind of workload to simulate with --size. [default: {DEFAULT_CONTROLLER}]",
)
@click.option(
    "--subgroup-size",
    type=click.IntRange(1),
    metavar="K",
    help="Divide the group of --size into LeaderWorkerSet subgroups of K pods.",
)
@arguments.pod_options("podinfo", "subdomain", "first-ordinal", "jobs", "pod-ip", "api", "dns-probe")
@click.argument("workload", nargs=-1, metavar="[-- COMMAND...]")
def command(
    path: str | None,
    only: str | None,
    yes: bool,
    controller: str | None,
    subgroup_size: int | None,
    workload: tuple[str, ...],
    **parameters: Any,
) -> None:
    """Run a job's pods as processes on this machine.

    Each process gets simulated pod metadata, so you need no root access, Docker or cluster. Give either --size and a
    COMMAND, or a manifest with -f. Here --size counts the whole group, whatever --scope is. With -f, a COMMAND replaces
    the manifest's command.

    \b
      lwsboot local --size 3 -- torchrun train.py
      lwsboot local --size 5 --subgroup-size 2 --scope subgroup -- lwsboot show
      lwsboot local -f job.yaml
    """
    flags = arguments.flags_from(parameters)
    options = resolve_options(flags, {}, {})
    log.use_format(options.log_format)
    if path and not (options.size or controller or subgroup_size):
        objects = loading.load([path])
    elif options.size and not path:
        _check_size(options.size)
        objects = workload_choice.generate_manifest(
            controller or DEFAULT_CONTROLLER, options.size, subgroup_size, options.subgroup_policy or None
        )
        del flags["size"]  # Here it counts the whole group, whatever the scope.
    else:
        raise Error(
            "`local` needs either --size N (with --controller and --subgroup-size) or -f FILE",
            "See `lwsboot local --help`.",
        )
    admitted = admit(objects)

    with tempfile.TemporaryDirectory(prefix="lwsboot-") as root:
        try:
            chosen = workload_choice.choose(admitted, only)
            pods = local_pods.prepare(admitted.related, chosen, flags, workload, original_env(), Path(root))
        except FieldError as error:
            raise error.with_place() from None
        if path:
            _log_commands(pods)
        for pod in pods:
            _check_program(pod)
        if path and not workload and not yes:
            _ask_for_consent(pods)
        exit_code = Supervisor(pods).run()
    raise SystemExit(exit_code)


def _check_size(size: int) -> None:
    if size > limits.LOCAL_PROCESSES:
        raise Error(f"`local` runs at most {limits.LOCAL_PROCESSES} pods, not {size}", "Use a smaller size.")


def _log_commands(pods: Sequence[LocalPod]) -> None:
    for pod in pods:
        words = masked.masked(pod.launch, pod.launch.command or (), keep_code=True)
        message = f"{pod.name} will run: {masked.join_command(words)}"
        if pod.from_manifest:
            message += f" (with {', '.join(pod.from_manifest)} from the manifest)"
        if pod.directory:
            message += " (in an empty temporary folder, which stands for its workingDir)"
        log.info("command", message)


def _check_program(pod: LocalPod) -> None:
    """Raises Error if the pod's program can't be run on this machine."""
    assert pod.launch.command
    program = pod.launch.command[0]
    if pod.directory and "/" in program:
        program = os.path.join(pod.directory, program)
    process.find_program(program, pod.env)


def _ask_for_consent(pods: Sequence[LocalPod]) -> None:
    """Exits unless the user agrees. A manifest's command was written for a container, where deleting files is safe."""
    where = "on your machine"
    if not all(pod.directory for pod in pods):
        where += ", in the current folder"
    if not (sys.stdin and sys.stdin.isatty()):
        raise Error(
            f"the manifest's command would run {where}, and there is no terminal to ask at",
            "Read the command above, and add --yes. Or give a command of your own after `--`.",
        )
    try:
        click.confirm(f"Run this {where}?", err=True, abort=True)
    except click.Abort:
        raise SystemExit(1) from None
