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
@click.option(
    "-c",
    "--container",
    metavar="NAME",
    help="The container to read. [default: the one that runs lwsboot, otherwise the first]",
)
@cluster_options.connection
@click.option(
    "-o",
    "--output",
    "output_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="The output format. [default: text]",
)
def command(
    target: str,
    namespace: str | None,
    container: str | None,
    context: str | None,
    kubeconfig: str | None,
    output_format: str,
) -> None:
    """Show the Python stack of each rank of a running job.

    Identical stacks are shown together. You need the permission for pods/exec. The pods don't have to run lwsboot, and
    no process is paused or sent a signal.

    It exits with 0 if it read a rank in every pod, with 1 if it didn't, and with 2 if it can't query the cluster or
    find the job.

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
