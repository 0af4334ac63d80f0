"""The server behind each pod's roll call port."""

import socket

from lwsboot.agent.connections.codec import ProtocolError, ProtocolVersionError
from lwsboot.agent.connections.server import Connection, MessageHandler, Server
from lwsboot.agent.roll_call.messages import CODEC, IdentifyReply, IdentifyRequest, Message, Ping, encode
from lwsboot.core.base import limits


class RollCallServer(Server):
    """A server that tells anyone the pod's name. Only the leader's has a handler for the other messages."""

    def __init__(self, listener: socket.socket, local_socket: socket.socket, name: str, max_connections: int) -> None:
        super().__init__(listener, local_socket, CODEC, max_connections, limits.ROLL_CALL_MESSAGE_BYTES)
        self.identify_reply = encode(IdentifyReply(name))

    def deliver(self, connection: Connection, message: Message, handler: MessageHandler | None) -> None:
        if isinstance(message, IdentifyRequest):
            self.send(connection, self.identify_reply)
        else:
            super().deliver(connection, message, handler)

    def refuse(self, connection: Connection, error: ProtocolError) -> None:
        if isinstance(error, ProtocolVersionError):
            self.send(connection, encode(Ping()))  # Any message shows the peer this side's version.
        super().refuse(connection, error)
