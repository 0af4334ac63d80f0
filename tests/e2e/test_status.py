"""`lwsboot status` on the real controllers. In most tests `boot` has lwsboot in its pods, and `bare` has not."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from lwsboot import api
from tests.e2e import incidents
from tests.e2e.examples import EXAMPLES
from tests.e2e.kube import GATED, IMAGE, REPOSITORY, mount, pod, pod_spec
from tests.e2e.marks import core, with_core
from tests.e2e.status import account, comes_to, gist, kubeconfig_with, report, status
from tests.support import LWSBOOT, eventually, running
from tests.support.manifests import disaggregated, job, jobset, lws, replicated, service, statefulset, template
from tests.support.servers import in_background

BOOT = ["lwsboot", "run", "--roll-call=on", "--framework=none", "--"]
SLEEP = ["sleep", "infinity"]
STARTS = {"boot": BOOT, "bare": []}
KEPT = {"restartPolicy": "None"}
RUNS = ("running", None, None)


@pytest.fixture
def viewer(ns, tmp_path):
    return account(ns, tmp_path, "--clusterrole=view")


def with_odd_worker(name, **changes):
    """Its leader is well."""
    command = [*STARTS[name], *SLEEP]
    return lws(name, 2, pod_spec(command, **changes), shape={"leaderTemplate": template(name, pod_spec(command))})


def both(state, code, pod):
    return {f"{name}-0": (state, code, f"{name}-{pod}") for name in STARTS}


def assert_named(ns, viewer, expected, *words, with_log=False):
    """To an administrator, and with the built-in `view` role."""
    for kubeconfig in (None, viewer):
        groups, _ = comes_to(ns, expected, kubeconfig=kubeconfig, with_log=with_log)
        for group in groups.values():
            said = "\n".join([group["verdict"]["message"], group["verdict"]["fix"], *group["verdict"]["lines"]])
            assert [each for each in words if each not in said] == [], said
    return groups


@core
def test_unschedulable(ns, viewer):
    ns.apply(*(with_odd_worker(name, container={"resources": {"limits": {"example.com/rare": 8}}}) for name in STARTS))
    assert_named(ns, viewer, both("stuck", "unschedulable", "0-1"), "Insufficient example.com/rare")


@core
def test_a_missing_image(ns, viewer):
    ns.apply(*(with_odd_worker(name, image="absent:1") for name in STARTS))
    groups = assert_named(ns, viewer, both("stuck", "image", "0-1"), "can't pull its image absent:1")
    assert [(pod["name"], pod["rank"], pod["stage"]) for pod in groups["bare-0"]["pods"]][1] == (
        "bare-0-1",
        1,
        "no-image",
    )


@core
def test_a_crashing_init_container(ns, viewer):
    script = "case $(hostname) in *-0-2) echo 'no such bucket'; exit 3;; esac"
    first = [{"name": "fetch", "image": IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", script]}]
    ns.apply(
        *(lws(name, 3, pod_spec([*boot, *SLEEP], initContainers=first), shape=KEPT) for name, boot in STARTS.items())
    )
    eventually(lambda: all("no such bucket" in ns.log(f"{name}-0-2", "fetch") for name in STARTS), 120, 0.5)
    words = ["exit code 3 in its init container fetch", "no such bucket"]
    assert_named(ns, viewer, both("failing", "init-crash", "0-2"), *words, with_log=True)


@core
def test_a_quota_that_blocks_a_worker(ns, viewer):
    ns.kubectl("create", "quota", "small", "--hard=requests.example.com/chip=0")
    eventually(lambda: ns.get("resourcequotas")[0].get("status", {}).get("used"), 60, 0.3)
    greedy = {"container": {"resources": {"limits": {"example.com/chip": 1}}}}
    ns.apply(
        *(with_odd_worker(name, **greedy) for name in STARTS),
        jobset("set", replicated("a", 1, 2, pod_spec(SLEEP, **greedy))),
    )
    expected = {**both("stuck", "quota", "0-1"), "set/a": ("stuck", "quota", "set-a-0-0")}
    assert_named(ns, viewer, expected, "can't be created: exceeded quota: small")


def test_a_pod_that_admission_refuses(ns):
    ns.kubectl("label", "namespace", ns.name, "pod-security.kubernetes.io/enforce=baseline")
    ns.apply(statefulset("t", 2, pod_spec(SLEEP, hostPID=True)))
    groups, _ = comes_to(ns, {"t": ("stuck", "refused", "t-0")})
    assert 't-0 can\'t be created: violates PodSecurity "baseline:latest"' in groups["t"]["verdict"]["message"]


@core
def test_the_leader_ready_deadlock(ns, viewer):
    probe = {"container": {"readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1}}}
    by_hand = ["torchrun", "--nnodes=$(LWS_GROUP_SIZE)", "--node-rank=$(LWS_WORKER_INDEX)"]
    by_hand += ["--master-addr=$(LWS_LEADER_ADDRESS)", incidents.SCRIPT]
    specs = {"boot": pod_spec([*BOOT, *SLEEP], **probe), "bare": pod_spec(by_hand, venv="torch", **probe)}
    ns.apply(*(lws(name, 2, spec, startupPolicy="LeaderReady") for name, spec in specs.items()))
    groups, found = comes_to(ns, both("stuck", "leader-ready", "0-1"))
    assert {group["verdict"]["fix"] for group in groups.values()} == {"Set `startupPolicy: LeaderCreated`."}
    assert ("leader-ready", f"{ns.name}/leaderworkerset/bare", "spec.startupPolicy") in [
        (each["code"], each["file"], each["field"]) for each in found["findings"]
    ]
    # Without the object there is no lint, so only lwsboot's log shows that the wait has no end.
    expected = {"boot-0": ("stuck", "leader-ready", "boot-0-1"), "bare-0": ("starting", "leader-ready", "bare-0-1")}
    _, found = comes_to(ns, expected, kubeconfig=viewer)
    assert "leaderworkersets" in found["not_checked"][0]
    comes_to(ns, {"bare-0": ("stuck", "leader-ready", "bare-0-1")}, "bare", "--patience=1s", kubeconfig=viewer)


def test_the_start_order_of_a_statefulset_and_a_jobset(ns):
    never = {"container": {"readinessProbe": {"exec": {"command": ["false"]}}}}
    ordered = statefulset(
        "t", 2, pod_spec([*BOOT[:-1], "--size=2", "--", *SLEEP], **never), podManagementPolicy="OrderedReady"
    )
    later = replicated("train", 1, 1, pod_spec(SLEEP), dependsOn=[{"name": "fetch", "status": "Complete"}])
    ns.apply(service("t"), ordered, jobset("set", replicated("fetch", 1, 1, pod_spec(SLEEP)), later))
    expected = {"t": ("stuck", "ordered-ready", "t-1"), "set/fetch": RUNS, "set/train": RUNS}
    groups, _ = comes_to(ns, expected, "--patience=1s")
    assert (groups["set/train"]["pods"][0]["stage"], groups["set/train"]["straggler"]) == ("later", None)


@core
def test_a_suspended_jobset(ns, viewer):
    ns.apply(
        *(jobset(name, replicated("a", 1, 2, pod_spec([*boot, *SLEEP])), suspend=True) for name, boot in STARTS.items())
    )
    groups = assert_named(ns, viewer, {f"{name}/a": ("stuck", "suspended", None) for name in STARTS}, "is suspended")
    subprocess.run(groups["bare/a"]["verdict"]["fix"].partition(": ")[2], shell=True, check=True)
    assert status(ns, "jobset/bare", "--wait").returncode == 0


def test_a_jobset_in_kueues_queue(ns):
    """Kueue itself doesn't run: its Workload is written as it would write it."""
    queued = jobset("t", replicated("a", 1, 2, pod_spec(SLEEP)), suspend=True)
    queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    ns.apply(queued)
    owner = {
        "apiVersion": queued["apiVersion"],
        "kind": "JobSet",
        "name": "t",
        "uid": ns.get("jobsets")[0]["metadata"]["uid"],
    }
    why = "couldn't assign flavors to pod set a: insufficient unused quota for cpu in flavor default, 4 more needed"
    ns.apply(
        {
            "apiVersion": "kueue.x-k8s.io/v1beta1",
            "kind": "Workload",
            "metadata": {"name": "jobset-t-1a2b3", "ownerReferences": [owner]},
            "spec": {"queueName": "team"},
            "status": {
                "conditions": [{"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": why}]
            },
        }
    )
    groups, _ = comes_to(ns, {"t/a": ("starting", "queued", None)})
    assert groups["t/a"]["verdict"]["message"] == f"JobSet t waits in Kueue's queue team: {why}"


@core
def test_a_pending_pod_group(ns, volcano):
    """LWS makes the PodGroups. Volcano's scheduler doesn't run, so its answer is written by hand."""
    ns.apply(*(lws(name, 2, pod_spec([*boot, *SLEEP], schedulerName="volcano")) for name, boot in STARTS.items()))
    eventually(lambda: len(ns.get("podgroups")) == 2 and len(ns.pods()) == 4, 120, 0.5)
    groups, _ = comes_to(ns, both("stuck", "gang", "0"), "--patience=1s")
    assert "is Pending in the queue default" in groups["bare-0"]["verdict"]["message"]
    refusal = {
        "type": "Unschedulable",
        "status": "True",
        "reason": "NotEnoughResources",
        "message": "2/2 tasks in gang",
    }
    for each in ns.get("podgroups"):
        patch = json.dumps({"status": {"phase": "Inqueue", "conditions": [refusal]}})
        ns.kubectl("patch", "podgroup", each["metadata"]["name"], "--type=merge", "-p", patch)
    groups, _ = comes_to(ns, both("starting", "gang", "0"))  # Volcano says the same of a gang that waits for its turn.
    assert "Inqueue in the queue default; Unschedulable, NotEnoughResources" in groups["boot-0"]["verdict"]["message"]


@core
def test_out_of_memory(ns, viewer):
    greedy = "import socket, time; socket.gethostname().endswith('-0-1') and b'x' * 2**30; time.sleep(1e6)"
    limited = {"resources": {"limits": {"memory": "96Mi"}}}
    specs = {name: pod_spec([*boot, "python", "-c", greedy], container=limited) for name, boot in STARTS.items()}
    ns.apply(*(lws(name, 2, spec, shape=KEPT) for name, spec in specs.items()))
    assert_named(ns, viewer, both("failing", "out-of-memory", "0-1"), "limit 96Mi")


@pytest.mark.parametrize("name", with_core(STARTS, "boot"))
def test_one_rank_crashes_a_torchrun_job_of_three(ns, viewer, name):
    by_hand = ["--nnodes=3", "--node-rank=$(JOB_COMPLETION_INDEX)", "--master-addr=t-0.t"]
    start = {"boot": ["lwsboot", "run", "--roll-call=on", "--size=3", "--", "torchrun"], "bare": ["torchrun", *by_hand]}
    script = 'until getent hosts t-0.t >/dev/null; do sleep 0.2; done; exec "$@"'
    command = [*([] if name == "boot" else ["sh", "-c", script, "sh"]), *start[name], "/workloads/one_fails.py"]
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    spec = pod_spec(command, "lwsboot-pytorch:test", "torch", {"HF_TOKEN": "not-for-the-screen"}, **GATED)
    spec["containers"][0]["env"].append({"name": "JOB_COMPLETION_INDEX", "valueFrom": index})
    made = job("t", 3, spec, backoffLimitPerIndex=0)
    del made["spec"]["backoffLimit"]  # Or the first failure would delete the other pods, and there would be no choice.
    ns.apply(service("t"), made)
    comes_to(ns, {"t": ("starting", "gated", "t-0")})
    for rank in range(3):
        ns.release(f"t-{rank}")
        eventually(lambda: ns.is_ready("t-0"))  # Or `bare` would wait out a cached denial of its name.
    assert [ns.ended(f"t-{rank}", 300)["exitCode"] for rank in range(3)] == [1, 1, 1]
    verdict = assert_named(ns, viewer, {"t": ("failing", "crash", "t-1")}, "ValueError: shard 7 is corrupt")["t"][
        "verdict"
    ]
    victims = [ns.pod_name(host) for host in ("t-0", "t-2")]
    assert any(f"{', '.join(order)} only followed" in verdict["message"] for order in (victims, victims[::-1]))
    assert "loading shard 7 on t-1 with ***" in verdict["lines"]
    assert "not-for-the-screen" not in status(ns).stdout


@core
def test_a_roll_call_that_holds(ns, viewer):
    ns.apply(incidents.with_workers_port(29501))
    groups = assert_named(ns, viewer, {"t-0": ("stuck", "roll-call", "t-0-1")}, "port 29501; t-0 has 29500")
    assert [pod["stage"] for pod in groups["t-0"]["pods"]] == ["roll-call", "roll-call"]


def test_a_pod_that_lwsboot_waits_for_and_one_without_a_name(ns):
    late = ["sh", "-c", 'case $(hostname) in *-1) exec sleep infinity;; esac; exec "$@"', "sh"]
    waits = ["lwsboot", "run", "--size=2", "--wait=all", "--log-format=json", "--", *SLEEP]
    ns.apply(lws("t", 2, pod_spec([*late, *BOOT, *SLEEP])))
    ns.apply(service("s", selector={"statefulset.kubernetes.io/pod-name": "s-0"}), statefulset("s", 2, pod_spec(waits)))
    groups, _ = comes_to(ns, {"t-0": ("starting", "waiting", "t-0-1"), "s": ("stuck", "no-endpoint", "s-1")})
    assert "the Service s does not select s-1" in groups["s"]["verdict"]["message"]


@core
def test_a_half_done_rollout(ns, viewer):
    def sets(image=IMAGE, **env):
        for name, boot in STARTS.items():
            yield lws(name, 2, pod_spec([*boot, *SLEEP], image, env=env), replicas=2)

    ns.apply(*sets())
    comes_to(ns, {f"{name}-{index}": RUNS for name in STARTS for index in (0, 1)})
    ns.apply(*sets("absent:2"))
    expected = {**both("starting", "rollout", "0"), **{f"{name}-1": ("stuck", "image", f"{name}-1") for name in STARTS}}
    for kubeconfig in (None, viewer):
        groups, _ = comes_to(ns, expected, kubeconfig=kubeconfig)
        assert "the new revision of a rollout that is half done" in groups["bare-1"]["verdict"]["message"]
        assert groups["bare-0"]["pods"][0]["revision"] != groups["bare-1"]["pods"][0]["revision"]


def test_a_surge_that_a_quota_blocks(ns):
    def version(number):
        rollout = {"type": "RollingUpdate", "rollingUpdateConfiguration": {"maxSurge": 1, "maxUnavailable": 0}}
        return lws("t", 2, pod_spec(SLEEP, env={"VERSION": number}), rolloutStrategy=rollout)

    ns.kubectl("create", "quota", "small", "--hard=pods=2")
    ns.apply(version("1"))
    comes_to(ns, {"t-0": RUNS})
    ns.apply(version("2"))
    comes_to(ns, {"t-0": ("starting", "rollout", "t-0"), "t-1": ("stuck", "quota", "t-1")})


def test_a_pod_that_is_deleted_has_not_crashed(ns):
    ns.apply(statefulset("t", 2, pod_spec(SLEEP)))
    comes_to(ns, {"t": RUNS})
    ns.kubectl("patch", "pod", "t-1", "-p", '{"metadata": {"finalizers": ["example.com/kept"]}}')
    try:
        ns.kubectl("delete", "pod", "t-1", "--wait=false")
        ns.kubectl("wait", "pod/t-1", "--for=jsonpath={.metadata.deletionGracePeriodSeconds}=0", "--timeout=120s")
        assert gist(report(ns)["groups"][0]) == ("starting", "terminating", "t-1")
    finally:
        ns.kubectl("patch", "pod", "t-1", "-p", '{"metadata": {"finalizers": null}}')


def test_a_jobset_that_has_used_up_its_restarts(ns, viewer):
    spec = pod_spec(
        ["sh", "-c", "case $(hostname) in *-1) echo 'OSError: no disk'; exit 5;; esac; exec sleep infinity"]
    )
    ns.apply(jobset("t", replicated("a", 1, 2, {**spec, "restartPolicy": "Never"}), failurePolicy={"maxRestarts": 1}))
    ns.kubectl("wait", "jobset/t", "--for=condition=Failed", "--timeout=150s")
    groups = assert_named(ns, viewer, {"t/a": ("failing", "crash", "t-a-0-1")}, "OSError: no disk", "won't be retried")
    assert groups["t/a"]["pods"][1]["restarts"] == 1


def test_a_disaggregatedset_and_a_job_without_an_index(ns, viewer):
    ns.apply(disaggregated("both", {role: lws(role, 1, pod_spec(SLEEP)) for role in ("prefill", "decode")}))
    ns.apply(job("queue", None, pod_spec(SLEEP), completionMode="NonIndexed", parallelism=2))
    eventually(lambda: len(ns.pods()) == 4, 120, 0.5)
    for kubeconfig in (None, viewer):
        names = [group["name"] for group in report(ns, "disaggregatedset/both", kubeconfig=kubeconfig)["groups"]]
        assert sorted(name.rpartition("-")[2] for name in names) == ["decode", "prefill"]
    groups, found = comes_to(ns, {"queue": RUNS}, "queue")
    assert (len(groups["queue"]["pods"]), found["findings"]) == (2, [])


def test_one_stale_pod_in_a_statefulset(ns, viewer):
    def sets(version):
        for name, boot in {"boot": ["lwsboot", "run", "--size=3", "--framework=none", "--"], "bare": []}.items():
            spec = pod_spec([*boot, *SLEEP], env={"VERSION": version})
            yield statefulset(name, 3, spec, updateStrategy={"rollingUpdate": {"partition": 1}})

    ns.apply(*map(service, STARTS), *sets("1"))
    comes_to(ns, dict.fromkeys(STARTS, RUNS))
    ns.apply(*sets("2"))
    # Nothing shows that the pods of `bare` must agree, so its partition may be a canary.
    expected = {"boot": ("stuck", "mixed-revisions", "boot-0"), "bare": ("running", "mixed-revisions", "bare-0")}
    assert_named(ns, viewer, expected, "`partition: 1` keeps it so")


@core
def test_healthy_and_finished_jobs_get_no_complaint(ns, viewer):
    for name, boot in STARTS.items():
        sized = [*boot[:-1], "--size=2", "--"] if boot else []
        ns.apply(
            lws(name, 2, pod_spec([*boot, *SLEEP])),
            jobset(f"{name}-set", replicated("a", 1, 2, pod_spec([*sized, "true"]))),
            service(f"{name}-job"),
            job(f"{name}-job", 2, pod_spec([*sized, "true"])),
        )
    ns.apply(job("in-turns", 3, pod_spec(SLEEP), parallelism=1))
    done = ("finished", None, None)
    expected = {"in-turns": RUNS}
    for name in STARTS:
        expected |= {f"{name}-0": RUNS, f"{name}-set/a": done, f"{name}-job": done}
    assert status(ns, "--wait").returncode == 0
    found = report(ns)
    assert (found["findings"], found["not_checked"]) == ([], [])
    for kubeconfig in (None, viewer):
        comes_to(ns, expected, kubeconfig=kubeconfig)


def crashing_worker(**changes):
    """Each start prints another pod's UID. A pod that is deleted stays a little, for the sake of a busy machine."""
    script = 'case $(hostname) in *-1) sleep 2; echo "OSError: no GPU for $UID"; exit 1;; esac; exec sleep infinity'
    uid = {"env": [{"name": "UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}]}
    return lws("t", 2, pod_spec(["sh", "-c", script], container=uid, terminationGracePeriodSeconds=3, **changes))


@core
def test_watch_keeps_the_first_crash_when_the_group_is_recreated(ns, viewer, tmp_path):
    ns.apply(crashing_worker(**GATED))
    watch, text, reports = [LWSBOOT, "status", "t", "-n", ns.name, "--watch"], tmp_path / "text", tmp_path / "json"
    screen, terminal = pty.openpty()
    drawn, uids = bytearray(), []

    def draw():
        with suppress(OSError):
            while chunk := os.read(screen, 65536):
                drawn.extend(chunk)

    def new_worker():
        uid = ns.pods().get("t-0-1", {}).get("metadata", {}).get("uid")
        return uid not in uids and uid

    in_background(draw)
    with (
        text.open("w") as to_text,
        reports.open("w") as to_reports,
        running(watch, stdout=to_text),
        running([*watch, "-o", "json", "--kubeconfig", viewer], stdout=to_reports),
        running(watch, stdout=terminal, env={**os.environ, "TERM": "xterm"}),
    ):
        eventually(lambda: text.read_text() and reports.read_text() and drawn)
        for _ in range(2):
            uids.append(eventually(new_worker, 180, 0.3))
            ns.release("t-0")
            ns.release("t-0-1")
        eventually(new_worker, 180, 0.3)
        first, count = f"OSError: no GPU for {uids[0]}", reports.read_text().count("\n")
        drawn.clear()
        ns.release("t-0")  # A change, so that there is a report from after the second recreation.
        line, *_ = eventually(lambda: reports.read_text().split("\n")[count:-1])
        picture, *_ = eventually(lambda: drawn.decode(errors="replace").split("\x1b[2J")[1:-1])
    os.close(terminal)
    (group,) = json.loads(line)["groups"]
    kept = group["first_failure"] or group["verdict"]
    assert (kept["code"], kept["pod"], kept["lines"]) == ("crash", "t-0-1", [first])
    assert first in picture
    assert [each in text.read_text() for each in (first, "\x1b", "t-0 failed")] == [True, False, False]


def test_a_restart_loop_and_its_cure(ns):
    ns.apply(crashing_worker())
    comes_to(ns, {"t-0": ("failing", "restart-loop", "t-0-1")})
    ns.apply(lws("t", 2, pod_spec(SLEEP)))
    assert status(ns, "--wait").returncode == 0


@pytest.mark.parametrize("path", [REPOSITORY / "docs/broken.yaml", *EXAMPLES], ids=lambda path: path.stem)
def test_the_live_lint_finds_what_plan_finds(ns, path):
    """The server's defaults and the controllers' own Services add nothing. The quota keeps the pods from being made."""
    ns.kubectl("create", "quota", "none", "--hard=pods=0")
    ns.kubectl("apply", "-f", str(path))
    found = report(ns)
    assert found["groups"]
    live = sorted((each["code"], each["message"]) for each in found["findings"])
    assert live == sorted((each.code, each.message) for each in api.plan(path, namespace=ns.name).findings)


def test_the_manual_shows_real_output(ns, cluster_script):
    """The node is given 24 devices that don't exist. Numbers vary, and so do the bars."""

    def shape(text):
        varying = r"\|.*\||e2e-\w+|default|\w+(?= +-$)|[\d.]+[ms]?| "
        return sorted(re.sub(varying, "", line) for line in text.splitlines())

    idled = 30 if os.environ.get("UPDATE_DOCS") else 2
    capacity = json.dumps({"status": {"capacity": {"example.com/gpu": "24"}}})
    ns.kubectl("patch", "node", "node-1", "--subresource=status", "--type=merge", "-p", capacity)
    eventually(lambda: ns.get("nodes")[0]["status"]["allocatable"].get("example.com/gpu") == "24", 120, 0.5)
    ns.kubectl("apply", "-f", str(REPOSITORY / "docs/stuck.yaml"))
    group = eventually(lambda: (group := report(ns)["groups"][0])["idle_accelerator_minutes"] > idled and group, 180, 1)
    pending = [pod["name"] for pod in group["pods"] if pod["stage"] != "running"]
    assert [group["straggler"]] == [group["verdict"]["pod"]] == pending
    shown = status(ns, "llm").stdout
    path = REPOSITORY / "docs/guides/find-out-why.md"
    page = path.read_text()
    before = re.search(r"(?s)```text\n\$ lwsboot status llm\n(.*?)```", page)
    if os.environ.get("UPDATE_DOCS"):
        shown = shown.replace(ns.name, "default")
        path.write_text(page[: before.start(1)] + shown + page[before.end(1) :])
    else:
        assert shape(shown) == shape(before[1]), shown  # Any of the workers may be the one.


def test_the_live_lint_sees_what_is_really_there(ns):
    spec = pod_spec(["lwsboot", "run", "--", "torchrun", "t.py"], **GATED)
    ns.apply(statefulset("t", 2, {**spec, "serviceAccountName": "lwsboot"}))

    def findings():
        return {each["code"]: each for each in report(ns)["findings"]}

    assert {code: "in the cluster" in each["message"] for code, each in findings().items()} == {
        "service-missing": True,
        "needs-role": True,
    }
    ns.grant_reads()
    closed = {"podSelector": {}, "policyTypes": ["Ingress"]}
    ns.apply(
        service("t"),
        {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "closed"}, "spec": closed},
    )
    assert {code: each["file"] for code, each in findings().items()} == {
        "network-policy": f"{ns.name}/networkpolicy/closed"
    }


def test_it_goes_on_with_what_it_may_read(ns, tmp_path):
    ns.kubectl("create", "role", "few", "--verb=list", "--resource=pods,statefulsets")
    few = account(ns, tmp_path, "--role=few")
    ns.apply(statefulset("t", 2, pod_spec(["sh", "-c", "case $(hostname) in t-1) exit 7;; esac; exec sleep infinity"])))
    _, found = comes_to(ns, {"t": ("failing", "crash", "t-1")}, kubeconfig=few)
    assert all(each in found["not_checked"][0] for each in ("leaderworkersets", "services", "pods/log"))
    done = status(ns, "-A", kubeconfig=few)
    assert (done.returncode, done.stdout) == (2, "")
    assert "is forbidden in the cluster as a whole" in done.stderr


def test_credentials_from_a_plugin_and_in_a_pod(ns, viewer, tmp_path):
    ns.apply(statefulset("t", 2, pod_spec(SLEEP, "absent:1")))
    token = yaml.safe_load(viewer.read_text())["users"][0]["user"]["token"]
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
    plugin = {"exec": {"apiVersion": version, "command": "echo", "args": [answer], "interactiveMode": "Never"}}
    comes_to(ns, {"t": ("stuck", "image", "t-0")}, kubeconfig=kubeconfig_with(ns, tmp_path / "plugin", plugin))

    done = status(ns, kubeconfig=kubeconfig_with(ns, tmp_path / "expired", {"token": token[:-4] + "AAAA"}))
    assert (done.returncode, "refuses the credentials (401)" in done.stderr) == (2, True)

    packages = Path(pytest.__file__).parents[1]
    spec = pod_spec(SLEEP, serviceAccountName="reader", env={"PYTHONPATH": "/packages"})
    mount(spec, spec["containers"][0], packages, "/packages")
    ns.apply(pod("inside", spec))
    eventually(lambda: ns.is_ready("inside"), 120, 0.5)
    assert "t-0 can't pull its image" in ns.execute("inside", "sh", "-c", "python -m lwsboot status 2>&1; true")
