"""What one look at the cluster reads: each thing at most once, only when needed, and never without a bound."""

from collections import defaultdict

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import some_of
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import logs
from lwsboot.tools.status.api_client import ApiClient, RefusedError, Resource, UnreachableError
from lwsboot.tools.status.objects import last_seen

NAMESPACES, _EVENTS = Resource("v1", "namespaces"), Resource("v1", "events")
_MOST_LOGS, _MOST_POD_EVENTS = 24, 8


class ClusterReader:
    def __init__(self, cluster: ApiClient, namespace: str | None) -> None:
        self.cluster, self._namespace = cluster, namespace
        self.forbidden: list[str] = []
        self.failed: dict[str, Error] = {}  # Reads that went wrong in another way, by the resource's plural.
        self.lacks_vital = False  # Some workload's state isn't known.
        self._missed: dict[str, None] = {}
        self._lists: dict[tuple[Resource, str, str], list[Data] | None] = {}
        self._objects: dict[tuple[Resource, str | None, str], Data | None] = {}
        self._events: dict[str, dict[str, list[Data]]] = {}
        self._logs_left, self._pod_events_left = _MOST_LOGS, _MOST_POD_EVENTS

    def miss(self, what: str, is_vital: bool = False) -> None:
        self._missed[what] = None
        self.lacks_vital |= is_vital

    def was_forbidden(self, plural: str) -> None:
        if plural not in self.forbidden:
            self.forbidden.append(plural)

    @property
    def not_checked(self) -> list[str]:
        forbidden = [f"reading {some_of(self.forbidden, limit=20)} is forbidden"] if self.forbidden else []
        return [*forbidden, *self._missed]

    def items(self, resource: Resource, labels: str = "", fields: str = "") -> list[Data] | None:
        """None if they can't be read; the report then says so. A CRD that isn't installed has none."""
        key = resource, labels, fields
        if key not in self._lists:
            try:
                self._lists[key] = self.cluster.items(resource, self._namespace, labels, fields)
            except (RefusedError, UnreachableError) as error:
                self._lists[key] = [] if self._is_absent(resource, error) else None
        return self._lists[key]

    def vital_items(self, resource: Resource, labels: str) -> list[Data] | None:
        """Lists objects that every verdict needs. It returns None if they are forbidden, and raises on other errors."""
        found = self.items(resource, labels)
        if found is None and (error := self.failed.get(resource.plural)):
            raise error
        return found

    def items_in(self, resource: Resource, namespace: str, labels: str = "") -> list[Data] | None:
        found = self.items(resource, labels)
        return found and [each for each in found if each["metadata"].get("namespace", namespace) == namespace]

    def get(self, resource: Resource, namespace: str | None, name: str) -> Data | None:
        key = resource, namespace, name
        if key not in self._objects:
            try:
                self._objects[key] = self.cluster.get(resource, namespace, name)
            except (RefusedError, UnreachableError) as error:
                self._is_absent(resource, error)
                self._objects[key] = None
        return self._objects[key]

    def has_namespace(self, name: str) -> bool:
        try:
            self.cluster.get(NAMESPACES, None, name)
        except RefusedError as error:
            return error.status != 404
        return True

    def _is_absent(self, resource: Resource, error: RefusedError | UnreachableError) -> bool:
        status = error.status if isinstance(error, RefusedError) else None
        if status == 403:
            self.was_forbidden(resource.plural)
        elif status != 404:
            self.note_failure(resource.plural, error)
        return status == 404

    def note_failure(self, plural: str, error: Error) -> None:
        self.failed[plural] = error
        self.miss(f"{plural} can't be read: {error.cause}")

    def is_forbidden(self, resource: Resource) -> bool:
        return resource.plural in self.forbidden or resource.plural in self.failed

    def events(self, fields: str) -> list[Data]:
        """Returns those that match, the oldest first."""
        return sorted(self.items(_EVENTS, fields=fields) or [], key=last_seen)

    def events_of(self, item: Data, fields: str) -> list[Data]:
        """The oldest first. One list, by `fields`, serves all objects."""
        if fields not in self._events:
            self._events[fields] = defaultdict(list)
            for event in self.events(fields):
                self._events[fields][event["involvedObject"].get("uid", "")].append(event)
        return self._events[fields].get(item["metadata"]["uid"], [])

    def pod_events(self, pod: Data) -> list[Data]:
        fields = f"involvedObject.uid={pod['metadata']['uid']}"
        if fields not in self._events:
            if not self._pod_events_left:
                self.miss(f"the events of only {_MOST_POD_EVENTS} pods were read")
                return []
            self._pod_events_left -= 1
        return self.events_of(pod, fields)

    def may_read_a_log(self) -> bool:
        if not self._logs_left and "pods/log" not in self.forbidden:
            self.miss(f"only {_MOST_LOGS} logs were read, so a pod that waits or failed first may have been missed")
        if not self._logs_left or "pods/log" in self.forbidden:
            return False
        self._logs_left -= 1
        return True

    def log(self, pod: Data, container: str, previous: bool = False) -> list[logs.LogLine]:
        try:
            return logs.lines_of(self.cluster.log(pod, container, previous))
        except RefusedError as error:
            if error.status == 403:
                self.was_forbidden("pods/log")
            elif error.status not in (400, 404):  # Those say that the container or the pod is gone.
                self.miss(f"the log of {pod['metadata']['name']} can't be read: {error.why}")
        except UnreachableError as error:
            self.miss(f"the log of {pod['metadata']['name']} can't be read: {error.cause}")
        return []
