"""Dials another pod's door."""

import errno
import os
import socket
import threading
from collections import deque
from contextlib import suppress

from lwsboot.agent.roll_call import messages
from lwsboot.agent.roll_call.messages import Answer, Inbox, JunkError, Knock, Message
from lwsboot.core.base import limits
from lwsboot.core.base.wording import quoted
from lwsboot.core.system.background import Deadline

ANSWER_PATIENCE = 10.0  # The kernel accepts at once, but a busy process may be slow to speak.
PROXY_PATIENCE = 1.0


class NoAnswerError(Exception):
    """Its text says why. With `is_refused`, the address is alive and the port closed."""

    def __init__(self, why: str, is_refused: bool = False) -> None:
        super().__init__(why)
        self.is_refused = is_refused


class HungUpError(NoAnswerError):
    pass


class Client:
    def __init__(self, connection: socket.socket, limit: int = limits.ROLL_CALL_MESSAGE_BYTES) -> None:
        self.connection = connection
        self._inbox = Inbox(limit)
        self._heard: deque[Message] = deque()
        self._speaking = threading.Lock()
        connection.settimeout(0.1)

    def close(self) -> None:
        self.connection.close()

    def say(self, message: Message) -> None:
        """A failure shows in `hear`, after whatever has arrived."""
        rest, deadline = messages.encode(message), Deadline(ANSWER_PATIENCE)
        with self._speaking, suppress(OSError):
            while rest and not deadline.expired:
                with suppress(TimeoutError):
                    rest = rest[self.connection.send(rest) :]

    def hear(self) -> Message | None:
        """None after a short silence."""
        if not self._heard:
            try:
                data = self.connection.recv(65536)
                self._heard.extend(self._inbox.add(data))
            except TimeoutError:
                return None
            except ConnectionResetError:
                data = b""
            except OSError as error:
                raise _failure(error) from None
            except JunkError as error:
                raise NoAnswerError(f"what listens there {error}") from None
            if not data:
                raise HungUpError("it hung up")
        return self._heard.popleft() if self._heard else None

    def expect_answer(self, patience: float) -> str:
        """The full name of the pod that answers."""
        deadline = Deadline(patience)
        while not deadline.expired:
            if isinstance(message := self.hear(), Answer):
                return message.pod
        raise NoAnswerError("it accepts, but says nothing")

    def knock(self) -> str:
        """The same. A service mesh's proxy accepts every connection, and hangs up where it is refused."""
        self.say(Knock())
        try:
            return self.expect_answer(ANSWER_PATIENCE)
        except HungUpError:
            raise HungUpError("it hung up", is_refused=True) from None


def _failure(error: OSError) -> NoAnswerError:
    why = os.strerror(error.errno) if error.errno else "no reply"
    return NoAnswerError(why[0].lower() + why[1:], is_refused=error.errno == errno.ECONNREFUSED)


def connect(address: str, port: int, patience: float) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        connection.settimeout(patience)
        connection.connect((address, port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        connection.close()
        raise _failure(error) from None
    return connection


def knock(pod: str, address: str, port: int, patience: float) -> NoAnswerError | None:
    """None if that very pod answers. `pod` is the first label of its name."""
    try:
        with connect(address, port, patience) as connection:
            other = Client(connection).knock().partition(".")[0]
    except NoAnswerError as error:
        return error
    except OSError as error:  # Such as no IPv6 in this kernel.
        return _failure(error)
    return None if other == pod else NoAnswerError(f"{quoted(other)} answers in its place")


def is_open(address: str, port: int, through_proxy: bool) -> bool:
    """A workload's port. A proxy gets the time to hang up."""
    try:
        with connect(address, port, 1) as connection, suppress(TimeoutError):
            connection.settimeout(PROXY_PATIENCE)
            return not through_proxy or bool(connection.recv(1))
    except (NoAnswerError, OSError):
        return False
    return True
