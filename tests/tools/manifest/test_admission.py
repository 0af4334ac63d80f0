import json
import re

import pytest

from lwsboot.tools.lint.admission import REFUSALS
from lwsboot.tools.manifest.admission import field_types
from lwsboot.tools.manifest.kinds import KINDS
from tests.support import DATA
from tests.support.manifests import job, lws
from tests.tools.manifest.refused_manifests import CASES, POD, changed
from tests.tools.support import plan, text_of

VERDICTS = {case["file"].removesuffix(".yaml"): case for case in json.loads((DATA / "lint/cases.json").read_text())}


def refusals(text):
    return [each for each in plan(text)[1] if each.code in REFUSALS]


@pytest.mark.parametrize(("code", "base", "broken", "twin"), CASES, ids=[f"{case[1]} {case[2][:60]}" for case in CASES])
def test_rule(code, base, broken, twin):
    found = refusals(changed(base, broken))
    assert {(each.code, each.severity) for each in found} == {(code, "error")}
    assert all(each.message and each.fix for each in found)
    assert refusals(changed(base, twin)) == []


@pytest.mark.parametrize(
    "name",
    [
        *("duplicate-env", "variable-named-n", "jobset-digit-name", "in-place-backoff-0", "disaggregated-one-role"),
        *("pod-failure-policy", "in-place-valid", "long-name-no-completions", "jobset-group-labels", "kustomize-patch"),
    ],
)
def test_known_verdict(name):
    verdict, findings = VERDICTS[name], plan((DATA / f"lint/{name}.yaml").read_text())[1]
    errors = " ".join(each.as_text() for each in findings if each.severity == "error")
    assert bool(errors) == (verdict["expect"] == "error")
    assert all(re.search(pattern, errors) for pattern in verdict.get("mentions", []))
    assert not any(re.search(pattern, each.as_text()) for pattern in verdict.get("never", []) for each in findings)


@pytest.mark.parametrize(
    ("change", "hint"),
    [("spec.size: 2", "it belongs under leaderWorkerTemplate"), ("main.arg: [x]", "did you mean args?")],
)
def test_an_unknown_field_gets_a_hint_and_its_own_line(change, hint):
    text = changed("lws", change)
    (finding,) = refusals(text)
    assert hint in finding.message
    assert text.splitlines()[finding.line - 1].strip() == change.partition(".")[2]


@pytest.mark.parametrize(
    ("change", "ending"),
    [
        ("main.readinessProbe: {tcpSocket: {port: 1}, port: 1}", "(it belongs under httpGet)"),
        ("pod.volumes: [{name: v, path: /a}]", "(it belongs under hostPath)"),
        ("pod.volumes: [{name: v, readOnly: true}]", "(it belongs under persistentVolumeClaim)"),
    ],
)
def test_a_hint_names_the_likeliest_of_several_places(change, ending):
    (finding,) = refusals(changed("lws", change))
    assert finding.message.endswith(ending)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.label)
def test_every_kind_has_its_fields(kind):
    assert field_types.of_spec(kind.label) or kind.spec_fields


def test_every_type_in_the_data_is_defined():
    """A misspelt name in an amendment would otherwise be checked as text."""
    types = json.loads(field_types.DATA_FILE.read_text())
    used = set(re.findall(r'"type": "([^"]+)"', field_types.DATA_FILE.read_text()))
    assert used - types.keys() == {"any", "boolean", "list", "map", "number", "number or text", "quantity", "text"}


def test_a_fault_is_reported_once_and_hides_no_other():
    found = refusals(changed("lws", "shape.size: two; main.arg: [x]"))
    assert sorted(each.code for each in found) == ["invalid-field", "unknown-field"]


def test_a_quoted_number_is_still_planned():
    pods, findings = plan(changed("lws", "shape.size: '3'"))
    assert (len(pods), [each.message for each in findings]) == (3, ["size is in quotes, which make it text"])


def test_the_longest_name_leaves_room_for_the_longest_hash():
    """One more character may or may not work on a cluster, since a hash can be shorter than ten."""
    assert [len(plan(lws("a" * length, 2, POD))[1]) for length in (50, 51)] == [0, 1]


@pytest.mark.parametrize(("subdomain", "codes"), [("s", ["name-too-long"]), (None, [])])
def test_a_full_hostname_is_limited_only_if_the_pod_has_one(subdomain, codes):
    pod = {**POD, "setHostnameAsFQDN": True, "subdomain": subdomain}
    assert [each.code for each in refusals(job("a" * 50, 2, pod))] == codes


@pytest.mark.parametrize("size", ["2.0", "2.00", "2e0", "0x2", "+2"])
def test_each_spelling_of_a_whole_number(size):
    pods, findings = plan(text_of(lws("a", 7, POD)).replace("size: 7", f"size: {size}"))
    assert (len(pods), findings) == (2, [])
