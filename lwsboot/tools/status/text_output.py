"""A report for people. It has colour codes, which `click.unstyle` removes."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import click

from lwsboot.core.base.wording import counted, printable
from lwsboot.core.render.table import columns
from lwsboot.tools.manifest import kinds
from lwsboot.tools.status.group_status import Verdict
from lwsboot.tools.status.live_lint import LiveFinding
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.report import Report, WorkloadStatus
from lwsboot.tools.status.timeline import STAGES, Timeline, span

_COLOURS = {"running": "green", "finished": "green", "starting": "cyan", "stuck": "red", "failing": "red"}
_GROUPS_IN_FULL, _GROUPS_IN_BRIEF, _ROWS, _BAR = 4, 12, 12, 40
_URGENCY = ("failing", "stuck", "starting", "running", "finished")


def of(report: Report, width: int) -> str:
    """Of many groups, the most urgent are drawn. They come last, where a terminal shows them."""
    chosen = sorted(report.judged, key=lambda each: (_URGENCY.index(each.state), not each.first_failure))
    in_full = chosen[:_GROUPS_IN_FULL]
    if len(chosen) > _GROUPS_IN_FULL:
        in_full = [each for each in in_full if each.verdict or each.first_failure]
    parts = [
        _in_brief(chosen[len(in_full) :], width),
        *(_in_full(each, width) for each in reversed(in_full)),
        *(finding_text(each, width) for each in report.findings),
        "".join(_wrapped(f"not checked: {note}", "", width) for note in report.not_checked),
    ]
    if not report.judged and report.is_complete:
        what = f"{report.query.name} is scaled to zero" if report.query.name else f"No {kinds.in_words()} with pods"
        parts.insert(0, f"{what} in {report.query.where}.\n")
    return "\n".join(filter(None, parts))


def title_of(judged: WorkloadStatus) -> str:
    kind, namespace, name, group = judged.case.key
    return f"{kind} {name} in {namespace}" + (f", group {group}" if group not in ("", name) else "")


def heading(judged: WorkloadStatus) -> str:
    state = click.style(judged.state, fg=_COLOURS[judged.state], bold=True)
    return f"{click.style(printable(title_of(judged)), bold=True)}: {state}\n"


def _in_brief(judged: Sequence[WorkloadStatus], width: int) -> str:
    lines = []
    for each in judged[:_GROUPS_IN_BRIEF]:
        why = _wrapped(f"[{each.verdict.code}] {each.verdict.message}", "  ", width) if each.verdict else ""
        lines.append(heading(each) + why)
    if rest := Counter(each.state for each in judged[_GROUPS_IN_BRIEF:]):
        states = ", ".join(f"{count} {state}" for state, count in rest.items())
        lines.append(f"and {counted(rest.total(), 'more group')}: {states} (-o json lists them)\n")
    return "".join(lines)


def _in_full(judged: WorkloadStatus, width: int) -> str:
    timeline, groups = judged.timeline, judged.groups
    notable: set[object] = {
        judged.verdict and judged.verdict.pod,
        timeline and timeline.straggler and timeline.straggler.name,
    }
    runs = _folded([row for rows in groups.values() for row in rows], notable)
    parts = [heading(judged)]
    if runs:
        header = ("POD", "RANK", "NODE", "STAGE", "RESTARTS", "REVISION", "LAST EXIT")
        cells = [_cells(run, judged) for run in runs[: 2 * _ROWS]]
        more = sum(map(len, runs[2 * _ROWS :]))
        parts.append(columns([header, *cells], "  ") + (f"  and {counted(more, 'more pod')}\n" if more else ""))
    if timeline and runs and timeline.ended - timeline.began >= 1:
        parts.append(_bars(timeline, [run[0] for run in runs[: 2 * _ROWS]], width))
    return "\n".join(filter(None, [*parts, verdicts_text(judged, width)]))


def _folded(rows: Sequence[PodStatus], notable: set[object]) -> list[list[PodStatus]]:
    """In a large group, neighbours that are alike share a line. If that leaves too many, the notable go first."""
    if len(rows) <= _ROWS:
        return [[row] for row in rows]

    def likeness(row: PodStatus) -> object:
        return row if row.name in notable else (row.seat.group, row.stage, row.revision, bool(row.exits))

    runs = [list(run) for _, run in groupby(rows, likeness)]
    return runs if len(runs) <= 2 * _ROWS else sorted(runs, key=lambda run: (run[0].name not in notable, len(run)))


def _cells(run: Sequence[PodStatus], judged: WorkloadStatus) -> list[str]:
    first, last = run[0], run[-1]
    nodes, exits = {row.node for row in run if row.node}, {str(each) for row in run for each in row.exits[:1]}
    fewest, most = min(row.restarts for row in run), max(row.restarts for row in run)
    age = f", {span(judged.case.now - first.exits[0].time)} ago" if first.exits and first is last else ""
    return [
        first.name if first is last else f"{first.name} and {len(run) - 1} more",
        str(judged.rank(first)) + ("" if first is last else f"-{judged.rank(last)}"),
        counted(len(nodes), "node") if len(nodes) > 1 else min(nodes, default="-"),
        first.stage,
        str(fewest) + (f"-{most}" if most > fewest else ""),
        first.revision or "-",
        ", ".join(sorted(exits)[:3]) + age or "-",
    ]


def _bars(timeline: Timeline, rows: Sequence[PodStatus], width: int) -> str:
    def total(row: PodStatus) -> str:
        moments = [moment for stage in timeline.stages(row).values() for moment in stage]
        return span(moments[-1] - moments[0]) if moments else "-"

    marks = {timeline.straggler: "<- straggler"}
    bars = [(row.name, f"|{timeline.bar(row, _BAR)}|", total(row), marks.get(row, "")) for row in rows]
    legend = "  ".join(f"{sign} {stage}" for stage, sign in STAGES.items())
    text = f"  From creation to ready, {span(timeline.ended - timeline.began)} in all:  {legend}\n{columns(bars, '  ')}"
    if straggler := timeline.straggler:
        delay = f"{'started' if straggler.times.started else 'is'} {span(timeline.delay)} behind the others"
        minutes = timeline.idle_accelerator_minutes
        cost = f", which idled for {minutes:,.1f} accelerator-minutes" if minutes else ""
        text += _wrapped(f"{straggler.name} {delay}{cost}.", "  ", width)
    return text


def verdicts_text(judged: WorkloadStatus, width: int) -> str:
    found = [("", judged.verdict), ("first failure: ", judged.first_failure)]
    return "\n".join("".join(_verdict(label, verdict, width)) for label, verdict in found if verdict)


def _verdict(label: str, verdict: Verdict, width: int) -> Iterator[str]:
    yield click.style(_wrapped(f"{label}[{verdict.code}] {verdict.message}", "  ", width)[:-1], bold=True) + "\n"
    yield from (f"    {click.style('|', dim=True)} {printable(line)}\n" for line in verdict.lines)
    yield f"  {click.style('fix:', fg='green')} {printable(verdict.fix)}\n"  # Unwrapped, so that it can be pasted.


def finding_text(found: LiveFinding, width: int) -> str:
    finding, field = found
    severity = click.style(finding.severity, fg="red" if finding.severity == "error" else "yellow", bold=True)
    first, *rest = map(printable, finding.fix.rstrip("\n").split("\n"))
    return "".join(
        [
            f"{severity} [{finding.code}] {printable(f'{finding.file} {field}')}\n",
            _wrapped(finding.message, "  ", width),
            f"  {click.style('fix:', fg='green')} {first}\n",
            *(f"       {line}\n" for line in rest),
        ]
    )


def _wrapped(text: str, indent: str, width: int) -> str:
    wrapper = textwrap.TextWrapper(width, indent, indent + "  ", break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(printable(text)) + "\n"
