"""The options that the commands for a cluster share: `status`, `stacks` and `monitor`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.base.wording import quoted
from lwsboot.core.option_values import duration

F = TypeVar("F", bound=Callable[..., Any])


def _check_namespace(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    if name and not is_dns_label(name):
        raise Error(f"{quoted(name)} can't be a namespace's name", "Correct -n.")
    return name


def _parse_patience(_context: click.Context, _parameter: click.Parameter, text: str) -> float:
    try:
        return duration(text)
    except ValueError as error:
        raise Error(f"--patience is {quoted(text)}", f"Give {error}.") from None


namespace = click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    callback=_check_namespace,
    help="The namespace to look in. [default: that of the kubeconfig context]",
)
all_namespaces = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
patience = click.option(
    "--patience",
    default="10m",
    metavar="DURATION",
    callback=_parse_patience,
    help="Count a starting job as stuck after this long without progress. 0 means no limit. [default: 10m]",
)
_context = click.option(
    "--context", metavar="NAME", help="The kubeconfig context to use. [default: the current context]"
)
_kubeconfig = click.option(
    "--kubeconfig",
    metavar="FILE",
    help="The kubeconfig file to use. [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]",
)


def connection(function: F) -> F:
    """Adds --context and --kubeconfig."""
    return _context(_kubeconfig(function))
