"""The containers that have failed lately, each with what its log says."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from lwsboot.tools.status import logs
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.objects import deleted
from lwsboot.tools.status.pod_status import ContainerExit

_MOST_LOGS = 8  # For one group, once one of them shows a cause.
_TRIAL_SECONDS = 60
_LONGEST_REPEATED_RUN = 3600  # Crashes that are further apart count as single ones.
_SHOWN_SECONDS = 86400  # After its group has recovered.


class Suspicion(IntEnum):
    CERTAIN = 0
    OWN = 1
    DOUBTFUL = 2
    VICTIM = 3


class ContainerFailure(NamedTuple):
    exit: ContainerExit
    words: logs.FinalError | None  # None without a log.
    was_skipped: bool = False  # Its log wasn't asked for.

    @property
    def name(self) -> str:
        return str(self.exit.pod["metadata"]["name"])

    @property
    def began_to_fail(self) -> float:
        """The time of its first error. Without one, that of its exit."""
        return (self.words and self.words.since) or self.exit.time

    @property
    def is_victim(self) -> bool:
        words = self.words or logs.FinalError()
        if self.exit.is_out_of_memory:
            return False
        if self.exit.follows_deletion:  # The API's stamp is rounded down to a second.
            return not words.own_error or self.began_to_fail >= deleted(self.exit.pod) + 1
        return bool(words.lost_peer) and not words.own_error and not words.failed_rank

    @property
    def was_only_deleted(self) -> bool:
        return self.exit.follows_deletion and self.is_victim

    @property
    def suspicion(self) -> Suspicion:
        words = self.words or logs.FinalError()
        if self.is_victim:
            return Suspicion.VICTIM
        if self.exit.is_out_of_memory:
            return Suspicion.CERTAIN
        # An error that comes with a lost peer may itself be due to that, and a clean exit too.
        is_doubtful = words.lost_peer or not self.exit.code or (self.was_skipped and not self.words)
        return Suspicion.DOUBTFUL if is_doubtful else Suspicion.OWN

    @property
    def order(self) -> tuple[Suspicion, float, bool]:
        """The likeliest cause first. Within one second, an error says more than silence."""
        return self.suspicion, self.exit.time, not (self.words and self.words.own_error)


def is_recent(exit: ContainerExit, now: float) -> bool:
    """Whether its container is down, or runs again and isn't trusted yet."""
    since = exit.running_again_since
    return not since or now - since < trial_period(exit.time - exit.began, is_repeated=exit.restarts > 1)


def trial_period(last_run: float, is_repeated: bool) -> float:
    """Returns how long a run must last to be trusted. After repeated crashes it must well outlive the last one."""
    if is_repeated and last_run < _LONGEST_REPEATED_RUN:
        return max(2 * last_run, _TRIAL_SECONDS)
    return _TRIAL_SECONDS


def read(exit: ContainerExit, reader: ClusterReader) -> ContainerFailure:
    """The kubelet may be a restart ahead of the API, so the times decide which log is this run's."""
    may_have_restarted = exit.pod["spec"].get("restartPolicy") != "Never"
    for previous in (True, False) if may_have_restarted else (False,):
        lines = reader.log(exit.pod, exit.container, previous)
        if lines and exit.began <= lines[-1].time < exit.time + 2:
            return ContainerFailure(exit, logs.final_error(lines))
    return _unread(exit)


def _unread(exit: ContainerExit) -> ContainerFailure:
    """Its termination message may stand in for the log."""
    stamp = exit.state.get("finishedAt") or ""
    lines = logs.lines_of("".join(f"{stamp} {line}\n" for line in exit.state.get("message", "").split("\n")))
    return ContainerFailure(exit, logs.final_error(lines) if lines else None)


def recent(case: GroupStatus, known: Sequence[ContainerFailure]) -> list[ContainerFailure]:
    """Returns those that make the group `failing`. The logs of the `known` ones aren't read again."""
    return _with_logs([each for row in case.rows for each in row.exits if is_recent(each, case.now)], case, known)


def overcome(case: GroupStatus) -> list[ContainerFailure]:
    """Returns those of the last incident, in a group that runs again."""
    exits = [each for row in case.rows for each in row.exits if each.role != "init container"]
    last = max(exits, key=lambda each: each.time, default=None)
    if not last or case.now - last.time > _SHOWN_SECONDS:
        return []
    return _with_logs([each for each in exits if each.time >= last.began], case, ())


def _with_logs(
    exits: list[ContainerExit], case: GroupStatus, known: Sequence[ContainerFailure]
) -> list[ContainerFailure]:
    """Of many, the logs of those that stand out are read: early, or with an exit code of their own."""
    by_key = {each.exit.key: each for each in known if each.words}
    codes = Counter(each.code for each in exits)
    exits.sort(key=lambda each: (each.follows_deletion, not each.is_out_of_memory, codes[each.code] > 1, each.time))
    failures: list[ContainerFailure] = []
    has_a_cause = False
    for exit in exits:
        if exit.key in by_key:
            failures.append(by_key[exit.key])
        elif (len(failures) < _MOST_LOGS or not has_a_cause) and case.reader.may_read_a_log():
            failures.append(read(exit, case.reader))
        else:
            failures.append(_unread(exit)._replace(was_skipped=True))
        has_a_cause |= not failures[-1].is_victim
    return failures
