"""Whether a group is running, starting, stuck or failing, and when a wait for it ends."""

import re
from itertools import count
from types import SimpleNamespace

import pytest

from lwsboot.tools.status import watch
from tests.support import refused
from tests.support.manifests import container, job, lws, service
from tests.tools.status.cluster import ago, condition, ended, set_state, unschedule
from tests.tools.status.test_blame import delete
from tests.tools.status.test_verdicts import crash, gist

THREE_NODES = ["bash", "-c", "torchrun --nnodes 3 --node-rank ${HOSTNAME##*-} --master-addr t-0.t x"]


@pytest.mark.parametrize(
    ("probe", "state"),
    [
        (None, "stuck"),
        ({"exec": {"command": ["true"]}}, "stuck"),
        ({"tcpSocket": {"port": 29500}}, "stuck"),
        ({"httpGet": {"port": 8000}}, "running"),
    ],
)
def test_an_error_makes_a_group_stuck_unless_its_pods_show_that_it_works(cluster, probe, state):
    cluster.add("services", service("t"))
    cluster.group(2, command=THREE_NODES, **({"readinessProbe": probe} if probe else {}))
    verdict = cluster.verdict()
    assert [each["severity"] for each in cluster.report()["findings"]] == ["error"]
    assert (verdict["state"], cluster.status().returncode) == (state, int(state == "stuck"))
    assert state == "running" or (verdict["code"], "--nnodes" in verdict["message"]) == ("cant-work", True)


@pytest.mark.parametrize(("ending", "state"), [("", "running"), ("; sleep infinity", "stuck")])
def test_pods_that_have_outlasted_their_launchers_timeout(cluster, ending, state):
    cluster.add("services", service("t"))
    pods = cluster.group(2, age=20_000, command=[*THREE_NODES[:2], THREE_NODES[2] + ending])
    metadata = {"name": "t", "labels": {"service.kubernetes.io/headless": ""}}
    cluster.add("endpointslices", {"metadata": metadata, "endpoints": [{"targetRef": pods[0]["metadata"]}]})
    assert gist(cluster.verdict()) == (state, "cant-work" if ending else None, None)


def test_an_error_of_later_groups_leaves_the_first_alone(cluster):
    line = "torchrun --nnodes 2 --node-rank $LWS_WORKER_INDEX --master-addr t-0.t x"
    cluster.add("leaderworkersets", lws("t", 2, container("bash", "-c", line), replicas=2), age=5)
    assert [group["state"] for group in cluster.report("lws/t")["groups"]] == ["starting", "stuck"]


@pytest.mark.parametrize(
    ("restarts", "lasted", "running_for", "state"),
    [
        (1, 3000, 50, "failing"),
        (1, 3000, 70, "running"),
        (1, 3000, 540, "running"),
        (2, 100, 150, "failing"),
        (2, 100, 250, "running"),
        (9, 1200, 1100, "failing"),
        (2, 50_000, 70, "running"),
    ],
)
def test_a_group_that_runs_again(cluster, restarts, lasted, running_for, state):
    status = cluster.group(2, age=60_000)[1]["status"]["containerStatuses"][0]
    status |= {"state": {"running": {"startedAt": ago(running_for)}}, "restartCount": restarts}
    status["lastState"] = ended(1, running_for, lasted)
    cluster.logs["t-1", "previous"] = [(running_for, "OSError: disk full")]
    (group,) = cluster.report()["groups"]
    shown = group["verdict"] if state == "failing" else group["first_failure"]
    assert (group["state"], shown["pod"], shown["lines"]) == (state, "t-1", ["OSError: disk full"])
    assert cluster.picture().count("| OSError: disk full") == 1


def with_helper(cluster, finished, age, names=("main", "shipper")):
    pod = {"containers": [{"name": name, "image": "my-image:1"} for name in names]}
    for each in cluster.job(2, pod):
        main = each["status"]["containerStatuses"][0]
        each["status"]["containerStatuses"] = [
            {**main, "name": name, **({"ready": False, "state": ended(0, age)} if name == finished else {})}
            for name in names
        ]
        each["status"]["conditions"][2:] = [condition(kind, "False", age) for kind in ("ContainersReady", "Ready")]


@pytest.mark.parametrize(("age", "state"), [(10, "starting"), (120, "stuck")])
def test_a_helper_that_runs_on(cluster, age, state):
    with_helper(cluster, "main", age)
    verdict = cluster.verdict()
    assert gist(verdict) == (state, "helper-running", "t-0")
    assert "shipper keeps running" in verdict["message"] and "restartPolicy: Always" in verdict["fix"]


@pytest.mark.parametrize(
    ("names", "finished", "state"),
    [(("proxy", "trainer"), "trainer", "stuck"), (("fetch", "trainer"), "fetch", "running")],
)
def test_the_first_container_is_not_taken_for_the_main_one(cluster, names, finished, state):
    with_helper(cluster, finished, 120, names)
    assert gist(cluster.verdict()) == (state, "helper-running", "t-0")


def test_a_helper_that_has_finished(cluster):
    with_helper(cluster, "shipper", 120)
    assert gist(cluster.verdict()) == ("running", None, None)


@pytest.mark.parametrize(
    ("finalizers", "words"), [(["example.com/keep"], "finalizer example.com/keep"), ([], "node node-t-1")]
)
def test_a_crashed_pod_that_is_never_deleted(cluster, finalizers, words):
    pod = cluster.job(2, age=4000)[1]
    set_state(pod, ended(1, 3001))
    cluster.logs["t-1"] = [(3001, "OSError: disk full")]
    pod["status"]["phase"], pod["metadata"]["finalizers"] = "Failed", finalizers
    delete(pod, 3000, grace=0)
    (group,) = cluster.report()["groups"]
    assert gist(cluster.verdict()) == ("stuck", "terminating", "t-1")
    assert words in group["verdict"]["message"] + group["verdict"]["fix"]
    assert group["first_failure"]["lines"] == ["OSError: disk full"]


BUSY = "insufficient unused quota for {} in flavor {}, 4 more needed"
TOO_LARGE = (
    "insufficient quota for cpu in flavor {}, previously considered podsets requests (0) "
    "+ current podset request (9) > maximum capacity (8)"
)
OF = "couldn't assign flavors to pod set {}: "


@pytest.mark.parametrize(
    ("reason", "message", "state"),
    [
        ("Pending", OF.format("a") + BUSY.format("cpu", "spot"), "starting"),
        ("Pending", OF.format("a") + f"{TOO_LARGE.format('small')}, {BUSY.format('cpu', 'large')}", "starting"),
        ("Pending", OF.format("a") + f"{TOO_LARGE.format('small')}, {BUSY.format('memory', 'small')}", "stuck"),
        ("Pending", OF.format("a") + BUSY.format("cpu", "x") + "; " + OF.format("b") + TOO_LARGE.format("y"), "stuck"),
        (
            "Pending",
            OF.format("a") + "insufficient quota for cpu in flavor x, request > maximum capacity (9 > 8)",
            "stuck",
        ),
        ("Pending", OF.format("a") + "untolerated taint {spot true NoSchedule <nil>} in flavor x", "stuck"),
        (
            "Pending",
            OF.format("a") + f'{TOO_LARGE.format("x")}, topology "rack" allows to fit only 1 out of 2 pod(s)',
            "starting",
        ),
        ("Pending", OF.format("a") + "resource cpu unavailable in ClusterQueue", "stuck"),
        ("Misconfigured", "LocalQueue team doesn't exist", "stuck"),
        ("NoMatchingFlavor", "in other words", "stuck"),
        ("WaitingForQuota", TOO_LARGE.format("x"), "starting"),
    ],
)
def test_kueues_reasons(cluster, reason, message, state):
    made = cluster.add("jobs", job("t", 2, container("train"), suspend=True))
    made["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    reserved = condition("QuotaReserved", "False", 10, reason=reason, message=message)
    metadata = {"name": "job-t", "ownerReferences": [{"uid": made["metadata"]["uid"]}]}
    cluster.add("workloads", {"metadata": metadata, "spec": {}, "status": {"conditions": [reserved]}})
    assert gist(cluster.verdict()) == (state, "queued", None)


NOT_READY = "pod group is not ready, 2 Pending, 2 minAvailable; Pending: 2 Unschedulable"
NO_MATCH = "2 node(s) didn't match Pod's node affinity/selector"


@pytest.mark.parametrize(
    ("of_pod", "queue", "state"),
    [
        (NOT_READY, {}, "starting"),
        (NOT_READY, None, "starting"),  # The PodGroup is forbidden.
        (f"0/3 nodes are unavailable: 1 Insufficient cpu, {NO_MATCH}.", {}, "starting"),
        (f"0/2 nodes are unavailable: {NO_MATCH}.", {}, "stuck"),
        (NOT_READY, {"status": {"state": "Closed"}}, "stuck"),
        (NOT_READY, {"metadata": {"name": "other"}}, "stuck"),
        (NOT_READY, {"spec": {"capability": {"cpu": "7500m"}}}, "stuck"),
        (NOT_READY, {"spec": {"capability": {"cpu": 8}}}, "starting"),
    ],
)
def test_a_gang_that_volcano_has_not_admitted(cluster, of_pod, queue, state):
    for pod in cluster.group(2):
        unschedule(pod)
        pod["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "gang"}
        pod["status"]["conditions"][0] |= {"message": of_pod, "lastTransitionTime": ago(200)}
    refusal = condition("Unschedulable", "True", 10, reason="NotEnoughResources", message=f"2/2 tasks: {NOT_READY}")
    status = {"phase": "Pending", "conditions": [refusal]}
    cluster.add("podgroups", {"metadata": {"name": "gang"}, "spec": {"minResources": {"cpu": "8"}}, "status": status})
    cluster.add("queues", {"metadata": {"name": "default"}, **(queue or {})})
    cluster.forbidden = {"podgroups"} if queue is None else set()
    assert gist(cluster.verdict()) == (state, "gang", "t-0")


@pytest.mark.parametrize("plural", ["events", "networkpolicies", "services", "log", "pytorchjobs"])
def test_an_optional_read_that_fails(cluster, plural):
    cluster.add("services", service("t"))
    pods = cluster.group(2, command=["torchrun", "--nnodes=2", "--rdzv-backend=c10d", "--rdzv-endpoint=t-0.t", "x"])
    crash(cluster, pods[1], 20, "KeyError: 'label'")
    cluster.broken = {plural}
    report = cluster.report("t")
    assert (report["groups"][0]["verdict"]["pod"], report["findings"], cluster.status("t").returncode) == ("t-1", [], 1)
    assert all(re.search(f"{plural}.* can't be read: .*out of order", each) for each in report["not_checked"])
    assert report["not_checked"]


def test_a_vital_read_that_fails(cluster):
    cluster.group(2)
    cluster.broken = {"pods"}
    with refused("500"):
        cluster.look()


@pytest.fixture
def until_finished(monkeypatch):
    """Returns how many of the reports it takes, 100 s apart, and the last one's exit code."""
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=count(0, 100).__next__))

    def take(*reports):
        taken = [*watch.until_finished(iter(reports), 600)]
        return len(taken), taken[-1].exit_code

    return take


@pytest.mark.parametrize(("outcome", "code"), [("Complete", 0), ("Failed", 1)])
def test_until_finished_outlasts_running_and_a_retry(cluster, until_finished, outcome, code):
    pods = cluster.job(2)
    cluster.group(2, "server")
    running = cluster.look()
    set_state(pods[1], ended(1, 5))
    failing = cluster.look()
    cluster.items["jobs"][0]["status"] = {"conditions": [condition(outcome, "True", 1)]}
    assert (running.exit_code, failing.exit_code) == (0, 1)
    assert until_finished(running, running, failing, failing, running, cluster.look(), running) == (6, code)


def test_until_finished_ends_on_a_job_that_stays_stuck(cluster, until_finished):
    unschedule(cluster.job(2)[1])
    assert until_finished(*[cluster.look()] * 9) == (2, 1)


def test_until_finished_gives_a_helper_the_whole_patience(cluster, until_finished):
    with_helper(cluster, "main", 120)
    assert until_finished(*[cluster.look()] * 9) == (7, 1)


def test_until_finished_refuses_what_never_finishes(cluster):
    cluster.group(2)
    done = cluster.status("t", "--wait", "--until", "finished")
    assert (done.returncode, "StatefulSet t never finishes" in done.stderr) == (2, True)
