"""What lwsboot says before it waits."""

from lwsboot.core.model.launch import Launch
from lwsboot.core.render import table
from lwsboot.core.system import log


def tell(launch: Launch) -> None:
    for note in launch.notes:
        log.emit(note.level, note.event, note.message)


def announce(launch: Launch) -> None:
    tell(launch)
    group = launch.group
    if group.controller != "standalone":  # Its note has said it all.
        fields = {"rank": group.rank, "size": group.size, "leader": group.leader.name, "processes": launch.processes}
        log.info("start", table.summary(launch), **fields)
    if _has_peers_elsewhere(launch) and any(
        "_SOCKET_IFNAME" in text for text in (*launch.pod.env, *launch.env, *(launch.command or ()))
    ):
        from lwsboot.agent.pod import network
        from lwsboot.core.launch import interfaces

        for note in interfaces.misnamed(launch, network.running_interfaces()):
            log.emit(note.level, note.event, note.message)


def _has_peers_elsewhere(launch: Launch) -> bool:
    return launch.group.size > 1 and not launch.pod.port_offsets


def warn_of_nccls_choice(launch: Launch) -> None:
    """Only for `run`: an init container can't see whether the workload's own env steers NCCL."""
    is_tested = launch.roll_call is not None  # By its ring.
    if _has_peers_elsewhere(launch) and launch.frameworks and launch.pod.multihomed and not is_tested:
        from lwsboot.agent.pod import network
        from lwsboot.core.launch import interfaces

        if note := interfaces.nccls_choice(launch, network.running_interfaces()):
            log.emit(note.level, note.event, note.message)
