"""The command `stacks`, which shows where each rank of a running job is."""

import json
from functools import partial

import click

from lwsboot.cli import cluster_options
from lwsboot.cli.stdout import write_output
from lwsboot.core.base.errors import Error
from lwsboot.tools.stacks import collection, output
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.connection import connect
from lwsboot.tools.status.discovery import Query, read_target


@click.command("stacks")
@click.argument("target", metavar="[KIND/]NAME")
@cluster_options.namespace
@click.option("-c", "--container", metavar="NAME", help="[default: the one with lwsboot, or else the first]")
@cluster_options.connection
@click.option(
    "-o",
    "--output",
    "output_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="[default: text]",
)
def command(
    target: str,
    namespace: str | None,
    container: str | None,
    context: str | None,
    kubeconfig: str | None,
    output_format: str,
) -> None:
    """Show the Python stacks of all ranks of a running job, with equal ones together. It needs pods/exec.

    The pods need not run lwsboot, and no process is paused or signalled. Exits 0 if a rank of every pod was read, 1 if
    not, and 2 if it can't ask.

    \b
      lwsboot stacks train
      lwsboot stacks lws/llm -n serving -o json
    """
    kind, name = read_target(target)
    if not name:
        raise Error("no job is named", "Give NAME or KIND/NAME, such as lws/llm.")
    cluster = ApiClient(partial(connect, kubeconfig, context))
    results = collection.collect(cluster, Query(kind, name, namespace or cluster.namespace), container)
    if output_format == "json":
        write_output(json.dumps(output.as_json(results), indent=1) + "\n")
    else:
        write_output(output.as_text(results))
    if any(pod.problem for result in results for pod in result.pods):
        raise SystemExit(1)
