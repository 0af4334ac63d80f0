"""Formats findings as SARIF 2.1.0, for code scanning."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import lwsboot
from lwsboot.tools import lint
from lwsboot.tools.lint.contract import Rule
from lwsboot.tools.lint.coverage import CoverageCheck
from lwsboot.tools.manifest.findings import Finding


def report(findings: Sequence[Finding], checks: Sequence[CoverageCheck]) -> str:
    """Returns a SARIF log of one run. It has every rule, and a notification for each check that wasn't made."""
    rules = [_rule_descriptor(rule) for rule in lint.RULES.values()]
    codes = list(lint.RULES)
    results = [_result(finding, rule_index=codes.index(finding.code)) for finding in findings]
    notifications = [_notification(check) for check in checks if check.reason]
    run = {
        "tool": {"driver": {"name": "lwsboot", "version": lwsboot.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": results,
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule_descriptor(rule: Rule[Any]) -> dict[str, object]:
    return {
        "id": rule.code,
        "shortDescription": {"text": rule.explanation},
        "help": {"text": f"{rule.remedy}. `lwsboot plan --explain {rule.code}` has an example."},
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(finding: Finding, rule_index: int) -> dict[str, object]:
    return {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(f"{finding.message}\nfix: {finding.fix}"),
        "locations": [_location(finding.file, finding.line)],
    }


def _notification(check: CoverageCheck) -> dict[str, object]:
    return {"level": "note", "message": _message(check.message), "locations": [_location(check.file, check.line)]}


def _message(text: str) -> dict[str, str]:
    return {"text": text.replace("[", r"\[").replace("]", r"\]")}  # Brackets would make a link.


def _location(file: str, line: int) -> dict[str, object]:
    return {"physicalLocation": {"artifactLocation": {"uri": _uri(file)}, "region": {"startLine": line}}}


def _uri(file: str) -> str:
    if os.path.isabs(file):
        return Path(file).as_uri()
    return quote(os.fsencode(os.path.normpath(file)))
