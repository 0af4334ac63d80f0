"""Repeats the report for `--watch` and `--wait`, and decides when a wait is over."""

import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from math import inf

from lwsboot.core.base.errors import Error
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall
from lwsboot.tools.status.api_client import PODS, ApiClient, RefusedError, UnreachableError
from lwsboot.tools.status.discovery import NotFoundError, Query, pod_selectors
from lwsboot.tools.status.report import GroupResult, Report, look
from lwsboot.tools.status.rollouts import will_be_replaced
from lwsboot.tools.status.watch_history import WatchHistory

_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 5.0
_LONGEST_OUTAGE = 120
_SECONDS_BEFORE_LOGGING = 10
_NAME_PREFIX_LENGTH = 40  # The names of an object's pods begin with at least so many characters of its name.
# A state must last so many seconds before `--wait` ends. An autoscaler takes 10 s to answer an unschedulable pod.
_SETTLE_SECONDS = {"running": 3, "finished": 0, "failing": 3, "stuck": 15}
_ROLLOUT_SETTLE_SECONDS = 60  # This applies to a fault of an old revision, which the new one may fix.


def reports(cluster: ApiClient, query: Query, patience: float, all_incidents: bool = False) -> Iterator[Report]:
    """Yields reports without end, every few seconds. A change of a pod brings the next one forward."""
    history = WatchHistory()
    pod_changed = threading.Event()
    report = look(cluster, query, patience, history, all_incidents)
    for selector in pod_selectors(query):
        BackgroundCall(partial(_follow_pods, cluster, query, selector, history, pod_changed))
    last_success = time.monotonic()
    last_duration = 0.0
    yield report
    while True:
        time.sleep(max(_SHORTEST_PAUSE, 2 * last_duration))  # A large cluster is asked less often.
        pod_changed.wait(_LONGEST_PAUSE - _SHORTEST_PAUSE)
        pod_changed.clear()
        began = time.monotonic()
        try:
            report = look(cluster, query, patience, history, all_incidents)
        except (UnreachableError, RefusedError, NotFoundError) as error:
            if time.monotonic() - last_success > _LONGEST_OUTAGE:
                raise
            log.warning("status", f"{error.cause}; trying again")
            continue
        history.forget_old(cluster.now())
        last_success = time.monotonic()
        last_duration = last_success - began
        yield report


def _follow_pods(
    cluster: ApiClient, query: Query, selector: str, history: WatchHistory, pod_changed: threading.Event
) -> None:
    """Streams the changes of pods. A controller deletes a failed pod within a second or two, which polling misses."""
    while True:
        try:
            with cluster.watch(PODS, query.namespace, selector) as changes:
                for _, pod in changes:
                    if pod["metadata"]["name"].startswith(query.name[:_NAME_PREFIX_LENGTH]):
                        history.record_exits(pod, cluster)
                        pod_changed.set()
        except Error as error:  # The next report tells of most errors, and the stream is opened again.
            if isinstance(error, RefusedError) and error.status == 403:
                history.may_watch = False
                return
        time.sleep(_LONGEST_PAUSE)


def logging_causes(reports: Iterator[Report]) -> Iterator[Report]:
    """Passes the reports on. It logs what a group is waiting for, once for each cause that has lasted a while."""
    seen_since: dict[tuple[object, str], float] = {}  # By the group's key and the verdict's code.
    for report in reports:
        yield report
        now = time.monotonic()
        for result in report.results:
            if not result.verdict:
                continue
            key = result.group.key, result.verdict.code
            if now - seen_since.setdefault(key, now) >= _SECONDS_BEFORE_LOGGING:
                seen_since[key] = inf
                log.info("status", f"still waiting for {result.group.title}: {result.verdict.message}")


def until_settled(reports: Iterator[Report]) -> Iterator[Report]:
    """Yields reports until all groups have been healthy for a while, or one has been in trouble for a while."""
    state_since: dict[tuple[object, str], float] = {}  # By the group's key and its state.
    for report in reports:
        yield report
        now = time.monotonic()
        results = {(result.group.key, result.state): result for result in report.results}
        state_since = {key: state_since.get(key, now) for key in results}
        settled = [result.state for key, result in results.items() if now - state_since[key] >= _time_to_settle(result)]
        if "failing" in settled or "stuck" in settled or len(settled) == len(results):
            return


def _time_to_settle(result: GroupResult) -> float:
    group = result.group
    if result.state == "failing" and group.looks_healthy and not group.live.outcome:
        return inf  # It runs again, and will either fail again or become stable.
    if result.verdict and result.state in ("failing", "stuck") and will_be_replaced(result.verdict, group):
        return _ROLLOUT_SETTLE_SECONDS
    return _SETTLE_SECONDS.get(result.state, inf)


def until_finished(reports: Iterator[Report], patience: float) -> Iterator[Report]:
    """Yields reports on the jobs until all have finished, or one has failed with no retry left or stays stuck.

    Raises Error if none of the workloads is a job.
    """
    stuck_since: dict[object, float] = {}
    for report in reports:
        jobs = [result for result in report.results if result.group.live.workload.restarts.pods_end]
        if not jobs and report.is_complete:
            raise _nothing_to_finish(report)
        yield report._replace(results=jobs)
        now = time.monotonic()
        stuck = [job for job in jobs if job.state == "stuck"]
        stuck_since = {job.group.key: stuck_since.get(job.group.key, now) for job in stuck}
        if any(now - stuck_since[job.group.key] >= _time_to_give_up(job, patience) for job in stuck):
            return
        if _outcome_is_known(jobs):
            return


def _outcome_is_known(jobs: Sequence[GroupResult]) -> bool:
    """Returns whether all jobs have ended, or one has failed. Until a job has an outcome, its controller may retry."""
    outcomes = [job.group.live.outcome for job in jobs]
    return all(outcomes) or any(outcome and not outcome.is_success for outcome in outcomes)


def _nothing_to_finish(report: Report) -> Error:
    if report.results:
        title = report.results[0].group.title
        return Error(f"{title} never finishes: its pods are restarted when they end", "Leave out --until finished.")
    return Error(f"there is no job to wait for in {report.query.where}", "Name one, or another namespace with -n.")


def _time_to_give_up(result: GroupResult, patience: float) -> float:
    if result.verdict and result.verdict.code == "helper-running":  # The helper may be uploading the results.
        return patience or inf
    return _SETTLE_SECONDS["stuck"]
