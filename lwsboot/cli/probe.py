"""The command `probe`."""

import click

from lwsboot.agent import probe
from lwsboot.core.system import arguments


@click.command("probe")
@click.argument("kind", type=click.Choice(probe.KINDS, case_sensitive=False))
@click.option(
    "--serve-port",
    type=click.IntRange(1, 65535),
    metavar="N",
    help="The port on which the leader serves requests. [default: the port of vLLM or SGLang, otherwise none]",
)
@click.option(
    "--path",
    metavar="P",
    help="Send an HTTP GET for this path to the serving port. It must return a 2xx or 3xx status.",
)
@click.option(
    "--fail-on-stall", is_flag=True, help="Make `live` fail while the watchdog reports that the job hangs in this pod."
)
@arguments.pod_options()
def command(kind: str, serve_port: int | None, path: str | None, fail_on_stall: bool, **parameters: object) -> None:
    """Check the leader or a worker, as an exec probe.

    `ready` fails while lwsboot waits for the other pods. After that, it passes on the leader (rank 0) if the serving
    port answers or there is none, and on a worker if the leader's DNS name resolves.

    `live` passes during the wait, and on workers. On the leader, it checks the serving port only if you give
    --serve-port or --path.

    \b
      lwsboot probe ready --serve-port 8000 --path /health
      lwsboot probe live --fail-on-stall
    """
    probe.run(kind, serve_port, path, arguments.flags_from(parameters), fail_on_stall)
