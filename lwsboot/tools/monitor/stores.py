"""The objects that the monitor holds in memory. Informers' threads write to them, and the main thread reads."""

import threading
from collections.abc import Callable

from lwsboot.tools.manifest import kinds
from lwsboot.tools.manifest.kinds.contract.data import Data

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_UNUSED_IN_PODS = ("volumes", "tolerations", "affinity", "securityContext", "topologySpreadConstraints")
_UNUSED_IN_CONTAINERS = ("volumeMounts", "securityContext", "ports", "lifecycle")
_UNUSED_IN_STATUSES = ("volumeMounts", "resources", "allocatedResources", "user")

_EVENT_FIELDS = (
    *("involvedObject", "reason", "message", "type", "count", "series"),
    *("firstTimestamp", "lastTimestamp", "eventTime"),
)
_ROUTINE_REASONS = ("Scheduled", "Pulling", "Pulled", "Created", "Started", "SuccessfulCreate", "SuccessfulDelete")
_MAX_EVENTS = 20_000
_KINDS_WITH_EVENTS = {"Pod", *(kind.name for kind in kinds.KINDS)}


class ObjectList:
    """The objects of one resource. `on_change` gets each new version, and None for a deletion."""

    def __init__(self, on_change: Callable[[Data | None], None]) -> None:
        self._on_change = on_change
        self._lock = threading.Lock()
        self._by_uid: dict[str, Data] = {}

    def put(self, item: Data) -> None:
        """Takes a new object, or a new version of one."""
        item["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
        with self._lock:
            self._by_uid[item["metadata"]["uid"]] = item
        self._on_change(item)

    def remove(self, uid: str) -> None:
        """Drops an object."""
        with self._lock:
            self._by_uid.pop(uid, None)
        self._on_change(None)

    def all(self) -> list[Data]:
        """Returns the objects as they are now. None of them is changed later."""
        with self._lock:
            return list(self._by_uid.values())


class PodList(ObjectList):
    """Pods, without the large fields that no check reads. Those of one template share their containers' specs."""

    def __init__(self, on_change: Callable[[Data | None], None]) -> None:
        super().__init__(on_change)
        self._last_containers: list[Data] = []

    def put(self, item: Data) -> None:
        spec = item["spec"]
        status = item.setdefault("status", {})
        _drop(spec, _UNUSED_IN_PODS)
        for container in (*spec.get("initContainers", []), *spec["containers"]):
            _drop(container, _UNUSED_IN_CONTAINERS)
        for container in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])):
            _drop(container, _UNUSED_IN_STATUSES)
        for container, earlier in zip(spec["containers"], self._last_containers, strict=False):
            _share_equal_parts(container, earlier)
        self._last_containers = spec["containers"]
        super().put(item)


def _drop(data: Data, keys: tuple[str, ...]) -> None:
    for key in keys:
        data.pop(key, None)


def _share_equal_parts(container: Data, earlier: Data) -> None:
    """A long script and a long env are most of a pod's size, and pods come in runs from one template."""
    for key in ("command", "args", "resources"):
        if key in container and container[key] == earlier.get(key):
            container[key] = earlier[key]
    entries = container.get("env", [])
    for index, (entry, earlier_entry) in enumerate(zip(entries, earlier.get("env", []), strict=False)):
        if entry == earlier_entry:
            entries[index] = earlier_entry


class EventList(ObjectList):
    """The events that a check may ask for. A routine one matters only in that it ends its object's last warning."""

    def __init__(self, on_change: Callable[[Data | None], None]) -> None:
        super().__init__(on_change)
        self._warned_uids: dict[str, None] = {}  # An ordered set of objects whose last event was a warning.

    def put(self, item: Data) -> None:
        involved = item.get("involvedObject", {})
        object_uid = involved.get("uid", "")
        if involved.get("kind") not in _KINDS_WITH_EVENTS:
            return
        if item.get("type") == "Warning":
            self._warned_uids[object_uid] = None
        elif object_uid in self._warned_uids:
            del self._warned_uids[object_uid]
        elif item.get("reason") in _ROUTINE_REASONS:
            return
        metadata = {key: item["metadata"][key] for key in ("uid", "namespace")}
        super().put({"metadata": metadata, **{key: item[key] for key in _EVENT_FIELDS if key in item}})
        with self._lock:
            for oldest_first in (self._by_uid, self._warned_uids):
                if len(oldest_first) > _MAX_EVENTS:
                    del oldest_first[next(iter(oldest_first))]

    def remove(self, uid: str) -> None:
        with self._lock:  # An event that expires changes no verdict.
            self._by_uid.pop(uid, None)
