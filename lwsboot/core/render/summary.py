"""A Launch in one line, for the log."""

from lwsboot.core.base.wording import counted
from lwsboot.core.model.launch import Launch


def summary(launch: Launch) -> str:
    """Returns the pod's rank, its leader, its frameworks and the size of the job."""
    group = launch.group
    where = group.controller
    if group.scope != "group":
        where += f", scope {group.scope}"
    size = counted(group.size, "pod")
    if launch.processes:
        size = f"{counted(launch.processes, 'process')} in each of {size}"
    frameworks = ", ".join(launch.frameworks) or "no framework"
    return f"rank {group.rank} of {group.size} ({where}), leader {group.leader.name}; {frameworks}, {size}"
