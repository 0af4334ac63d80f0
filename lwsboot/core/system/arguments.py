"""The command line of lwsboot in a pod, as click parses it. `plan` reads such lines in manifests too."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_service_link
from lwsboot.core.option_table import SPECS, OptionSpec

F = TypeVar("F", bound=Callable[..., Any])

TAKES_A_COMMAND = {"allow_interspersed_args": False}  # The workload's flags are its own.
IN_ENV = (
    "You can also set --podinfo and each option after it with a variable, such as LWSBOOT_ROLL_CALL. Most can also be "
    "set with a pod annotation, such as lwsboot/roll-call."
)


def pod_options(*left_out: str) -> Callable[[F], F]:
    """Returns a decorator that adds the options. They stay text, since `core/options.py` checks all sources alike."""

    def decorate(function: F) -> F:
        for name, spec in reversed(SPECS.items()):
            if name not in left_out:
                add_option = click.option(
                    f"--{name}",
                    metavar=spec.metavar,
                    help=spec.help,
                    multiple=name == "framework",
                    shell_complete=_completer(spec),
                )
                function = add_option(function)
        return function

    return decorate


def _completer(spec: OptionSpec) -> Callable[[click.Context, click.Parameter, str], list[str]] | None:
    if not spec.choices:
        return None
    return lambda _context, _parameter, start: [choice for choice in spec.choices if choice.startswith(start)]


def _default_health_port() -> str:
    given = os.environ.get("LWSBOOT_HEALTH_PORT", "")
    if given and not is_service_link(given):
        return given
    return "9901"


def start_command(mode: str) -> Callable[[Callable[..., None]], click.Command]:
    """Returns a decorator that turns a function into the command `run`, `init` or `sidecar`."""

    def decorate(function: Callable[..., None]) -> click.Command:
        metavar = "[--] COMMAND..." if mode == "run" else "[-- COMMAND...]"
        function = pod_options()(click.argument("workload", nargs=-1, metavar=metavar)(function))
        if mode == "sidecar":
            function = click.option(
                "--health-port",
                type=click.IntRange(1, 65535),
                default=_default_health_port,
                metavar="N",
                help="The port that serves /startupz, /readyz, /healthz and /metrics. "
                "[default: $LWSBOOT_HEALTH_PORT, otherwise 9901]",
            )(function)
        return click.command(mode, context_settings=TAKES_A_COMMAND, epilog=IN_ENV)(function)

    return decorate


def parse_start(mode: str, arguments: Sequence[str]) -> tuple[dict[str, str], tuple[str, ...] | None]:
    """Returns the options and the workload's command in the arguments of `run`, `init` or `sidecar`."""
    flags, parameters = parse_call(start_command(mode)(lambda: None), arguments)
    return flags, parameters["workload"] or None


def flags_from(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Returns the text of each of the pod's options that is among click's parameters."""
    flags = {}
    for name in SPECS:
        value = parameters.get(name.replace("-", "_"))
        if value and isinstance(value, tuple):
            flags[name] = ",".join(value)
        elif value:
            flags[name] = value
    return flags


def parse_call(command: click.Command, arguments: Sequence[str]) -> tuple[dict[str, str], dict[str, Any]]:
    """Returns the options and all parameters of an lwsboot command line, without running it."""
    try:
        context = command.make_context(command.name, list(arguments), help_option_names=[])
    except click.UsageError as error:
        raise Error(error.format_message(), f"See `lwsboot {command.name} --help`.") from None
    return flags_from(context.params), context.params
