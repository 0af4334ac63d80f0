"""The command line. Each command is a module with a `command`, imported only when it is called."""

import os
import signal
import sys
from importlib import import_module

import click

from lwsboot import __version__
from lwsboot.core.base import encoding
from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import did_you_mean
from lwsboot.core.system import descriptors, log, signals

COMMANDS = ("run", "show", "init", "sidecar", "install", "probe", "plan", "local", "inject", "krm", "status")


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command: click.Command = import_module(f"{__name__}.{cmd_name}").command
            return command
        if not ctx.resilient_parsing:
            ctx.fail(f"no such command: {cmd_name}{did_you_mean(cmd_name, COMMANDS)}")
        return None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="lwsboot", message="%(prog)s %(version)s")
def lwsboot() -> None:
    """One entrypoint for every pod of a multi-host job: it works out rank, size and leader, sets what the framework
    reads, waits for the peers, and execs the workload.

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
    """


def _report_signal(number: int) -> int:
    if descriptors.has_room(2):
        log.info("signal", f"stopped by {signal.Signals(number).name}", signal=number)
    return 128 + number


def main(name: str = "lwsboot", *first: str) -> None:
    signals.before_exit(_report_signal)
    arguments = [*first, *(encoding.decode(os.fsencode(word)) for word in sys.argv[1:])]
    try:
        code = lwsboot.main(arguments or ["--help"], name, standalone_mode=False)
        sys.exit(code if arguments else 2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else name
        _fail(Error(error.format_message(), f"See `{command} --help`."))
    except Error as error:
        _fail(error)


def _fail(error: Error) -> None:
    log.failure(error)
    sys.exit(error.exit_code)
