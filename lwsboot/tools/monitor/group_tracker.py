"""Follows one group over time, and turns what happens to it into incidents."""

from collections.abc import Sequence
from math import inf

from lwsboot.core.option_values import duration
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.monitor import failure_rules
from lwsboot.tools.monitor.exit_log import ExitLog, SeenEviction, SeenExit
from lwsboot.tools.monitor.failure_rules import checksum
from lwsboot.tools.monitor.ledger import Ledger
from lwsboot.tools.status import checks, logs, removals, stalls
from lwsboot.tools.status.failures import ContainerFailure, Suspicion
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.incidents import FAILURE, STALL, STUCK_START, Incident, JobReference
from lwsboot.tools.status.objects import created, deleted
from lwsboot.tools.status.verdict import State, Verdict

# An incident is written once no more exits have come for a moment. If its cause is unclear, that may be yet to come.
_QUIET_SECONDS = 5
_LONGEST_WAIT_FOR_VICTIMS = 15
_LONGEST_WAIT_FOR_CULPRIT = 45
_STUCK_SECONDS = 15  # An autoscaler takes 10 s to answer an unschedulable pod.
_RECOVERY_SECONDS = 10
_MAX_EXITS_KEPT = 50
# Waiting in a queue, and a rollout, are what the job's owner has asked for.
_NO_INCIDENT = ("suspended", "queued", "gated", "rollout", "mixed-revisions")


class GroupTracker:
    """The state of one group of one job."""

    def __init__(self, group: GroupStatus, ledger: Ledger, patience: float) -> None:
        self.group = group
        self.state: State = "starting"
        self.is_at_work = False
        self._ledger = ledger
        self._patience = patience
        kind, namespace, name = group.workload.key
        self._job = JobReference(kind, namespace, name, group.live.data["metadata"]["uid"])
        self._hosts: set[str] = set()  # These include the hosts of pods that a scale-down has removed.
        self._exits: list[SeenExit] = []
        self._is_reading_logs = False
        self._stuck_since: dict[str, float] = {}  # By the verdict's code. It has at most one entry.
        self._recorded_codes: set[str] = set()  # Since it was last at work. Their Incidents may have been removed.
        self._at_work_since = inf

    @property
    def has_unwritten_failure(self) -> bool:
        """Whether exits wait to become an incident."""
        return self._is_reading_logs or any(seen.is_spontaneous for seen in self._exits)

    @property
    def needs_clock(self) -> bool:
        """Whether time alone may lead to an incident or to its end."""
        if self.group.live.outcome:
            return self.has_unwritten_failure
        return self.has_unwritten_failure or not self.is_at_work or bool(self._open_incidents)

    @property
    def _incidents(self) -> Sequence[Incident]:
        return self._ledger.of_group(self._job, self.group.key[-1])

    @property
    def _open_incidents(self) -> list[Incident]:
        return [incident for incident in self._incidents if incident.is_open]

    def update(self, group: GroupStatus, exit_log: ExitLog) -> None:
        """Takes the group as it is now."""
        self.group = group
        self._hosts.update(group.by_host)
        # A Job's pod without an index has no host name of its own.
        names = [attempt["metadata"]["name"] for pod in group.pods for attempt in pod.attempts]
        self.collect(exit_log, group.now, names)
        group.find_waits()
        # The failures have a way of their own, so this verdict is on all else.
        self.state, verdict = checks.judge(group, (), self._patience)
        stall = stalls.current_stall(group)
        if self.state == "failing" and verdict and verdict.code == "restart-loop" and group.looks_healthy:
            self.state, verdict = "running", None
        self.is_at_work = group.looks_healthy and not stall and not group.waits and not group.pods_at("gone")
        if group.pods_at("crashed", "init-crashed") or self.has_unwritten_failure:
            self.state = "failing"
        if stall and not self.has_unwritten_failure:
            self.state = "stuck"
            self._record_stall(stall)
        elif self.state == "stuck" and verdict and verdict.code not in (*_NO_INCIDENT, "stalled"):
            self._record_stuck_start(verdict)
        else:
            self._stuck_since = {}
        if verdict and verdict.code == "failed":
            self._record_failed_job(verdict)
        self._note_recovery()

    # Failures.

    def collect(
        self, exit_log: ExitLog, now: float, more_hosts: Sequence[str] = (), is_last_call: bool = False
    ) -> None:
        """Takes the group's new exits, and writes the incidents that are due. It works after the job is gone too."""
        hosts = {*self._hosts, *more_hosts}
        self._is_reading_logs = exit_log.is_reading(self._job.namespace, hosts)
        for seen in exit_log.take(self._job.namespace, hosts):
            pod = seen.pod if isinstance(seen, SeenEviction) else seen.failure.exit.pod
            if created(pod) < created(self.group.live.data):  # It is of an earlier job with this name.
                continue
            if isinstance(seen, SeenEviction):
                self._record_eviction(pod)
            else:
                self._exits.append(seen)
        while self._record_next_failure(now, is_last_call):
            pass
        self._exits = [seen for seen in self._exits if now - seen.seen_at < removals.LONGEST_TIMEOUT]
        if not self.has_unwritten_failure:  # Deleted pods matter only as the cause of a later failure.
            self._exits = self._exits[-_MAX_EXITS_KEPT:]

    def _record_next_failure(self, now: float, is_last_call: bool) -> bool:
        """Returns whether it has dealt with some exits."""
        self._exits = [seen for seen in self._exits if not (seen.is_spontaneous and self._is_recorded(seen.failure))]
        spontaneous = [seen for seen in self._exits if seen.is_spontaneous]
        if not spontaneous:
            return False
        first = min(spontaneous, key=lambda seen: seen.failure.exit.time)
        members = [seen for seen in self._exits if _is_of_same_run(seen, first)]
        if not is_last_call and not self._is_complete(first, members, now):
            return False
        self._exits = [seen for seen in self._exits if not any(seen is member for member in members)]
        failures = [seen.failure for seen in members]
        # All exits of the run are checked together, because a new culprit may end after its victims, in a deleted pod.
        if all(map(self._is_explained, failures)):
            return True
        if verdict := failure_rules.verdict_on(failures, self.group):
            pods = [failure.exit.pod for failure in sorted(failures, key=lambda failure: -failure.exit.time)]
            exits = [checksum(seen.failure.exit.key) for seen in members if seen.is_spontaneous]
            self._record(FAILURE, first.failure.exit.time, verdict, first.failure.exit.key, pods, exits)
        return True

    def _is_recorded(self, failure: ContainerFailure) -> bool:
        return any(failure_rules.is_part_of(failure, incident) for incident in self._incidents)

    def _is_explained(self, failure: ContainerFailure) -> bool:
        if self._is_recorded(failure):
            return True
        return any(failure_rules.may_be_late_victim(failure, incident, self.group) for incident in self._incidents)

    def _is_complete(self, first: SeenExit, members: Sequence[SeenExit], now: float) -> bool:
        waited = now - first.seen_at
        has_a_cause = any(_shows_a_cause(seen.failure) for seen in members)
        if waited >= (_LONGEST_WAIT_FOR_VICTIMS if has_a_cause else _LONGEST_WAIT_FOR_CULPRIT):
            return True
        if self._is_reading_logs or now - max(seen.seen_at for seen in members) < _QUIET_SECONDS:
            return False
        return has_a_cause or len({seen.failure.name for seen in members}) >= len(self.group.pods)

    def _record_eviction(self, pod: Data) -> None:
        """A drain or a preemption takes several pods of a group, one after another."""
        removal = removals.removal_of(pod, self.group)
        if not removal or failure_rules.is_job_deleted_by(removal.time, self.group):
            return
        if any(_covers(incident, created(pod), removal.time) for incident in self._incidents):
            return
        if verdict := removals.verdict_on(removal, (), self.group):
            self._record(FAILURE, removal.time, verdict.for_display(self.group.secrets), removal.uid, [pod])

    def _record_failed_job(self, verdict: Verdict) -> None:
        """That is one whose deadline has passed, say. Usually the exits of its pods have made an incident already."""
        failed_at = max(self.group.now - self.group.unchanged_for, self.group.failed_at)
        is_explained = self.has_unwritten_failure or bool(self._open_incidents)
        if not is_explained and self.group.now - failed_at < _LONGEST_WAIT_FOR_CULPRIT:
            self._record(FAILURE, failed_at, verdict, "failed")

    # Stalls and stuck starts.

    def _record_stall(self, stall: logs.LoggedStall) -> None:
        began = stall.time - _seconds_in(stall.duration)
        for incident in self._incidents:
            if incident.type == STALL and began < incident.ended_at - 1 and stall.time >= incident.time:
                return
        verdict = stalls.verdict_on(stall, self.group).for_display(self.group.secrets)
        self._record(STALL, began, verdict, round(stall.time))

    def _record_stuck_start(self, verdict: Verdict) -> None:
        now = self.group.now
        self._stuck_since = {verdict.code: self._stuck_since.get(verdict.code, now)}
        if now - self._stuck_since[verdict.code] < _STUCK_SECONDS or deleted(self.group.live.data):
            return
        open_incidents = self._open_incidents
        if verdict.code in self._recorded_codes or any(incident.code == verdict.code for incident in open_incidents):
            return
        if verdict.code == "unready" and open_incidents:  # It only hasn't recovered from that one.
            return
        began = max([now - self.group.unchanged_for, *(incident.time for incident in self._incidents)])
        self._recorded_codes.add(verdict.code)
        type = STUCK_START
        if verdict.code == "node-lost":  # As a failure, it also covers the eviction that follows.
            type = FAILURE
        self._record(type, began, verdict, (verdict.code, round(began)))

    # Both.

    def _record(
        self,
        type: str,
        time: float,
        verdict: Verdict,
        anchor: object,
        former_pods: Sequence[Data] = (),
        exits: Sequence[str] = (),
    ) -> None:
        """The name follows from the `anchor`, so that two monitors which see the same write one Incident."""
        pods = [*former_pods, *(pod.data for pod in self.group.pods if pod.data)]
        if verdict.code in ("deleted", "evicted"):  # Its replacement has the same name, on another node.
            pods = [pod for pod in pods if deleted(pod) or removals.eviction_of(pod)]
        nodes = (pod["spec"].get("nodeName") for pod in pods if pod["metadata"]["name"] == verdict.pod)
        incident = Incident(
            name=f"{self._job.name[:50].rstrip('-.')}-{checksum(self._job.uid, self.group.key, anchor)}",
            job=self._job,
            group=self.group.key[-1],
            type=type,
            time=int(time),
            code=verdict.code,
            pod=verdict.pod,
            node=next(nodes, None),
            message=verdict.message,
            fix=verdict.fix,
            lines=verdict.lines,
            exits=exits[:_MAX_EXITS_KEPT],
        )
        self._at_work_since = inf
        unexplained = [incident for incident in self._open_incidents if incident.code == "lost-peer"]
        if verdict.code == "node-lost" and unexplained:  # Kubernetes takes almost a minute to notice a dead node.
            self._ledger.explain(unexplained[-1], incident)
        else:
            self._ledger.add(incident, self.group)

    def _note_recovery(self) -> None:
        """Each incident has cost the time until the next one, or until the group was at work again."""
        now = self.group.now
        if not self.is_at_work or self.has_unwritten_failure:
            self._at_work_since = inf
            return
        self._at_work_since = min(self._at_work_since, now)
        self._recorded_codes.clear()
        open_incidents = sorted(self._open_incidents, key=lambda incident: incident.time)
        if not open_incidents or now - self._at_work_since < _RECOVERY_SECONDS:
            return
        last = open_incidents[-1]
        recovered_at = max(max(pod.times.ready, pod.times.started) for pod in self.group.pods)
        if recovered_at < last.time or (last.type == STUCK_START and last.code in ("roll-call", "waiting")):
            recovered_at = self._at_work_since  # No pod shows it.
        ends = [*(incident.time for incident in open_incidents[1:]), recovered_at]
        for incident, end in zip(open_incidents, ends, strict=True):
            self._ledger.close(incident, max(round(end - incident.time), 0))


def _covers(incident: Incident, pod_created: float, evicted_at: float) -> bool:
    if evicted_at <= max(incident.time, incident.last_repeat):
        return True
    return incident.type == FAILURE and incident.is_open and pod_created <= incident.time


def _is_of_same_run(seen: SeenExit, first: SeenExit) -> bool:
    """That includes a pod which was deleted before the first failure, and may have caused it."""
    exit = seen.failure.exit
    if seen is first:
        return True
    if not seen.is_spontaneous:
        return exit.began <= first.failure.exit.time and exit.time >= first.failure.exit.began
    is_next_run = seen.failure.uid == first.failure.uid and exit.container == first.failure.exit.container
    return not is_next_run and failure_rules.follows(seen.failure, first.failure.exit.time)


def _shows_a_cause(failure: ContainerFailure) -> bool:
    is_sure = failure.exit.is_out_of_memory or bool(failure.errors.own_error)
    return is_sure and failure.suspicion <= Suspicion.LIKELY


def _seconds_in(text: str) -> float:
    try:
        return duration(text)
    except ValueError:
        return 0
