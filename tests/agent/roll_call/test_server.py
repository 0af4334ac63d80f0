import select
import socket
from contextlib import ExitStack

import pytest

from lwsboot.agent.roll_call.messages import Ping, encode
from lwsboot.agent.roll_call.server import RollCallServer


class Listening:
    """A handler for a given number of turns."""

    def __init__(self, listener, turns):
        self.listener, self.turns, self.heard, self.lost = listener, turns, set(), set()

    def on_message(self, connection, _message):
        self.heard.add(connection)

    def on_disconnect(self, connection):
        self.lost.add(connection)

    def tick(self):
        self.has_queue = bool(select.select([self.listener], [], [], 0)[0])
        self.turns -= 1
        return self.turns >= 0


def serve_a_rush(room, turns):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1000))
        own_end, _ = map(stack.enter_context, socket.socketpair())
        for _ in range(300):
            stack.enter_context(socket.create_connection(listener.getsockname())).sendall(encode(Ping()))
        handler = Listening(listener, turns)
        RollCallServer(listener, own_end, "leader", room).serve(handler)
    return handler


def test_a_rush_is_taken_out_of_the_kernels_queue_before_it_is_read():
    handler = serve_a_rush(room=1000, turns=2)
    assert (handler.has_queue, len(handler.heard)) == (False, 64)


@pytest.mark.parametrize("room", [140, 260])
def test_a_rush_pushes_nobody_out_unheard(room):
    handler = serve_a_rush(room, turns=6)
    assert len(handler.heard) == 300
    assert len(handler.lost) == 300 - (room - 1)
