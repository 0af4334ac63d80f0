"""Connects to the roll call's port of another pod."""

import socket
from contextlib import suppress

from lwsboot.agent.connections.client import MessageClient, NoAnswerError, PeerClosedError, as_no_answer, connect
from lwsboot.agent.roll_call.messages import CODEC, IdentifyReply, IdentifyRequest, Message
from lwsboot.core.base import limits
from lwsboot.core.base.wording import quoted
from lwsboot.core.system.background import Deadline

REPLY_TIMEOUT = 10.0  # The kernel accepts at once, but a busy process may be slow to reply.
PROXY_TIMEOUT = 1.0


class Client(MessageClient[Message]):
    """A connection that speaks the roll call."""

    def __init__(self, connection: socket.socket, limit: int = limits.ROLL_CALL_MESSAGE_BYTES) -> None:
        super().__init__(connection, CODEC, limit)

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


def failure_to_reach(host: str, address: str, port: int, timeout: float) -> NoAnswerError | None:
    """Returns why the pod doesn't answer at this address, or None if it does. `host` is the first label of its name."""
    try:
        with connect(address, port, timeout) as connection:
            answering_host = Client(connection).identify().partition(".")[0]
    except NoAnswerError as error:
        return error
    except OSError as error:  # The kernel may have no IPv6, for example.
        return as_no_answer(error)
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
