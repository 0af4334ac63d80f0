import difflib
import re

import click

from lwsboot.cli import stdout
from lwsboot.core.options import resolve_options
from lwsboot.tools.inject import steps
from lwsboot.tools.inject.additions import DEFAULT_IMAGE
from lwsboot.tools.manifest import loading


@click.command("inject")
@click.argument("path", default="-", metavar="[FILE]", type=click.Path(readable=False, allow_dash=True))
@click.option(
    "--image",
    envvar="LWSBOOT_IMAGE",
    metavar="REF",
    help=f"Your build of the lwsboot image. [default: {DEFAULT_IMAGE}]",
)
@click.option("--in-image", is_flag=True, help="The containers' own images have lwsboot on their PATH.")
@click.option(
    "--only", multiple=True, metavar="WORKLOAD[/CONTAINER]", help="Change these, whatever they run. Repeatable."
)
@click.option(
    "--roll-call",
    envvar="LWSBOOT_ROLL_CALL",
    default="on",
    metavar="on|off",
    help="Turn it on in each job whose pods are all newly wrapped. [default: on]",
)
@click.option("--simplify", is_flag=True, help="Also take out what lwsboot makes needless.")
@click.option("--diff", is_flag=True, help="Print the change, and not the manifest.")
def command(
    path: str,
    image: str | None,
    only: tuple[str, ...],
    roll_call: str = "on",
    in_image: bool = False,
    simplify: bool = False,
    diff: bool = False,
) -> None:
    """Print the manifest with lwsboot added. Reads stdin without FILE.

    \b
      lwsboot inject job.yaml --image my-lwsboot:1 | kubectl apply -f -
      lwsboot inject job.yaml --in-image --simplify --diff
      helm install my-chart ./chart --post-renderer lwsboot --post-renderer-args inject
    """
    has_roll_call = resolve_options({"roll-call": roll_call}, {}, {}).roll_call == "on"
    before, name = loading.read(path), loading.display_name(path)
    after = steps.inject(before, name, steps.InjectOptions(image, only, has_roll_call, in_image, simplify))
    stdout.write_output(_patch(before, after, name) if diff else after)


def _patch(before: str, after: str, name: str) -> str:
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    lines = difflib.unified_diff(old, new, name, name)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
