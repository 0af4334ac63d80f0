"""`status` on the real cluster, where the wording of a log or the pods' readiness would mislead."""

import json
import subprocess

from tests.e2e.kube import IMAGE, pod_spec
from tests.e2e.marks import core
from tests.e2e.status import account, comes_to, kubeconfig_with, report, status
from tests.support import eventually
from tests.support.manifests import job, jobset, replicated, service, statefulset

RUNS = ("running", None, None)
TIMED_OUT = "TimeoutError: RPC call to execute_model timed out."
# It fails with the text of /tmp/fail, once the test has written that.
ON_REQUEST = ["sh", "-c", "until [ -s /tmp/fail ]; do sleep 0.2; done; cat /tmp/fail; exit 1"]


def fail(ns, host, text):
    """Lets a second pass first, since the API's stamps are whole seconds."""
    ns.execute(
        host, "sh", "-c", f"sleep 2; echo '{text}' >/tmp/next; (sleep 0.5; mv /tmp/next /tmp/fail) >/dev/null 2>&1 &"
    )


@core
def test_a_leader_that_dies_after_its_worker_was_deleted(ns, tmp_path):
    viewer = account(ns, tmp_path, "--clusterrole=view")
    ns.apply(service("t"), statefulset("t", 2, pod_spec(ON_REQUEST)))
    comes_to(ns, {"t": RUNS})
    ns.delete_pod("t-1")
    comes_to(ns, {"t": RUNS})
    fail(ns, "t-0", TIMED_OUT)
    groups, _ = comes_to(ns, {"t": ("failing", "deleted", "t-1")}, kubeconfig=viewer)
    assert "later t-0 failed" in groups["t"]["verdict"]["message"]


def test_a_leader_that_dies_after_the_job_has_replaced_an_evicted_pod(ns):
    spec = pod_spec(ON_REQUEST)
    spec["volumes"].append({"name": "small", "emptyDir": {"sizeLimit": "1Mi"}})
    spec["containers"][0]["volumeMounts"].append({"name": "small", "mountPath": "/small"})
    ns.apply(job("t", 2, spec, backoffLimit=6))
    comes_to(ns, {"t": RUNS})
    evicted = ns.pod_name("t-1")
    ns.execute("t-1", "sh", "-c", "head -c 4000000 /dev/zero >/small/full")
    eventually(lambda: sum(each["spec"]["hostname"] == "t-1" for each in ns.get("pods")) == 2, 240, 1)
    fail(ns, "t-0", TIMED_OUT)

    def verdict():
        found = report(ns)["groups"][0]["verdict"]
        return found and TIMED_OUT in found["lines"] and found

    assert [eventually(verdict, pause=0.5)[key] for key in ("code", "pod")] == ["evicted", evicted]


@core
def test_an_error_after_long_progress_bars(ns):
    program = "for _ in range(300): print('\\r 50%|####|' * 1400)\nraise KeyError('label')"
    spec = pod_spec(
        ["sh", "-c", 'case $(hostname) in t-1) exec python -uc "$0" 2>&1;; esac; exec sleep infinity', program]
    )
    made = job("t", 2, spec, backoffLimitPerIndex=0)
    del made["spec"]["backoffLimit"]
    ns.apply(made)
    groups, _ = comes_to(ns, {"t": ("failing", "crash", "t-1")})
    assert groups["t"]["verdict"]["message"].endswith("KeyError: 'label'")


def test_pods_that_run_and_can_never_meet(ns):
    line = "torchrun --nnodes 3 --node-rank ${HOSTNAME##*-} --master-addr t-0.t /workloads/all_reduce.py"
    ns.apply(service("t"), statefulset("t", 2, pod_spec(["bash", "-c", line], "stand-in-pytorch:test", "torch")))
    eventually(lambda: ns.is_ready("t-0") and ns.is_ready("t-1"), 120, 0.5)
    groups, _ = comes_to(ns, {"t": ("stuck", "cant-work", None)})
    assert "--nnodes" in groups["t"]["verdict"]["message"]


def test_a_group_that_has_recovered_from_one_crash(ns):
    ns.apply(statefulset("t", 2, pod_spec(ON_REQUEST)))
    comes_to(ns, {"t": RUNS})
    fail(ns, "t-1", "OSError: disk full")
    comes_to(ns, {"t": ("failing", "crash", "t-1")})
    groups, _ = comes_to(ns, {"t": RUNS})
    assert groups["t"]["first_failure"]["lines"] == ["OSError: disk full"]


def test_a_helper_that_keeps_a_job_from_completing(ns):
    spec = pod_spec(["true"])
    spec["containers"].append(
        {"name": "shipper", "image": IMAGE, "imagePullPolicy": "Never", "command": ["sleep", "1d"]}
    )
    ns.apply(job("t", 2, spec))
    groups, _ = comes_to(ns, {"t": ("stuck", "helper-running", "t-0")}, "--patience=1s")
    assert "Make shipper end too" in groups["t"]["verdict"]["fix"]


def test_a_finalizer_that_blocks_a_jobsets_restart(ns):
    workers = replicated("a", 1, 2, {**pod_spec(ON_REQUEST), "restartPolicy": "Never"})
    ns.apply(jobset("t", workers, failurePolicy={"maxRestarts": 3}))
    comes_to(ns, {"t/a": RUNS})
    held = ns.pod_name("t-a-0-1")
    ns.kubectl(
        "patch",
        "pod",
        held,
        "--type=json",
        "-p",
        '[{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/kept"}]',
    )
    try:
        fail(ns, "t-a-0-1", "OSError: disk full")
        groups, _ = comes_to(ns, {"t/a": ("stuck", "terminating", "t-a-0-1")})
        assert "example.com/kept" in groups["t/a"]["verdict"]["message"]
        subprocess.run(groups["t/a"]["verdict"]["fix"].partition("remove it: ")[2], shell=True, check=True)
        comes_to(ns, {"t/a": RUNS})
    finally:
        ns.kubectl("patch", "pod", held, "-p", '{"metadata": {"finalizers": null}}', check=False)


@core
def test_it_reads_as_the_user_that_the_kubeconfig_impersonates(ns, tmp_path):
    ns.apply(statefulset("t", 2, pod_spec(ON_REQUEST, "absent:1")))
    ns.kubectl("create", "rolebinding", "team", "--clusterrole=view", "--group=team")
    eventually(lambda: ns.kubectl("get", "statefulsets", "--as=jo", "--as-group=team", check=False), pause=0.3)
    admin = json.loads(ns.kubectl("config", "view", "--minify", "--flatten", "--raw", "-o", "json"))["users"][0]["user"]
    for groups, may_read in ((["other"], False), (["other", "team"], True)):
        path = kubeconfig_with(ns, tmp_path / "config", {**admin, "as": "jo", "as-groups": groups})
        assert bool(ns.kubectl("--kubeconfig", str(path), "get", "statefulsets", check=False)) == may_read
        assert ("StatefulSet t" in status(ns, kubeconfig=path).stdout) == may_read


@core
def test_until_finished_gives_the_jobs_verdict(ns):
    script = "sleep 8; case $(hostname) in bad-1) echo 'OSError: no disk'; exit 5;; esac"
    ns.apply(*(job(name, 2, pod_spec(["sh", "-c", script])) for name in ("good", "bad")))
    good, bad = (status(ns, name, "--wait", "--until", "finished", "-o", "json") for name in ("good", "bad"))
    assert (good.returncode, json.loads(good.stdout)["groups"][0]["state"]) == (0, "finished")
    assert (bad.returncode, json.loads(bad.stdout)["groups"][0]["verdict"]["lines"]) == (1, ["OSError: no disk"])
