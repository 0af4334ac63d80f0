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
    help="The leader's serving port. [default: vLLM's or SGLang's, else none]",
)
@click.option("--path", metavar="P", help="An HTTP path on that port, which must answer 2xx or 3xx.")
@click.option("--fail-on-stall", is_flag=True, help="With `live`: fail while the watchdog finds this pod stalled.")
@arguments.pod_options()
def command(kind: str, serve_port: int | None, path: str | None, fail_on_stall: bool, **parameters: object) -> None:
    """One exec probe for both roles.

    `ready` fails during lwsboot's wait. After it, a leader must answer on its serving port, and a worker's leader must
    resolve. `live` passes during the wait and on workers; it checks a leader only if --serve-port or --path is given.

    \b
      lwsboot probe ready --serve-port 8000 --path /health
      lwsboot probe live --fail-on-stall
    """
    probe.run(kind, serve_port, path, arguments.flags_from(parameters), fail_on_stall)
