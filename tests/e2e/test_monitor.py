"""The monitor, installed by its chart, on the real controllers."""

import json
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Lock

import pytest

from tests.e2e import monitor, test_watchdog
from tests.e2e.kube import new_namespace, pod_spec
from tests.e2e.marks import core
from tests.e2e.monitor import PLANTED, failing_pod, incidents, installed, order, wait_until_met
from tests.e2e.status import account, report, status
from tests.support import eventually
from tests.support.manifests import jobset, lws, replicated, service, statefulset

LWS_HOSTS = ("t-0", "t-0-1", "t-0-2")
LIMITED = {"resources": {"limits": {"memory": "100Mi"}}}


def restarting_jobset(name, spec):
    return jobset(name, replicated("w", 1, 3, {**spec, "restartPolicy": "Never"}), failurePolicy={"maxRestarts": 100})


def only_incident(ns, is_over=True):
    def find():
        found = incidents(ns)
        return found and (not is_over or "secondsLost" in found[0]) and found

    (incident,) = eventually(find, 240, 1)
    return incident


def history(ns, *arguments, **more):
    (group,) = report(ns, "t", *arguments, **more)["groups"]
    return group["history"]


@core
def test_a_crash_is_named_after_the_group_is_replaced_and_the_monitor_is_stopped(ns, tmp_path):
    with installed(ns):
        ns.apply(lws("t", 3, failing_pod()))
        wait_until_met(ns, LWS_HOSTS)
        first_pods = {ns.pods()[host]["metadata"]["uid"] for host in LWS_HOSTS}
        order(ns, "t-0-2", "raise-7")
        only_incident(ns)
        published = monitor.metrics(ns)
        monitor.stop(ns)
        assert first_pods.isdisjoint(pod["metadata"]["uid"] for pod in ns.pods().values())
        node = ns.pods()["t-0"]["spec"]["nodeName"]
        (entry,) = history(ns, kubeconfig=account(ns, tmp_path, "--clusterrole=view"))
        assert (entry["code"], entry["pod"], entry["node"]) == ("crash", "t-0-2", node)
        assert "ValueError: bad sample 7 with ***" in status(ns, "t").stdout and entry["seconds_lost"] > 0
        assert ns.kubectl("get", "incidents").split("\n")[1].split()[2:6] == ["t", "t-0-2", node, "crash"]
        (event,) = (each for each in ns.get("events") if each["reason"] == "GroupFailed")
        assert event["involvedObject"]["kind"] == "LeaderWorkerSet" and "bad sample" not in event["message"]
        assert f'lwsboot_incidents_total{{cause="crash",node="{node}"}} 1.0' in published
        assert PLANTED not in json.dumps([ns.get("incidents"), event]) + published

        monitor.start(ns)
        assert "not watched from" in monitor.log_of(ns)
        ns.kubectl("delete", "leaderworkerset", "t", "--cascade=foreground")
        monitor.stop(ns)
    assert len(incidents(ns)) == 1 and "bad sample 7" in status(ns, "t", "--history").stdout


@pytest.mark.parametrize(
    ("how", "code", "words"), [("slowly-7", "crash", "bad sample 7"), ("memory", "out-of-memory", "100Mi")]
)
@pytest.mark.parametrize("kind", ["LeaderWorkerSet", "JobSet"])
def test_the_culprit_is_kept(ns, kind, how, code, words):
    spec = failing_pod(**LIMITED)
    made, hosts = lws("t", 3, spec), LWS_HOSTS
    if kind == "JobSet":
        made, hosts = restarting_jobset("t", spec), [f"t-w-0-{rank}" for rank in range(3)]
    with installed(ns):
        ns.apply(made)
        wait_until_met(ns, hosts)
        culprit = ns.pod_name(hosts[1])
        order(ns, hosts[1], how)
        only_incident(ns)
        monitor.stop(ns)
    (entry,) = history(ns)
    assert (entry["code"], entry["pod"]) == (code, culprit) and entry["node"] and words in entry["message"]


def test_a_start_that_is_stuck_on_an_image_is_kept_after_it_is_corrected(ns):
    with installed(ns):
        ns.apply(lws("t", 2, pod_spec(["sleep", "infinity"], "no-such-image:1")))
        only_incident(ns, is_over=False)
        ns.apply(lws("t", 2, pod_spec(["sleep", "infinity"])))
        ns.kubectl("delete", "pod", "t-0")  # A StatefulSet doesn't replace a pod that was never ready.
        only_incident(ns)
        monitor.stop(ns)
    (entry,) = history(ns)
    assert (entry["code"], entry["pod"]) == ("image", "t-0") and entry["node"] and "no-such-image" in entry["message"]


def test_a_stall_and_the_restart_by_the_probe_are_one_incident(ns):
    def restart_on_stall(made):
        group = made["spec"]["leaderWorkerTemplate"]
        del group["restartPolicy"]
        probe = {"exec": {"command": ["lwsboot", "probe", "live", "--fail-on-stall"]}, "timeoutSeconds": 10}
        group["workerTemplate"]["spec"]["containers"][0]["livenessProbe"] = {**probe, "periodSeconds": 3}
        return made

    with installed(ns):
        test_watchdog.train(ns, edit=restart_on_stall)
        first_uid = ns.pods()["t-0"]["metadata"]["uid"]
        test_watchdog.order(ns, 2, "sleep")
        only_incident(ns)
        assert ns.pods()["t-0"]["metadata"]["uid"] != first_uid
        monitor.stop(ns)
    (entry,) = history(ns)
    assert (entry["code"], entry["pod"]) == ("stalled", "t-0-2") and entry["node"]
    assert test_watchdog.place_of("sleep") in entry["message"]


def test_a_rollout_a_scale_down_and_a_deletion_are_none(ns):
    spec = failing_pod()
    with installed(ns):
        ns.apply(lws("t", 3, spec, replicas=2), restarting_jobset("j", spec))
        wait_until_met(ns, [*LWS_HOSTS, "t-1", "t-1-1", "t-1-2", "j-w-0-0", "j-w-0-1", "j-w-0-2"])
        ns.apply(lws("t", 3, spec))
        eventually(lambda: not ns.kubectl("get", "pod", "t-1", "t-1-1", "t-1-2", "--ignore-not-found"), 120, 1)
        first_uid = ns.pods()["t-0"]["metadata"]["uid"]
        ns.apply(lws("t", 3, spec, annotations={"a": "b"}, shape={"leaderTemplate": {"spec": spec}}))
        eventually(
            lambda: ns.pods().get("t-0", {"metadata": {"uid": first_uid}})["metadata"]["uid"] != first_uid, 120, 1
        )
        wait_until_met(ns, LWS_HOSTS)
        ns.kubectl("delete", "leaderworkerset/t", "jobset/j", "--cascade=foreground")
        monitor.stop(ns)  # It writes all that it has seen before it ends.
    assert incidents(ns) == []


def test_the_account_can_do_little_and_the_pod_is_restricted(ns):
    def can(verb, resource, *more):
        as_monitor = f"--as=system:serviceaccount:{ns.name}:m"
        return ns.kubectl("auth", "can-i", verb, resource, as_monitor, *more, check=False).startswith("yes")

    ns.kubectl("label", "namespace", ns.name, "pod-security.kubernetes.io/enforce=restricted")
    with installed(ns):
        assert can("get", "pods", "--subresource=log") and can("create", "incidents.monitor.lwsboot")
        assert not can("list", "pods", "-n", "default")
        for verb in ("get", "list", "watch"):
            assert not can(verb, "secrets") and not can(verb, "configmaps")
        for subresource in ("exec", "attach", "portforward", "proxy", "eviction", "ephemeralcontainers"):
            assert not any(can(verb, "pods", f"--subresource={subresource}") for verb in ("get", "create", "patch"))
        for resource in ("pods", "statefulsets", "jobs", "jobsets", "leaderworkersets", "deployments"):
            assert not any(can(verb, resource) for verb in ("create", "update", "patch", "delete"))


def test_for_the_whole_cluster_it_outlasts_a_restart_of_the_api_server(ns, cluster_script):
    with new_namespace() as home, installed(home, "clusterWide=true"):
        ns.apply(service("t"), statefulset("t", 3, failing_pod()))
        wait_until_met(ns, ["t-0", "t-1", "t-2"])
        subprocess.run([cluster_script, "restart-api"], check=True)
        eventually(lambda: "the watches were down" in monitor.log_of(home), 180, 1)
        order(ns, "t-1", "raise-7")
        assert only_incident(ns, is_over=False)["pod"] == "t-1"
        assert [each["status"]["containerStatuses"][0]["restartCount"] for each in home.get("pods")] == [0]


@pytest.mark.soak
def test_fifty_failures_and_five_restarts(ns):
    """Four jobs fail side by side, each once it has recovered. A failure counts as seen if no restart overlaps it."""
    spec = failing_pod(**LIMITED)
    jobs = {name: [f"{name}-0", f"{name}-0-1", f"{name}-0-2"] for name in "ab"}
    jobs |= {name: [f"{name}-w-0-{rank}" for rank in range(3)] for name in "cd"}
    chance = random.Random(int(os.environ.get("SOAK_SEED", 1)))
    plans = {name: [] for name in jobs}
    for number in range(50):
        plans["abcd"[number % 4]].append((number, chance.randrange(3), chance.choice(["raise", "slowly", "memory"])))
    failures, gaps, restarting = [], [], Lock()

    def restart_monitor(is_killed):
        with restarting:
            began = time.time()
            if is_killed:
                ns.kubectl("delete", "pod", "-l", monitor.SELECTOR, "--grace-period=0", "--force")
            monitor.stop(ns)
            monitor.start(ns)
            gaps.append((began, time.time()))

    def fail_in_turn(name):
        for number, rank, how in plans[name]:
            wait_until_met(ns, jobs[name])
            pods = ns.pods()
            culprit, began = pods[jobs[name][rank]]["metadata"], time.time()
            order(ns, jobs[name][rank], f"{how}-{number}")
            if number % 10 == 4:
                restart_monitor(is_killed=number % 20 == 4)
            old = {pods[host]["metadata"]["uid"] for host in jobs[name]}
            eventually(lambda old=old: old.isdisjoint(pod["metadata"]["uid"] for pod in ns.get("pods")), 300, 1)
            failures.append((name, began, time.time(), culprit["name"], how, number))
        wait_until_met(ns, jobs[name])

    with installed(ns):
        ns.apply(*(lws(name, 3, spec) for name in "ab"), *(restarting_jobset(name, spec) for name in "cd"))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fail_in_turn, jobs))
        monitor.stop(ns)
        recorded = incidents(ns)
    seen = caught = with_errors = matched = 0
    for name, began, ended, culprit, how, number in failures:
        own = [each for each in recorded if each["job"]["name"] == name and began - 1 <= seconds(each["time"]) <= ended]
        was_up = not any(start < ended + 15 and began < end for start, end in gaps)
        assert len(own) in ((1,) if was_up else (0, 1)), (name, number, own)
        assert all(each.get("pod") in ([culprit] if was_up else [culprit, None]) for each in own), (culprit, own)
        seen += was_up
        matched += len(own)
        if own and how != "memory":
            with_errors += 1
            caught += any(f"bad sample {number}" in line for line in own[0]["lines"])
    print(f"\n{seen} of 50 failures came while the monitor was up, and {matched} were recorded.")
    print(f"The culprit's log was caught in {caught} of the {with_errors} recorded ones that logged an error.")
    assert (len(gaps), matched) == (5, len(recorded))


def seconds(stamp):
    return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()
