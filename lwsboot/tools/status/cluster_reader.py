"""Reads the cluster for one report: each thing at most once, only when it is needed, and within limits."""

from collections import defaultdict
from math import inf
from typing import Protocol

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import some_of
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import logs
from lwsboot.tools.status.api_client import EVENTS, RefusedError, Resource, UnreachableError
from lwsboot.tools.status.objects import last_seen

NAMESPACES = Resource("v1", "namespaces")
SERVICES = Resource("v1", "services")
_MAX_LOGS = 24
_MAX_PODS_WITH_EVENTS = 8


class ClusterSource(Protocol):
    """Where the objects come from: an ApiClient, or the monitor's cache. The methods are those of the former."""

    def now(self) -> float: ...
    def get(self, resource: Resource, namespace: str | None, name: str) -> Data: ...
    def items(self, resource: Resource, namespace: str | None, labels: str = "", fields: str = "") -> list[Data]: ...
    def log(self, pod: Data, container: str, previous: bool) -> str: ...


class ClusterReader:
    """A cache in front of the API client. It also records what couldn't be read, which the report then lists."""

    def __init__(self, cluster: ClusterSource, namespace: str | None, has_limits: bool = True) -> None:
        """A source that makes no requests needs no limits."""
        self.cluster = cluster
        self._namespace = namespace
        self.forbidden: list[str] = []
        self.failed: dict[str, Error] = {}  # Reads that went wrong in another way, by the resource's plural.
        self.is_incomplete = False  # The state of some workload isn't known.
        self._unchecked: dict[str, None] = {}  # This is an ordered set.
        self._lists: dict[tuple[Resource, str, str], list[Data] | None] = {}
        self._objects: dict[tuple[Resource, str | None, str], Data | None] = {}
        self._events: dict[str, dict[str, list[Data]]] = {}  # By the field selector, then by the object's uid.
        self._logs_left = _MAX_LOGS if has_limits else inf
        self._pod_events_left = _MAX_PODS_WITH_EVENTS if has_limits else inf

    # What couldn't be read.

    def note_unchecked(self, note: str, is_vital: bool = False) -> None:
        """Adds a note to the report. It is vital if it leaves a workload's state unknown."""
        self._unchecked[note] = None
        self.is_incomplete |= is_vital

    def note_forbidden(self, plural: str) -> None:
        """Records that RBAC forbids the user to read this resource."""
        if plural not in self.forbidden:
            self.forbidden.append(plural)

    def note_failure(self, plural: str, error: Error) -> None:
        """Records that a read has failed, though the resource is neither forbidden nor missing."""
        self.failed[plural] = error
        self.note_unchecked(f"{plural} can't be read: {error.cause}")

    def _note_error(self, resource: Resource, error: RefusedError | UnreachableError) -> None:
        if _has_status(error, 403):
            self.note_forbidden(resource.plural)
        elif not _has_status(error, 404):
            self.note_failure(resource.plural, error)

    def is_unreadable(self, resource: Resource) -> bool:
        """Returns whether an earlier read of this resource was forbidden, or has failed."""
        return resource.plural in self.forbidden or resource.plural in self.failed

    @property
    def not_checked(self) -> list[str]:
        """The report's notes on all that couldn't be checked."""
        notes = list(self._unchecked)
        if self.forbidden:
            notes.insert(0, f"reading {some_of(self.forbidden, limit=20)} is forbidden")
        return notes

    # Objects.

    def items(self, resource: Resource, labels: str = "", fields: str = "") -> list[Data] | None:
        """Returns the matching objects, or None if they can't be read. A CRD that isn't installed has no objects."""
        key = resource, labels, fields
        if key not in self._lists:
            try:
                self._lists[key] = self.cluster.items(resource, self._namespace, labels, fields)
            except (RefusedError, UnreachableError) as error:
                self._note_error(resource, error)
                self._lists[key] = [] if _has_status(error, 404) else None
        return self._lists[key]

    def vital_items(self, resource: Resource, labels: str) -> list[Data] | None:
        """Lists objects that every verdict needs. It returns None if they are forbidden, and raises on other errors."""
        items = self.items(resource, labels)
        if items is None and (error := self.failed.get(resource.plural)):
            raise error
        return items

    def items_in(self, resource: Resource, namespace: str, labels: str = "") -> list[Data] | None:
        """Returns those of `items` that are in this namespace or in none, so that `-A` needs only one request."""
        items = self.items(resource, labels)
        if items is None:
            return None
        return [item for item in items if item["metadata"].get("namespace", namespace) == namespace]

    def get(self, resource: Resource, namespace: str | None, name: str) -> Data | None:
        """Returns one object, or None if it is missing or can't be read."""
        key = resource, namespace, name
        if key not in self._objects:
            try:
                self._objects[key] = self.cluster.get(resource, namespace, name)
            except (RefusedError, UnreachableError) as error:
                self._note_error(resource, error)
                self._objects[key] = None
        return self._objects[key]

    def has_namespace(self, name: str) -> bool:
        """Returns False only if the server says that the namespace doesn't exist."""
        try:
            self.cluster.get(NAMESPACES, None, name)
        except RefusedError as error:
            return error.status != 404
        return True

    # Events.

    def events(self, fields: str) -> list[Data]:
        """Returns the events that match the field selector, the oldest first."""
        return sorted(self.items(EVENTS, fields=fields) or [], key=last_seen)

    def events_of(self, item: Data, fields: str) -> list[Data]:
        """Returns one object's matching events, the oldest first. One request per selector serves all objects."""
        if fields not in self._events:
            by_uid: dict[str, list[Data]] = defaultdict(list)
            for event in self.events(fields):
                by_uid[event["involvedObject"].get("uid", "")].append(event)
            self._events[fields] = by_uid
        return self._events[fields].get(item["metadata"]["uid"], [])

    def pod_events(self, pod: Data) -> list[Data]:
        """Returns a pod's events, the oldest first. Each pod costs a request, so only the first few pods get any."""
        fields = f"involvedObject.uid={pod['metadata']['uid']}"
        if fields not in self._events:
            if not self._pod_events_left:
                self.note_unchecked(f"the events of only {_MAX_PODS_WITH_EVENTS} pods were read")
                return []
            self._pod_events_left -= 1
        return self.events_of(pod, fields)

    # Logs.

    def reserve_log_read(self) -> bool:
        """Counts one log against the limit. Returns False if the limit has been reached, or logs are forbidden."""
        if "pods/log" in self.forbidden:
            return False
        if not self._logs_left:
            note = f"only {_MAX_LOGS} logs were read, so a pod that waits or failed first may have been missed"
            self.note_unchecked(note)
            return False
        self._logs_left -= 1
        return True

    def log(self, pod: Data, container: str, previous: bool = False) -> list[logs.LogLine]:
        """Returns the last lines of a container's log, or none if it can't be read."""
        try:
            return logs.lines_of(self.cluster.log(pod, container, previous))
        except RefusedError as error:
            if error.status == 403:
                self.note_forbidden("pods/log")
            elif error.status not in (400, 404):  # Those say that the container or the pod is gone.
                self.note_unchecked(f"the log of {pod['metadata']['name']} can't be read: {error.why}")
        except UnreachableError as error:
            self.note_unchecked(f"the log of {pod['metadata']['name']} can't be read: {error.cause}")
        return []


def _has_status(error: Error, status: int) -> bool:
    return isinstance(error, RefusedError) and error.status == status
