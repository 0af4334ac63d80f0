"""The hostfiles that MPI and DeepSpeed read."""

from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.group import Group
from lwsboot.core.model.options import Options

DEFAULT_OUT = "/tmp/lwsboot"


def hostfiles(group: Group, slots: int) -> dict[str, str]:
    """Returns the text of each hostfile by its name: one for Open MPI and DeepSpeed, and one for MPICH."""
    return {
        "hostfile": "".join(f"{peer.address} slots={slots}\n" for peer in group.members),
        "hostfile.mpich": "".join(f"{peer.address}:{slots}\n" for peer in group.members),
    }


def hostfile_path(options: Options) -> str:
    """Returns where lwsboot writes the hostfile for Open MPI and DeepSpeed."""
    directory = options.out or DEFAULT_OUT
    return f"{directory.rstrip('/')}/hostfile"


def operators_hostfile(group: Group) -> str:
    """Returns the path of the hostfile that the controller mounts, or nothing if it mounts none."""
    if group.operator:
        return group.operator.hostfile
    return ""


def add_hostfiles(setup: Setup, slots: int) -> str:
    """Has the agent write the hostfiles. Returns the path of the one that Open MPI and DeepSpeed read."""
    setup.workload.slots = slots
    path = hostfile_path(setup.options)
    setup.env.export("LWSBOOT_HOSTFILE", path)
    return path
