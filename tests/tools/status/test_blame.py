"""Which pod is named, where the API or mpirun knows better than the wording of an error."""

import copy
from itertools import count
from types import SimpleNamespace

import pytest

from lwsboot.tools.status import watch
from lwsboot.tools.status.watch_history import WatchHistory
from tests.tools.status.cluster import ago, condition, ended, set_state
from tests.tools.status.test_verdicts import RESET, crash, gist

TIMED_OUT = "TimeoutError: RPC call to execute_model timed out."


def delete(pod, age, grace=30):
    pod["metadata"] |= {"deletionTimestamp": ago(age - grace), "deletionGracePeriodSeconds": grace}


@pytest.mark.parametrize("line", [TIMED_OUT, RESET])
@pytest.mark.parametrize("has_ended", [True, False])
def test_a_deletion_that_came_first(cluster, line, has_ended):
    leader, worker = cluster.group(2)
    delete(worker, 17)
    if has_ended:
        set_state(worker, ended(143, 16))
    crash(cluster, leader, 10, line)
    verdict = cluster.verdict()
    assert (gist(verdict), verdict["lines"]) == (("failing", "deleted", "t-1"), [line])
    assert verdict["message"] == "t-1 was deleted, and 7s later t-0 failed"


def test_a_deleted_pod_that_is_replaced_already(cluster):
    leader, worker = cluster.group(2)
    cluster.event(worker, "Killing", "Stopping container main", age=17)
    worker["metadata"]["uid"] += "-again"
    crash(cluster, leader, 10, TIMED_OUT)
    assert gist(cluster.verdict()) == ("failing", "deleted", "t-1")


def test_a_watch_remembers_the_deleted_pod(cluster):
    history = WatchHistory()
    leader, worker = cluster.group(2)
    well = copy.deepcopy(worker)
    delete(worker, 17)
    set_state(worker, ended(143, 16))
    cluster.report(history=history)
    well["metadata"]["uid"] += "-again"
    cluster.items["pods"][1] = well
    crash(cluster, leader, 10, TIMED_OUT)
    assert gist(cluster.verdict(history=history)) == ("failing", "deleted", "t-1")


@pytest.mark.parametrize(
    ("deleted_at", "error_at", "more"),
    [(5, 10, {}), (10, 10, {}), (15, 20, {}), (200, 10, {}), (17, 10, {"code": 137, "reason": "OOMKilled"})],
    ids=["afterwards", "same second", "after the error", "before the run", "out of memory"],
)
def test_a_deletion_that_is_not_the_cause(cluster, deleted_at, error_at, more):
    leader, worker = cluster.group(2)
    cluster.event(worker, "Killing", "Stopping container main", age=deleted_at)
    worker["metadata"]["uid"] += "-again"
    crash(cluster, leader, 10, **more)
    cluster.logs["t-0", "previous"] = [(error_at, "KeyError: 'label'")]
    assert cluster.verdict()["pod"] == "t-0"


@pytest.mark.parametrize(
    ("error_at", "expected"), [(21, ("failing", "crash", "t-0")), (15, ("starting", "terminating", "t-0"))]
)
def test_an_error_in_a_pod_that_is_being_deleted(cluster, error_at, expected):
    pod = cluster.group(2)[0]
    delete(pod, 20)
    set_state(pod, ended(1, 10))
    cluster.logs["t-0"] = [(error_at, "KeyError: 'label'")]
    assert gist(cluster.verdict()) == expected


@pytest.mark.parametrize("has_victim", [True, False])
def test_an_evicted_pod_that_a_job_has_replaced(cluster, has_victim):
    leader, evicted = cluster.job(2)
    replacement = cluster.add(
        "pods", {**copy.deepcopy(evicted), "metadata": {**evicted["metadata"], "name": "t-1-again"}}, 12
    )
    replacement["status"]["containerStatuses"][0]["state"] = {"running": {"startedAt": ago(11)}}
    set_state(evicted, ended(137, 17))
    evicted["status"] |= {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory"}
    if has_victim:
        set_state(leader, ended(1, 10))
        cluster.logs["t-0"] = [(10, TIMED_OUT)]
    verdict = cluster.verdict()
    assert gist(verdict) == ("failing", "evicted", "t-1") and "low on memory" in verdict["message"]


@pytest.mark.parametrize("width", [16_000, 100_000])
def test_the_error_after_long_progress_bars(cluster, width):
    pods = cluster.group(2)
    bars = ["\r 50%|####|" * (width // 11)] * 199
    crash(cluster, pods[0], 30, *bars, RESET)
    crash(cluster, pods[1], 20, *bars, "KeyError: 'label'")
    assert cluster.verdict()["message"].endswith("KeyError: 'label'; t-0 only followed")


OPEN_MPI = "mpirun noticed that process rank 3 with PID 41 on node t-2 exited on signal 9 (Killed)."
HYDRA = "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   {}PID 41 RUNNING AT {}\n=   {}\n=====\n"


@pytest.mark.parametrize(
    ("text", "pod"),
    [
        (OPEN_MPI, "t-2"),
        (f"RuntimeError: Connection reset by peer\n{OPEN_MPI}", "t-2"),
        ("prterun noticed that process rank 3 with PID 41 on node t-2.t.team.svc exited on\nsignal 11.", "t-2"),
        (
            "  HNP daemon   : [[1,0],0] on node t-0\n  Remote daemon: [[1,0],1] on node t-1",
            "t-1",
        ),
        (HYDRA.format("", "t-2.t", "EXIT CODE: 9") + HYDRA.format("", "t-1.t", "EXIT CODE: 9"), "t-2"),
        (
            HYDRA.format("RANK 1 ", "t-1", "KILLED BY SIGNAL: 9")
            + HYDRA.format("RANK 2 ", "t-2", "KILLED BY SIGNAL: 11"),
            "t-2",
        ),
        (OPEN_MPI.replace("t-2", "t-0"), "t-0"),
        (OPEN_MPI.replace("t-2", "elsewhere"), "t-0"),
    ],
)
def test_the_worker_that_mpirun_names(cluster, text, pod):
    crash(cluster, cluster.group(3)[0], 20, *text.splitlines(), code=137)
    assert gist(cluster.verdict()) == ("failing", "crash", pod)


RESTARTED = {
    "terminated": {"reason": "RestartingAllContainers", "exitCode": 137, "startedAt": None, "finishedAt": None}
}
RESTARTING = {"waiting": {"reason": "RestartingAllContainers"}}


@pytest.mark.parametrize(
    ("state", "last"), [(RESTARTING, RESTARTED), (RESTARTED, None), ({"running": {"startedAt": ago(5)}}, RESTARTED)]
)
def test_a_restart_of_all_containers_is_no_kill(cluster, state, last):
    pods = cluster.group(2)
    set_state(pods[0], state, last, restartCount=1)
    crash(cluster, pods[1], 20, "KeyError: 'label'")
    assert cluster.verdict()["message"] == "t-1 failed with exit code 1 in its container main: KeyError: 'label'"


@pytest.mark.parametrize(
    ("age", "restarts", "expected"),
    [
        (5, 1, ("failing", "restart-loop", None)),
        (90, 1, ("running", None, None)),
        (90, 3, ("failing", "restart-loop", None)),
    ],
)
def test_a_restart_of_all_containers_by_itself(cluster, age, restarts, expected):
    for pod in cluster.group(2):
        state = {"running": {"startedAt": ago(age)}}
        pod["status"]["containerStatuses"][0] |= {"state": state, "lastState": RESTARTED, "restartCount": restarts}
        pod["status"]["conditions"].append(condition("AllContainersRestarting", "False", age))
    assert gist(cluster.verdict()) == expected


@pytest.mark.parametrize(("line", "pod"), [(TIMED_OUT, "t-1"), (RESET, "t-1"), ("KeyError: 'label'", "t-0")])
def test_a_deletion_long_before(cluster, line, pod):
    leader, worker = cluster.group(2, age=4000)
    cluster.event(worker, "Killing", "Stopping container main", age=1500)
    worker["metadata"]["uid"] += "-again"
    crash(cluster, leader, 10, line, lasted=3000)
    assert cluster.verdict()["pod"] == pod


def test_a_deletion_by_a_rollout_is_nobodys_fault(cluster):
    leader, worker = cluster.group(2)
    cluster.items["statefulsets"][0]["status"] = {"updateRevision": "t-new"}
    for pod, revision in ((leader, "t-old"), (worker, "t-new")):
        pod["metadata"]["labels"]["controller-revision-hash"] = revision
    cluster.event(worker, "Killing", "Stopping container main", age=17)
    worker["metadata"]["uid"] += "-again"
    crash(cluster, leader, 10, TIMED_OUT)
    assert gist(cluster.verdict())[:2] == ("starting", "mixed-revisions")


def test_a_job_that_is_past_its_deadline(cluster):
    leader, worker = cluster.job(2)
    cluster.items["jobs"][0]["status"] = {
        "conditions": [condition("FailureTarget", "True", 15, reason="DeadlineExceeded")]
    }
    cluster.event(worker, "Killing", "Stopping container main", age=15)
    cluster.items["pods"].remove(worker)
    delete(leader, 9, grace=0)
    set_state(leader, ended(1, 10))
    assert "DeadlineExceeded" in cluster.verdict()["message"]


def test_the_error_of_the_script_counts_and_not_that_of_accelerate(cluster):
    launcher = ["Traceback (most recent call last):", *['  File "launch.py", line 1, in main'] * 12]
    launcher.append("subprocess.CalledProcessError: Command '['/bin/python', 'x.py']' returned non-zero exit status 1.")
    crash(cluster, cluster.group(2)[1], 20, "Traceback:", "OSError: bad shard", *launcher)
    verdict = cluster.verdict()
    assert verdict["message"].endswith("OSError: bad shard") and verdict["lines"][-1] == "OSError: bad shard"


@pytest.mark.parametrize(
    ("why", "fix"),
    [
        ("1 node(s) didn't match Pod's node affinity/selector", "pool=l4"),
        ("1 node(s) had untolerated taint {a: b}", "toleration"),
        ("1 Insufficient cpu, 1 node(s) didn't match Pod's node affinity/selector", "resource requests"),
    ],
)
def test_the_fix_for_an_unschedulable_pod_fits_the_reason(cluster, why, fix):
    pod = cluster.group(2)[1]
    pod["spec"] |= {"nodeName": "", "nodeSelector": {"pool": "l4"}}
    refusal = condition("PodScheduled", "False", 60, reason="Unschedulable", message=f"0/1 nodes are available: {why}.")
    pod["status"] = {"phase": "Pending", "conditions": [refusal]}
    assert fix in cluster.verdict()["fix"]


def test_a_missing_service_account_is_to_be_created(cluster):
    cluster.group(2)
    cluster.items["pods"].pop()
    cluster.event(cluster.items["statefulsets"][0], "FailedCreate", 'is forbidden: serviceaccount "s" not found')
    assert "ServiceAccount" in cluster.verdict()["fix"]


def test_a_wait_logs_a_lasting_cause_once(cluster, monkeypatch, capfd):
    set_state(cluster.group(2)[1], {"waiting": {"reason": "ImagePullBackOff"}})
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=count(step=6).__next__))
    assert len(list(watch.logging_causes(iter([cluster.look()] * 6)))) == 6
    assert capfd.readouterr().err.count("still waiting for StatefulSet t: t-1") == 1
