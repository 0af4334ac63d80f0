"""The requests that the monitor makes beyond those of `status`: watches that resume, followed logs, and writes."""

import json
from collections.abc import Iterator

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.api_client import PODS, ApiClient, Resource

_WRITE_SECONDS = 15
_FOLLOW_SECONDS = 3600  # A quiet log is opened anew after this long, in case its connection has been lost.
_LOG_LINES = 200
_CHUNK_BYTES = 65536
_LONGEST_LINE = 16384


class MonitorClient(ApiClient):
    """A client that can also write."""

    def follow_log(self, pod: Data, container: str) -> Iterator[bytes]:
        """Yields the last lines of a container's log, and then each new one. The middle of a long line is cut out."""
        path = PODS.path(pod["metadata"]["namespace"], pod["metadata"]["name"], "log")
        query = {"container": container, "follow": "true", "timestamps": "true", "tailLines": _LOG_LINES}
        unfinished = b""
        with self.open(path, _FOLLOW_SECONDS, query) as reply:
            for chunk in reply.stream(_CHUNK_BYTES):
                *lines, unfinished = map(_shortened, (unfinished + chunk).split(b"\n"))
                yield from lines

    def create(self, resource: Resource, item: Data) -> None:
        """Creates the object. Raises RefusedError with the status 409 if it exists."""
        self._send("POST", resource.path(item["metadata"]["namespace"]), item, "application/json")

    def patch(self, resource: Resource, namespace: str, name: str, changes: Data) -> None:
        """Merges the changes into the object."""
        self._send("PATCH", resource.path(namespace, name), changes, "application/merge-patch+json")

    def delete(self, resource: Resource, namespace: str, name: str) -> None:
        """Deletes the object."""
        self._send("DELETE", resource.path(namespace, name), {}, "application/json")

    def _send(self, method: str, path: str, body: Data, content_type: str) -> None:
        with self.open(path, _WRITE_SECONDS, {}, method, (content_type, json.dumps(body))) as reply:
            reply.read()


def _shortened(line: bytes) -> bytes:
    """Keeps the timestamp at the start, and the end, where the watchdog's words may follow a progress bar."""
    if len(line) <= _LONGEST_LINE:
        return line
    return line[:64] + line[-_LONGEST_LINE // 2 :]
