"""`status` shows the incidents that the monitor has kept."""

import copy
import json

import jsonschema
import pytest
import yaml

from lwsboot.tools.status import incidents
from tests.support import DATA, REPOSITORY

STORED = list(yaml.safe_load_all((DATA / "incidents-v1/incidents.yaml").read_text()))


def store(cluster, count=1, **changes):
    for number in range(count):
        item = copy.deepcopy(STORED[0])
        item["spec"] |= {"time": f"2026-12-30T07:{number:02}:00Z", **changes}
        cluster.items.setdefault("incidents", []).append(item)


@pytest.mark.parametrize("item", STORED)
def test_version_1_is_read_whole_and_fits_the_crd(item):
    assert incidents.as_object(incidents.from_object(item))["spec"] == item["spec"]
    crd = yaml.safe_load((REPOSITORY / "integrations/monitor/crds/incidents.yaml").read_text())
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    jsonschema.validate(item["spec"], {**schema, "additionalProperties": False})


def test_a_group_has_its_history_newest_first(cluster):
    cluster.group(2)
    cluster.items["incidents"] = [*STORED, {"metadata": {"name": "junk", "namespace": "team"}, "spec": {}}]
    (group,) = cluster.report()["groups"]
    stall, crash = group["history"]
    assert (group["state"], stall["code"], stall["pod"], stall["seconds_lost"]) == ("running", "stalled", None, None)
    assert crash == {
        "time": "2026-12-31T07:30:00Z",
        "code": "crash",
        "pod": "t-1",
        "node": "node-7",
        "message": STORED[0]["spec"]["message"],
        "lines": STORED[0]["spec"]["lines"],
        "seconds_lost": 75,
        "repeats": 2,
    }
    assert "2026-12-31T07:30:00Z [crash] t-1 on node-7, 1m15s lost; 2 more followed" in cluster.picture()


def test_only_the_latest_of_this_job_are_shown_without_history(cluster):
    cluster.group(2)
    store(cluster, 5)
    store(cluster, job={"kind": "StatefulSet", "name": "t", "uid": "an-earlier-one"})
    assert "5 incidents, the newest first; --history shows the other 2" in cluster.picture()
    everything = cluster.status("t", "--history").stdout
    assert everything.count("| KeyError: 'label'") == 6


def test_a_deleted_job_keeps_its_history(cluster):
    store(cluster)
    plain = cluster.status("t")
    assert plain.returncode == 2 and "Add --history" in plain.stderr
    done = cluster.status("sts/t", "--history", "-o", "json")
    (group,) = json.loads(done.stdout)["groups"]
    assert (done.returncode, group["state"], group["history"][0]["pod"]) == (0, "gone", "t-1")
    assert "StatefulSet t in team: gone" in cluster.status("--history").stdout
    assert "there is no workload 'u'" in cluster.status("u", "--history").stderr


@pytest.mark.parametrize(("on_same_node", "expected"), [(2, None), (3, "node-7")])
def test_a_node_that_keeps_coming_up_is_named(cluster, on_same_node, expected):
    cluster.group(2)
    store(cluster, on_same_node)
    store(cluster, node="node-8")
    store(cluster, 4, type="stuck-start", node="node-9")
    store(cluster, job={"kind": "Job", "name": "other", "uid": "x"})
    assert cluster.report()["groups"][0]["repeated_node"] == expected
    remark = "3 of the job's 4 failures and stalls began on the node node-7, and so did 1 of other jobs"
    assert (remark in cluster.picture()) == bool(expected)


@pytest.mark.parametrize(
    ("is_forbidden", "cause"), [(True, "reading incidents is forbidden"), (False, "keeps no incidents")]
)
def test_without_incidents_only_history_complains(cluster, is_forbidden, cause):
    cluster.group(2)
    if is_forbidden:
        cluster.forbidden.add("incidents")
    assert "incident" not in cluster.picture() and cluster.report()["groups"][0]["history"] == []
    done = cluster.status("--history")
    assert done.returncode == 2 and cause in done.stderr


def test_stored_text_stays_text(cluster):
    cluster.group(2)
    store(cluster, pod="a\x1b[2J", message="x\n\x1b[2J hf_abcdefghijklmnopqrstuvwx", lines=["\x1b]0;title\x07"])
    shown = cluster.status("--history").stdout
    assert "\x1b" not in shown and "hf_abc" not in shown
