"""The command `show`."""

import json

import click

from lwsboot.agent import boot, late_values, main_process, startup_log
from lwsboot.cli import stdout
from lwsboot.core import gates
from lwsboot.core.render import env_file, json_output, table
from lwsboot.core.system import arguments

_FORMATS = {
    "table": lambda launch: table.as_table(launch, gates.describe(launch)),
    "json": lambda launch: json.dumps(json_output.as_json(launch), indent=2) + "\n",
    "sh": env_file.as_shell,
    "dotenv": env_file.as_dotenv,
}


@click.command("show", context_settings=arguments.TAKES_A_COMMAND, epilog=arguments.IN_ENV)
@click.option(
    "-o",
    "--output",
    type=click.Choice(list(_FORMATS), case_sensitive=False),
    default="table",
    help="The output format. `sh` and `dotenv` print only the variables. [default: table]",
)
@arguments.pod_options()
@click.argument("workload", nargs=-1, metavar="[-- COMMAND...]")
def command(output: str, workload: tuple[str, ...], **parameters: object) -> None:
    """Show what `run` would do in this pod.

    It prints the pod's rank, the variables and the final command, and where each value came from. It doesn't wait for
    other pods, and doesn't run COMMAND.

    \b
      kubectl exec my-pod -- lwsboot show
      eval "$(lwsboot show -o sh --framework torch)"
    """
    main = main_process.main_inputs()
    launch = boot.prepare({**main.flags, **arguments.flags_from(parameters)}, workload or main.command, main.env)
    startup_log.log_notes(launch.notes)
    if output in ("sh", "dotenv"):  # These are for use, where a placeholder is no good.
        launch = late_values.bind(launch, {})
    stdout.write_output(_FORMATS[output](launch))
