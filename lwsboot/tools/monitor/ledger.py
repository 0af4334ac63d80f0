"""The incidents that exist. It decides which new ones are written, and when old ones are removed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from lwsboot.core.system import log
from lwsboot.tools.monitor.metrics import Metrics
from lwsboot.tools.monitor.writer import Writer
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.incidents import Incident, JobReference

KEPT_FOR_EACH_JOB = 20
KEPT_IN_EACH_NAMESPACE = 1000
KEPT_SECONDS = 14 * 86400
_REPEATS_WRITTEN_EVERY = 60
_RECENT_SECONDS = 60


class _Allowance:
    """Allows each key a burst of writes, and then one for each interval."""

    def __init__(self, burst: int, interval: float) -> None:
        self._burst = burst
        self._interval = interval
        self._full_at: dict[Hashable, float] = {}

    def has_room(self, key: Hashable, now: float) -> bool:
        return self._full_at.get(key, now) - now <= (self._burst - 1) * self._interval

    def use(self, key: Hashable, now: float) -> None:
        self._full_at = {each: time for each, time in self._full_at.items() if time > now}
        self._full_at[key] = self._full_at.get(key, now) + self._interval


class Ledger:
    """The monitor's view of the stored incidents. It is ahead of the API server while the writer catches up."""

    def __init__(self, stored: Iterable[Incident], writer: Writer, metrics: Metrics) -> None:
        self._writer = writer
        self._metrics = metrics
        self._by_job: dict[tuple[str, ...], list[Incident]] = defaultdict(list)  # The oldest first.
        self._unwritten: dict[tuple[str, str], Incident] = {}  # The latest that came too fast, by job uid and group.
        self._with_new_repeats: dict[tuple[str, ...], str] = {}  # The name of an Incident, by its job.
        self._repeats_written_at = 0.0
        self._for_jobs = _Allowance(burst=KEPT_FOR_EACH_JOB, interval=60)
        self._for_namespaces = _Allowance(burst=200, interval=10)
        for incident in sorted(stored, key=lambda incident: incident.time):
            self._by_job[incident.job[:3]].append(_without_texts(incident))

    @property
    def newest(self) -> Incident | None:
        """The incident that will be kept the longest."""
        latest_of_each_job = (incidents[-1] for incidents in self._by_job.values() if incidents)
        return max(latest_of_each_job, key=lambda incident: incident.time, default=None)

    def of_group(self, job: JobReference, group: str) -> Sequence[Incident]:
        """Returns the group's incidents, with the latest that was only counted."""
        of_job = self._by_job.get(job[:3], [])
        own = [incident for incident in of_job if incident.job == job and incident.group == group]
        if unwritten := self._unwritten.get((job.uid, group)):
            own.append(unwritten)
        return own

    def add(self, incident: Incident, group: GroupStatus) -> None:
        """Writes the Incident and its Event. If they come too fast, it only counts them in the job's latest."""
        job = incident.job
        of_job = self._by_job[job[:3]]
        if any(earlier.name == incident.name for earlier in of_job):
            return
        now = group.now
        # Such an incident may have been written and removed before, and would be removed again at once.
        is_too_old = len(of_job) >= KEPT_FOR_EACH_JOB and incident.time <= of_job[0].time < now - _RECENT_SECONDS
        if is_too_old or now - incident.time > KEPT_SECONDS:
            return
        self._metrics.count_incident(incident)
        if not self._for_jobs.has_room(job[:3], now) or not self._for_namespaces.has_room(job.namespace, now):
            self._count_repeat(incident)
            return
        self._for_jobs.use(job[:3], now)
        self._for_namespaces.use(job.namespace, now)
        self._unwritten.pop((job.uid, incident.group), None)
        of_job.append(_without_texts(incident))
        of_job.sort(key=lambda incident: incident.time)
        self._writer.create(incident, group)
        # The message may quote the job's log, which a reader of this one may have no right to.
        message = f"{job.kind} {job.name} in {job.namespace} has the incident {incident.name}: {incident.code}"
        log.info("incident", message, namespace=job.namespace, name=incident.name, code=incident.code, pod=incident.pod)
        self._remove_surplus(of_job)

    def _count_repeat(self, incident: Incident) -> None:
        self._unwritten[incident.job.uid, incident.group] = _without_texts(incident)
        of_job = self._by_job[incident.job[:3]]
        if of_job:
            latest = of_job[-1]
            of_job[-1] = latest._replace(repeats=latest.repeats + 1, last_repeat=max(incident.time, latest.last_repeat))
            self._with_new_repeats[incident.job[:3]] = latest.name

    def explain(self, incident: Incident, cause: Incident) -> None:
        """Gives an incident the cause that has come to light since it was written."""
        of_job = self._by_job[incident.job[:3]]
        if incident in of_job:
            explained = incident._replace(code=cause.code, pod=cause.pod, node=cause.node)
            of_job[of_job.index(incident)] = explained
            self._writer.replace_cause(explained._replace(message=cause.message, fix=cause.fix))

    def close(self, incident: Incident, seconds_lost: int) -> None:
        """Notes what the incident has cost, now that the job runs again."""
        closed = incident._replace(seconds_lost=seconds_lost)
        key = incident.job.uid, incident.group
        if self._unwritten.get(key) == incident:
            self._unwritten[key] = closed
            return
        of_job = self._by_job[incident.job[:3]]
        if incident in of_job:
            of_job[of_job.index(incident)] = closed
            self._writer.update(closed)

    def tidy(self, now: float, is_last_call: bool = False) -> None:
        """Removes the incidents that have expired, and writes the counts of repeats once a minute."""
        if is_last_call or now - self._repeats_written_at >= _REPEATS_WRITTEN_EVERY:
            self._repeats_written_at = now
            for job, name in self._with_new_repeats.items():
                for incident in self._by_job.get(job, ()):
                    if incident.name == name:
                        self._writer.update(incident)
            self._with_new_repeats = {}
        for job, of_job in list(self._by_job.items()):
            while of_job and (now - of_job[0].time > KEPT_SECONDS or len(of_job) > KEPT_FOR_EACH_JOB):
                self._writer.delete(of_job.pop(0))
            if not of_job:
                del self._by_job[job]
        self._unwritten = {key: each for key, each in self._unwritten.items() if now - each.time < 86400}

    def _remove_surplus(self, of_job: list[Incident]) -> None:
        namespace = of_job[0].job.namespace
        while len(of_job) > KEPT_FOR_EACH_JOB:
            self._writer.delete(of_job.pop(0))
        neighbours = [incidents for job, incidents in self._by_job.items() if job[1] == namespace and incidents]
        for _ in range(sum(map(len, neighbours)) - KEPT_IN_EACH_NAMESPACE):
            with_oldest = min(filter(None, neighbours), key=lambda incidents: incidents[0].time)
            self._writer.delete(with_oldest.pop(0))


def _without_texts(incident: Incident) -> Incident:
    return incident._replace(message="", fix="", lines=())
