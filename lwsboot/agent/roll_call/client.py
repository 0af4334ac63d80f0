"""Connects to the roll call's port of another pod."""

import errno
import socket
import threading
from collections import deque
from contextlib import suppress

from lwsboot.agent import sockets
from lwsboot.agent.roll_call import messages
from lwsboot.agent.roll_call.messages import IdentifyReply, IdentifyRequest, Message, MessageBuffer, ProtocolError
from lwsboot.core.base import limits
from lwsboot.core.base.wording import quoted
from lwsboot.core.system.background import Deadline

REPLY_TIMEOUT = 10.0  # The kernel accepts at once, but a busy process may be slow to reply.
PROXY_TIMEOUT = 1.0


class NoAnswerError(Exception):
    """The other pod gave no usable answer. With `is_refused`, its address is alive and the port is closed."""

    def __init__(self, reason: str, is_refused: bool = False) -> None:
        super().__init__(reason)
        self.is_refused = is_refused


class PeerClosedError(NoAnswerError):
    """The other side accepted the connection, and then closed it."""


class Client:
    """The connecting end of one connection. Several threads may send on it, and one may receive."""

    def __init__(self, connection: socket.socket, limit: int = limits.ROLL_CALL_MESSAGE_BYTES) -> None:
        self._socket = connection
        self._buffer = MessageBuffer(limit)
        self._received: deque[Message] = deque()
        self._send_lock = threading.Lock()
        connection.settimeout(0.1)

    def close(self) -> None:
        """Closes the socket."""
        self._socket.close()

    def send(self, message: Message) -> None:
        """Sends the message, and never raises. A failure shows in `receive`, after the messages that have arrived."""
        unsent = messages.encode(message)
        deadline = Deadline(REPLY_TIMEOUT)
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
            raise _as_no_answer(error) from None
        except ProtocolError as error:
            raise NoAnswerError(f"what listens there {error}") from None
        if not data:
            raise PeerClosedError("it hung up")

    def await_reply(self, timeout: float) -> str:
        """Waits for an IdentifyReply, and returns the full name of the pod that sent it."""
        deadline = Deadline(timeout)
        while not deadline.expired:
            message = self.receive()
            if isinstance(message, IdentifyReply):
                return message.pod
        raise NoAnswerError("it accepts the connection, but doesn't reply")

    def identify(self) -> str:
        """Asks the other pod for its full name, and returns it."""
        self.send(IdentifyRequest())
        try:
            return self.await_reply(REPLY_TIMEOUT)
        except PeerClosedError:
            # A service mesh's proxy accepts every connection, and closes it where it is refused itself.
            raise PeerClosedError("it hung up", is_refused=True) from None


def _as_no_answer(error: OSError) -> NoAnswerError:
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
        raise _as_no_answer(error) from None
    return connection


def failure_to_reach(host: str, address: str, port: int, timeout: float) -> NoAnswerError | None:
    """Returns why the pod doesn't answer at this address, or None if it does. `host` is the first label of its name."""
    try:
        with connect(address, port, timeout) as connection:
            answering_host = Client(connection).identify().partition(".")[0]
    except NoAnswerError as error:
        return error
    except OSError as error:  # The kernel may have no IPv6, for example.
        return _as_no_answer(error)
    if answering_host != host:
        return NoAnswerError(f"{quoted(answering_host)} answers at that address instead")
    return None


def is_open(address: str, port: int, through_proxy: bool) -> bool:
    """Returns whether a workload's port accepts connections. A proxy is given the time to close the connection."""
    try:
        with connect(address, port, 1) as connection, suppress(TimeoutError):
            connection.settimeout(PROXY_TIMEOUT)
            return not through_proxy or bool(connection.recv(1))
    except (NoAnswerError, OSError):
        return False
    return True
