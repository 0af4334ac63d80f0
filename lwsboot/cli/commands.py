"""The click group of all commands. Each is a module with a `command`, which is imported only when it is called."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

import click

from lwsboot import __version__
from lwsboot.bundle import CLUSTER_COMMANDS
from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import did_you_mean

COMMANDS = ("run", "show", "init", "sidecar", "install", "probe", "plan", "local", "inject", "krm")


def _is_installed(command: str) -> bool:
    return find_spec(f"lwsboot.cli.{command}") is not None


class LazyGroup(click.Group):
    """A click group that imports a command's module only when that command is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *filter(_is_installed, CLUSTER_COMMANDS)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in CLUSTER_COMMANDS and not _is_installed(cmd_name):
            raise Error(f"the bundle has no `{cmd_name}`", "Install lwsboot with pip, and its extra `kubernetes`.")
        if cmd_name in (*COMMANDS, *CLUSTER_COMMANDS):
            command: click.Command = import_module(f"lwsboot.cli.{cmd_name}").command
            return command
        if not ctx.resilient_parsing:
            ctx.fail(f"no such command: {cmd_name}{did_you_mean(cmd_name, self.list_commands(ctx))}")
        return None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="lwsboot", message="%(prog)s %(version)s")
def lwsboot() -> None:
    """lwsboot is one entrypoint for every pod of a multi-host job on Kubernetes.

    The pods that run one job together are a group. Each has a rank, counted from 0. Rank 0 is the leader, and the
    others are workers. lwsboot works out the pod's rank, the group's size and the leader's address, and passes them to
    your framework. It then waits for the other pods, and runs your command.

    \b
    In a pod:
      lwsboot run -- vllm serve my-model -tp 8 -pp '$(LWSBOOT_NUM_PODS)'
      lwsboot run --size 4 -- torchrun --nproc-per-node 8 train.py
      lwsboot show

    \b
    On a laptop:
      lwsboot plan manifest.yaml
      lwsboot local --size 3 -- torchrun train.py
      lwsboot inject manifest.yaml --image my-lwsboot:1 | kubectl apply -f -
      lwsboot status my-job --watch
      lwsboot stacks my-job
    """


def dispatch(arguments: Sequence[str], program: str) -> int | None:
    """Runs the command that the arguments name, and returns its exit code. Raises Error for a mistake in them."""
    try:
        exit_code: int | None = lwsboot.main(arguments or ["--help"], program, standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else program
        raise Error(error.format_message(), f"See `{command} --help`.") from None
    if not arguments:
        return 2
    return exit_code
