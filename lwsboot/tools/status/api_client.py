"""Talks to the API server. `status` sends only GET requests; the monitor's subclass also writes."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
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
_SECONDS_BETWEEN_LOGINS = 10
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
EVENTS = Resource("v1", "events")


class Page(NamedTuple):
    """A part of a list, and the version from which a watch can go on."""

    items: list[Data]
    version: str


class UnreachableError(Error):
    """The API server can't be reached. That may be temporary, so a watch goes on."""


class RefusedError(Error):
    """The API server has answered with an error status."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(f"the API server answered {status}: {why}", "See whether `kubectl get pods` works.")
        self.status = status
        self.why = why


class ApiClient:
    """A client of one cluster. It calls `connect` again when its credentials expire."""

    def __init__(self, connect: Callable[[], ClusterConnection]) -> None:
        self._connect = connect
        self.connection = connect()
        self._may_log_in_at = time.monotonic() + _SECONDS_BETWEEN_LOGINS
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
        return [item for page in self.pages(resource, namespace, labels, fields) for item in page.items]

    def pages(self, resource: Resource, namespace: str | None, labels: str = "", fields: str = "") -> Iterator[Page]:
        """Yields the same, one page at a time."""
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": _PAGE_SIZE}
        while True:
            page = self._get_json(resource.path(namespace), **query)
            metadata = page.get("metadata", {})
            yield Page(list(map(_drop_managed_fields, page.get("items") or [])), metadata.get("resourceVersion", ""))
            query["continue"] = metadata.get("continue")
            if not query["continue"]:
                return

    def log(self, pod: Data, container: str, previous: bool) -> str:
        """Returns the last lines of a container's log, each after its timestamp.

        The size is limited here, because the API's `limitBytes` cuts off the end of the log.
        """
        path = PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], "log")
        query = {"container": container, "timestamps": "true", "tailLines": _LOG_LINES}
        if previous:
            query["previous"] = "true"
        tail = b""
        bytes_read = 0
        with self.open(path, _READ_SECONDS, query) as reply:
            for chunk in reply.stream(_MIB):
                tail = (tail + chunk)[-_LOG_BYTES_KEPT:]
                bytes_read += len(chunk)
                if bytes_read > _LOG_BYTES_READ:
                    raise RefusedError(413, f"its last {_LOG_LINES} lines pass {_LOG_BYTES_READ // _MIB} MiB")
        return tail.decode(errors="replace")

    @contextmanager
    def watch(
        self, resource: Resource, namespace: str | None, labels: str, version: str = ""
    ) -> Iterator[Iterator[tuple[str, Data]]]:
        """Opens a stream of changes, each with its type, which lasts until the server ends it.

        Without a `version`, it begins with each object as it is. Raises RefusedError once the version has expired.
        """
        query = {"labelSelector": labels, "watch": "true", "timeoutSeconds": _WATCH_SECONDS}
        if version:
            query |= {"resourceVersion": version, "allowWatchBookmarks": "true"}
        with self.open(resource.path(namespace), _WATCH_SECONDS + _READ_SECONDS, query) as reply:
            yield map(_change_in, reply)

    def _get_json(self, path: str, **query: object) -> Data:
        with self.open(path, _READ_SECONDS, query) as reply:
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
    def open(
        self,
        path: str,
        read_timeout: float,
        query: Mapping[str, object],
        method: str = "GET",
        body: tuple[str, str] | None = None,
    ) -> Iterator[Any]:
        """Yields a successful reply whose body is still unread. Empty values are left out of the query.

        `body` is a content type and a text.
        """
        from urllib3.exceptions import HTTPError

        parameters = {key: value for key, value in query.items() if value}
        target = f"{path}?{urlencode(parameters)}"
        try:
            reply = self._request(method, target, read_timeout, body)
            if reply.status == 401 and time.monotonic() >= self._may_log_in_at:  # Tokens expire during a long watch.
                reply.drain_conn()
                self._may_log_in_at = time.monotonic() + _SECONDS_BETWEEN_LOGINS
                self.connection = self._connect()
                reply = self._request(method, target, read_timeout, body)
            try:
                self._check(reply)
                yield reply
            finally:
                if not reply.isclosed():
                    reply.close()
                reply.release_conn()
        except (HTTPError, OSError) as error:
            raise self._connection_error(getattr(error, "reason", None) or error) from None

    def _request(self, method: str, target: str, read_timeout: float, body: tuple[str, str] | None) -> Any:
        from urllib3 import Retry, Timeout

        connection = self.connection
        headers = connection.headers.copy()
        text = None
        if body:
            headers["Content-Type"], text = body
        return connection.pool.request(
            method,
            connection.server + target,
            headers=headers,
            body=text,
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
        self._may_log_in_at = 0
        with suppress(TypeError, ValueError):
            server_time = parsedate_to_datetime(reply.headers.get("Date")).timestamp() + 0.5  # It is rounded down.
            self._clock_offset = server_time - time.time()
        if reply.status not in (200, 201, 202):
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


def _change_in(line: bytes) -> tuple[str, Data]:
    try:
        event = json.loads(line)
        change, item = event["type"], event["object"]
        if change != "ERROR":
            return change, _drop_managed_fields(item)
    except (ValueError, LookupError, TypeError):
        raise UnreachableError("a watch was cut off in the middle of an object", "Check the network.") from None
    raise RefusedError(item.get("code", 500), shorten(str(item.get("message")), 300))


def _drop_managed_fields(item: Data) -> Data:
    """Replaces `managedFields`, which is half of a pod's size, by the time of the last change to the spec."""
    entries = item["metadata"].pop("managedFields", None) or []
    times = (entry.get("time", "") for entry in entries if "f:spec" in entry.get("fieldsV1", {}))
    item["metadata"]["lastChange"] = max(times, default="")
    return item
