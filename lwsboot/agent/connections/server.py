"""Serves a port from one thread. Unregistered connections are limited in time, number and memory."""

import errno
import selectors
import socket
import time
from collections import deque
from contextlib import suppress
from typing import Any, Protocol

from lwsboot.agent.connections.codec import Codec, MessageBuffer, ProtocolError
from lwsboot.core.system import log

# After this many new connections the others are read, so that a flood can't evict a pod before its check-in is read.
_ACCEPT_BATCH = 64
_UNREGISTERED_TIMEOUT = 10.0
_MAX_PARTIAL_MESSAGES = 128  # This many unregistered connections may have sent part of a message.
_MAX_QUEUED_MESSAGES = 32  # This many may wait for a peer that doesn't read.
_MAX_REJECTIONS_LOGGED = 20


class Connection:
    """One accepted connection, with its buffers."""

    __slots__ = ("address", "buffer", "is_open", "send_queue", "socket")

    def __init__(self, accepted: socket.socket, address: str, buffer: MessageBuffer[Any]) -> None:
        self.socket = accepted
        self.address = address.removeprefix("::ffff:")
        self.buffer = buffer
        self.send_queue: deque[memoryview] | None = None
        self.is_open = True


class MessageHandler(Protocol):
    """The receiver of a server's messages."""

    def on_message(self, connection: Connection, message: Any) -> None:
        """Handles one message."""

    def on_disconnect(self, connection: Connection) -> None:
        """Takes note that the connection has been closed, by either side."""

    def tick(self) -> bool:
        """Runs once in each turn of the server's loop, and returns whether the server is to go on."""


class Server:
    """The event loop behind a port. Only the thread that runs `serve` may call its other methods."""

    longest_turn = 0.1  # The handler's `tick` runs at least this often.

    def __init__(
        self,
        listener: socket.socket | None,
        local_socket: socket.socket,
        codec: Codec[Any],
        max_connections: int,
        message_limit: int,
    ) -> None:
        """`local_socket` leads to this pod's main thread. When that closes its end, the server stops."""
        self.local_connection = Connection(local_socket, "", MessageBuffer(codec, message_limit))
        self._message_limit = message_limit
        self._codec = codec
        self._listener: socket.socket | None = None
        self._max_connections = max_connections
        self._selector = selectors.DefaultSelector()
        self._connections = {self.local_connection}
        self._unregistered: dict[Connection, float] = {}  # The time at which each was accepted, oldest first.
        self._with_partial_message: dict[Connection, None] = {}  # An ordered set of unregistered connections.
        self._closed: list[Connection] = []  # The handler has yet to be told of these.
        self._logged_rejections: set[str] = set()
        if listener:
            self.start_listening(listener)
        local_socket.setblocking(False)
        self._selector.register(local_socket, selectors.EVENT_READ, self.local_connection)

    def serve(self, handler: MessageHandler | None) -> None:
        """Serves until the handler or the main thread ends it, and closes every socket."""
        try:
            while self.local_connection.is_open and (not handler or handler.tick()):
                self._handle_events(handler)
                self._disconnect_idle()
                while self._closed:
                    connection = self._closed.pop()
                    if handler:
                        handler.on_disconnect(connection)
        finally:
            self._selector.close()
            if self._listener:
                self._listener.close()
            for connection in self._connections:
                connection.socket.close()

    def start_listening(self, listener: socket.socket) -> None:
        """Accepts connections on this socket from now on."""
        self._listener = listener
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Each connection inherits it.
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ, None)

    def stop_listening(self) -> None:
        """Frees the port. The open connections are still served."""
        assert self._listener
        self._selector.unregister(self._listener)
        self._listener.close()

    def lift_limits(self, connection: Connection) -> None:
        """Exempts the connection from the limits on unregistered ones."""
        self._unregistered.pop(connection, None)
        self._with_partial_message.pop(connection, None)

    def send(self, connection: Connection, data: bytes) -> None:
        """Sends or queues the data. It never blocks, and never copies: many peers may wait for one long message."""
        if connection.send_queue is None:
            sent = self._write(connection, data)
            if connection.is_open and sent < len(data):
                connection.send_queue = deque([memoryview(data)[sent:]])
                self._selector.modify(connection.socket, selectors.EVENT_READ | selectors.EVENT_WRITE, connection)
        elif len(connection.send_queue) < _MAX_QUEUED_MESSAGES:
            connection.send_queue.append(memoryview(data))
        else:
            self.disconnect(connection)

    def disconnect(self, connection: Connection) -> None:
        """Closes the connection if it is open. The handler is told at the end of the loop's turn."""
        if not connection.is_open:
            return
        connection.is_open = False
        connection.send_queue = None
        self.lift_limits(connection)
        self._connections.remove(connection)
        self._closed.append(connection)
        self._selector.unregister(connection.socket)
        connection.socket.close()

    def reject(self, connection: Connection, reason: str) -> None:
        """Closes the connection with a warning. Each warning is logged once, and only the first few are."""
        warning = f"refused a client at {connection.address}: it {reason}"
        if warning not in self._logged_rejections and len(self._logged_rejections) < _MAX_REJECTIONS_LOGGED:
            self._logged_rejections.add(warning)
            log.warning("stranger", warning, address=connection.address)
        self.disconnect(connection)

    def deliver(self, connection: Connection, message: Any, handler: MessageHandler | None) -> None:
        """Gives a message to the handler. A subclass may answer some by itself."""
        if handler:
            handler.on_message(connection, message)
        else:
            self.disconnect(connection)

    def refuse(self, connection: Connection, error: ProtocolError) -> None:
        """Closes a connection that has sent no valid message."""
        self.reject(connection, str(error))

    def _handle_events(self, handler: MessageHandler | None) -> None:
        timeout = 0 if self._closed else self.longest_turn
        for count, (key, events) in enumerate(self._selector.select(timeout), 1):
            if count % _ACCEPT_BATCH == 0:
                # Many pods are arriving at once. One that finds the kernel's accept queue full would lose a second.
                self._accept(self._max_connections // 2 - len(self._connections))
            connection = key.data
            if connection is None:
                self._accept(_ACCEPT_BATCH)
                continue
            if events & selectors.EVENT_WRITE:
                self._flush(connection)
            if events & selectors.EVENT_READ:
                self._read(connection, handler)

    def _accept(self, limit: int) -> None:
        if not self._listener:
            return
        for _ in range(limit):
            try:
                accepted, (address, *_) = self._listener.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):
                    self._max_connections = max(len(self._connections) - 8, 1)
                    self._evict_oldest_unregistered()
                    time.sleep(0.01)
                return
            accepted.setblocking(False)
            connection = Connection(accepted, address, MessageBuffer(self._codec, self._message_limit))
            self._connections.add(connection)
            self._unregistered[connection] = time.monotonic()
            self._selector.register(accepted, selectors.EVENT_READ, connection)
            self._evict_oldest_unregistered()

    def _evict_oldest_unregistered(self) -> None:
        while len(self._connections) > self._max_connections and self._unregistered:
            self.disconnect(next(iter(self._unregistered)))

    def _disconnect_idle(self) -> None:
        cutoff = time.monotonic() - _UNREGISTERED_TIMEOUT
        while self._unregistered:
            oldest, accepted_at = next(iter(self._unregistered.items()))
            if accepted_at >= cutoff:
                return
            self.disconnect(oldest)

    def _read(self, connection: Connection, handler: MessageHandler | None) -> None:
        try:
            data = connection.socket.recv(16384)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._dispatch(connection, data, handler)
        if not data:
            self.disconnect(connection)
        elif connection.buffer.unfinished and connection in self._unregistered:
            self._with_partial_message[connection] = None
            if len(self._with_partial_message) > _MAX_PARTIAL_MESSAGES:
                self.disconnect(next(iter(self._with_partial_message)))

    def _dispatch(self, connection: Connection, data: bytes, handler: MessageHandler | None) -> None:
        try:
            for message in connection.buffer.add(data):
                self.deliver(connection, message, handler)
                if not connection.is_open:
                    return
        except ProtocolError as error:
            self.refuse(connection, error)

    def _write(self, connection: Connection, data: bytes | memoryview) -> int:
        try:
            return connection.socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            self.disconnect(connection)
            return 0

    def _flush(self, connection: Connection) -> None:
        while queue := connection.send_queue:
            sent = self._write(connection, queue[0])
            queue[0] = queue[0][sent:]
            if queue[0]:
                return
            queue.popleft()
        connection.send_queue = None
        with suppress(KeyError, ValueError):  # The connection may have been closed meanwhile.
            self._selector.modify(connection.socket, selectors.EVENT_READ, connection)
