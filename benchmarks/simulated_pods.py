"""The workers of a large group as sockets of one process. They check in with a real leader, but form no ring."""

import selectors
import socket
import time

from benchmarks.forked_pods import address_of
from lwsboot.agent.roll_call import messages
from lwsboot.agent.roll_call.messages import CheckIn, ConnectivityReport, IdentifyReply, IdentifyRequest, Ping
from lwsboot.core.model.roll_call import DEFAULT_PORT
from tests.support import name_of


def check_ins(model: CheckIn, size: int) -> list[bytes]:
    def of(rank: int) -> CheckIn:
        address = address_of(rank)
        routes = [model.routes[0]._replace(address=address)]
        return model._replace(identity=str(rank), name=f"llm-0-{rank}", rank=rank, routes=routes, addresses=[address])

    return [messages.encode(IdentifyRequest()) + messages.encode(of(rank)) for rank in range(1, size)]


def meet(greetings: list[bytes], go: bytes) -> float:
    """The seconds from the first connection until each has heard `go`."""
    ping, connections = messages.encode(Ping()), []
    with selectors.DefaultSelector() as selector, socket.create_server(("", DEFAULT_PORT + 1)) as first_listener:
        selector.register(first_listener, selectors.EVENT_READ)
        began = time.monotonic()
        for rank, greeting in enumerate(greetings, 1):
            # Each to another of this host's addresses, or the search for a free source port would grow with the group.
            connections.append(connection := socket.create_connection((address_of(rank), DEFAULT_PORT)))
            connection.sendall(greeting)
            selector.register(connection, selectors.EVENT_READ, connection)
        waiting, checked = len(greetings), b""
        while waiting:
            ready = selector.select(60)
            assert ready, "the leader has stalled"
            for key, _ in ready:
                if key.data is None:  # The leader's part of the ring.
                    with first_listener.accept()[0] as ring_connection:
                        ring_connection.recv(4096)
                        ring_connection.sendall(messages.encode(IdentifyReply(name_of(1))))
                elif go in (heard := key.data.recv(65536)):
                    selector.unregister(key.data)
                    waiting -= 1
                else:
                    assert heard, "the leader has hung up"
                    if b'"Check"' in heard:
                        checked = checked or messages.encode(ConnectivityReport(0, {}, ""))
                        key.data.sendall(checked)
                    if b'"Ping"' in heard:
                        key.data.sendall(ping)
        seconds = time.monotonic() - began
    for connection in connections:
        connection.close()
    return seconds
