"""Formats the table of a group's pods. In a large group, neighbors that are alike share a row."""

from collections.abc import Sequence
from itertools import groupby

from lwsboot.core.base.wording import counted, format_duration
from lwsboot.core.render.table import columns
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.report import GroupResult
from lwsboot.tools.status.timeline import Timeline

MAX_ROWS = 24
_MAX_UNFOLDED_PODS = 12
_HEADER = ("POD", "RANK", "NODE", "STAGE", "RESTARTS", "REVISION", "LAST EXIT")


def rows_of(result: GroupResult, timeline: Timeline | None) -> list[list[PodStatus]]:
    """Returns the pods of each row.

    The blamed pod and the straggler get a row of their own. If there are too many rows to show, those come first.
    """
    pods = [pod for group_pods in result.pods_by_group.values() for pod in group_pods]
    if len(pods) <= _MAX_UNFOLDED_PODS:
        return [[pod] for pod in pods]
    notable_names = set()
    if result.verdict:
        notable_names.add(result.verdict.pod)
    if timeline and timeline.straggler:
        notable_names.add(timeline.straggler.name)

    def row_key(pod: PodStatus) -> object:
        if pod.name in notable_names:
            return pod
        return pod.expected.group, pod.stage, pod.revision, bool(pod.exits)

    rows = [list(row) for _, row in groupby(pods, row_key)]
    if len(rows) > MAX_ROWS:
        rows.sort(key=lambda row: (row[0].name not in notable_names, len(row)))
    return rows


def render(rows: Sequence[Sequence[PodStatus]], result: GroupResult) -> str:
    """Returns the table of the first rows, and a count of the pods in the rest."""
    cells = [_cells(row, result) for row in rows[:MAX_ROWS]]
    text = columns([_HEADER, *cells], "  ")
    if omitted := sum(len(row) for row in rows[MAX_ROWS:]):
        text += f"  and {counted(omitted, 'more pod')}\n"
    return text


def _cells(row: Sequence[PodStatus], result: GroupResult) -> list[str]:
    first = row[0]
    name = first.name
    rank = str(result.rank(first))
    if len(row) > 1:
        name += f" and {len(row) - 1} more"
        rank += f"-{result.rank(row[-1])}"
    last_exits = _last_exits(row, result.group.now)
    return [name, rank, _nodes(row), first.stage, _restarts(row), first.revision or "-", last_exits or "-"]


def _nodes(row: Sequence[PodStatus]) -> str:
    nodes = {pod.node for pod in row if pod.node}
    if len(nodes) > 1:
        return counted(len(nodes), "node")
    return min(nodes, default="-")


def _restarts(row: Sequence[PodStatus]) -> str:
    counts = [pod.restarts for pod in row]
    if min(counts) == max(counts):
        return str(counts[0])
    return f"{min(counts)}-{max(counts)}"


def _last_exits(row: Sequence[PodStatus], now: float) -> str:
    exits = [pod.exits[0] for pod in row if pod.exits]
    if len(row) == 1 and exits:
        return f"{exits[0]}, {format_duration(now - exits[0].time)} ago"
    descriptions = sorted({str(exit) for exit in exits})
    return ", ".join(descriptions[:3])
