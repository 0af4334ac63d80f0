"""The cluster as the monitor's watches show it. It answers the reads of `status`'s checks without any request."""

import threading
from collections.abc import Callable
from typing import Any

from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.monitor.client import MonitorClient
from lwsboot.tools.monitor.informer import Informer
from lwsboot.tools.monitor.log_followers import LogFollowers
from lwsboot.tools.monitor.stores import EventList, ObjectList, PodList
from lwsboot.tools.status.api_client import EVENTS, PODS, RefusedError, Resource
from lwsboot.tools.status.cluster_reader import NAMESPACES
from lwsboot.tools.status.discovery import Query, pod_selectors
from lwsboot.tools.status.found_workloads import kinds_with_pods, resource_of
from lwsboot.tools.status.objects import owners_of

_RETRY_SECONDS = 60.0


class ClusterCache:
    """The workloads, their pods and their events. Anything else counts as forbidden, which every check allows for."""

    def __init__(self, client: MonitorClient, namespace: str | None, on_pod: Callable[[Data], None]) -> None:
        """`on_pod` gets each version of each pod, in the thread of a watch."""
        self.changed = threading.Event()
        self.followers = LogFollowers(client, self.changed.set)
        self._client = client
        self._on_pod = on_pod
        self._stores: dict[Resource, ObjectList] = {PODS: PodList(self._pod_changed), EVENTS: EventList(self._changed)}
        self._workload_informers = {}
        for kind in kinds_with_pods():
            resource = resource_of(kind)
            self._stores[resource] = ObjectList(self._changed)
            informer = Informer(client, resource, namespace, "", self._stores[resource])
            self._workload_informers[kind.api_version, kind.name] = informer
        self._restarted_at: dict[Informer, float] = {}
        self._pod_informers = [
            Informer(client, PODS, namespace, selector, self._stores[PODS])
            for selector in pod_selectors(Query(None, "", namespace))
        ]
        events = Informer(client, EVENTS, namespace, "", self._stores[EVENTS])
        self.informers = [*self._workload_informers.values(), *self._pod_informers, events]

    def start(self) -> None:
        """Starts the watches."""
        for informer in self.informers:
            informer.start()

    def wait_until_filled(self, seconds: float) -> bool:
        """Returns whether every list has been read. Raises Error if the pods are forbidden."""
        is_filled = all(informer.has_tried.wait(seconds) for informer in self.informers)
        for informer in self._pod_informers:
            if isinstance(informer.failure, RefusedError) and informer.failure.status == 403:
                fix = "Install it with the chart, whose Role fits. With -A it needs `clusterWide: true`."
                raise Error("the monitor may not list and watch pods", fix)
        return is_filled

    def watch_new_kinds(self) -> None:
        """Starts the watch of a kind whose CRD was missing, once an object that such a workload owns appears."""
        missing = {key: informer for key, informer in self._workload_informers.items() if informer.is_missing}
        if not missing:
            return
        now = self._client.now()
        for resource, store in self._stores.items():
            for item in store.all() if resource != EVENTS else ():
                for owner in owners_of(item):
                    informer = missing.get((owner.get("apiVersion", ""), owner["kind"]))
                    if informer and informer.is_missing and now - self._restarted_at.get(informer, 0) >= _RETRY_SECONDS:
                        self._restarted_at[informer] = now
                        informer.start()

    def _changed(self, _item: Data | None) -> None:
        self.changed.set()

    def _pod_changed(self, pod: Data | None) -> None:
        if pod:
            self._on_pod(pod)
        self.changed.set()

    # What a ClusterReader calls.

    def now(self) -> float:
        """Returns the time by the server's clock."""
        return self._client.now()

    def items(self, resource: Resource, namespace: str | None, labels: str = "", fields: str = "") -> list[Data]:
        """Returns the objects that match the selectors. The watches hold only the namespace that is asked for."""
        if resource not in self._stores:
            raise RefusedError(403, "the monitor doesn't watch that")
        items = self._stores[resource].all()
        for term in filter(None, labels.split(",")):
            items = [item for item in items if _has_label(item, term)]
        for term in filter(None, fields.split(",")):
            path, _, value = term.partition("=")
            items = [item for item in items if _field_of(item, path) == value]
        return items

    def get(self, resource: Resource, namespace: str | None, name: str) -> Data:
        """Only a namespace is ever asked for by name, and is taken to exist."""
        if resource == NAMESPACES:
            return {"metadata": {"name": name}}
        raise RefusedError(403, "the monitor doesn't watch that")

    def log(self, pod: Data, container: str, previous: bool) -> str:
        """Returns lwsboot's own lines in a log that is followed. `exit_log` has those of failed containers."""
        if previous:
            return ""
        return self.followers.lines_of(pod, container)


def _has_label(item: Data, term: str) -> bool:
    """Tests one term of a selector: KEY=VALUE, KEY or !KEY."""
    labels = labels_of(item)
    key, equals, value = term.partition("=")
    if equals:
        return bool(labels.get(key) == value)
    if key.startswith("!"):
        return key[1:] not in labels
    return key in labels


def _field_of(item: Data, path: str) -> Any:
    found: Any = item
    for key in path.split("."):
        found = found.get(key, {})
    return found
