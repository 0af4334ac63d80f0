"""Formats a report for people. The text has color codes, which `click.unstyle` removes."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

import click

from lwsboot.core.base.wording import counted, format_duration, printable
from lwsboot.core.render.table import columns
from lwsboot.tools.manifest import kinds
from lwsboot.tools.status import pod_table
from lwsboot.tools.status.history import GroupHistory, GroupKey
from lwsboot.tools.status.incidents import Incident, timestamp
from lwsboot.tools.status.live_lint import LiveFinding
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.report import GroupResult, Report
from lwsboot.tools.status.timeline import STAGE_SYMBOLS, Timeline
from lwsboot.tools.status.verdict import Verdict

_STATE_COLORS = {"running": "green", "finished": "green", "starting": "cyan", "stuck": "red", "failing": "red"}
_STATES_BY_URGENCY = ("failing", "stuck", "starting", "running", "finished")
_MAX_GROUPS_IN_FULL = 4
_MAX_GROUPS_IN_BRIEF = 12
_BAR_WIDTH = 40


def as_text(report: Report, width: int) -> str:
    """Returns the whole report.

    Of many groups, only the most urgent are shown in full. They come last, where a terminal shows them.
    """
    results = sorted(report.results, key=_urgency)
    in_full = results[:_MAX_GROUPS_IN_FULL]
    if len(results) > _MAX_GROUPS_IN_FULL:
        in_full = [result for result in in_full if result.verdict or result.first_failure or result.history.total]
    sections = []
    if not results and not report.gone_groups and report.is_complete:
        sections.append(_nothing_found(report))
    sections.append(_in_brief(results[len(in_full) :], width))
    if report.shows_all_incidents:
        others = {result.group.key: result.history for result in results[len(in_full) :] if result.history.total}
        sections += (_only_history(key, "", history, width) for key, history in others.items())
        sections += (_only_history(key, ": gone", history, width) for key, history in report.gone_groups.items())
    sections += (_in_full(result, report.shows_all_incidents, width) for result in reversed(in_full))
    sections += (finding_text(finding, width) for finding in report.findings)
    sections.append("".join(_wrap(f"not checked: {note}", "", width) for note in report.not_checked))
    return _join_sections(sections)


def _urgency(result: GroupResult) -> tuple[int, bool, bool]:
    return _STATES_BY_URGENCY.index(result.state), not result.first_failure, not result.history.total


def _nothing_found(report: Report) -> str:
    if report.query.name:
        return f"{report.query.name} is scaled to zero in {report.query.where}.\n"
    return f"No {kinds.in_words()} with pods in {report.query.where}.\n"


def title_of(result: GroupResult) -> str:
    """Returns the workload's kind, name and namespace, and the group's name where that adds something."""
    return _title(result.group.key)


def _title(key: GroupKey) -> str:
    kind, namespace, name, group_name = key
    title = f"{kind} {name} in {namespace}"
    if group_name not in ("", name):
        title += f", group {group_name}"
    return title


def heading(result: GroupResult) -> str:
    """Returns the line with the group's title and state."""
    title = click.style(printable(title_of(result)), bold=True)
    state = click.style(result.state, fg=_STATE_COLORS[result.state], bold=True)
    return f"{title}: {state}\n"


def _in_brief(results: Sequence[GroupResult], width: int) -> str:
    text = ""
    for result in results[:_MAX_GROUPS_IN_BRIEF]:
        text += heading(result)
        if result.verdict:
            text += _wrap(f"[{result.verdict.code}] {result.verdict.message}", "  ", width)
    omitted = Counter(result.state for result in results[_MAX_GROUPS_IN_BRIEF:])
    if omitted:
        states = ", ".join(f"{count} {state}" for state, count in omitted.items())
        text += f"and {counted(omitted.total(), 'more group')}: {states} (-o json lists them)\n"
    return text


def _in_full(result: GroupResult, shows_all_incidents: bool, width: int) -> str:
    timeline = result.timeline
    rows = pod_table.rows_of(result, timeline)
    sections = [heading(result)]
    if rows:
        sections.append(pod_table.render(rows, result))
        if timeline and timeline.ended - timeline.began >= 1:
            first_pods = [row[0] for row in rows[: pod_table.MAX_ROWS]]
            sections.append(_bars(timeline, first_pods) + _straggler_text(timeline, width))
    if result.history.total or shows_all_incidents:
        sections.append(_history_text(result.history, shows_all_incidents, width))
    sections.append(verdicts_text(result, width))
    return _join_sections(sections)


def _only_history(key: GroupKey, state: str, history: GroupHistory, width: int) -> str:
    title = click.style(printable(_title(key)), bold=True)
    return _join_sections([f"{title}{state}\n", _history_text(history, True, width)])


def _history_text(history: GroupHistory, with_lines: bool, width: int) -> str:
    if not history.total:
        return "  No incidents. They are recorded only while a monitor watches this namespace.\n"
    heading = f"{counted(history.total, 'incident')}, the newest first"
    if len(history.shown) < history.total:
        heading += f"; --history shows the other {history.total - len(history.shown)}"
    text = f"  {heading}:\n"
    for incident in history.shown:
        text += _wrap(_incident_heading(incident), "  ", width) + _wrap(incident.message, "    ", width)
        if with_lines:
            text += "".join(f"    {click.style('|', dim=True)} {printable(line)}\n" for line in incident.lines)
    if node := history.repeated_node:
        remark = f"{node.incidents} of the job's {node.total} failures and stalls began on the node {node.node}"
        if node.in_other_jobs:
            remark += f", and so did {node.in_other_jobs} of other jobs"
        text += _wrap(f"{remark}. Check that node, unless the same pod has a reason of its own to fail.", "  ", width)
    return text


def _incident_heading(incident: Incident) -> str:
    heading = f"{timestamp(incident.time)} [{incident.code}]"
    if incident.pod:
        heading += f" {incident.pod}"
    if incident.node:
        heading += f" on {incident.node}"
    if incident.seconds_lost is not None:
        heading += f", {format_duration(incident.seconds_lost)} lost"
    if incident.repeats:
        heading += f"; {incident.repeats} more followed too fast to be kept"
    return heading


def _bars(timeline: Timeline, pods: Sequence[PodStatus]) -> str:
    rows = []
    for pod in pods:
        mark = ""
        if pod is timeline.straggler:
            mark = "<- straggler"
        rows.append((pod.name, f"|{timeline.bar(pod, _BAR_WIDTH)}|", _start_duration(timeline, pod), mark))
    total = format_duration(timeline.ended - timeline.began)
    legend = "  ".join(f"{symbol} {stage}" for stage, symbol in STAGE_SYMBOLS.items())
    return f"  From creation to ready, {total} in all:  {legend}\n{columns(rows, '  ')}"


def _start_duration(timeline: Timeline, pod: PodStatus) -> str:
    stages = list(timeline.stages(pod).values())
    if not stages:
        return "-"
    began, _ = stages[0]
    _, ended = stages[-1]
    return format_duration(ended - began)


def _straggler_text(timeline: Timeline, width: int) -> str:
    straggler = timeline.straggler
    if not straggler:
        return ""
    verb = "started" if straggler.times.started else "is"
    text = f"{straggler.name} {verb} {format_duration(timeline.delay)} behind the others"
    if timeline.idle_accelerator_minutes:
        text += f", which idled for {timeline.idle_accelerator_minutes:,.1f} accelerator-minutes"
    return _wrap(f"{text}.", "  ", width)


def verdicts_text(result: GroupResult, width: int) -> str:
    """Returns the group's verdict and its first failure, as far as it has them."""
    sections = []
    if result.verdict:
        sections.append(_verdict_text("", result.verdict, width))
    if result.first_failure:
        sections.append(_verdict_text("first failure: ", result.first_failure, width))
    return _join_sections(sections)


def _verdict_text(label: str, verdict: Verdict, width: int) -> str:
    message = _wrap(f"{label}[{verdict.code}] {verdict.message}", "  ", width)
    text = click.style(message.removesuffix("\n"), bold=True) + "\n"
    for line in verdict.lines:
        text += f"    {click.style('|', dim=True)} {printable(line)}\n"
    return text + _fix_line(verdict.fix)


def finding_text(live_finding: LiveFinding, width: int) -> str:
    """Returns one lint finding, with the object and the field that it is about."""
    finding, field = live_finding
    color = "yellow"
    if finding.severity == "error":
        color = "red"
    severity = click.style(finding.severity, fg=color, bold=True)
    location = printable(f"{finding.file} {field}")
    first_fix_line, *more_fix_lines = finding.fix.rstrip("\n").split("\n")
    text = f"{severity} [{finding.code}] {location}\n"
    text += _wrap(finding.message, "  ", width)
    text += _fix_line(first_fix_line)
    for line in more_fix_lines:
        text += f"       {printable(line)}\n"
    return text


def _fix_line(fix: str) -> str:
    """A fix isn't wrapped, so that a command in it can be pasted."""
    return f"  {click.style('fix:', fg='green')} {printable(fix)}\n"


def _join_sections(sections: Iterable[str]) -> str:
    return "\n".join(section for section in sections if section)


def _wrap(text: str, indent: str, width: int) -> str:
    wrapper = textwrap.TextWrapper(width, indent, indent + "  ", break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(printable(text)) + "\n"
