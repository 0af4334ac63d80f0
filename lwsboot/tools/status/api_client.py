"""Sends GET requests to the API server. `status` sends no other kind."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from lwsboot.core.base.errors import Error
from lwsboot.core.base.masking import mask_text
from lwsboot.core.base.wording import shorten
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.connection import ClusterConnection

_PAGE_SIZE = 500
_CONNECT_SECONDS = 5
_READ_SECONDS = 30
_WATCH_SECONDS = 300
_MIB = 2**20
_LOG_LINES = 200
_LOG_BYTES_KEPT = 4 * _MIB
_LOG_BYTES_READ = 64 * _MIB


class Resource(NamedTuple):
    """One type of object that the API serves."""

    api_version: str
    plural: str
    is_namespaced: bool = True

    def path(self, namespace: str | None, *rest: str) -> str:
        """Returns the URL path of the list, or of what `rest` names in it. No namespace means all of them."""
        root = "/api/"
        if "/" in self.api_version:
            root = "/apis/"
        segments = [self.plural, *rest]
        if namespace and self.is_namespaced:
            segments = ["namespaces", namespace, *segments]
        return root + self.api_version + "".join(f"/{quote(segment, safe='')}" for segment in segments)


PODS = Resource("v1", "pods")


class UnreachableError(Error):
    """The API server can't be reached. That may be temporary, so a watch goes on."""


class RefusedError(Error):
    """The API server has answered with an error status."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(f"the API server answered {status}: {why}", "See whether `kubectl get pods` works.")
        self.status = status
        self.why = why


class ApiClient:
    """A read-only client of one cluster. It calls `connect` again when its credentials expire."""

    def __init__(self, connect: Callable[[], ClusterConnection]) -> None:
        self._connect = connect
        self.connection = connect()
        self._credentials_have_worked = False
        self._clock_offset = 0.0
        self.namespace = self.connection.namespace

    def now(self) -> float:
        """Returns the time by the server's clock, which has set the objects' timestamps."""
        return time.time() + self._clock_offset

    def get(self, resource: Resource, namespace: str | None, name: str) -> Data:
        """Returns one object. Raises RefusedError if it is missing or forbidden."""
        return self._get_json(resource.path(namespace, name))

    def items(self, resource: Resource, namespace: str | None, labels: str = "", fields: str = "") -> list[Data]:
        """Returns the objects that match the label and field selectors, from all pages."""
        items: list[Data] = []
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": _PAGE_SIZE}
        while True:
            page = self._get_json(resource.path(namespace), **query)
            for item in page.get("items") or []:
                items.append(_drop_managed_fields(item))
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return items

    def log(self, pod: Data, container: str, previous: bool) -> str:
        """Returns the last lines of a container's log, each after its timestamp.

        The size is limited here, because the API's `limitBytes` cuts off the end of the log.
        """
        path = PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], "log")
        query = {"container": container}
        if previous:
            query["previous"] = "true"
        tail = b""
        bytes_read = 0
        with self._open(path, _READ_SECONDS, **query, timestamps="true", tailLines=_LOG_LINES) as reply:
            for chunk in reply.stream(_MIB):
                tail = (tail + chunk)[-_LOG_BYTES_KEPT:]
                bytes_read += len(chunk)
                if bytes_read > _LOG_BYTES_READ:
                    raise RefusedError(413, f"its last {_LOG_LINES} lines pass {_LOG_BYTES_READ // _MIB} MiB")
        return tail.decode(errors="replace")

    def watch_pods(self, namespace: str | None, labels: str) -> Iterator[Data]:
        """Yields each pod as it is, and again at each change, until the server ends the stream."""
        query = {"labelSelector": labels, "watch": "true", "timeoutSeconds": _WATCH_SECONDS}
        with self._open(PODS.path(namespace), _WATCH_SECONDS + _READ_SECONDS, **query) as reply:
            for line in reply:
                event = json.loads(line)
                if event["type"] != "ERROR":
                    yield _drop_managed_fields(event["object"])

    def _get_json(self, path: str, **query: object) -> Data:
        with self._open(path, _READ_SECONDS, **query) as reply:
            body = reply.read()
        with suppress(ValueError):
            content = json.loads(body)
            if isinstance(content, dict):
                return content
        raise Error(f"{self._server} doesn't answer as an API server does", "Check the kubeconfig, and any proxy.")

    @property
    def _server(self) -> str:
        return mask_text(self.connection.server)

    @contextmanager
    def _open(self, path: str, read_timeout: float, **query: object) -> Iterator[Any]:
        """Yields a successful reply whose body is still unread. Empty values are left out of the query."""
        from urllib3.exceptions import HTTPError

        parameters = {key: value for key, value in query.items() if value}
        target = f"{path}?{urlencode(parameters)}"
        try:
            reply = self._request(target, read_timeout)
            if reply.status == 401 and self._credentials_have_worked:  # A plugin's token expires during a long watch.
                self.connection = self._connect()
                self._credentials_have_worked = False
                reply = self._request(target, read_timeout)
            try:
                self._check(reply)
                yield reply
            finally:
                if not reply.isclosed():
                    reply.close()
                reply.release_conn()
        except (HTTPError, OSError) as error:
            raise self._connection_error(getattr(error, "reason", None) or error) from None

    def _request(self, target: str, read_timeout: float) -> Any:
        from urllib3 import Retry, Timeout

        connection = self.connection
        return connection.pool.request(
            "GET",
            connection.server + target,
            headers=connection.headers,
            timeout=Timeout(connect=_CONNECT_SECONDS, read=read_timeout),
            retries=Retry(3, connect=0, read=1, other=0, raise_on_status=False),  # This also waits out a 429.
            redirect=False,
            preload_content=False,
        )

    def _check(self, reply: Any) -> None:
        """Notes the server's time, and raises unless the request has succeeded."""
        if reply.status == 401:
            cause = f"{self._server} refuses the credentials (401): they have expired, or are wrong"
            raise Error(cause, "Log in again.")
        self._credentials_have_worked = True
        with suppress(TypeError, ValueError):
            server_time = parsedate_to_datetime(reply.headers.get("Date")).timestamp() + 0.5  # It is rounded down.
            self._clock_offset = server_time - time.time()
        if reply.status != 200:
            why = reply.reason
            with suppress(ValueError, LookupError, TypeError):
                why = json.loads(reply.read())["message"]
            raise RefusedError(reply.status, shorten(str(why), 300))

    def _connection_error(self, error: object) -> Error:
        """Returns the Error to show for an exception of urllib3, ssl or the socket."""
        text = str(error)
        if "CERTIFICATE_VERIFY_FAILED" in text:
            return Error(f"the certificate of {self._server} isn't trusted", "Get a new kubeconfig for the cluster.")
        if "ALERT_CERTIFICATE" in text or "ALERT_BAD_CERTIFICATE" in text or "ALERT_UNKNOWN_CA" in text:
            return Error(f"{self._server} refuses the client certificate: it has expired, or is wrong", "Log in again.")
        if "proxy" in text.lower() or "SOCKS" in text:
            cause = f"can't reach {self._server} through its proxy: {shorten(mask_text(text), 200)}"
            return UnreachableError(cause, "Check the kubeconfig's proxy-url, HTTPS_PROXY and NO_PROXY.")
        if "timed out" in text:
            why = "it doesn't answer"
        else:
            why = shorten(text.rpartition(": ")[2].strip("'\")"))
        return UnreachableError(f"can't reach {self._server}: {why}", "Check the context, the network and any VPN.")


def _drop_managed_fields(item: Data) -> Data:
    """Replaces `managedFields`, which is half of a pod's size, by the time of the last change to the spec."""
    entries = item["metadata"].pop("managedFields", None) or []
    times = (entry.get("time", "") for entry in entries if "f:spec" in entry.get("fieldsV1", {}))
    item["metadata"]["lastChange"] = max(times, default="")
    return item
