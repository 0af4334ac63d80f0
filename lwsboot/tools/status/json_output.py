"""A report as JSON. docs/status.md lists the fields."""

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.group_status import Verdict
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.report import Report, WorkloadStatus
from lwsboot.tools.status.timeline import Timeline


def of(report: Report) -> Data:
    return {
        "version": 1,
        "groups": [group for each in report.judged for group in _groups(each)],
        "findings": [{**finding._asdict(), "field": field} for finding, field in report.findings],
        "not_checked": list(report.not_checked),
    }


def _groups(judged: WorkloadStatus) -> list[Data]:
    (kind, namespace, name), timeline = judged.case.subject.key, judged.timeline
    straggler = timeline and timeline.straggler
    return [
        {
            "kind": kind,
            "name": name,
            "namespace": namespace,
            "group": group,
            "state": judged.state,
            "verdict": _verdict(judged.verdict),
            "first_failure": _verdict(judged.first_failure),
            "straggler": straggler.name if straggler else None,
            "idle_accelerator_minutes": round(timeline.idle_accelerator_minutes, 1) if timeline else 0,
            "pods": [_pod(row, judged.rank(row), timeline) for row in rows],
        }
        for group, rows in judged.groups.items()
    ]


def _verdict(verdict: Verdict | None) -> Data | None:
    if not verdict:
        return None
    code, pod, message, fix, *_ = verdict
    return {"code": code, "pod": pod, "message": message, "fix": fix, "lines": list(verdict.lines)}


def _pod(row: PodStatus, rank: int, timeline: Timeline | None) -> Data:
    stages = timeline.stages(row) if timeline else {}
    return {
        "name": row.name,
        "rank": rank,
        "node": row.node,
        "stage": row.stage,
        "restarts": row.restarts,
        "revision": row.revision,
        "last_exit": row.exits[0].code if row.exits else None,
        "seconds": {stage: round(end - start) for stage, (start, end) in stages.items()},
    }
