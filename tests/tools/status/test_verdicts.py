"""States that need several nodes, an autoscaler or a long time. tests/e2e/test_status.py has the rest."""

import re
from itertools import count
from types import SimpleNamespace

import pytest

from lwsboot.tools.status import watch
from lwsboot.tools.status.watch_history import WatchHistory
from tests.support import REPOSITORY
from tests.support.manifests import service
from tests.tools.status.cluster import ago, condition, ended, set_state, unschedule

BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}
RESET = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection reset by peer"


def gist(verdict):
    return verdict["state"], verdict.get("code"), verdict.get("pod")


def crash(cluster, pod, age, *lines, code=1, **more):
    set_state(pod, BACKING_OFF, ended(code, age, **more), restartCount=1)
    cluster.logs[pod["metadata"]["name"], "previous"] = [(age, line) for line in lines]


def test_the_culprit_may_exit_after_its_victims(cluster):
    pods = cluster.group(3)
    crash(cluster, pods[0], 30, RESET)
    crash(cluster, pods[1], 29, "torch.distributed.DistBackendError: NCCL error: remote process exited")
    crash(cluster, pods[2], 20, "step 7", "KeyError: 'label'")
    verdict = cluster.verdict()
    assert verdict["message"] == (
        "t-2 failed with exit code 1 in its container main: KeyError: 'label'; t-0, t-1 only followed"
    )
    assert (gist(verdict), verdict["lines"]) == (("failing", "crash", "t-2"), ["step 7", "KeyError: 'label'"])


@pytest.mark.parametrize(
    ("lines", "more", "code"),
    [
        (["step 7"], {"code": 139}, "crash"),
        (["[W1227 10:00:00] the client socket: Connection refused", "AssertionError"], {}, "crash"),
        (["ValueError: bad", RESET], {}, "crash"),
        (["torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"], {}, "out-of-memory"),
        ([RESET], {"code": 137, "reason": "OOMKilled"}, "out-of-memory"),
        (["done"], {"code": 0}, "crash"),
    ],
)
def test_what_is_a_cause(cluster, lines, more, code):
    pods = cluster.group(2)
    crash(cluster, pods[0], 30, RESET)
    crash(cluster, pods[1], 20, *lines, **more)
    assert gist(cluster.verdict()) == ("failing", code, "t-1")


@pytest.mark.parametrize("lines", [[], ["step 7"]])
def test_a_silent_crash_comes_before_a_later_error_of_unknown_wording(cluster, lines):
    pods = cluster.group(2)
    crash(cluster, pods[0], 20, "EOFError: the other end is gone")
    crash(cluster, pods[1], 27, *lines, code=139)
    assert gist(cluster.verdict()) == ("failing", "crash", "t-1")


def test_a_lost_database_is_no_lost_peer(cluster):
    crash(cluster, cluster.group(2)[1], 20, "OperationalError: db.example: Connection refused")
    assert gist(verdict := cluster.verdict()) == ("failing", "crash", "t-1")
    assert verdict["message"].endswith("OperationalError: db.example: Connection refused")
    cluster.logs["t-1", "previous"] = [(20, RESET)]
    assert gist(cluster.verdict()) == ("failing", "lost-peer", None)


def test_the_error_that_ended_it_is_quoted(cluster):
    lines = "ImportError: optional", "FileNotFoundError: config.json", "RuntimeError: failed. See root cause above."
    crash(cluster, cluster.group(2)[1], 20, *lines)
    assert cluster.verdict()["message"].endswith("main: FileNotFoundError: config.json")


def test_a_sidecar_is_not_blamed_for_being_stopped(cluster):
    pod = cluster.group(2)[1]
    pod["spec"] |= {"restartPolicy": "Never", "initContainers": [{"name": "side", "restartPolicy": "Always"}]}
    pod["status"]["initContainerStatuses"] = [{"name": "side", "state": ended(137, 20, message="error: not yet")}]
    assert cluster.verdict()["message"].startswith("t-1 failed with exit code 137 in its sidecar side")
    set_state(pod, ended(4, 20))
    assert cluster.verdict()["message"] == "t-1 failed with exit code 4 in its container main"


def test_a_pod_that_was_ready_gets_its_patience_anew(cluster):
    set_state(cluster.group(2)[1], {"running": {"startedAt": ago(300)}}, unready_for=2)
    assert gist(cluster.verdict(patience=60)) == ("starting", "unready", "t-1")


def test_a_wait_for_a_pod_that_has_finished(cluster):
    cluster.group(2)[1]["status"]["phase"] = "Succeeded"
    cluster.logs["t-0"] = [(1, "lwsboot: roll call: 1 of 2 is here; missing: t-1; 0s so far")]
    assert gist(cluster.verdict()) == ("stuck", "waiting", "t-1")


def test_all_that_are_here_are_shown_in_the_roll_call(cluster):
    cluster.group(6)
    cluster.logs["t-0"] = [(1, "lwsboot: roll call: 5 of 6 are here; missing: t-3; 0s so far")]
    stages = [pod["stage"] for pod in cluster.report()["groups"][0]["pods"]]
    assert stages == [*["roll-call"] * 3, "running", *["roll-call"] * 2]


def test_a_watch_remembers_an_eviction(cluster):
    history = WatchHistory()
    pod = cluster.group(2)[1]
    well, pod["status"] = pod["status"], {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}
    cluster.report(history=history)
    pod["status"] = well
    (group,) = cluster.report(history=history)["groups"]
    assert (group["state"], group["first_failure"]["code"]) == ("running", "evicted")


def test_wait_does_not_end_on_a_group_that_runs_again(cluster, monkeypatch):
    pod = cluster.group(2)[1]
    pod["status"]["containerStatuses"][0] |= {"state": {"running": {"startedAt": ago(5)}}, "lastState": ended(1, 5)}
    again = cluster.look()
    crash(cluster, pod, 1)
    reports = [*[again] * 5, cluster.look(), again]
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=count(0, 100).__next__))
    assert {report.exit_code for report in reports} == {1}
    assert len([*watch.until_settled(iter(reports))]) == 6


def test_among_many_victims_the_odd_exit_code_is_read(cluster):
    pods = cluster.group(64)
    for pod in pods:
        crash(cluster, pod, 30, RESET)
    crash(cluster, pods[50], 20, "Segmentation fault", code=139)
    assert gist(cluster.verdict()) == ("failing", "crash", "t-50")


def test_no_victim_is_blamed_for_want_of_a_culprit(cluster):
    pods = cluster.group(64)
    for pod in pods[1:]:
        crash(cluster, pod, 30, RESET)
    verdict = cluster.verdict()
    assert gist(verdict) == ("failing", "lost-peer", None)
    assert verdict["fix"].startswith("See whether t-0 hung")


def test_a_pod_that_times_out_is_the_victim_of_a_late_one(cluster):
    pods = cluster.group(2)
    crash(cluster, pods[0], 30, "lwsboot: error: timed out after 60s waiting for t-1", code=124)
    set_state(pods[1], {"waiting": {"reason": "ContainerCreating"}})
    assert gist(cluster.verdict()) == ("starting", "pulling", "t-1")


def test_without_logs_it_says_that_only_the_clock_decides(cluster):
    pods, cluster.forbidden = cluster.group(2), {"log"}
    crash(cluster, pods[0], 20)
    crash(cluster, pods[1], 30)
    assert cluster.verdict()["message"].endswith("t-0 failed too, and only their timestamps show which failed first")
    crash(cluster, pods[1], 30, message=RESET)
    assert cluster.verdict()["pod"] == "t-0"


def test_the_fix_for_a_crash_holds_when_no_log_is_shown(cluster):
    pods = cluster.group(2)
    crash(cluster, pods[1], 20)
    verdict = cluster.verdict()
    assert verdict["lines"] == []
    assert verdict["fix"].startswith("Fix the error in its log; `kubectl logs --previous t-1 -c main")


def test_the_log_of_another_run_is_not_shown(cluster):
    pods = cluster.group(2)
    set_state(pods[1], ended(1, 20, lasted=5), restartCount=3)
    cluster.logs = {("t-1", "previous"): [(90, "OSError: earlier")], "t-1": [(20, "OSError: this one")]}
    assert cluster.verdict()["lines"] == ["OSError: this one"]


@pytest.mark.parametrize("is_in_back_off", [False, True])
def test_a_log_that_is_stamped_just_before_the_start_of_its_run_is_shown(cluster, is_in_back_off):
    pods = cluster.group(2)
    if is_in_back_off:
        set_state(pods[1], {"waiting": {"reason": "CrashLoopBackOff"}}, ended(1, 20, lasted=0), restartCount=3)
        cluster.logs["t-1", "previous"] = [(21, "OSError: this one")]
    else:
        set_state(pods[1], ended(1, 20, lasted=0), restartCount=3)
        cluster.logs = {("t-1", "previous"): [(21, "OSError: earlier")], "t-1": [(21, "OSError: this one")]}
    assert cluster.verdict()["lines"] == ["OSError: this one"]


def test_a_kill_by_a_probe(cluster):
    pods = cluster.group(2, livenessProbe={"tcpSocket": {"port": 80}})
    crash(cluster, pods[1], 20, "loading weights", code=137)
    cluster.event(pods[1], "Killing", "Container main failed liveness probe, will be restarted")
    assert gist(cluster.verdict()) == ("failing", "probe-killed", "t-1")


def test_secrets_and_control_codes_stay_off_the_screen(cluster):
    pods = cluster.group(2, env=[{"name": "DB_PASSWORD", "value": "hunter2-hunter2"}])
    lines = {
        "\x1b]0;title\x07\x1b[2Jplain\x00 \u202etext": "plain text",
        " 10%\r 50%\r100%\r": "100%",
        "hunter2-\x1b[1mhunter2": "***",
        "using hf_" + "a1" * 17: "using ***",
        "GET https://me:sesame@example.com/x --api-key abc123": "GET https://***@example.com/x --api-key ***",
        "password: sesame": "password: ***",
        "AWS_SECRET_ACCESS_KEY: wJalr/xyz token: wJalr/xyz": "AWS_SECRET_ACCESS_KEY: *** token: ***",
        "ValueError: hunter2-hunter2 " + "x " * 5000: "ValueError: *** " + "x " * 190 + "x...",
    }
    crash(cluster, pods[1], 20, *lines)
    assert cluster.verdict()["lines"] == list(lines.values())
    assert "hunter2" not in cluster.picture()


def test_room_that_an_autoscaler_makes(cluster):
    unschedule(pod := cluster.group(2)[1])
    assert gist(cluster.verdict()) == ("stuck", "unschedulable", "t-1")
    cluster.event(pod, "TriggeredScaleUp", "pod triggered scale-up")
    assert gist(cluster.verdict()) == ("starting", "unschedulable", "t-1")
    cluster.event(pod, "FailedScaleUp", "out of stock", age=1)
    assert gist(cluster.verdict()) == ("stuck", "unschedulable", "t-1")


def test_a_lost_node_and_an_eviction(cluster):
    pods = cluster.group(3)
    crash(cluster, pods[0], 20, RESET)
    pods[2]["status"]["conditions"][3] = condition("Ready", "False", 40)
    assert gist(cluster.verdict()) == ("stuck", "node-lost", "t-2")
    pods[2]["status"] = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on ephemeral-storage"}
    assert gist(verdict := cluster.verdict()) == ("failing", "evicted", "t-2")
    assert "low on ephemeral-storage" in verdict["message"]


def test_a_mount_that_fails(cluster):
    set_state(pod := cluster.group(2)[1], {"waiting": {"reason": "ContainerCreating"}})
    cluster.event(pod, "FailedMount", 'configmap "scripts" not found')
    assert gist(verdict := cluster.verdict()) == ("stuck", "cant-start", "t-1")
    assert 'configmap "scripts" not found' in verdict["message"]


@pytest.mark.parametrize(("patience", "state"), [(600, "starting"), (200, "stuck"), (0, "starting")])
def test_patience_goes_by_the_servers_clock(cluster, patience, state):
    set_state(pod := cluster.group(2)[1], {"running": {"startedAt": ago(300)}})
    cluster.event(pod, "Unhealthy", "Readiness probe failed: 503")
    verdict = cluster.verdict(patience=patience)
    assert (gist(verdict), verdict["lines"]) == ((state, "unready", "t-1"), ["Readiness probe failed: 503"])


def test_a_refusal_that_is_over_is_no_cause(cluster):
    cluster.group(3)
    cluster.items["pods"].pop()
    cluster.event(cluster.items["statefulsets"][0], "FailedCreate", "exceeded quota: old", age=400)
    assert gist(cluster.verdict()) == ("stuck", "not-created", "t-2")


def test_a_pod_that_the_endpoints_lack(cluster):
    pods = cluster.group(2)
    cluster.add("services", service("t"))
    cluster.logs["t-0"] = [(1, "lwsboot: waiting for t-1.t.team.svc.cluster.local (not in DNS yet); 290s so far")]
    listed = {"metadata": {"name": "t", "labels": {"service.kubernetes.io/headless": ""}}, "endpoints": []}
    cluster.add("endpointslices", listed)
    assert gist(cluster.verdict()) == ("stuck", "no-endpoint", "t-1")
    listed["endpoints"].append({"targetRef": {"uid": pods[1]["metadata"]["uid"]}})
    assert gist(cluster.verdict()) == ("starting", "waiting", "t-1")
    cluster.logs["t-0"].append((0, "lwsboot: waited 291.0s for 1 name"))
    assert gist(cluster.verdict()) == ("running", None, None)


def test_a_wait_for_a_pod_that_the_group_does_not_have(cluster):
    cluster.group(2)
    cluster.logs["t-0"] = [(1, "lwsboot: roll call: 2 of 3 are here; missing: t-2; 60s so far")]
    assert cluster.verdict()["message"] == "t-0 waits for t-2, which is not a pod of this group"


def test_the_straggler_and_what_it_cost(cluster):
    pods = cluster.group(3, age=400, resources={"limits": {"nvidia.com/gpu": "8"}})
    pods[1]["status"]["containerStatuses"][0]["state"] = {"running": {"startedAt": ago(100)}}
    pods[1]["status"]["conditions"] = [
        condition(kind, "True", age) for kind, age in (("PodScheduled", 300), ("Initialized", 250), ("Ready", 0))
    ]
    (group,) = cluster.report()["groups"]
    assert (group["straggler"], group["idle_accelerator_minutes"]) == ("t-1", 2 * 8 * 5)
    assert group["pods"][1]["seconds"] == {"scheduling": 100, "init": 50, "pulling": 150, "unready": 100}
    assert f"t-1  |{'.' * 10}{'i' * 5}{'p' * 15}{'#' * 10}|  6m40s  <- straggler" in cluster.picture()
    assert "t-1 started 5m behind the others, which idled for 80.0 accelerator-minutes." in cluster.picture()


def test_a_large_group_is_folded_around_the_pod_at_fault(cluster):
    unschedule(cluster.group(1000)[637])
    rows = [line.split("  ")[1:] for line in cluster.picture().splitlines()[3:6]]
    assert [[cell.strip() for cell in row if cell][:4] for row in rows] == [
        ["t-0 and 636 more", "0-636", "637 nodes", "running"],
        ["t-637", "637", "-", "unschedulable"],
        ["t-638 and 361 more", "638-999", "362 nodes", "running"],
    ]


def test_of_many_groups_the_one_in_trouble_is_drawn(cluster):
    groups = [cluster.group(2, f"t{index}") for index in range(30)]
    unschedule(groups[20][1])
    picture = cluster.picture()
    assert re.findall(r"(?m)^  (t\d+-\d) +\d", picture) == ["t20-0", "t20-1"]
    assert "and 17 more groups: 17 running" in picture


def test_a_watch_remembers_the_first_failure_of_a_group_that_has_recovered(cluster):
    history = WatchHistory()
    pods = cluster.group(2, age=3000)
    crash(cluster, pods[1], 1000, "OSError: disk full")
    assert cluster.report(history=history)["groups"][0]["first_failure"] is None
    cluster.items["pods"].clear()
    for rank in range(2):
        cluster._pod("t", f"t-{rank}", pods[0]["spec"], 900)["metadata"]["uid"] += "-again"
    (group,) = cluster.report(history=history)["groups"]
    assert (group["state"], group["first_failure"]["lines"]) == ("running", ["OSError: disk full"])


def test_the_manual_lists_every_field_code_and_stage(cluster):
    unschedule(cluster.group(2)[1])
    report, page = cluster.report(), (REPOSITORY / "docs/reference/status.md").read_text()
    group = report["groups"][0]
    source = "".join(path.read_text() for path in (REPOSITORY / "lwsboot/tools/status").glob("*.py"))
    codes = re.findall(r'(?:Verdict|Cause)\(\s*"([-a-z]+)"', source)
    assert len(codes) > 20
    assert [
        each for each in (*report, *group, *group["verdict"], *group["pods"][0], *codes) if f"`{each}`" not in page
    ] == []
