"""The command `inject`, which adds lwsboot to a manifest."""

import difflib
import re

import click

from lwsboot.cli import stdout
from lwsboot.core.options import resolve_options
from lwsboot.tools.inject import steps
from lwsboot.tools.manifest import loading


@click.command("inject")
@click.argument("path", default="-", metavar="[FILE]", type=click.Path(readable=False, allow_dash=True))
@click.option(
    "--image",
    envvar="LWSBOOT_IMAGE",
    metavar="REF",
    help="Your build of the lwsboot image, from which an init container copies lwsboot. It is required unless the "
    "pods' own images have lwsboot. [default: $LWSBOOT_IMAGE]",
)
@click.option(
    "--in-image", is_flag=True, help="Add no init container, because the pods' own images have lwsboot on their PATH."
)
@click.option(
    "--only",
    multiple=True,
    metavar="WORKLOAD[/CONTAINER]",
    help="Change only this workload or container, even if it runs no known framework. You can repeat this option.",
)
@click.option(
    "--roll-call",
    envvar="LWSBOOT_ROLL_CALL",
    default="on",
    metavar="on|off",
    help="Turn on the roll call, which delays the command until all pods are present and agree on their settings. "
    "It is turned on only where the manifest shows that this is safe, and otherwise the reason is reported. "
    "[default: on]",
)
@click.option(
    "--watchdog",
    metavar="on|off",
    help="Turn on the watchdog, which reports hangs, in each job that has lwsboot. [default: off]",
)
@click.option(
    "--stall-after",
    metavar="DURATION",
    help="How long a job may make no progress before the watchdog reports it. This needs --watchdog on. [default: 5m]",
)
@click.option(
    "--watchdog-port",
    metavar="N",
    help="The port on which the leader's watchdog listens. This needs --watchdog on. [default: 9911]",
)
@click.option("--simplify", is_flag=True, help="Also remove the flags, variables and wait loops that lwsboot replaces.")
@click.option("--diff", is_flag=True, help="Print the changes as a patch instead of the whole manifest.")
def command(
    path: str,
    image: str | None,
    only: tuple[str, ...],
    roll_call: str = "on",
    in_image: bool = False,
    simplify: bool = False,
    diff: bool = False,
    watchdog: str | None = None,
    stall_after: str | None = None,
    watchdog_port: str | None = None,
) -> None:
    """Print a manifest with lwsboot added to its jobs.

    It reads FILE, or stdin if there is no FILE, and reports on stderr what it changed or skipped. Helm 4 needs the
    plugin in integrations/helm to run it as a post-renderer.

    \b
      lwsboot inject job.yaml --image my-lwsboot:1 | kubectl apply -f -
      lwsboot inject job.yaml --in-image --simplify --diff
      helm install my-release ./chart --post-renderer lwsboot \\
        --post-renderer-args inject --post-renderer-args --image=my-lwsboot:1
    """
    has_roll_call = resolve_options({"roll-call": roll_call}, {}, {}).roll_call == "on"
    options = steps.InjectOptions(
        image=image,
        only=only,
        roll_call=has_roll_call,
        in_image=in_image,
        simplify=simplify,
        watchdog=steps.watchdog_options(watchdog, stall_after, watchdog_port),
    )
    before = loading.read(path)
    name = loading.display_name(path)
    after = steps.inject(before, name, options)
    if diff:
        stdout.write_output(_unified_diff(before, after, name))
    else:
        stdout.write_output(after)


def _unified_diff(before: str, after: str, name: str) -> str:
    """Returns the change in the form that `patch` reads."""
    lines = []
    for line in difflib.unified_diff(_split_lines(before), _split_lines(after), name, name):
        lines.append(line)
        if not line.endswith("\n"):
            lines.append("\n\\ No newline at end of file\n")
    return "".join(lines)


def _split_lines(text: str) -> list[str]:
    """Returns the lines with their ends. Unlike `str.splitlines`, it splits only at a line feed."""
    return re.findall(r".*\n|.+", text)
