"""For a terminal or a log."""

from collections.abc import Iterator, Sequence

import click

from lwsboot.core.base.wording import counted, printable
from lwsboot.tools.lint.coverage import CoverageCheck
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.reporting.excerpts import Excerpts

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def report(findings: Sequence[Finding], checks: Sequence[CoverageCheck], excerpts: Excerpts, verbose: bool) -> str:
    """With colour codes, which `click.unstyle` removes."""
    parts = [_finding(each, excerpts.line(each.file, each.line)) for each in findings]
    listed = [*(_listing(checks) if verbose else ()), *(_note(each) for each in checks if not each.workload)]
    return "".join([*parts, *listed, "\n" if listed else "", summary(findings, checks, verbose)])


def _head(file: str, line: int, severity: str) -> str:
    place = click.style(printable(f"{file}:{line}:"), bold=True)
    return f"{place} {click.style(severity, fg=_COLOURS[severity], bold=True)}"


def _finding(finding: Finding, excerpt: str) -> str:
    first, *rest = map(printable, finding.fix.rstrip("\n").split("\n"))
    lines = [
        f"{_head(finding.file, finding.line, finding.severity)} [{finding.code}] {printable(finding.message)}",
        *([f"  {click.style(f'{finding.line} |', dim=True)} {excerpt}"] if excerpt else []),
        f"  {click.style('fix:', fg='green')} {first}",
        *(f"       {line}" for line in rest),
    ]
    return "\n".join(lines) + "\n\n"


def _note(check: CoverageCheck) -> str:
    return f"{_head(check.file, check.line, 'note')} {printable(check.message)}\n"


def _listing(checks: Sequence[CoverageCheck]) -> Iterator[str]:
    by_workload: dict[str, list[CoverageCheck]] = {}
    for check in (each for each in checks if each.workload):
        by_workload.setdefault(check.workload, []).append(check)
    for title, own in by_workload.items():
        made = ", ".join(dict.fromkeys(each.what for each in own if not each.reason))
        yield printable(f"{title}: checked {made or 'nothing'}") + "\n"
        yield from (f"  {_note(each)}" for each in own if each.reason)


def summary(findings: Sequence[Finding], checks: Sequence[CoverageCheck], verbose: bool = False) -> str:
    errors, missed = sum(each.severity == "error" for each in findings), sum(bool(each.reason) for each in checks)
    found = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}" if findings else "No findings"
    hint = " (-v lists them)" if missed and not verbose else ""
    return f"{found}. {counted(len(checks) - missed, 'thing')} checked, {missed} not checked{hint}.\n"
