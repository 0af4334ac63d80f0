"""`status` shows the watchdog's verdict."""

import json

import pytest

from tests.tools.status.cluster import condition

VERDICT = "no progress for 5m: rank 17 (t-2) is in load_batch (data.py:41); the other 31 wait in backward (train.py:88)"
AS_JSON = json.dumps({"time": "", "level": "warning", "event": "stall", "message": VERDICT})


@pytest.mark.parametrize(
    "line",
    [
        f"lwsboot: warning: {VERDICT}",
        f"lwsboot: still {VERDICT}",
        f"\r 10%|#   |\r 20%|##  |lwsboot: warning: {VERDICT}",
        AS_JSON,
        f" 20%|##  |{AS_JSON}",
    ],
)
def test_a_stalled_group_is_stuck(cluster, line):
    cluster.group(3)
    cluster.logs["t-0"] = [(200, "lwsboot: running torchrun"), (30, line), (20, "a line of the workload")]
    verdict = cluster.verdict()
    assert [verdict[key] for key in ("state", "code", "pod", "message")] == ["stuck", "stalled", "t-2", VERDICT]
    assert verdict["fix"].endswith("lwsboot stacks statefulset/t -n team")
    assert cluster.status().returncode == 1


def test_it_is_read_in_pods_that_pass_their_probes(cluster):
    cluster.group(2, readinessProbe={"tcpSocket": {"port": 80}}, env=[{"name": "LWSBOOT_WATCHDOG", "value": "on"}])
    cluster.logs["t-1"] = [(30, "lwsboot: warning: no progress for 5m: no pod stands out; 3 requests pending")]
    assert (cluster.verdict()["code"], cluster.verdict()["pod"]) == ("stalled", None)


@pytest.mark.parametrize(
    "lines",
    [
        [(30, f"lwsboot: warning: {VERDICT}"), (20, "lwsboot: the job moves again, after 6m")],
        [(200, f"lwsboot: warning: {VERDICT}")],  # It hasn't been repeated.
        [(30, VERDICT)],
    ],
)
def test_a_verdict_that_no_longer_holds_is_not_shown(cluster, lines):
    cluster.group(3)
    cluster.logs["t-0"] = lines
    assert cluster.verdict() == {"state": "running"}


@pytest.mark.parametrize(("age", "code", "pod"), [(30, "stalled", "t-2"), (900, "failed", None)])
def test_a_job_that_the_probe_has_ended_keeps_its_verdict(cluster, age, code, pod):
    pods = cluster.job(3, age=3600)
    cluster.event(pods[0], "Unhealthy", f"Liveness probe failed: lwsboot: not live: {VERDICT}\n", age)
    cluster.items["pods"] = []
    cluster.items["jobs"][0]["status"] = {"conditions": [condition("Failed", "True", 10)]}
    verdict = cluster.verdict()
    assert (verdict["state"], verdict["code"], verdict["pod"]) == ("failing", code, pod)
    assert (VERDICT in verdict["message"]) == (code == "stalled")
