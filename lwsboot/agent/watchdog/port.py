"""The leader's port. Whatever strangers send to it, it answers nothing, and takes little of the job's CPU."""

import resource
import socket
import time

from lwsboot.agent import sockets
from lwsboot.agent.connections.codec import ProtocolError
from lwsboot.agent.connections.server import Connection, Server
from lwsboot.agent.watchdog import messages
from lwsboot.agent.watchdog.notices import Notices
from lwsboot.agent.watchdog.settings import WatchdogSettings

_BACKLOG = 4096
_EXTRA_CONNECTIONS = 256
_OTHER_DESCRIPTORS = 64
_RETRY_SECONDS = 2.0
_PAUSE_FOR_EACH_CPU_SECOND = 19  # With that, strangers get a twentieth of one core.
_LONGEST_PAUSE = 0.5


class WatchdogServer(Server):
    """The server of the leader's watchdog. It opens its port as soon as that is free."""

    longest_turn = 0.5

    def __init__(self, settings: WatchdogSettings, local_socket: socket.socket, notices: Notices) -> None:
        max_connections = _raise_descriptor_limit(settings.group.size)
        super().__init__(None, local_socket, messages.CODEC, max_connections, messages.JOIN_BYTES)
        self.admit(self.local_connection)
        self._settings = settings
        self._notices = notices
        self._needs_port = settings.group.size > 1
        self._retry_at = 0.0
        self._cpu_seconds = time.thread_time()
        self._has_served_stranger = False

    def admit(self, connection: Connection) -> None:
        """Lifts the limits on a connection whose pod has joined."""
        self.lift_limits(connection)
        connection.buffer.limit = messages.MESSAGE_BYTES

    def note_stranger(self) -> None:
        """Says that this turn has spent time on a client that is no pod of the job."""
        self._has_served_stranger = True

    def refuse(self, connection: Connection, error: ProtocolError) -> None:
        """The port is open for as long as the job runs, so only the first refusal is logged."""
        self._notices.warn_once("stranger", f"the watchdog refused a client at {connection.address}: it {error}")
        self.disconnect(connection)

    def finish_turn(self, now: float, is_urgent: bool) -> None:
        """Opens the port if that is still to do, and pauses after a turn that strangers have made expensive."""
        if self._needs_port and now >= self._retry_at:
            self._retry_at = now + _RETRY_SECONDS
            self._listen()
        spent = time.thread_time() - self._cpu_seconds
        if self._has_served_stranger and not is_urgent:
            time.sleep(min(spent * _PAUSE_FOR_EACH_CPU_SECOND, _LONGEST_PAUSE))
        self._has_served_stranger = False
        self._cpu_seconds = time.thread_time()

    def _listen(self) -> None:
        port = self._settings.port
        try:
            if self._settings.pod.port_offsets:  # The pods are processes on one machine.
                self.start_listening(socket.create_server(("127.0.0.1", port), backlog=_BACKLOG))
            else:
                self.start_listening(sockets.listen_on_all_addresses(port, _BACKLOG))
            self._needs_port = False
        except OSError as error:
            self._notices.warn_once(
                "listen",
                f"the watchdog can't listen on port {port}: {sockets.describe_error(error)}; it sees only this pod "
                "until it can, so set --watchdog-port to another one in every pod",
            )


def _raise_descriptor_limit(pods: int) -> int:
    """Returns the number of connections that fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * pods + _EXTRA_CONNECTIONS + _OTHER_DESCRIPTORS
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted - _OTHER_DESCRIPTORS
