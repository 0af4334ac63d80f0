"""The command `install`."""

import click

from lwsboot.bundle import install
from lwsboot.core.system import log


@click.command("install")
@click.argument("directory", metavar="DIR", type=click.Path(readable=False))
def command(directory: str) -> None:
    """Copy a self-contained lwsboot to a directory.

    An init container uses this to put lwsboot on a volume, for a container whose image doesn't have it. That container
    can then run DIR/bin/lwsboot.

    \b
      lwsboot install /lwsboot
    """
    install.copy_to(directory)
    log.info("installed", f"installed {directory.rstrip('/')}/bin/lwsboot")
