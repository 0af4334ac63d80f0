"""A pod's listening port, served by one thread. Whoever is unknown there gets little time, room and memory."""

import errno
import resource
import selectors
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from lwsboot.agent.roll_call import messages
from lwsboot.agent.roll_call.messages import Answer, Inbox, JunkError, Knock, Message, OtherVersionError
from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.roll_call import PORTS
from lwsboot.core.system import log

SPARE_LINES = 256  # Beyond one for each pod.
_OTHER_DESCRIPTORS = 128
_BATCH = 64  # Of new lines. Then the others have their turn, so that a flood can't push a pod out unheard.
_STRANGERS_PATIENCE = 10.0
_MOST_UNFINISHED = 128  # Strangers with half a message.
_MOST_QUEUED = 32  # Messages for one who doesn't read.
_MOST_COMPLAINTS = 20


class Connection:
    """One connection."""

    __slots__ = ("address", "connection", "inbox", "is_open", "queued")

    def __init__(self, connection: socket.socket, address: str) -> None:
        self.connection, self.address = connection, address.removeprefix("::ffff:")
        self.inbox = Inbox()
        self.queued: deque[memoryview] | None = None
        self.is_open = True


class MessageHandler(Protocol):
    """Gets all but the knocks."""

    def hear(self, line: Connection, message: Message) -> None: ...
    def lose(self, line: Connection) -> None: ...
    def carry_on(self) -> bool: ...


class PortInUseError(Error):
    pass


def listen(launch: Launch, first_port: int) -> socket.socket:
    group = launch.group
    ports = range(first_port + 1, first_port + PORTS) if group.rank else range(first_port, first_port + 1)
    is_local = bool(launch.pod.port_offsets)
    both = not is_local and socket.has_dualstack_ipv6()
    for port in ports:
        try:
            return socket.create_server(
                ("127.0.0.1" if is_local else "", port + group.me.port_offset),
                family=socket.AF_INET6 if both else socket.AF_INET,
                backlog=65535,
                dualstack_ipv6=both,
            )
        except OSError as error:
            failure = error
    which = f"any port from {ports[0]} to {ports[-1]}" if group.rank else f"port {first_port}"
    other = first_port + 100 if 1024 <= first_port < 65000 else 9902
    fix = set_option("roll-call-port", other, "in every pod")
    if failure.errno == errno.EADDRINUSE:
        raise PortInUseError(f"the roll call can't listen on {which}: it is in use", fix)
    raise Error(f"the roll call can't listen on {which}: {failure.strerror}", fix)


@contextmanager
def enough_descriptors(pods: int) -> Iterator[int]:
    """Raises the soft limit for the time being, and gives the number of lines that fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * pods + SPARE_LINES + _OTHER_DESCRIPTORS
    limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if limit < (needed := pods + 8 + _OTHER_DESCRIPTORS):
        raise Error(
            f"the roll call needs {needed} file descriptors here, and the hard limit is {hard}",
            "Raise the container runtime's `nofile` limit, or set LWSBOOT_ROLL_CALL to off in every pod.",
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft if soft == resource.RLIM_INFINITY else max(soft, limit), hard))
    try:
        yield limit - _OTHER_DESCRIPTORS
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


class Server:
    def __init__(self, listener: socket.socket, own_end: socket.socket, name: str, room: int) -> None:
        """`own_end` leads to this pod's main thread. When that hangs up, the door closes."""
        self.answer = messages.encode(Answer(name))
        self.own_line = Connection(own_end, "")
        self._listener, self._room = listener, room
        self._selector = selectors.DefaultSelector()
        self._lines = {self.own_line}
        self._strangers: dict[Connection, float] = {}  # Since when, oldest first.
        self._unfinished: dict[Connection, None] = {}
        self._lost: list[Connection] = []
        self._complaints: set[str] = set()
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Each line inherits it.
        for each, line in ((listener, None), (own_end, self.own_line)):
            each.setblocking(False)
            self._selector.register(each, selectors.EVENT_READ, line)

    def serve(self, keeper: MessageHandler | None) -> None:
        try:
            while self.own_line.is_open and (not keeper or keeper.carry_on()):
                for count, (key, events) in enumerate(self._selector.select(0 if self._lost else 0.1), 1):
                    if count % _BATCH == 0:  # A rush. A pod that finds the kernel's queue full would lose a second.
                        self._accept(self._room // 2 - len(self._lines))
                    if key.data is None:
                        self._accept(_BATCH)
                        continue
                    if events & selectors.EVENT_WRITE:
                        self._flush(key.data)
                    if events & selectors.EVENT_READ:
                        self._read(key.data, keeper)
                self._send_off_idlers()
                while self._lost and (line := self._lost.pop()):
                    if keeper:
                        keeper.lose(line)
        finally:
            self._selector.close()
            for each in (self._listener, *(line.connection for line in self._lines)):
                each.close()

    def stop_listening(self) -> None:
        self._selector.unregister(self._listener)
        self._listener.close()

    def admit(self, line: Connection) -> None:
        """It is no stranger now."""
        self._strangers.pop(line, None)
        self._unfinished.pop(line, None)

    def send(self, line: Connection, data: bytes) -> None:
        """Never blocks, and never copies: many lines may wait on the same long message."""
        if line.queued is None:
            sent = self._write(line, data)
            if line.is_open and sent < len(data):
                line.queued = deque([memoryview(data)[sent:]])
                self._selector.modify(line.connection, selectors.EVENT_READ | selectors.EVENT_WRITE, line)
        elif len(line.queued) < _MOST_QUEUED:
            line.queued.append(memoryview(data))
        else:
            self.hang_up(line)

    def hang_up(self, line: Connection) -> None:
        if line.is_open:
            line.is_open, line.queued = False, None
            self.admit(line)
            self._lines.remove(line)
            self._lost.append(line)
            self._selector.unregister(line.connection)
            line.connection.close()

    def turn_away(self, line: Connection, why: str) -> None:
        """Says so once, and not for ever more strangers."""
        complaint = f"turned away a client at {line.address}: it {why}"
        if complaint not in self._complaints and len(self._complaints) < _MOST_COMPLAINTS:
            self._complaints.add(complaint)
            log.warning("stranger", complaint, address=line.address)
        self.hang_up(line)

    def _accept(self, most: int) -> None:
        for _ in range(most):
            try:
                connection, (address, *_) = self._listener.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self._room = max(len(self._lines) - 8, 1)
                    self._make_room()
                    time.sleep(0.01)
                return
            connection.setblocking(False)
            line = Connection(connection, address)
            self._lines.add(line)
            self._strangers[line] = time.monotonic()
            self._selector.register(connection, selectors.EVENT_READ, line)
            self._make_room()

    def _make_room(self) -> None:
        while len(self._lines) > self._room and self._strangers:
            self.hang_up(next(iter(self._strangers)))

    def _send_off_idlers(self) -> None:
        too_long_ago = time.monotonic() - _STRANGERS_PATIENCE
        while self._strangers and self._strangers[oldest := next(iter(self._strangers))] < too_long_ago:
            self.hang_up(oldest)

    def _read(self, line: Connection, keeper: MessageHandler | None) -> None:
        try:
            data = line.connection.recv(16384)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        try:
            for message in line.inbox.add(data):
                if isinstance(message, Knock):
                    self.send(line, self.answer)
                elif keeper:
                    keeper.hear(line, message)
                else:
                    self.hang_up(line)
                if not line.is_open:
                    return
        except JunkError as error:
            if isinstance(error, OtherVersionError):
                self.send(line, messages.encode(messages.Ping()))  # Any message shows it this side's version.
            self.turn_away(line, str(error))
        if not data:
            self.hang_up(line)
        elif line.inbox.unfinished and line in self._strangers:
            self._unfinished[line] = None
            if len(self._unfinished) > _MOST_UNFINISHED:
                self.hang_up(next(iter(self._unfinished)))

    def _write(self, line: Connection, data: bytes | memoryview) -> int:
        try:
            return line.connection.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            self.hang_up(line)
            return 0

    def _flush(self, line: Connection) -> None:
        while queued := line.queued:
            queued[0] = queued[0][self._write(line, queued[0]) :]
            if queued[0]:
                return
            queued.popleft()
        line.queued = None
        with suppress(KeyError, ValueError):  # It may have been closed meanwhile.
            self._selector.modify(line.connection, selectors.EVENT_READ, line)
