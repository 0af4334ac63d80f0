"""Collects the containers that have failed lately, each with the errors in its log."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from lwsboot.tools.status import logs
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.container_exits import INIT_CONTAINER, ContainerExit
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.objects import deleted

_MAX_LOGS = 8  # This applies to one group, once one of its logs shows a cause.
_MIN_STABLE_SECONDS = 60
_LONGEST_REPEATED_RUN = 3600  # Crashes that are further apart count as single ones.
_SHOWN_SECONDS = 86400  # A failure is still shown for so long in a group that has recovered.


class Suspicion(IntEnum):
    """How likely it is that a failure caused the others. The likeliest sorts first."""

    CERTAIN = 0
    LIKELY = 1
    DOUBTFUL = 2
    VICTIM = 3


class ContainerFailure(NamedTuple):
    """A failed run of a container, and what its log says."""

    exit: ContainerExit
    log: logs.FinalError | None  # It is None if there is no log.
    was_skipped: bool = False  # Its log wasn't requested.

    @property
    def name(self) -> str:
        """The name of its pod."""
        return str(self.exit.pod["metadata"]["name"])

    @property
    def uid(self) -> str:
        """The uid of its pod."""
        return str(self.exit.pod["metadata"]["uid"])

    @property
    def errors(self) -> logs.FinalError:
        """What its log says. All fields are empty if there is no log."""
        return self.log or logs.FinalError()

    @property
    def began_to_fail(self) -> float:
        """The time of its first error, or else that of its exit."""
        return self.errors.since or self.exit.time

    @property
    def is_victim(self) -> bool:
        """Whether it failed only because it lost a peer, or because its pod was deleted."""
        if self.exit.is_out_of_memory:
            return False
        errors = self.errors
        if self.exit.follows_deletion:  # The API's timestamp is rounded down to a second.
            return not errors.own_error or self.began_to_fail >= deleted(self.exit.pod) + 1
        return bool(errors.lost_peer) and not errors.own_error and not errors.failed_rank

    @property
    def was_only_deleted(self) -> bool:
        """Whether the deletion of its pod explains the exit."""
        return self.exit.follows_deletion and self.is_victim

    @property
    def is_unread(self) -> bool:
        """Whether its log was skipped, and no termination message takes its place."""
        return self.was_skipped and not self.log

    @property
    def suspicion(self) -> Suspicion:
        """How likely it is that this failure caused the others."""
        if self.is_victim:
            return Suspicion.VICTIM
        if self.exit.is_out_of_memory:
            return Suspicion.CERTAIN
        # An error that comes with a lost peer may itself be due to that, and so may a clean exit.
        if self.errors.lost_peer or not self.exit.code or self.is_unread:
            return Suspicion.DOUBTFUL
        return Suspicion.LIKELY

    @property
    def blame_order(self) -> tuple[Suspicion, float, bool]:
        """A sort key that puts the likeliest cause first. Within one second, an error says more than silence."""
        return self.suspicion, self.exit.time, not self.errors.own_error


def is_recent(exit: ContainerExit, now: float) -> bool:
    """Returns whether the container is down, or hasn't run again for long enough to count as stable."""
    if not exit.running_again_since:
        return True
    return now - exit.running_again_since < time_until_stable(exit.time - exit.began, is_repeated=exit.restarts > 1)


def time_until_stable(last_run: float, is_repeated: bool) -> float:
    """Returns how long a run must last to count as stable. After repeated crashes it must well outlast the last one."""
    if is_repeated and last_run < _LONGEST_REPEATED_RUN:
        return max(2 * last_run, _MIN_STABLE_SECONDS)
    return _MIN_STABLE_SECONDS


def read_failure(exit: ContainerExit, reader: ClusterReader) -> ContainerFailure:
    """Returns the exit with the log of that run.

    The kubelet may be a restart ahead of the API, so the times decide whether that is the previous or the current log.
    """
    for previous in (True, False):
        if previous and exit.pod["spec"].get("restartPolicy") == "Never":
            continue
        lines = reader.log(exit.pod, exit.container, previous)
        earliest = exit.began
        may_be_of_an_earlier_run = previous and not exit.was_restarted
        if not may_be_of_an_earlier_run:
            # The runtime records the start after the process has begun, so the first output may be stamped earlier.
            earliest -= 1
        if lines and earliest <= lines[-1].time < exit.time + 2:
            return ContainerFailure(exit, logs.final_error(lines))
    return ContainerFailure(exit, _termination_message(exit))


def without_log(exit: ContainerExit) -> ContainerFailure:
    """Returns the exit with what its pod's status says, and requests no log."""
    return ContainerFailure(exit, _termination_message(exit), was_skipped=True)


def _termination_message(exit: ContainerExit) -> logs.FinalError | None:
    """Reads the container's termination message in place of its log."""
    stamp = exit.state.get("finishedAt") or ""
    message_lines = exit.state.get("message", "").split("\n")
    lines = logs.lines_of("".join(f"{stamp} {line}\n" for line in message_lines))
    if not lines:
        return None
    return logs.final_error(lines)


def recent_failures(group: GroupStatus, known: Sequence[ContainerFailure] = ()) -> list[ContainerFailure]:
    """Returns the failures that make the group `failing`. The logs of the `known` ones aren't read again."""
    exits = [exit for exit in _all_exits(group) if is_recent(exit, group.now)]
    return _with_logs(exits, group.reader, known)


def last_incident(group: GroupStatus) -> list[ContainerFailure]:
    """Returns the failures of the last incident in a group that runs again."""
    exits = [exit for exit in _all_exits(group) if exit.role != INIT_CONTAINER]
    last = max(exits, key=lambda exit: exit.time, default=None)
    if not last or group.now - last.time > _SHOWN_SECONDS:
        return []
    return _with_logs([exit for exit in exits if exit.time >= last.began], group.reader, known=())


def _all_exits(group: GroupStatus) -> list[ContainerExit]:
    return [exit for pod in group.pods for exit in pod.exits]


def _with_logs(
    exits: list[ContainerExit], reader: ClusterReader, known: Sequence[ContainerFailure]
) -> list[ContainerFailure]:
    """Of many exits, it reads the logs of those that stand out: by being early, or by a unique exit code."""
    known_by_key = {failure.exit.key: failure for failure in known if failure.log}
    code_counts = Counter(exit.code for exit in exits)

    def priority(exit: ContainerExit) -> tuple[bool, bool, bool, float]:
        return exit.follows_deletion, not exit.is_out_of_memory, code_counts[exit.code] > 1, exit.time

    failures: list[ContainerFailure] = []
    has_a_cause = False
    for exit in sorted(exits, key=priority):
        wants_log = len(failures) < _MAX_LOGS or not has_a_cause
        if exit.key in known_by_key:
            failure = known_by_key[exit.key]
        elif wants_log and reader.reserve_log_read():
            failure = read_failure(exit, reader)
        else:
            failure = without_log(exit)
        failures.append(failure)
        has_a_cause |= not failure.is_victim
    return failures
