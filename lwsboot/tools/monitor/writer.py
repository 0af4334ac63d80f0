"""Sends the monitor's writes to the API server, in order, and tries again while that is down or busy."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf

from lwsboot.core.base.errors import Error
from lwsboot.core.system import log
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.monitor.client import MonitorClient
from lwsboot.tools.status import incidents
from lwsboot.tools.status.api_client import EVENTS, RefusedError, Resource
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.incidents import INCIDENTS, Incident

_MAX_QUEUED = 5000
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 15.0
_HAPPENED_ANYWAY = (404, 409)  # The object or its namespace is gone, or an earlier attempt has succeeded.
_EVENT_REASONS = {
    incidents.FAILURE: "GroupFailed",
    incidents.STALL: "GroupStalled",
    incidents.STUCK_START: "GroupStuck",
}


class Writer:
    """The queue of writes, and the thread that works it off."""

    def __init__(self, client: MonitorClient) -> None:
        self.lost = 0  # The writes that it has given up on.
        self._client = client
        self._queue: queue.Queue[tuple[str, Callable[[], None]]] = queue.Queue(_MAX_QUEUED)
        threading.Thread(target=self._run, daemon=True).start()

    def create(self, incident: Incident, group: GroupStatus) -> None:
        """Writes the Incident, and an Event on its job."""
        self._add(f"write the incident {incident.name}", self._create, INCIDENTS, incidents.as_object(incident))
        self._add(f"write the event {incident.name}", self._create, EVENTS, _event_for(incident, group))

    def update(self, incident: Incident) -> None:
        """Writes the fields that change later."""
        self._patch(incident, {"spec": incidents.later_fields(incident)})

    def replace_cause(self, incident: Incident) -> None:
        """Writes the fields that say who is at fault."""
        spec = incidents.as_object(incident)["spec"]
        self._patch(incident, {"spec": {key: spec.get(key) for key in ("code", "pod", "node", "message", "fix")}})

    def annotate(self, incident: Incident, key: str, value: str) -> None:
        """Sets one annotation."""
        self._patch(incident, {"metadata": {"annotations": {key: value}}})

    def delete(self, incident: Incident) -> None:
        """Removes the Incident. Its Event expires by itself."""
        what = f"remove the incident {incident.name}"
        self._add(what, self._client.delete, INCIDENTS, incident.job.namespace, incident.name)

    def flush(self, seconds: float) -> None:
        """Waits at most this long until all has been sent."""
        give_up_at = time.monotonic() + seconds
        while self._queue.unfinished_tasks and time.monotonic() < give_up_at:
            time.sleep(0.02)

    def _create(self, resource: Resource, item: Data) -> None:
        try:
            self._client.create(resource, item)
        except RefusedError as error:
            if error.status != 404 or "namespaces" in error.why:
                raise
            self.lost += 1
            log.warning("monitor", f"can't write {item['metadata']['name']}: the cluster has no {resource.plural}")

    def _patch(self, incident: Incident, changes: Data) -> None:
        what = f"update the incident {incident.name}"
        self._add(what, self._client.patch, INCIDENTS, incident.job.namespace, incident.name, changes)

    def _add(self, what: str, request: Callable[..., None], *arguments: object) -> None:
        try:
            self._queue.put_nowait((what, partial(request, *arguments)))
        except queue.Full:
            self._give_up(what, f"{_MAX_QUEUED} writes are waiting already")

    def _run(self) -> None:
        while True:
            self._send(*self._queue.get())
            self._queue.task_done()

    def _send(self, what: str, request: Callable[[], None]) -> None:
        pause = _FIRST_PAUSE
        refusals: Counter[int] = Counter()
        while True:
            try:
                request()
                return
            except RefusedError as error:
                if error.status in _HAPPENED_ANYWAY or "is being terminated" in error.why:
                    return
                refusals[error.status] += 1
                if refusals[error.status] >= _attempts_allowed(error.status):
                    # The server's own words may quote the object, and with it the job's log.
                    self._give_up(what, f"the API server answered {error.status}")
                    return
            except Error:  # The watches report an outage.
                pass
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _give_up(self, what: str, reason: str) -> None:
        self.lost += 1
        log.warning("monitor", f"can't {what}: {reason}; check the monitor's Role, and the namespace's quota")


def _attempts_allowed(status: int) -> float:
    if status == 403:  # A server that has just started refuses everything until it has loaded the roles.
        return 4
    if status == 500:  # It may be one namespace's broken webhook, which must not hold up all other writes for ever.
        return 8
    if status == 429 or status > 500:
        return inf
    return 1


def _event_for(incident: Incident, group: GroupStatus) -> Data:
    """More people may read events than logs, so it has nothing of the incident's message."""
    where = ""
    if incident.pod:
        where += f" in {incident.pod}"
    if incident.node:
        where += f" on {incident.node}"
    job = incident.job
    kind = group.workload.kind
    involved = {"apiVersion": kind.api_version, "kind": kind.name, "namespace": job.namespace}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": incident.name, "namespace": job.namespace},
        "involvedObject": {**involved, "name": job.name, "uid": job.uid},
        "type": "Warning",
        "reason": _EVENT_REASONS[incident.type],
        "message": f"{incident.code}{where}; see `kubectl describe incident {incident.name} -n {job.namespace}`",
        "source": {"component": "lwsboot-monitor"},
        "firstTimestamp": incidents.timestamp(incident.time),
        "lastTimestamp": incidents.timestamp(incident.time),
        "count": 1,
    }
