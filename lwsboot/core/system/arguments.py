"""The command line of lwsboot in a pod. `plan` and `probe` parse it too."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_service_link
from lwsboot.core.options import SPECS, OptionSpec

F = TypeVar("F", bound=Callable[..., Any])

TAKES_A_COMMAND = {"allow_interspersed_args": False}  # The workload's flags are its own.
IN_ENV = "The options from --podinfo on can also be LWSBOOT_<NAME> in the env, and most the annotation lwsboot/<name>."


def pod_options(*left_out: str) -> Callable[[F], F]:
    """Adds the options as plain text: they are checked in one place, whichever source they come from."""

    def completer(spec: OptionSpec) -> Callable[[click.Context, click.Parameter, str], list[str]]:
        return lambda _context, _parameter, start: [choice for choice in spec.choices if choice.startswith(start)]

    def decorate(function: F) -> F:
        for name, spec in reversed(SPECS.items()):
            if name not in left_out:
                function = click.option(
                    f"--{name}",
                    metavar=spec.metavar,
                    help=spec.help,
                    multiple=name == "framework",
                    shell_complete=completer(spec) if spec.choices else None,
                )(function)
        return function

    return decorate


def _default_health_port() -> str:
    given = os.environ.get("LWSBOOT_HEALTH_PORT", "")
    return given if given and not is_service_link(given) else "9901"


def start_command(mode: str) -> Callable[[Callable[..., None]], click.Command]:
    """Makes the command `run`, `init` or `sidecar` of a function."""

    def decorate(function: Callable[..., None]) -> click.Command:
        metavar = "[--] COMMAND..." if mode == "run" else "[-- COMMAND...]"
        function = pod_options()(click.argument("workload", nargs=-1, metavar=metavar)(function))
        if mode == "sidecar":
            function = click.option(
                "--health-port",
                type=click.IntRange(1, 65535),
                default=_default_health_port,
                metavar="N",
                help="Port of /startupz, /healthz and /metrics. [default: LWSBOOT_HEALTH_PORT, else 9901]",
            )(function)
        return click.command(mode, context_settings=TAKES_A_COMMAND, epilog=IN_ENV)(function)

    return decorate


def parse_start(mode: str, arguments: Sequence[str]) -> tuple[dict[str, str], tuple[str, ...] | None]:
    """The options and the workload's command."""
    flags, parameters = parse_call(start_command(mode)(lambda: None), arguments)
    return flags, parameters["workload"] or None


def flags_from(parameters: Mapping[str, Any]) -> dict[str, str]:
    given = {name: parameters.get(name.replace("-", "_")) for name in SPECS}
    return {name: ",".join(value) if isinstance(value, tuple) else value for name, value in given.items() if value}


def parse_call(command: click.Command, arguments: Sequence[str]) -> tuple[dict[str, str], dict[str, Any]]:
    """The options and all parameters of an lwsboot command line, without running it."""
    try:
        context = command.make_context(command.name, list(arguments), help_option_names=[])
    except click.UsageError as error:
        raise Error(error.format_message(), f"See `lwsboot {command.name} --help`.") from None
    return flags_from(context.params), context.params
