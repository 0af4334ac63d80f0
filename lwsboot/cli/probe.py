import re

import click

from lwsboot.agent import boot, health, main_process
from lwsboot.core.base.errors import Error
from lwsboot.core.model import saved_state
from lwsboot.core.system import arguments, log


@click.command("probe")
@click.argument("kind", type=click.Choice(["ready", "live"], case_sensitive=False))
@click.option(
    "--serve-port",
    type=click.IntRange(1, 65535),
    metavar="N",
    help="The leader's serving port. [default: vLLM's or SGLang's, else none]",
)
@click.option("--path", metavar="P", help="An HTTP path on that port, which must answer 2xx or 3xx.")
@arguments.pod_options()
def command(kind: str, serve_port: int | None, path: str | None, **parameters: object) -> None:
    """One exec probe for both roles.

    `ready` fails during lwsboot's wait. After it, a leader must answer on its serving port, and a worker's leader must
    resolve. `live` passes during the wait and on workers; it checks a leader only if --serve-port or --path is given.

    \b
      lwsboot probe ready --serve-port 8000 --path /health
    """
    if path is not None and not re.fullmatch(r"/[!-~]*", path):
        raise Error("--path must start with / and hold no spaces", "For example: --path /health")
    if kind == "live" and not (serve_port or path):
        return
    main = main_process.main_inputs()
    if main.waiting:
        problem = "lwsboot is still waiting for peers" if kind == "ready" else None
    else:
        # The state holds what the annotations said at the start. A later edit must not fail a healthy pod.
        frozen = {"annotations": "off"} if saved_state.VARIABLE in main.env else {}
        launch = boot.prepare({**arguments.flags_from(parameters), **frozen}, None, main.env)
        port = serve_port or launch.serve_port
        if path and not port and launch.group.rank == 0:
            raise Error("--path needs a port, and the workload's is unknown", "Add --serve-port N.")
        problem = None if kind == "live" and launch.group.rank else health.why_not_ready(launch, port, path)
    if problem:
        log.info("probe", f"not {kind}: {problem}")
        raise SystemExit(1)
