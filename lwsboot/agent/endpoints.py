"""The sidecar's read-only HTTP endpoints."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from lwsboot.agent import sockets
from lwsboot.core.base.errors import Error, set_option

Respond = Callable[[str], tuple[HTTPStatus, str]]  # It returns the status and the body for a path.

_REQUEST_TIMEOUT = 5.0
_MAX_CLIENTS = 64


def serve(port: int, respond: Respond) -> None:
    """Starts serving from a daemon thread. Raises Error if the port can't be opened.

    An idle client costs no thread, and the oldest client is dropped to make room for a new one.
    """
    try:
        listener = sockets.listen_on_all_addresses(port)
    except OSError as error:
        raise Error(f"can't listen on port {port}: {error.strerror}", set_option("health-port", port + 1)) from None
    clients: dict[asyncio.StreamWriter, None] = {}  # An ordered set, with the oldest first.

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(clients) >= _MAX_CLIENTS:
            oldest = next(iter(clients))
            del clients[oldest]
            oldest.transport.abort()
        clients[writer] = None
        with suppress(OSError, EOFError, asyncio.TimeoutError, asyncio.LimitOverrunError):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _REQUEST_TIMEOUT)
            writer.write(_reply(request, respond))
        clients.pop(writer, None)
        writer.close()

    async def main() -> None:
        server = await asyncio.start_server(handle, sock=listener, limit=16384)
        await server.serve_forever()

    threading.Thread(target=lambda: asyncio.run(main()), daemon=True).start()


def _reply(request: bytes, respond: Respond) -> bytes:
    words = request.partition(b"\r\n")[0].decode("latin-1").split()
    body = ""
    if len(words) != 3:
        status = HTTPStatus.BAD_REQUEST
    elif words[0] not in ("GET", "HEAD"):
        status = HTTPStatus.METHOD_NOT_ALLOWED
    else:
        path = words[1].partition("?")[0]
        status, body = respond(path)
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )
    if words and words[0] == "HEAD":
        return head.encode()
    return (head + body).encode()
