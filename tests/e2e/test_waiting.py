"""Waits on real DNS and the real API: sizes, diagnoses, restarts, and the deadlocks that `plan` predicts."""

import json
import time

import pytest
import yaml

from tests.e2e.kube import GATED, lasting_lws, pod_spec
from tests.e2e.marks import core, with_core
from tests.support import eventually, lwsboot
from tests.support.manifests import job, jobset, lws, replicated, service, statefulset

STARTED = ["sh", "-c", "echo STARTED $LWSBOOT_RANK/$LWSBOOT_NUM_PODS; touch /tmp/up; sleep infinity; exit"]
READY_ONCE_STARTED = {"readinessProbe": {"exec": {"command": ["test", "-f", "/tmp/up"]}, "periodSeconds": 1}}


def waiter(*options, account="lwsboot", **spec):
    return pod_spec(
        ["lwsboot", "run", "--framework", "none", *options, "--", *STARTED], serviceAccountName=account, **spec
    )


def impatient(*options, **spec):
    return waiter("--wait", "all", "--timeout", "8", *options, **spec)


def timeout_message(ns, host):
    ended = ns.ended(host)
    assert ended["exitCode"] == 124, ended
    return ended["message"]


@pytest.fixture
def readable(ns):
    ns.grant_reads()
    return ns


def test_sizes_come_from_the_api(readable):
    spec = waiter("--wait", "all", podinfo=False)
    readable.apply(service("s"), statefulset("s", 2, spec, ordinals={"start": 7}), service("j"), job("j", 3, spec))
    readable.wait_for_log("s-8", "STARTED 1/2")
    readable.wait_for_log("j-2", "STARTED 2/3")


@core
def test_a_403_prints_a_role_that_works(ns):
    ns.apply(service("s"), statefulset("s", 1, waiter(account="default")))
    log = ns.wait_for_log("s-0", "kind: RoleBinding")
    assert "403" in log and "LWSBOOT_SIZE" in log
    ns.apply("\n".join(line[2:] for line in log[log.index("  apiVersion") :].splitlines()))
    ns.delete_pod("s-0")
    ns.wait_for_log("s-0", "STARTED 0/1")


def test_an_unschedulable_peer(readable):
    readable.apply(lasting_lws("s", 2, impatient(nodeSelector={"gpu": "none"}), leader=impatient()))
    assert "s-0-1 is Pending (Unschedulable: 0/" in timeout_message(readable, "s-0")


@core
def test_a_peer_with_a_missing_image(readable):
    """Such a pod has an address and so a name. It is its port that never opens."""
    readable.apply(lasting_lws("s", 2, impatient("--wait-port", "6379"), leader=pod_spec(STARTED, "absent:1")))
    assert "s-0 can't pull its image absent:1" in timeout_message(readable, "s-0-1")


@core
def test_a_crash_looping_peer(readable):
    readable.apply(lasting_lws("s", 2, impatient("--wait-port", "6379"), leader=pod_spec(["false"])))
    assert "s-0 is crash-looping" in timeout_message(readable, "s-0-1")


def test_a_missing_service(readable):
    for name, account in (("a", "lwsboot"), ("b", "default")):
        readable.apply(statefulset(name, 2, impatient("--size", "2", account=account)))
    assert "the Service a is missing" in timeout_message(readable, "a-0")
    by_dns = timeout_message(readable, "b-0")
    assert "the Service b has no DNS record: it is missing" in by_dns
    assert "forbids (403)" in by_dns


def test_a_service_that_is_not_headless(ns):
    """LWS leaves a Service of its name as it finds it."""
    spec = impatient(account="default")
    ns.apply(service("s", clusterIP=None, ports=[{"port": 80}]), lasting_lws("s", 2, {**spec, **GATED}, leader=spec))
    assert "the Service s is not headless" in timeout_message(ns, "s-0")


@core
def test_a_service_that_hides_unready_pods(readable):
    worker = pod_spec(["sleep", "infinity"], container=READY_ONCE_STARTED)
    for name, account in (("a", "lwsboot"), ("b", "default")):
        leader = impatient(account=account, container=READY_ONCE_STARTED)
        readable.apply(service(name, publishNotReadyAddresses=False), lasting_lws(name, 2, worker, leader))
    assert "the Service a hides unready pods such as a-0-1" in timeout_message(readable, "a-0")
    assert "hides unready pods" in timeout_message(readable, "b-0")


def test_parallelism_below_completions(readable):
    readable.apply(service("j"), job("j", 3, impatient(), parallelism=1))
    assert "parallelism 1 is below its completions 3" in timeout_message(readable, "j-0")


def test_host_network_without_cluster_dns(ns):
    ns.apply(lasting_lws("s", 2, impatient(account="default", hostNetwork=True)))
    assert "dnsPolicy: ClusterFirstWithHostNet" in timeout_message(ns, "s-0-1")


def test_a_pending_pod_group(readable, volcano):
    """LWS makes the PodGroup, and the test gives it the status that Volcano would."""
    conditions = [
        {
            "type": "Unschedulable",
            "reason": "NotEnoughResources",
            "message": "1/2 tasks in gang unschedulable",
            "lastTransitionTime": "2026-01-02T00:00:00Z",
        },
        {"type": "Scheduled", "reason": "older", "lastTransitionTime": "2026-01-01T00:00:00Z"},
    ]
    annotations = {"volcano.sh/preemptable": "true", "scheduling.volcano.sh/queue-name": "research"}
    readable.apply(lasting_lws("s", 2, impatient(**GATED), annotations=annotations))
    name = eventually(lambda: readable.get("podgroups"), pause=0.3)[0]["metadata"]["name"]
    status = {"status": {"phase": "Pending", "conditions": conditions}}
    readable.kubectl("patch", "podgroup", name, "--type=merge", "-p", json.dumps(status))
    readable.release("s-0")
    message = timeout_message(readable, "s-0")
    assert f"PodGroup {name} is Pending in the queue research; Unschedulable, NotEnoughResources: 1/2 tasks" in message
    assert "volcano.sh/preemptable=true" in message


def test_a_terminating_leader_is_not_accepted(readable):
    spec = waiter("--size", "2", terminationGracePeriodSeconds=600, **GATED)  # As PID 1, its shell ignores SIGTERM.
    readable.apply(service("s"), statefulset("s", 2, spec))
    readable.release("s-0")
    readable.wait_for_log("s-0", "STARTED")
    readable.kubectl("delete", "pod", "s-0", "--wait=false")
    readable.release("s-1")
    assert "STARTED" not in readable.wait_for_log("s-1", "its pod is terminating")
    readable.kubectl("exec", "s-0", "--", "sh", "-c", "kill $(cat /proc/1/task/1/children)", check=False)
    readable.release("s-0")
    readable.wait_for_log("s-1", "STARTED")
    resolved = readable.execute("s-1", "getent", "hosts", "s-0.s")
    assert resolved.split()[0] == readable.pods()["s-0"]["status"]["podIP"]
    readable.kubectl("delete", "statefulset", "s", "--cascade=orphan")
    readable.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")


def test_a_dns_restart_leaves_no_cached_denial(ns, restart_dns):
    spec = waiter(account="default")
    ns.apply(lasting_lws("s", 2, spec, leader={**spec, **GATED}))
    ns.wait_for_log("s-0-1", "waiting for")
    restart_dns()
    time.sleep(1)
    ns.release("s-0")
    # A denial cached for the A record would hold for 30 s, past the first diagnosis.
    assert "warning" not in ns.wait_for_log("s-0-1", "STARTED")


def test_a_server_that_refuses_another_namespace_is_not_taken_to_be_down(ns, restart_dns):
    restart_dns("refusing")
    spec = waiter(account="default")
    ns.apply(lasting_lws("s", 2, spec, leader={**spec, **GATED}))
    ns.wait_for_log("s-0-1", "not in DNS yet")
    ns.release("s-0")
    assert "warning" not in ns.wait_for_log("s-0-1", "STARTED")


ALL = ("--size", "2", "--wait", "all")
BLOCKED = waiter(*ALL, account="default", container=READY_ONCE_STARTED)
ON_HOST = waiter(*ALL, "--subdomain", "d", account="default", hostNetwork=True)
WHOLE_JOBSET = ("--scope", "jobset", "--jobs", "a=1x1,b=1x1", "--framework", "jax", "--wait", "all")
ONE_OF_TWO_JOBS = pod_spec(["lwsboot", "run", *WHOLE_JOBSET, "--", *STARTED], container=READY_ONCE_STARTED)
AFTER_A = {"dependsOn": [{"name": "a", "status": "Ready"}]}
DEADLOCKS = {
    "leader-ready": lambda fixed: [lws("d", 2, BLOCKED, startupPolicy="LeaderCreated" if fixed else "LeaderReady")],
    "start-order": lambda fixed: [
        jobset(
            "d",
            replicated("a", 1, 1, ONE_OF_TWO_JOBS),
            replicated("b", 1, 1, ONE_OF_TWO_JOBS, **({} if fixed else AFTER_A)),
        )
    ],
    "ordered-ready": lambda fixed: [
        service("d"),
        statefulset("d", 2, BLOCKED, podManagementPolicy="Parallel" if fixed else None),
    ],
    "unready-hidden": lambda fixed: [service("d", publishNotReadyAddresses=fixed), statefulset("d", 2, BLOCKED)],
    "parallelism": lambda fixed: [service("d"), job("d", 2, BLOCKED, parallelism=2 if fixed else 1)],
    "host-network-dns": lambda fixed: [
        service("d"),
        statefulset("d", 2, {**ON_HOST, "dnsPolicy": "ClusterFirstWithHostNet" if fixed else None}),
    ],
}


@pytest.mark.parametrize("code", with_core(DEADLOCKS, "leader-ready", "start-order"))
def test_a_predicted_deadlock_hangs_and_its_fix_cures_it(ns, code):
    def planned(objects):
        plan = json.loads(lwsboot("plan", "-", "-o", "json", stdin=yaml.safe_dump_all(objects)).stdout)
        errors = [finding["code"] for finding in plan["findings"] if finding["severity"] == "error"]
        return errors, [pod["name"] for pod in plan["pods"]]

    broken, fixed = DEADLOCKS[code](False), DEADLOCKS[code](True)
    errors, (first, second) = planned(fixed)
    assert (planned(broken)[0], errors) == ([code], [])
    ns.apply(*broken)
    ns.wait_for_log(first, "waiting for")
    time.sleep(8)
    assert "STARTED" not in ns.log(first)
    ns.clear()
    ns.apply(*fixed)
    ns.wait_for_log(first, "STARTED 0/2")
    ns.wait_for_log(second, "STARTED 1/2")
