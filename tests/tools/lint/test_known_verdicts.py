"""Manifests with a known verdict, most of them after public reports. The verdicts are model-labelled."""

import json
import re

import pytest

from tests.support import REPOSITORY
from tests.tools.support import plan

FOLDER = REPOSITORY / "tests/data/lint"
CASES = json.loads((FOLDER / "cases.json").read_text())


def findings_of(name):
    return plan((FOLDER / name).read_text())[1]


def said(findings):
    return "\n".join(f"{each.message}\n{each.fix}" for each in findings)


def errors(findings):
    return [each for each in findings if each.severity == "error"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_verdict(case):
    findings = findings_of(case["file"])
    if case["expect"] == "silent":
        assert findings == []
    elif case["expect"] == "no-error":
        assert errors(findings) == []
    else:
        assert errors(findings) if case["expect"] == "error" else findings
    assert [each for each in case.get("mentions", ()) if not re.search(each, said(findings))] == []
    assert [each for each in case.get("never", ()) if re.search(each, said(findings))] == []


@pytest.mark.parametrize("case", [each for each in CASES if "mended" in each], ids=lambda case: case["mended"])
def test_the_mended_twin_has_no_finding(case):
    assert findings_of(case["mended"]) == []
