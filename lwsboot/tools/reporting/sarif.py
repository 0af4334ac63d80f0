"""SARIF 2.1.0, for code scanning."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import lwsboot
from lwsboot.tools import lint
from lwsboot.tools.lint.coverage import CoverageCheck
from lwsboot.tools.manifest.findings import Finding


def report(findings: Sequence[Finding], checks: Sequence[CoverageCheck]) -> str:
    codes = list(lint.RULES)
    rules = [
        {
            "id": rule.code,
            "shortDescription": {"text": rule.explanation},
            "help": {"text": f"{rule.remedy}. `lwsboot plan --explain {rule.code}` has an example."},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in lint.RULES.values()
    ]
    results = [
        {
            "ruleId": each.code,
            "ruleIndex": codes.index(each.code),
            "level": each.severity,
            **_said_at(f"{each.message}\nfix: {each.fix}", each.file, each.line),
        }
        for each in findings
    ]
    notes = [{"level": "note", **_said_at(each.message, each.file, each.line)} for each in checks if each.reason]
    run = {
        "tool": {"driver": {"name": "lwsboot", "version": lwsboot.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "results": results,
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _said_at(message: str, file: str, line: int) -> dict[str, object]:
    uri = Path(file).as_uri() if os.path.isabs(file) else quote(os.fsencode(os.path.normpath(file)))
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}
    plain = message.replace("[", r"\[").replace("]", r"\]")  # Brackets would make a link.
    return {"message": {"text": plain}, "locations": [{"physicalLocation": location}]}
