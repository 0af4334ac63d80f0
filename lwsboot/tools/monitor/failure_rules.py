"""Decides which exits are one incident, and whether they are an incident at all."""

import hashlib
from collections.abc import Sequence

from lwsboot.tools.status import blame, removals
from lwsboot.tools.status.failures import ContainerFailure
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.incidents import FAILURE, STALL, STUCK_START, Incident
from lwsboot.tools.status.objects import created, deleted, secrets_of
from lwsboot.tools.status.verdict import Verdict

_SAME_MOMENT_SECONDS = 30  # A pod that fails so soon after another is taken to follow it, whatever its log says.
_REPLACEMENT_SECONDS = 120  # A controller may take this long to remove the pods of a group that has failed.
_CHANGE_SECONDS = 120  # Pods may take this long to notice that a change of the spec has removed their peers.


def checksum(*parts: object) -> str:
    """Returns a short mark that is the same after a restart of the monitor."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def follows(failure: ContainerFailure, time: float) -> bool:
    """Returns whether the failure is likely to be an effect of what happened to another pod at that time."""
    exit = failure.exit
    if exit.began > time:
        return False
    if failure.began_to_fail - time <= _SAME_MOMENT_SECONDS:
        return True
    return exit.time - time < removals.LONGEST_TIMEOUT and (failure.is_victim or removals.has_timed_out(failure))


def is_part_of(failure: ContainerFailure, incident: Incident) -> bool:
    """Returns whether an incident that has been recorded accounts for the failure."""
    exit = failure.exit
    if checksum(exit.key) in incident.exits or exit.time < incident.time or exit.time <= incident.last_repeat:
        return True
    if incident.type == STALL:  # A probe or the framework's timeout has ended it.
        return exit.began <= incident.time and exit.time <= incident.ended_at
    return incident.type == FAILURE and follows(failure, incident.time)


def may_be_late_victim(failure: ContainerFailure, incident: Incident, group: GroupStatus) -> bool:
    """Returns whether the failure may be one more effect of an incident that is still open."""
    if not incident.is_open:
        return False
    if failure.is_victim:
        return True
    if incident.type == STUCK_START or not _looks_like_a_victim_without_a_log(failure):
        return False
    if failure.exit.time - incident.time > _REPLACEMENT_SECONDS:
        return False
    # A victim's container may restart and fail again just as its pod is replaced. That takes its log away.
    remaining = [pod.data["metadata"]["uid"] for pod in group.pods if pod.data and not deleted(pod.data)]
    return created(failure.exit.pod) <= incident.time and failure.uid not in remaining


def _looks_like_a_victim_without_a_log(failure: ContainerFailure) -> bool:
    """A lost connection ends a program with exit code 1, as any other uncaught error does."""
    return not failure.log and failure.exit.code == 1 and not failure.exit.is_out_of_memory


def verdict_on(failures: Sequence[ContainerFailure], group: GroupStatus) -> Verdict | None:
    """Returns the cause of these failures, or None if the job's owner has brought them about."""
    if is_job_deleted_by(min(failure.exit.time for failure in failures), group):
        return None
    removal = removals.cause_of(failures, group)
    is_after_change = _is_after_change(failures, group)
    if is_after_change and _begins_with_a_deletion(failures, removal):
        return None
    if removal:
        verdict = removals.verdict_on(removal, failures, group)
    else:
        verdict = blame.culprit(failures, group)
        if verdict and _may_blame_a_victim(verdict, failures, group):
            message = f"{verdict.pod} failed early, but its log was gone, so it may only have followed another pod"
            verdict = Verdict(verdict.code, None, message, "see the job's logs in your log store", verdict.state)
        elif not verdict and not is_after_change:
            verdict = blame.lost_peer(failures, group)
    if not verdict:
        return None
    return verdict.for_display(group.secrets | secrets_of(failure.exit.pod for failure in failures))


def _may_blame_a_victim(verdict: Verdict, failures: Sequence[ContainerFailure], group: GroupStatus) -> bool:
    """A victim often exits sooner than the culprit. Only its own log, or the logs of all others, tell them apart."""
    own = [failure for failure in failures if failure.name == verdict.pod]
    if not own or not all(map(_looks_like_a_victim_without_a_log, own)):
        return False
    known_victims = {failure.name for failure in failures if failure.errors.lost_peer}
    return len(known_victims) < len(group.pods) - 1


def is_job_deleted_by(time: float, group: GroupStatus) -> bool:
    """Returns whether a deletion in the foreground had begun by then. That removes the pods one after another."""
    return 0 < deleted(group.live.data) <= time


def _is_after_change(failures: Sequence[ContainerFailure], group: GroupStatus) -> bool:
    first = min(failure.exit.time for failure in failures)
    for pod in (failure.exit.pod for failure in failures):  # A rollout may reach a group long after the change.
        if 0 < deleted(pod) <= first and removals.is_outdated(pod, group):
            return True
    return group.has_been_changed and first - _CHANGE_SECONDS <= group.spec_changed_at <= first + 1


def _begins_with_a_deletion(failures: Sequence[ContainerFailure], removal: removals.Removal | None) -> bool:
    """A pod that is deleted may log an error within the same second, which then looks like its own."""
    if removal:
        return not removal.eviction
    first = min(failures, key=lambda failure: failure.began_to_fail)
    return 0 < deleted(first.exit.pod) <= first.began_to_fail and not first.exit.is_out_of_memory
