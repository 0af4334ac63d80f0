"""Formats findings as GitHub Actions' workflow commands, which annotate a pull request's lines."""

import os
from collections.abc import Sequence

from lwsboot.core.base.wording import printable
from lwsboot.tools.lint.coverage import CoverageCheck
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.reporting import text


def report(findings: Sequence[Finding], checks: Sequence[CoverageCheck], verbose: bool) -> str:
    """Returns a command for each finding, a notice for what wasn't planned, and the summary.

    With `verbose`, each check that wasn't made of a planned workload gets a notice too.
    """
    commands = []
    for finding in findings:
        message_lines = [finding.message, *f"fix: {finding.fix}".split("\n")]
        commands.append(_command(finding.severity, finding.file, finding.line, finding.code, message_lines))
    for check in checks:
        if check.reason and (verbose or not check.workload):
            commands.append(_command("notice", check.file, check.line, "not checked", [check.message]))
    return "".join(commands) + text.summary(findings, checks, verbose)


def _command(level: str, file: str, line: int, title: str, message_lines: Sequence[str]) -> str:
    path = _escape(os.path.normpath(file)).replace(":", "%3A").replace(",", "%2C")
    message = "%0A".join(map(_escape, message_lines))
    return f"::{level} file={path},line={line},title=lwsboot {title}::{message}\n"


def _escape(line: str) -> str:
    return printable(line).replace("%", "%25")
