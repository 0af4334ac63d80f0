"""Runs a command in a container, as `kubectl exec` does. The API server takes that over a WebSocket."""

import json
from contextlib import closing, suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlencode, urlsplit

from lwsboot.core.base.errors import Error
from lwsboot.core.base.masking import mask_text
from lwsboot.core.base.wording import shorten
from lwsboot.core.system.background import Deadline
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.api_client import PODS
from lwsboot.tools.status.connection import ClusterConnection

_PROTOCOL = "v4.channel.k8s.io"  # The first byte of each message says which stream it belongs to.
_STDOUT = b"\x01"
_STATUS = b"\x03"
_TIMEOUT = 60
_MAX_BYTES = 16 * 2**20


class ExecError(Exception):
    """The command couldn't be run in this one pod. The text says why."""


class ExecResult(NamedTuple):
    """The end of a command."""

    stdout: str
    failure: str  # It is empty if the command has exited with 0.


def run(connection: ClusterConnection, pod: Data, container: str, command: list[str]) -> ExecResult:
    """Raises Error if the user may not exec at all, and ExecError for a failure that other pods may not have."""
    import websocket

    path = PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], "exec")
    query = urlencode({"container": container, "stdout": "true", "command": command}, doseq=True)
    url = f"ws{connection.server.removeprefix('http')}{path}?{query}"
    try:
        with closing(websocket.create_connection(url, _TIMEOUT, **_options(connection))) as stream:
            return _read(stream)
    except websocket.WebSocketBadStatusException as error:
        if error.status_code == 403:
            fix = "Ask for the verbs `get` and `create` on pods/exec. The built-in role `edit` has them."
            raise Error(f"running a command in the pods of {pod['metadata']['namespace']} is forbidden", fix) from None
        raise ExecError(_refusal(error.status_code, error.resp_body)) from None
    except (websocket.WebSocketException, OSError) as error:
        raise ExecError(shorten(mask_text(str(error)), 200)) from None


def _options(connection: ClusterConnection) -> Data:
    tls: Data = {"context": connection.tls}
    if connection.tls_server_name:
        tls["server_hostname"] = connection.tls_server_name
    options: Data = {
        "subprotocols": [_PROTOCOL],
        "header": [f"{name}: {value}" for name, value in connection.headers.iteritems()],
        "sslopt": tls,
        "suppress_origin": True,
        "redirect_limit": 0,
        "http_no_proxy": ["*"],  # The proxy has been chosen by kubectl's rules, and not by the library's.
    }
    if not connection.proxy:
        return options
    proxy = urlsplit(connection.proxy)
    if proxy.scheme != "http":
        raise Error(f"`stacks` can't use a proxy of the scheme {proxy.scheme}", "Use an http:// proxy, or none.")
    options |= {"http_proxy_host": proxy.hostname, "http_proxy_port": proxy.port or 80, "http_no_proxy": ["."]}
    if proxy.username:
        options["http_proxy_auth"] = (unquote(proxy.username), unquote(proxy.password or ""))
    return options


def _read(stream: Any) -> ExecResult:
    stdout = bytearray()
    deadline = Deadline(_TIMEOUT)
    while not deadline.expired:
        message = stream.recv()
        if not message:
            raise ExecError("the connection ended before the command did")
        if message[:1] == _STDOUT:
            stdout += message[1:]
        elif message[:1] == _STATUS and message[1:]:
            return ExecResult(stdout.decode(errors="replace"), _failure_in(message[1:]))
        if len(stdout) > _MAX_BYTES:
            raise ExecError(f"its output passes the limit of {_MAX_BYTES >> 20} MiB")
    raise ExecError(f"it took over {_TIMEOUT} s")


def _failure_in(status_text: bytes) -> str:
    with suppress(ValueError, LookupError, TypeError):
        status = json.loads(status_text)
        if status["status"] == "Success":
            return ""
        return shorten(mask_text(str(status["message"])), 200)
    return "it has failed"


def _refusal(status: int, body: bytes | None) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return shorten(mask_text(str(json.loads(body or b"")["message"])), 200)
    return f"the API server answered {status}"
