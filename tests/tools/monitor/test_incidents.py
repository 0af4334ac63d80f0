"""What becomes an incident, and what doesn't."""

import copy
import json

import pytest
from prometheus_client import generate_latest

from lwsboot.tools.monitor import ledger, metrics
from tests.support.manifests import container
from tests.tools.status.cluster import condition, set_state

OWN = "KeyError: 'label'"
LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer"


def test_a_crash_with_31_victims_is_one_incident(scene):
    pods = scene.objects.group(32)
    scene.wait(3)
    for pod in pods[:20]:
        scene.crash(pod, LOST)
    scene.wait(12)
    scene.crash(pods[20], "Traceback:", OWN)
    for pod in pods[21:]:
        scene.crash(pod, LOST)
    scene.wait(60)
    (incident,) = scene.incidents
    assert (incident["pod"], incident["node"], incident["lines"]) == ("t-20", "node-t-20", ["Traceback:", OWN])
    assert "and 28 more only followed" in incident["message"] and incident["secondsLost"] == 13
    (event,) = scene.stored["events"].values()
    assert event["involvedObject"]["uid"] == "uid-t" and event["message"].startswith("crash in t-20 on node-t-20; see")


def test_a_victim_that_times_out_much_later_is_no_second_one_but_a_new_crash_is(scene):
    pods = scene.objects.group(3)
    scene.crash(pods[0], OWN)
    scene.wait(600, 60)
    scene.crash(pods[1], "TimeoutError: RPC call to execute_model timed out.")
    scene.wait(120)
    scene.crash(pods[2], OWN)
    scene.wait(60)
    assert scene.gists == [("crash", "t-0"), ("crash", "t-2")]


def test_a_culprit_that_is_deleted_before_it_ends_is_still_named(scene):
    pods = scene.objects.group(2)
    scene.logs["t-1"] = f"{scene.stamp()} {OWN}\n"
    scene.wait(3)
    scene.crash(pods[0], LOST)
    scene.begin_deletion(pods[1])
    scene.wait(30)
    scene.crash(pods[1], code=137, restarts=False)
    scene.wait(30)
    assert scene.gists == [("crash", "t-1")] and scene.incidents[0]["lines"] == [OWN]


def test_a_culprit_whose_pod_is_gone_before_its_log_is_read_again_is_still_named(scene):
    pods = scene.objects.job(2)
    scene.wait(3)
    scene.logs["t-1"] = f"{scene.stamp()} {OWN}\n"
    scene.crash(pods[0], LOST, restarts=False)
    scene.begin_deletion(pods[1])
    scene.wait(3)
    scene.reads_are_slow = True
    scene.crash(pods[1], restarts=False)  # Its log goes with its container.
    scene.objects.items["pods"].remove(pods[1])
    scene.wait(3)
    scene.reads_are_slow = False
    scene.wait(60)
    assert scene.gists == [("crash", "t-1")] and scene.incidents[0]["lines"] == [OWN]


def fail_and_run_again_briefly(scene):
    """The incident has been written, but the group hasn't run for long enough to count as recovered."""
    pods = scene.objects.group(2)
    scene.wait(3)
    scene.crash(pods[1], OWN)
    scene.crash(pods[0], LOST)
    scene.wait(9)
    assert scene.gists == [("crash", "t-1")] and "secondsLost" not in scene.incidents[0]
    return pods


@pytest.mark.parametrize(
    ("ending", "code"), [({"code": 1}, "crash"), ({"code": 137, "reason": "OOMKilled"}, "out-of-memory")]
)
def test_a_culprit_that_ends_last_is_named_even_if_the_group_has_only_just_restarted(scene, ending, code):
    pods = fail_and_run_again_briefly(scene)
    error = f"{scene.stamp()} ValueError: bad sample\n"
    scene.crash(pods[0], LOST)
    scene.begin_deletion(pods[1])
    scene.wait(3)
    scene.reads_are_slow = True
    scene.crash(pods[1], restarts=False, **ending)
    scene.logs["t-1"] = error  # The error is older than the exit.
    scene.reads_are_slow = False
    scene.wait(60)
    assert scene.gists == [("crash", "t-1"), (code, "t-1")]


def test_victims_that_fail_again_before_the_group_has_recovered_are_no_new_incident(scene):
    pods = fail_and_run_again_briefly(scene)
    for _ in range(5):
        scene.crash(pods[0], LOST)
        scene.wait(9)
    scene.wait(120)
    assert scene.gists == [("crash", "t-1")] and scene.incidents[0]["secondsLost"] == 46


@pytest.mark.parametrize(("is_replaced", "count"), [(True, 1), (False, 2)])
def test_a_victim_whose_next_run_fails_as_its_pod_is_replaced_is_no_new_incident(scene, is_replaced, count):
    pods = scene.objects.group(3)
    scene.wait(3)
    scene.crash(pods[0], OWN, restarts=False)
    scene.crash(pods[1], LOST)
    scene.wait(3)
    scene.crash(pods[1])  # Its log is gone.
    if is_replaced:
        scene.begin_deletion(pods[1])
    scene.wait(90)
    assert scene.gists[0] == ("crash", "t-0") and len(scene.incidents) == count


@pytest.mark.parametrize(("code", "seconds_later"), [(139, 3), (1, 300)])
def test_an_exit_without_a_log_is_a_new_incident_if_it_is_a_segfault_or_comes_much_later(scene, code, seconds_later):
    pods = scene.objects.group(3)
    scene.wait(3)
    scene.crash(pods[0], OWN, restarts=False)
    scene.crash(pods[1], LOST)
    scene.wait(seconds_later)
    scene.crash(pods[1], code=code)
    scene.begin_deletion(pods[1])
    scene.wait(90)
    assert [code for code, _ in scene.gists].count("crash") == 2


def test_a_new_pod_whose_log_is_gone_is_a_new_incident(scene):
    pods = fail_and_run_again_briefly(scene)
    pods[1]["metadata"] |= {"uid": "replacement", "creationTimestamp": scene.stamp(-8)}
    del pods[1]["status"]["containerStatuses"][0]["lastState"]
    scene.crash(pods[1], restarts=False)
    scene.begin_deletion(pods[1])
    scene.wait(90)
    assert len(scene.incidents) == 2


def test_a_culprit_that_outlasts_the_next_run_of_its_victim_is_named_once(scene):
    pods = scene.objects.group(3)
    scene.wait(3)
    error = f"{scene.stamp()} {OWN}\n"
    scene.crash(pods[2], OWN)
    scene.crash(pods[0], LOST)
    scene.logs["t-1"] = error
    scene.begin_deletion(pods[1])
    scene.wait(9)
    scene.crash(pods[0], LOST)
    scene.wait(3)
    scene.crash(pods[1], code=137, restarts=False)
    scene.wait(90)
    assert scene.gists == [("crash", "t-2")]


def test_where_all_are_victims_none_is_blamed(scene):
    for pod in scene.objects.group(3)[:2]:
        scene.crash(pod, LOST)
    scene.wait(60)
    assert scene.gists == [("lost-peer", None)]


@pytest.mark.parametrize("is_its_exit_seen", [False, True])
def test_the_suspect_is_the_pod_that_reported_nothing_and_never_a_replacement(scene, is_its_exit_seen):
    pods = scene.objects.job(3)
    for pod in pods[:2]:
        scene.crash(pod, LOST, restarts=False)
    scene.begin_deletion(pods[2])
    scene.wait(3)
    if is_its_exit_seen:
        scene.crash(pods[2], code=137, restarts=False)
    for pod in pods:
        name = pod["metadata"]["name"]
        pod["metadata"] |= {"name": f"{name}-new", "uid": f"{name}-new", "creationTimestamp": scene.stamp()}
        pod["metadata"].pop("deletionTimestamp", None)
        pod["status"]["containerStatuses"][0]["state"] = {"running": {"startedAt": scene.stamp()}}
    scene.wait(60)
    assert scene.gists == [("lost-peer", None)]
    assert scene.incidents[0]["fix"] == "See whether t-2 hung, ended early or was deleted."


def test_a_restart_of_the_monitor_doubles_nothing_and_names_the_gap(scene, capfd):
    pods = scene.objects.group(2)
    scene.crash(pods[0], OWN)
    scene.monitor.finish()  # It is stopped before the incident was due.
    stopped_at = scene.stamp()
    scene.crash(pods[1], LOST)
    scene.time += 100
    scene.logs.clear()
    scene.restart()
    scene.wait(90)
    assert scene.gists == [("crash", "t-0")] and scene.incidents[0]["secondsLost"] == 1
    assert f"not watched from {stopped_at} to " in capfd.readouterr().err


def test_a_failure_in_the_gap_is_recorded_if_its_pod_still_shows_it(scene):
    set_state(
        scene.objects.group(2)[1], {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": scene.stamp()}}
    )
    scene.wait(30)
    assert scene.gists == [("out-of-memory", "t-1")] and "secondsLost" not in scene.incidents[0]


def test_a_job_that_is_deleted_the_moment_that_it_fails_has_its_incident(scene):
    pods = scene.objects.job(2)
    scene.crash(pods[1], OWN, restarts=False)
    scene.objects.items |= {"jobs": [], "pods": []}
    scene.wait(30)
    assert scene.gists == [("crash", "t-1")]


@pytest.mark.parametrize("victims_error", [LOST, "ValueError: words that lwsboot doesn't know"])
def test_a_scale_down_is_none_though_the_others_crash(scene, victims_error):
    pods = scene.objects.group(3)
    scene.wait(3)
    statefulset = scene.objects.items["statefulsets"][0]
    statefulset["spec"]["replicas"] = 2
    statefulset["metadata"] |= {"generation": 2, "lastChange": scene.stamp()}
    scene.begin_deletion(pods[2])
    scene.crash(pods[2], "asyncio.CancelledError: stopped", restarts=False)
    scene.objects.items["pods"].remove(pods[2])
    scene.wait(3)
    scene.crash(pods[0], victims_error)
    scene.wait(120)
    assert scene.incidents == []


def test_a_deleted_job_is_none(scene):
    for pod in scene.objects.group(2):
        scene.begin_deletion(pod)
        scene.crash(pod, "KeyboardInterrupt: ", restarts=False)
    scene.wait(40)
    scene.objects.items |= {"statefulsets": [], "pods": []}
    scene.wait(60)
    assert scene.incidents == []


def test_a_drain_is_one_incident(scene):
    pods = scene.objects.group(3)
    for pod in pods[:2]:
        scene.wait(3)
        eviction = condition("DisruptionTarget", "True", 0, reason="EvictionByEvictionAPI", message="drained")
        pod["status"]["conditions"].append(eviction | {"lastTransitionTime": scene.stamp()})
        scene.begin_deletion(pod)
    scene.wait(3)
    scene.crash(pods[2], LOST)
    scene.wait(48)
    assert scene.gists == [("evicted", "t-0")]


def test_a_stuck_start_is_one_incident_also_after_a_restart(scene):
    pod = scene.objects.group(2, resources={"limits": {"nvidia.com/gpu": "8"}})[1]
    healthy = json.dumps(pod["status"])
    set_state(pod, {"waiting": {"reason": "ImagePullBackOff"}})
    scene.wait(9)
    assert scene.incidents == []
    scene.wait(60)
    scene.restart()
    scene.wait(60)
    assert scene.gists == [("image", "t-1")] and scene.monitor._idle_accelerators == {"team": 16}
    assert b'name="t",namespace="team",state="stuck"} 1.0' in generate_latest(scene.metrics.registry)
    pod["status"] = json.loads(healthy)
    pod["status"]["conditions"][3]["lastTransitionTime"] = scene.stamp()
    scene.wait(15)
    assert scene.incidents[0]["secondsLost"] == 429 and b"stuck" not in generate_latest(scene.metrics.registry)


def test_a_job_that_waits_in_a_queue_is_none(scene):
    scene.objects.job(2, age=5000)
    scene.objects.items["jobs"][0]["spec"]["suspend"] = True
    scene.objects.items["pods"] = []
    scene.wait(900, 60)
    assert scene.incidents == []


def test_a_stall_and_the_restart_that_ends_it_are_one_incident(scene, monkeypatch):
    pods = scene.objects.group(2, env=[{"name": "LWSBOOT_WATCHDOG", "value": "on"}], age=900)
    lines = [f"{scene.stamp()} lwsboot: warning: no progress for 5m: rank 1 (t-1) is in load_batch (data.py:41)"]
    followers = type(scene.monitor._cache.followers)
    monkeypatch.setattr(followers, "follow", lambda *_: None)
    monkeypatch.setattr(followers, "lines_of", lambda _, pod, __: "\n".join(lines))
    scene.wait(60)
    lines.append(f"{scene.stamp()} lwsboot: still no progress for 6m: rank 1 (t-1) is in load_batch (data.py:41)")
    scene.restart()
    scene.wait(30)
    lines.clear()
    scene.crash(pods[0], code=137)
    scene.wait(60)
    assert scene.gists == [("stalled", "t-1")] and scene.incidents[0]["secondsLost"] == 391


def test_no_secret_and_no_log_line_gets_out(scene, capfd):
    spec = container("train", env=[{"name": "MY_TOKEN", "value": "planted-one"}])
    scene.crash(scene.objects.job(2, spec)[0], "ValueError: planted-one and hf_plantedplantedplanted1 are wrong")
    scene.wait(30)
    assert "*** and *** are wrong" in scene.incidents[0]["message"] and "planted" not in json.dumps(scene.stored)
    elsewhere = json.dumps(scene.stored["events"]) + generate_latest(scene.metrics.registry).decode()
    assert "ValueError" not in elsewhere + capfd.readouterr().err


# Limits


def test_a_job_that_fails_every_second_cannot_fill_the_cluster(scene):
    pods = scene.objects.group(2)
    for _ in range(300):
        scene.crash(pods[0], OWN)
        scene.wait(2, 2)
    scene.wait(120)
    assert len(scene.incidents) == ledger.KEPT_FOR_EACH_JOB and len(scene.stored["events"]) <= 20 + 11
    assert b'lwsboot_incidents_total{cause="crash",node="node-t-0"} 300.0' in generate_latest(scene.metrics.registry)
    assert len(scene.stored["events"]) + sum(spec.get("repeats", 0) for spec in scene.incidents) == 300


def test_many_jobs_cannot_either(scene, monkeypatch):
    monkeypatch.setattr(ledger, "KEPT_IN_EACH_NAMESPACE", 3)
    monkeypatch.setattr(metrics, "MAX_SERIES", 2)
    for number in range(5):
        scene.crash(scene.objects.group(2, f"s{number}")[0], OWN)
        scene.wait(30)
    assert [spec["pod"] for spec in scene.incidents] == ["s2-0", "s3-0", "s4-0"]
    text = generate_latest(scene.metrics.registry).decode()
    assert text.count("\nlwsboot_group_state{") == 2 and 'node="other"} 3.0' in text


def test_an_incident_is_removed_after_14_days_and_does_not_come_back(scene):
    scene.crash(scene.objects.job(2)[0], OWN, restarts=False)
    scene.wait(30)
    scene.wait(13 * 86400, 86400)
    assert ("crash", "t-0") in scene.gists
    scene.wait(86400, 86400)
    scene.restart()
    scene.wait(60)
    assert ("crash", "t-0") not in scene.gists


def changed(scene, kind, value, **more):
    return condition(kind, value, 0, **more) | {"lastTransitionTime": scene.stamp()}


def test_the_node_of_a_deleted_pods_replacement_is_not_blamed(scene):
    victim, old = scene.objects.group(2)
    scene.wait(3)
    new = copy.deepcopy(old)
    scene.begin_deletion(old)
    stamps = {"firstTimestamp": scene.stamp(), "lastTimestamp": scene.stamp()}
    scene.objects.event(old, "Killing", "Stopping container main", type="Normal", **stamps)
    scene.objects.items["pods"].remove(old)
    scene.wait(3)
    new["metadata"] |= {"uid": "new", "creationTimestamp": scene.stamp()}
    scene.objects.items["pods"].append(new)
    scene.wait(3)
    scene.crash(victim, LOST)
    scene.wait(60)
    assert scene.gists == [("deleted", "t-1")] and "node" not in scene.incidents[0]


def test_a_drain_of_a_pod_that_had_ended_long_ago_is_none(scene):
    pods = scene.objects.job(2)
    scene.crash(pods[0], OWN, restarts=False)
    scene.wait(3)
    scene.crash(pods[1], LOST, restarts=False)
    for pod in pods:
        new = copy.deepcopy(pod)
        pod["status"]["phase"] = "Failed"
        new["metadata"] |= {"uid": f"{pod['metadata']['uid']}-b", "creationTimestamp": scene.stamp()}
        new["status"]["containerStatuses"][0]["state"] = {"running": {"startedAt": scene.stamp()}}
        scene.objects.items["pods"].append(new)
    scene.wait(60)
    scene.wait(7200, 600)
    pods[1]["status"]["conditions"].append(changed(scene, "DisruptionTarget", "True", reason="EvictionByEvictionAPI"))
    scene.wait(60)
    assert scene.gists == [("crash", "t-0")]


@pytest.mark.parametrize("peer_fails_first", [False, True])
def test_a_dead_node_is_one_incident(scene, peer_fails_first):
    peer, pod = scene.objects.group(2)
    scene.wait(3)
    if peer_fails_first:
        scene.crash(peer, LOST)
        scene.wait(51)
    pod["status"]["conditions"][3] = changed(scene, "Ready", "False")
    scene.wait(300)
    pod["status"]["conditions"].append(changed(scene, "DisruptionTarget", "True", reason="DeletionByTaintManager"))
    scene.begin_deletion(pod)
    scene.wait(60)
    (incident,) = scene.incidents
    assert [incident[key] for key in ("type", "code", "pod", "node")] == ["failure", "node-lost", "t-1", "node-t-1"]


def test_a_start_that_has_been_stuck_for_longer_than_incidents_are_kept_is_not_written_again(scene):
    age = ledger.KEPT_SECONDS - 60
    set_state(scene.objects.group(2, age=age)[1], {"waiting": {"reason": "ImagePullBackOff"}}, unready_for=age)
    scene.wait(600)
    scene.restart()
    scene.wait(60)
    assert (len(scene.stored["events"]), scene.incidents) == (1, [])
    assert b"lwsboot_incidents_total{" not in generate_latest(scene.metrics.registry)


def test_a_rollout_that_reaches_the_group_late_is_none(scene):
    pods = scene.objects.group(2, age=5000)
    (made,) = scene.objects.items["statefulsets"]
    for pod in pods:
        pod["metadata"]["labels"]["controller-revision-hash"] = "t-old"
    made["metadata"] |= {"generation": 2, "lastChange": scene.stamp()}
    made["status"] = {"updateRevision": "t-new", "currentRevision": "t-old", "observedGeneration": 2}
    scene.wait(300)
    scene.begin_deletion(pods[1])
    scene.crash(pods[1], "asyncio.CancelledError: stopped", restarts=False)
    scene.crash(pods[0], LOST)
    scene.wait(60)
    assert scene.gists == []


def test_a_job_that_is_deleted_in_the_foreground_is_none(scene):
    pods = scene.objects.job(2)
    scene.wait(3)
    scene.objects.items["jobs"][0]["metadata"]["deletionTimestamp"] = scene.stamp()
    scene.begin_deletion(pods[0])
    scene.crash(pods[0], code=143, restarts=False)
    scene.wait(3)
    scene.crash(pods[1], LOST, restarts=False)
    scene.wait(60)
    assert scene.gists == []


def test_an_exit_that_an_earlier_monitor_has_judged_is_left_alone(scene):
    scene.crash(scene.objects.group(2)[0], OWN)
    scene.wait(120)
    scene.monitor._gaps.update([], scene.time)
    scene.stored["incidents"].clear()
    scene.restart()
    scene.wait(60)
    assert scene.gists == []


@pytest.mark.parametrize(("last_words", "blamed"), [((), None), ((LOST,), "t-1")])
def test_a_pod_whose_log_is_gone_is_blamed_only_if_all_others_are_victims(scene, last_words, blamed):
    pods = scene.objects.group(3)
    scene.crash(pods[1])
    scene.crash(pods[0], LOST)
    scene.wait(3)
    scene.crash(pods[2], *last_words)
    scene.wait(60)
    assert scene.gists == [("crash", blamed)]
