"""The sidecar's read-only HTTP endpoints."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from lwsboot.core.base.errors import Error, set_option

Respond = Callable[[str], tuple[HTTPStatus, str]]

_PATIENCE = 5.0
_MOST_CLIENTS = 64


def serve(port: int, respond: Respond) -> None:
    """Serves from a daemon thread. An idle client costs no thread, and the oldest makes room for a new one."""
    try:
        both = socket.has_dualstack_ipv6()
        listener = socket.create_server(
            ("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both
        )
    except OSError as error:
        raise Error(f"can't listen on port {port}: {error.strerror}", set_option("health-port", port + 1)) from None
    clients: dict[asyncio.StreamWriter, None] = {}

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(clients) >= _MOST_CLIENTS:
            oldest = next(iter(clients))
            del clients[oldest]
            oldest.transport.abort()
        clients[writer] = None
        with suppress(OSError, EOFError, asyncio.TimeoutError, asyncio.LimitOverrunError):
            writer.write(_reply(await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _PATIENCE), respond))
        clients.pop(writer, None)
        writer.close()

    async def main() -> None:
        await (await asyncio.start_server(handle, sock=listener, limit=16384)).serve_forever()

    threading.Thread(target=lambda: asyncio.run(main()), daemon=True).start()


def _reply(request: bytes, respond: Respond) -> bytes:
    words = request.partition(b"\r\n")[0].decode("latin-1").split()
    if len(words) != 3:
        status, body = HTTPStatus.BAD_REQUEST, ""
    elif words[0] not in ("GET", "HEAD"):
        status, body = HTTPStatus.METHOD_NOT_ALLOWED, ""
    else:
        status, body = respond(words[1].partition("?")[0])
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        f"Content-Length: {len(body)}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )
    return (head + ("" if words[:1] == ["HEAD"] else body)).encode()
