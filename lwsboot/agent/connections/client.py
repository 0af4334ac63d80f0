"""The connecting end of a connection to another pod."""

import errno
import socket
import threading
from collections import deque
from contextlib import suppress
from typing import Generic

from lwsboot.agent import sockets
from lwsboot.agent.connections.codec import Codec, Message, MessageBuffer, ProtocolError
from lwsboot.core.system.background import Deadline

_SEND_TIMEOUT = 10.0


class NoAnswerError(Exception):
    """The other pod gave no usable answer. With `is_refused`, its address is alive and the port is closed."""

    def __init__(self, reason: str, is_refused: bool = False) -> None:
        super().__init__(reason)
        self.is_refused = is_refused


class PeerClosedError(NoAnswerError):
    """The other side accepted the connection, and then closed it."""


class MessageClient(Generic[Message]):
    """The connecting end of one connection. Several threads may send on it, and one may receive."""

    def __init__(self, connection: socket.socket, codec: Codec[Message], limit: int) -> None:
        self._socket = connection
        self._codec = codec
        self._buffer = MessageBuffer(codec, limit)
        self._received: deque[Message] = deque()
        self._send_lock = threading.Lock()
        connection.settimeout(0.1)

    @property
    def has_message(self) -> bool:
        """Whether a message has been read from the socket, and waits for `receive`."""
        return bool(self._received)

    def fileno(self) -> int:
        """Returns the socket's descriptor, so that the client can be given to `select`."""
        return self._socket.fileno()

    def close(self) -> None:
        """Closes the socket."""
        self._socket.close()

    def send(self, message: Message) -> None:
        """Sends the message, and never raises. A failure shows in `receive`, after the messages that have arrived."""
        unsent = self._codec.encode(message)
        deadline = Deadline(_SEND_TIMEOUT)
        with self._send_lock, suppress(OSError):
            while unsent and not deadline.expired:
                with suppress(TimeoutError):
                    unsent = unsent[self._socket.send(unsent) :]

    def receive(self) -> Message | None:
        """Returns the next message, or None after a short silence. Raises NoAnswerError if the connection fails."""
        if not self._received:
            self._read_socket()
        if not self._received:
            return None
        return self._received.popleft()

    def _read_socket(self) -> None:
        try:
            data = self._socket.recv(65536)
            self._received.extend(self._buffer.add(data))
        except TimeoutError:
            return
        except ConnectionResetError:
            data = b""
        except OSError as error:
            raise as_no_answer(error) from None
        except ProtocolError as error:
            raise NoAnswerError(f"what listens there {error}") from None
        if not data:
            raise PeerClosedError("it hung up")


def as_no_answer(error: OSError) -> NoAnswerError:
    """Returns the failure of a socket in the form that the callers handle."""
    reason = sockets.describe_error(error)
    return NoAnswerError(reason[0].lower() + reason[1:], is_refused=error.errno == errno.ECONNREFUSED)


def connect(address: str, port: int, timeout: float) -> socket.socket:
    """Returns a connected TCP socket. Raises NoAnswerError if the connection fails."""
    connection = socket.socket(sockets.family_of(address))
    try:
        connection.settimeout(timeout)
        connection.connect((address, port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        connection.close()
        raise as_no_answer(error) from None
    return connection
