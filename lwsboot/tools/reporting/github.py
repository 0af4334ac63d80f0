"""GitHub Actions' workflow commands, which annotate a pull request's lines."""

import os
from collections.abc import Sequence

from lwsboot.core.base.wording import printable
from lwsboot.tools.lint.coverage import CoverageCheck
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.reporting import text


def report(findings: Sequence[Finding], checks: Sequence[CoverageCheck], verbose: bool) -> str:
    lines = [
        _command(each.severity, each.file, each.line, each.code, [each.message, *f"fix: {each.fix}".split("\n")])
        for each in findings
    ]
    missed = (each for each in checks if each.reason and (verbose or not each.workload))
    lines += [_command("notice", each.file, each.line, "not checked", [each.message]) for each in missed]
    return "".join(lines) + text.summary(findings, checks, verbose)


def _command(level: str, file: str, line: int, title: str, message: Sequence[str]) -> str:
    path = _escaped(os.path.normpath(file)).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} file={path},line={line},title=lwsboot {title}::{'%0A'.join(map(_escaped, message))}\n"


def _escaped(line: str) -> str:
    return printable(line).replace("%", "%25")
