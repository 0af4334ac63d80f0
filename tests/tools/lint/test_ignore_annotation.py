"""Tests what `plan` does with an unknown code in the annotation `lint.lwsboot/ignore`."""

import json

import pytest

from tests.support import lwsboot
from tests.support.manifests import container, lws
from tests.tools.support import text_of

WARNING = "lwsboot: warning: lint.lwsboot/ignore names the unknown code "


@pytest.mark.parametrize(
    ("codes", "logged"),
    [
        ("runs-alone, shared-memroy", WARNING + "'shared-memroy' (did you mean shared-memory?)\n"),
        ("runs-alone,xyz", WARNING + "'xyz'\n"),
        ("runs-alone, shared-memory,", ""),
    ],
)
def test_an_unknown_code_is_logged_once_and_is_no_finding(codes, logged):
    workloads = [lws(name, 2, container("torchrun", "train.py")) for name in ("a", "b")]
    for workload in workloads:
        workload["metadata"]["annotations"] = {"lint.lwsboot/ignore": codes}
    done = lwsboot("plan", "-", "--strict", "-o", "json", stdin=text_of(*workloads))
    assert (done.returncode, done.stderr) == (0, logged)
    assert json.loads(done.stdout)["findings"] == []
