"""Reads the incidents that the monitor has kept, and gives each group its own."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.tools.status import incidents, logs
from lwsboot.tools.status.api_client import ApiClient, RefusedError, UnreachableError
from lwsboot.tools.status.discovery import Query
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.incidents import INCIDENTS, STUCK_START, Incident

_LATEST = 3
_REPEATED_NODE = 3

GroupKey = tuple[str, str, str, str]  # The kind, the namespace, the job's name and the group's.


class RepeatedNode(NamedTuple):
    """A node on which most of a job's failures and stalls have begun."""

    node: str
    incidents: int
    total: int
    in_other_jobs: int


class GroupHistory(NamedTuple):
    """The incidents of one group, the newest first."""

    shown: Sequence[Incident] = ()
    total: int = 0
    repeated_node: RepeatedNode | None = None


class StoredIncidents:
    """All incidents in the query's namespace. It is empty without the monitor, or without the right to read them."""

    def __init__(self, cluster: ApiClient, query: Query, wants_all: bool) -> None:
        """With `wants_all`, as for --history, it raises Error if they can't be read."""
        self._query = query
        self._wants_all = wants_all
        self._all = _read(cluster, query, wants_all)
        self._by_job: dict[tuple[str, ...], list[Incident]] = defaultdict(list)
        for incident in self._all:
            self._by_job[incident.job[:3]].append(incident)

    def of_group(self, group: GroupStatus) -> GroupHistory:
        """Without --history, it leaves out those of an earlier job that had the same name."""
        of_job = self._by_job.get(group.workload.key, [])
        if not of_job:
            return GroupHistory()
        if not self._wants_all:
            of_job = [incident for incident in of_job if incident.job.uid == group.live.data["metadata"]["uid"]]
        return self._history(of_job, group.key[-1], group.secrets)

    def of_other_groups(self, existing: Collection[GroupKey]) -> dict[GroupKey, GroupHistory]:
        """Returns the history of each group that the query means, and that no longer exists."""
        histories = {}
        for of_job in self._by_job.values():
            job = of_job[0].job
            if self._query.name not in ("", job.name) or (self._query.kind and self._query.kind.label != job.kind):
                continue
            for group_name in sorted({incident.group for incident in of_job}):
                key = (job.kind, job.namespace, job.name, group_name)
                if key not in existing:
                    histories[key] = self._history(of_job, group_name, secrets=set())
        return histories

    def _history(self, of_job: Sequence[Incident], group_name: str, secrets: set[str]) -> GroupHistory:
        own = [incident for incident in of_job if incident.group == group_name]
        if not own:
            return GroupHistory()
        shown = own if self._wants_all else own[:_LATEST]
        repeated_node = self._repeated_node(of_job)
        if repeated_node and all(incident.node != repeated_node.node for incident in own):
            repeated_node = None
        return GroupHistory([_for_display(incident, secrets) for incident in shown], len(own), repeated_node)

    def _repeated_node(self, of_job: Sequence[Incident]) -> RepeatedNode | None:
        nodes = Counter(incident.node for incident in of_job if incident.node and incident.type != STUCK_START)
        for node, count in nodes.most_common(1):
            if count >= _REPEATED_NODE and count * 2 > nodes.total():
                on_node = [incident for incident in self._all if incident.node == node and incident.type != STUCK_START]
                in_other_jobs = sum(incident.job[:3] != of_job[0].job[:3] for incident in on_node)
                return RepeatedNode(node, count, nodes.total(), in_other_jobs)
        return None


def _read(cluster: ApiClient, query: Query, is_needed: bool) -> list[Incident]:
    try:
        objects = cluster.items(INCIDENTS, query.namespace)
    except (RefusedError, UnreachableError) as error:
        if is_needed:
            raise _why_unreadable(error, query) from None
        return []
    found = [incident for incident in map(incidents.from_object, objects) if incident]
    return sorted(found, key=lambda incident: incident.time, reverse=True)


def _why_unreadable(error: Error, query: Query) -> Error:
    if isinstance(error, RefusedError) and error.status == 404:
        return Error("this cluster keeps no incidents", "Install the monitor, as docs/guides/monitor.md shows.")
    if isinstance(error, RefusedError) and error.status == 403:
        fix = f"Ask for the verb `list` on incidents.{incidents.GROUP}. The monitor's chart adds it to the role `view`."
        return Error(f"reading incidents is forbidden in {query.where}", fix)
    return error


def _for_display(incident: Incident, secrets: set[str]) -> Incident:
    """The monitor has masked it already, but anyone with the right may have written it."""
    lines = [logs.shown(line, secrets) for line in incident.lines]
    return incident._replace(message=logs.masked(incident.message, secrets), lines=lines)
