"""Formats findings for a terminal or a log."""

from collections.abc import Iterator, Sequence

import click

from lwsboot.core.base.wording import counted, printable
from lwsboot.tools.lint.coverage import CoverageCheck
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.reporting.excerpts import Excerpts

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def report(findings: Sequence[Finding], checks: Sequence[CoverageCheck], excerpts: Excerpts, verbose: bool) -> str:
    """Returns the findings, notes on what wasn't planned, and the summary. `verbose` adds each workload's checks.

    The text has colour codes, which `click.unstyle` removes.
    """
    paragraphs = [_format_finding(finding, excerpts.line(finding.file, finding.line)) for finding in findings]
    coverage_lines: list[str] = []
    if verbose:
        coverage_lines.extend(_checks_by_workload(checks))
    coverage_lines.extend(_format_note(check) for check in checks if not check.workload)
    if coverage_lines:
        paragraphs.append("".join(coverage_lines) + "\n")
    return "".join(paragraphs) + summary(findings, checks, verbose)


def summary(findings: Sequence[Finding], checks: Sequence[CoverageCheck], verbose: bool = False) -> str:
    """Returns the report's last line, which counts the errors, the warnings and the checks."""
    outcome = "No findings"
    if findings:
        errors = sum(finding.severity == "error" for finding in findings)
        outcome = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
    not_checked = sum(1 for check in checks if check.reason)
    coverage = f"{counted(len(checks) - not_checked, 'thing')} checked, {not_checked} not checked"
    if not_checked and not verbose:
        coverage += " (-v lists them)"
    return f"{outcome}. {coverage}.\n"


def _format_finding(finding: Finding, excerpt: str) -> str:
    heading = _heading(finding.file, finding.line, finding.severity)
    lines = [f"{heading} [{finding.code}] {printable(finding.message)}"]
    if excerpt:
        margin = click.style(f"{finding.line} |", dim=True)
        lines.append(f"  {margin} {excerpt}")
    first_fix_line, *other_fix_lines = map(printable, finding.fix.rstrip("\n").split("\n"))
    lines.append(f"  {click.style('fix:', fg='green')} {first_fix_line}")
    lines.extend(f"       {line}" for line in other_fix_lines)
    return "\n".join(lines) + "\n\n"


def _format_note(check: CoverageCheck) -> str:
    return f"{_heading(check.file, check.line, 'note')} {printable(check.message)}\n"


def _heading(file: str, line: int, severity: str) -> str:
    place = click.style(printable(f"{file}:{line}:"), bold=True)
    return f"{place} {click.style(severity, fg=_COLOURS[severity], bold=True)}"


def _checks_by_workload(checks: Sequence[CoverageCheck]) -> Iterator[str]:
    """Yields, for each workload, a line that lists what was checked, and then a note for each thing that wasn't."""
    by_workload: dict[str, list[CoverageCheck]] = {}
    for check in checks:
        if check.workload:
            by_workload.setdefault(check.workload, []).append(check)
    for workload, workload_checks in by_workload.items():
        checked = ", ".join(dict.fromkeys(check.what for check in workload_checks if not check.reason))
        yield printable(f"{workload}: checked {checked or 'nothing'}") + "\n"
        for check in workload_checks:
            if check.reason:
                yield f"  {_format_note(check)}"
