"""The hostfiles that MPI and DeepSpeed read."""

from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.group import Group
from lwsboot.core.model.options import Options

DEFAULT_OUT = "/tmp/lwsboot"


def hostfiles(group: Group, slots: int) -> dict[str, str]:
    return {
        "hostfile": "".join(f"{peer.address} slots={slots}\n" for peer in group.members),
        "hostfile.mpich": "".join(f"{peer.address}:{slots}\n" for peer in group.members),
    }


def hostfile_path(options: Options) -> str:
    return f"{(options.out or DEFAULT_OUT).rstrip('/')}/hostfile"


def operators_hostfile(group: Group) -> str:
    return group.operator.hostfile if group.operator else ""


def add_hostfiles(setup: Setup, slots: int) -> str:
    """Returns the path of the one that Open MPI and DeepSpeed read."""
    setup.slots = slots
    path = hostfile_path(setup.options)
    setup.export("LWSBOOT_HOSTFILE", path)
    return path
