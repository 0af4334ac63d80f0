"""Who failed first. When one pod fails, its peers follow, and the clock alone can't tell them apart."""

import re
from collections.abc import Sequence

from lwsboot.core.base.wording import counted, some_of
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import logs, removals
from lwsboot.tools.status.failures import ContainerFailure, trial_period
from lwsboot.tools.status.group_status import GroupStatus, Verdict
from lwsboot.tools.status.objects import deleted, last_seen, seconds, times_seen
from lwsboot.tools.status.pod_status import KILLED, PodStatus, containers_of
from lwsboot.tools.status.removals import Removal
from lwsboot.tools.status.timeline import span

EVICTION_FIX = "see that node, and the pod's requests and priority"
_NO_DEVICE_MEMORY = re.compile(r"(?i)out of memory|OutOfMemoryError|RESOURCE_EXHAUSTED")
_ERROR_LENGTH = 200
_LONGEST_TIMEOUT = 35 * 60  # A collective gives up on a peer after 30 minutes at most, by default.
_USUAL_TIMEOUT = 6 * 60  # vLLM gives up after 5.
_TIMEOUT = re.compile(r"(?i)timed out|timeout|deadline")
_CONTROLLER_SECONDS = 5
_UNKNOWN_RUN = 300  # Seconds, where the API doesn't show how long a run lasted.


def culprit(failures: Sequence[ContainerFailure], case: GroupStatus) -> Verdict | None:
    """Returns the verdict on the pod that was removed or failed first. None if all are victims."""
    if removal := _removal_before(failures, case):
        return _removed(removal, failures, case)
    first = min(failures, key=lambda each: each.order, default=None)
    if not first or first.is_victim:
        return None
    unread = [each for each in failures if each.was_skipped and not each.words]
    if first in unread and unread[1:] and not first.exit.is_out_of_memory and any(each.is_victim for each in failures):
        return None  # It is likelier to be one more victim.
    if (worker := _named_by_mpirun(first, case)) and worker.name != first.name:
        own = [each for each in failures if each.name == worker.name and not each.is_victim]
        return culprit(own, case) or _rank_failed(first, worker)
    code, what, fix = _what_happened(first, case)
    others = [*dict.fromkeys(each.name for each in failures if not each.is_victim and each.name != first.name)]
    victims = [*dict.fromkeys(each.name for each in failures if each.name not in (first.name, *others))]
    clauses = [f"{first.name} {what}"]
    if victims:
        clauses.append(f"{some_of(victims, limit=3)} only followed")
    if others:
        by_clock = "" if first.words or first.exit.is_out_of_memory else ", and only the clock sets them apart"
        clauses.append(f"{some_of(others, limit=3)} failed too{by_clock}")
    return Verdict(code, first.name, "; ".join(clauses), fix, "failing", first.words.lines if first.words else ())


def _removal_before(failures: Sequence[ContainerFailure], case: GroupStatus) -> Removal | None:
    """Returns a removal that came before every failure of another pod, while that pod ran."""
    real = [each for each in failures if not each.was_only_deleted]
    if not real:
        return None
    for removal in removals.of(case, (each.exit.pod for each in failures)):
        own = [each for each in real if each.exit.pod["metadata"]["uid"] == removal.uid]
        others = [each for each in real if each not in own]
        if any(each.exit.time < removal.time or each.exit.is_out_of_memory for each in own):
            continue  # It had failed by itself.
        if own and not removal.eviction:
            continue
        if not others:
            return removal
        first = min(others, key=lambda each: each.began_to_fail)
        if _is_caused_by(removal, first):
            return None if first.exit.is_out_of_memory else removal
    return None


def _is_caused_by(removal: Removal, failure: ContainerFailure) -> bool:
    """Any failure soon after a removal is put down to it. A later one is only if it may be a timeout."""
    delay = failure.began_to_fail - removal.time
    if delay < (0 if removal.eviction else 1) or failure.exit.began >= removal.time:  # The stamps are whole seconds.
        return False
    words = failure.words or logs.FinalError()
    may_be_a_timeout = words.lost_peer or not words.own_error or _TIMEOUT.search(words.own_error)
    return delay < (_LONGEST_TIMEOUT if may_be_a_timeout else _USUAL_TIMEOUT)


def _is_the_controllers_doing(removal: Removal, failure: ContainerFailure, case: GroupStatus) -> bool:
    """A rollout, a restart and the end of a job delete pods too, and the failed one with them."""
    pod, wanted = failure.exit.pod, case.live.wanted_revision
    if removal.is_by_rollout or deleted(pod) or (wanted and case.live.revision(pod) != wanted):
        return True
    restarts = (row for event, row in case.restarts if abs(last_seen(event) - removal.time) < _CONTROLLER_SECONDS)
    return any(row.name != removal.name for row in restarts)


def _removed(removal: Removal, failures: Sequence[ContainerFailure], case: GroupStatus) -> Verdict | None:
    others = (each for each in failures if each.exit.pod["metadata"]["uid"] != removal.uid)
    first = min((each for each in others if not each.was_only_deleted), key=lambda each: each.exit.time, default=None)
    effect = ""
    lines: Sequence[str] = ()
    if first:
        effect = f", and {span(max(first.exit.time - removal.time, 0))} later {first.name} failed"
        lines = first.words.lines if first.words else ()
    if removal.eviction:
        message = f"{removal.name} was stopped on {removal.node} ({removal.eviction}){effect}"
        return Verdict("evicted", removal.name, message, EVICTION_FIX, "failing", lines)
    if not first or _is_the_controllers_doing(removal, first, case):
        return None
    fix = f"find out who deleted it; see `kubectl get events -n {case.live.workload.namespace}`, or the audit log"
    return Verdict("deleted", removal.name, f"{removal.name} was deleted{effect}", fix, "failing", lines)


def _named_by_mpirun(launcher: ContainerFailure, case: GroupStatus) -> PodStatus | None:
    if not launcher.words or not (rank := launcher.words.failed_rank):
        return None
    by_address = (row for row in case.rows if row.pod and row.pod["status"].get("podIP") == rank.host)
    return case.by_host.get(rank.host.partition(".")[0]) or next(by_address, None)


def _rank_failed(launcher: ContainerFailure, worker: PodStatus) -> Verdict:
    assert launcher.words and launcher.words.failed_rank
    message = (
        f"an MPI rank failed in {worker.name}; {launcher.name} only reports it: {launcher.words.failed_rank.words}"
    )
    fix = (
        f"look for that rank's error in the log of {launcher.name}; "
        f"if it was killed, check the memory limit of {worker.name} and the log of the node {worker.node}"
    )
    return Verdict("crash", worker.name, message, fix, "failing", launcher.words.lines)


def _what_happened(failure: ContainerFailure, case: GroupStatus) -> tuple[str, str, str]:
    exit, error = failure.exit, failure.words.own_error if failure.words else ""
    container = next(each for each in containers_of(exit.pod) if each["name"] == exit.container)
    where = f"its {exit.role} {exit.container}"
    quote = f": {logs.shown(error, case.secrets)[:_ERROR_LENGTH]}" if error else ""
    if exit.is_out_of_memory:
        limit = container.get("resources", {}).get("limits", {}).get("memory")
        fix = "raise `resources.limits.memory`, or use less" if limit else "request the memory that it needs"
        return "out-of-memory", f"ran out of memory in {where} ({f'limit {limit}' if limit else 'no limit'})", fix
    if _NO_DEVICE_MEMORY.search(error):
        return "out-of-memory", f"ran out of memory{quote}", "lower the batch size or the context, or add devices"
    if not error and ("livenessProbe" in container or "startupProbe" in container):
        kills = (each for each in case.reader.pod_events(exit.pod) if each.get("reason") == "Killing")
        if probe := next(filter(None, (re.search(r"failed (\w+) probe", each["message"]) for each in kills)), None):
            fix = "give the start more time, with a startupProbe whose failureThreshold covers it"
            return "probe-killed", f"was killed because {where} failed its {probe[1]} probe", fix
    if not exit.code:
        return "crash", f"is restarted because {where} ended", "keep it running, or use a Job for work that ends"
    previous = " --previous" if exit.pod["spec"].get("restartPolicy") != "Never" else ""
    command = f"kubectl logs{previous} {failure.name} -c {exit.container} -n {exit.pod['metadata']['namespace']}"
    fix = f"fix the error in the log above; `{command}` has more while the pod exists"
    if exit.code in KILLED and not error:
        fix = "find out who killed it; if it was for lack of memory, the node's log shows that"
    if exit.state.get("reason") == "StartError":
        fix = "correct its command, or its image"
    code = "init-crash" if exit.role == "init container" else "crash"
    return code, f"failed with exit code {exit.code} in {where}{quote}", fix


def lost_peer(failures: Sequence[ContainerFailure], case: GroupStatus) -> Verdict | None:
    """For when every exit is a victim's. It blames none of them."""
    lost = [each for each in failures if each.words and each.words.lost_peer and not each.exit.follows_deletion]
    if not lost:
        return None
    first = min(lost, key=lambda each: each.exit.time)
    failed = {each.name for each in failures}
    rest = [row.name for row in case.rows if row.name not in failed]
    if first.words and len(failed) == 1 and not logs.is_about_a_peer(first.words.lost_peer):
        others = [row for row in case.rows if row.name != first.name and row.stage != "gone"]
        if all(row.running_containers and 0 < row.times.started <= first.exit.time for row in others):
            # No peer is gone, so it has lost something else, such as a database.
            return culprit([first._replace(words=first.words._replace(own_error=first.words.lost_peer))], case)
    message = f"{first.name} failed because it lost a peer, and no exit shows why"
    fix = "check the network between the pods, and their nodes"
    if rest:
        fix = f"see whether {some_of(rest, limit=3)} hung, ended early or was deleted"
    return Verdict("lost-peer", None, message, fix, "failing", first.words.lines if first.words else ())


def restart_loop(case: GroupStatus) -> Verdict | None:
    """The controller has deleted the pods that failed, so only its events are left."""
    count = sum(times_seen(event) for event, _ in case.restarts)
    if count < 2:
        return None
    times = sorted(time for event, _ in case.restarts[-2:] for time in _first_and_last(event))
    run = (times[-1] - times[0]) / max(sum(times_seen(event) for event, _ in case.restarts[-2:]) - 1, 1)
    if case.now - times[-1] > trial_period(run, is_repeated=True):
        return None
    event, row = case.restarts[-1]
    blamed = case.live.blamed_for_restart(event)
    message = (
        f"the group was restarted {counted(count, 'time')}, lately because {blamed} failed or was deleted; "
        "that may be only the first victim, and the logs went with the pods"
    )
    fix = _advice_to_watch(case)
    return Verdict("restart-loop", row.name if blamed == row.seat.host else None, message, fix, "failing")


def restarted_in_place(case: GroupStatus) -> Verdict | None:
    """A restart rule leaves neither an exit code nor a log of the container that set it off."""
    rows = [row for row in case.rows if row.restarted_in_place_at]
    if not rows:
        return None
    last = max(row.restarted_in_place_at for row in rows)
    if case.now - last >= trial_period(_UNKNOWN_RUN, is_repeated=any(row.restarts_in_place > 1 for row in rows)):
        return None
    names = some_of([row.name for row in rows], limit=3)
    message = f"a restart rule has restarted all containers of {names}, and the API no longer shows which one failed"
    fix = _advice_to_watch(case)
    return Verdict("restart-loop", None if rows[1:] else rows[0].name, message, fix, "failing")


def _advice_to_watch(case: GroupStatus) -> str:
    if case.is_watched:
        return "go on watching, to get the next failure's log"
    return "run `lwsboot status --watch`, to get the next failure's log"


def _first_and_last(event: Data) -> tuple[float, float]:
    return seconds(event.get("firstTimestamp") or event.get("eventTime")), last_seen(event)
