"""What lwsboot logs before it waits."""

from collections.abc import Iterable

from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note
from lwsboot.core.render.summary import summary
from lwsboot.core.system import log


def log_notes(notes: Iterable[Note]) -> None:
    """Writes a line for each note."""
    for note in notes:
        log.emit(note.level, note.event, note.message)


def announce(launch: Launch) -> None:
    """Logs the pipeline's notes, who this pod is, and any interface that the user has misnamed."""
    log_notes(launch.notes)
    group = launch.group
    if group.controller != "standalone":  # Its note has said it all.
        fields = {"rank": group.rank, "size": group.size, "leader": group.leader.name, "processes": launch.processes}
        log.info("start", summary(launch), **fields)
    names_an_interface = any(
        "_SOCKET_IFNAME" in text for text in (*launch.pod.env, *launch.env, *(launch.command or ()))
    )
    if names_an_interface and _has_peers_on_other_hosts(launch):
        from lwsboot.agent.pod import network
        from lwsboot.core.launch import interfaces

        log_notes(interfaces.misnamed(launch, network.running_interfaces()))


def warn_of_nccls_choice(launch: Launch) -> None:
    """Warns if NCCL would take the wrong interface. Only `run` can tell, since it sees the workload's own env."""
    is_tested_by_roll_call = launch.roll_call is not None
    if _has_peers_on_other_hosts(launch) and launch.frameworks and launch.pod.multihomed and not is_tested_by_roll_call:
        from lwsboot.agent.pod import network
        from lwsboot.core.launch import interfaces

        if note := interfaces.nccls_choice(launch, network.running_interfaces()):
            log_notes([note])


def _has_peers_on_other_hosts(launch: Launch) -> bool:
    return launch.group.size > 1 and not launch.pod.port_offsets
