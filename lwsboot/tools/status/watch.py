"""Looks again and again: `--watch` and `--wait`."""

import threading
import time
from collections.abc import Iterator
from functools import partial
from math import inf

from lwsboot.core.base.errors import Error
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall
from lwsboot.tools.status.api_client import ApiClient, RefusedError, UnreachableError
from lwsboot.tools.status.discovery import NotFoundError, Query, pod_selectors
from lwsboot.tools.status.report import Report, WorkloadStatus, look
from lwsboot.tools.status.rollouts import will_be_replaced
from lwsboot.tools.status.watch_history import WatchHistory

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 5.0
_OUTAGE_SECONDS = 120
_SURELY_KEPT = 40  # So many characters of an object's name begin those of its pods.
# How long a result must hold before `--wait` ends. An autoscaler takes 10 s to answer an unschedulable pod.
_SETTLED = {"running": 3, "finished": 0, "failing": 3, "stuck": 15}
_ROLLOUT_SECONDS = 60  # For a fault of an old revision, which the new one may mend.


def reports(cluster: ApiClient, query: Query, patience: float) -> Iterator[Report]:
    """Without end. A change of a pod brings the next one forward."""
    memory, changed = WatchHistory(), threading.Event()
    report = look(cluster, query, patience, memory)
    for selector in pod_selectors(query):
        BackgroundCall(partial(_follow_pods, cluster, query, selector, memory, changed))
    worked_at, took = time.monotonic(), 0.0
    yield report
    while True:
        time.sleep(max(_SHORTEST_PAUSE, 2 * took))  # A large cluster is asked less often.
        changed.wait(_LONGEST_PAUSE - _SHORTEST_PAUSE)
        changed.clear()
        began = time.monotonic()
        try:
            report = look(cluster, query, patience, memory)
        except (UnreachableError, RefusedError, NotFoundError) as error:
            if time.monotonic() - worked_at > _OUTAGE_SECONDS:
                raise
            log.warning("status", f"{error.cause}; trying again")
            continue
        memory.forget_old(cluster.now())
        worked_at, took = time.monotonic(), time.monotonic() - began
        yield report


def _follow_pods(
    cluster: ApiClient, query: Query, selector: str, memory: WatchHistory, changed: threading.Event
) -> None:
    """A controller deletes a failed pod within a second or two, which no polling would catch."""
    while True:
        try:
            for pod in cluster.watch_pods(query.namespace, selector):
                if pod["metadata"]["name"].startswith(query.name[:_SURELY_KEPT]):
                    memory.witness(pod, cluster)
                    changed.set()
        except (Error, ValueError) as error:  # The next look tells of most, and the stream is opened again.
            if isinstance(error, RefusedError) and error.status == 403:
                memory.may_watch = False
                return
        time.sleep(_LONGEST_PAUSE)


def until_settled(reports: Iterator[Report]) -> Iterator[Report]:
    """Ends with the first whose groups have all been well, or one has been in trouble, for a while."""
    since: dict[tuple[object, str], float] = {}
    for report in reports:
        yield report
        now, by_key = time.monotonic(), {(each.case.key, each.state): each for each in report.judged}
        since = {key: since.get(key, now) for key in by_key}
        settled = [each.state for key, each in by_key.items() if now - since[key] >= _time_to_settle(each)]
        if {"failing", "stuck"} & set(settled) or len(settled) == len(since):
            return


def until_finished(reports: Iterator[Report], patience: float) -> Iterator[Report]:
    """Ends with the first whose jobs have all finished, or in which one has failed for good or stays stuck."""
    stuck_since: dict[object, float] = {}
    for report in reports:
        jobs = [each for each in report.judged if each.case.live.workload.restarts.pods_end]
        if not jobs and report.is_complete:
            raise _nothing_to_finish(report)
        yield report._replace(judged=jobs)
        now, stuck = time.monotonic(), [each for each in jobs if each.state == "stuck"]
        stuck_since = {each.case.key: stuck_since.get(each.case.key, now) for each in stuck}
        if any(now - stuck_since[each.case.key] >= _time_to_give_up(each, patience) for each in stuck):
            return
        outcomes = [each.case.live.outcome for each in jobs]  # Until a job has one, its controller may retry.
        if all(outcomes) or any(each and not each.is_success for each in outcomes):
            return


def _nothing_to_finish(report: Report) -> Error:
    if report.judged:
        title = report.judged[0].case.title
        return Error(f"{title} never finishes: its pods are restarted when they end", "Leave out --until finished.")
    return Error(f"there is no job to wait for in {report.query.where}", "Name one, or another namespace with -n.")


def _time_to_give_up(judged: WorkloadStatus, patience: float) -> float:
    if judged.verdict and judged.verdict.code == "helper-running":  # It may be uploading the results.
        return patience or inf
    return _SETTLED["stuck"]


def _time_to_settle(judged: WorkloadStatus) -> float:
    if judged.state == "failing" and judged.case.looks_well and not judged.case.live.outcome:
        return inf  # It runs again, and will either fail anew or be trusted.
    if judged.verdict and judged.state in ("failing", "stuck") and will_be_replaced(judged.verdict, judged.case):
        return _ROLLOUT_SECONDS
    return _SETTLED.get(judged.state, inf)
