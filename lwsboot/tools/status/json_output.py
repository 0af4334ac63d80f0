"""Formats a report as JSON. docs/reference/status.md lists the fields."""

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.history import GroupHistory, GroupKey
from lwsboot.tools.status.incidents import timestamp
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.report import GroupResult, Report
from lwsboot.tools.status.timeline import Timeline
from lwsboot.tools.status.verdict import Verdict


def as_json(report: Report) -> Data:
    """Returns the report as a value for `json.dumps`."""
    return {
        "version": 1,
        "groups": [
            *(group for result in report.results for group in _groups(result)),
            *(_gone_group(key, history) for key, history in report.gone_groups.items()),
        ],
        "findings": [{**finding._asdict(), "field": field} for finding, field in report.findings],
        "not_checked": list(report.not_checked),
    }


def _groups(result: GroupResult) -> list[Data]:
    """Returns an entry for each group. Those that fail together repeat one verdict, straggler and idle total."""
    kind, namespace, name = result.group.workload.key
    timeline = result.timeline
    straggler = None
    idle_minutes: float = 0
    if timeline and timeline.straggler:
        straggler = timeline.straggler.name
        idle_minutes = round(timeline.idle_accelerator_minutes, 1)
    return [
        {
            "kind": kind,
            "name": name,
            "namespace": namespace,
            "group": group_name,
            "state": result.state,
            "verdict": _verdict(result.verdict),
            "first_failure": _verdict(result.first_failure),
            "straggler": straggler,
            "idle_accelerator_minutes": idle_minutes,
            "pods": [_pod(pod, result.rank(pod), timeline) for pod in pods],
            **_history(result.history),
        }
        for group_name, pods in result.pods_by_group.items()
    ]


def _gone_group(key: GroupKey, history: GroupHistory) -> Data:
    kind, namespace, name, group_name = key
    return {
        "kind": kind,
        "name": name,
        "namespace": namespace,
        "group": group_name,
        "state": "gone",
        "verdict": None,
        "first_failure": None,
        "straggler": None,
        "idle_accelerator_minutes": 0,
        "pods": [],
        **_history(history),
    }


def _history(history: GroupHistory) -> Data:
    entries = [
        {
            "time": timestamp(incident.time),
            "code": incident.code,
            "pod": incident.pod,
            "node": incident.node,
            "message": incident.message,
            "lines": list(incident.lines),
            "seconds_lost": incident.seconds_lost,
            "repeats": incident.repeats,
        }
        for incident in history.shown
    ]
    return {"history": entries, "repeated_node": history.repeated_node.node if history.repeated_node else None}


def _verdict(verdict: Verdict | None) -> Data | None:
    if not verdict:
        return None
    return {
        "code": verdict.code,
        "pod": verdict.pod,
        "message": verdict.message,
        "fix": verdict.fix,
        "lines": list(verdict.lines),
    }


def _pod(pod: PodStatus, rank: int, timeline: Timeline | None) -> Data:
    seconds_by_stage = {}
    if timeline:
        seconds_by_stage = {stage: round(end - start) for stage, (start, end) in timeline.stages(pod).items()}
    return {
        "name": pod.name,
        "rank": rank,
        "node": pod.node,
        "stage": pod.stage,
        "restarts": pod.restarts,
        "revision": pod.revision,
        "last_exit": pod.exits[0].code if pod.exits else None,
        "seconds": seconds_by_stage,
    }
