"""GET requests to the API server. `status` makes no other kind."""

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

_PAGE = 500
_CONNECT_SECONDS, _READ_SECONDS, _WATCH_SECONDS = 5, 30, 300
_LOG_LINES, _LOG_BYTES_KEPT, _LOG_BYTES_READ = 200, 4 * 2**20, 64 * 2**20


class Resource(NamedTuple):
    api_version: str
    plural: str
    is_namespaced: bool = True

    def path(self, namespace: str | None, *rest: str) -> str:
        root = "/apis/" if "/" in self.api_version else "/api/"
        steps = (*(("namespaces", namespace) if namespace and self.is_namespaced else ()), self.plural, *rest)
        return root + self.api_version + "".join(f"/{quote(step, safe='')}" for step in steps)


PODS = Resource("v1", "pods")


class UnreachableError(Error):
    """It may pass, so a watch goes on."""


class RefusedError(Error):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(f"the API server answered {status}: {why}", "See whether `kubectl get pods` works.")
        self.status, self.why = status, why


class ApiClient:
    def __init__(self, connect: Callable[[], ClusterConnection]) -> None:
        self._connect, self._connection = connect, connect()
        self._has_worked = False
        self._clock_gap = 0.0
        self.namespace = self._connection.namespace

    def now(self) -> float:
        """By the server's clock, which stamped the objects."""
        return time.time() + self._clock_gap

    def get(self, resource: Resource, namespace: str | None, name: str) -> Data:
        return self._json(resource.path(namespace, name))

    def items(self, resource: Resource, namespace: str | None, labels: str = "", fields: str = "") -> list[Data]:
        found: list[Data] = []
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": _PAGE}
        while True:
            page = self._json(resource.path(namespace), **query)
            for item in page.get("items") or []:
                found.append(_lightened(item))
            query["continue"] = page.get("metadata", {}).get("continue")
            if not query["continue"]:
                return found

    def log(self, pod: Data, container: str, previous: bool) -> str:
        """Returns its last lines, each after its time. `limitBytes` is of no use, since it cuts off the end."""
        path = PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], "log")
        query = {"container": container, "previous": previous and "true", "timestamps": "true"}
        end, length = b"", 0
        with self._open(path, **query, tailLines=_LOG_LINES) as reply:
            for chunk in reply.stream(2**20):
                end, length = (end + chunk)[-_LOG_BYTES_KEPT:], length + len(chunk)
                if length > _LOG_BYTES_READ:
                    raise RefusedError(413, f"its last {_LOG_LINES} lines pass {_LOG_BYTES_READ // 2**20} MiB")
        return end.decode(errors="replace")

    def watch_pods(self, namespace: str | None, labels: str) -> Iterator[Data]:
        """Each pod as it is, and again at each change, until the server ends the stream."""
        query = {"labelSelector": labels, "watch": "true", "timeoutSeconds": _WATCH_SECONDS}
        with self._open(PODS.path(namespace), _WATCH_SECONDS + _READ_SECONDS, **query) as reply:
            for line in reply:
                if (event := json.loads(line))["type"] != "ERROR":
                    yield _lightened(event["object"])

    def _json(self, path: str, **query: object) -> Data:
        with self._open(path, _READ_SECONDS, **query) as reply:
            body = reply.read()
        with suppress(ValueError):
            if isinstance(content := json.loads(body), dict):
                return content
        raise Error(f"{self._server} doesn't answer as an API server does", "Check the kubeconfig, and any proxy.")

    @property
    def _server(self) -> str:
        return mask_text(self._connection.server)

    @contextmanager
    def _open(self, path: str, seconds: object = _READ_SECONDS, **query: object) -> Iterator[Any]:
        from urllib3.exceptions import HTTPError

        target = f"{path}?{urlencode({key: value for key, value in query.items() if value})}"
        try:
            reply = self._request(target, seconds)
            if reply.status == 401 and self._has_worked:  # A plugin's token has expired under a long watch.
                self._connection, self._has_worked = self._connect(), False
                reply = self._request(target, seconds)
            try:
                self._check(reply)
                yield reply
            finally:
                if not reply.isclosed():
                    reply.close()
                reply.release_conn()
        except (HTTPError, OSError) as error:
            raise self._unreachable(getattr(error, "reason", None) or error) from None

    def _request(self, target: str, seconds: Any) -> Any:
        from urllib3 import Retry, Timeout

        server, pool, headers, _ = self._connection
        return pool.request(
            "GET",
            server + target,
            headers=headers,
            timeout=Timeout(connect=_CONNECT_SECONDS, read=seconds),
            retries=Retry(3, connect=0, read=1, other=0, raise_on_status=False),  # Also waits out a 429.
            redirect=False,
            preload_content=False,
        )

    def _check(self, reply: Any) -> None:
        if reply.status == 401:
            raise Error(
                f"{self._server} refuses the credentials (401): they have expired, or are wrong", "Log in again."
            )
        self._has_worked = True
        with suppress(TypeError, ValueError):
            self._clock_gap = parsedate_to_datetime(reply.headers.get("Date")).timestamp() + 0.5 - time.time()
        if reply.status != 200:
            why = reply.reason
            with suppress(ValueError, LookupError, TypeError):
                why = json.loads(reply.read())["message"]
            raise RefusedError(reply.status, shorten(str(why), 300))

    def _unreachable(self, error: object) -> Error:
        words = str(error)
        if "CERTIFICATE_VERIFY_FAILED" in words:
            return Error(f"the certificate of {self._server} isn't trusted", "Get a new kubeconfig for the cluster.")
        if "ALERT_CERTIFICATE" in words or "ALERT_BAD_CERTIFICATE" in words or "ALERT_UNKNOWN_CA" in words:
            return Error(f"{self._server} refuses the client certificate: it has expired, or is wrong", "Log in again.")
        if "proxy" in words.lower() or "SOCKS" in words:
            cause = f"can't reach {self._server} through its proxy: {shorten(mask_text(words), 200)}"
            return UnreachableError(cause, "Check the kubeconfig's proxy-url, HTTPS_PROXY and NO_PROXY.")
        why = "it doesn't answer" if "timed out" in words else shorten(words.rpartition(": ")[2].strip("'\")"))
        return UnreachableError(f"can't reach {self._server}: {why}", "Check the context, the network and any VPN.")


def _lightened(item: Data) -> Data:
    """managedFields is half of a pod. Only the time of the last change to the spec is of use."""
    managed = item["metadata"].pop("managedFields", None) or []
    times = (each.get("time", "") for each in managed if "f:spec" in each.get("fieldsV1", {}))
    item["metadata"]["lastChange"] = max(times, default="")
    return item
