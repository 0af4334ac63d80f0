"""Volcano Jobs, and a controller that lwsboot doesn't know. Their pods are real, but are made by hand."""

import json

import pytest
import yaml

from tests.e2e import volcano
from tests.e2e.examples import example, on_cpus
from tests.e2e.kube import GATED, THEN_STAY, pod, pod_spec
from tests.e2e.likeness import assert_plan_equals_pods
from tests.e2e.marks import core, with_core
from tests.e2e.status import comes_to
from tests.support import lwsboot
from tests.support.manifests import service, volcano_job

RUN = ["lwsboot", "run", "--"]
SHAPES = {
    "two tasks": volcano_job("v", {"a-worker": 2, "master": 1}, pod_spec([*RUN, "torchrun", "x.py"]), ["svc", "env"]),
    "no labels": volcano_job("v", {"head": 1, "y-node": 2}, pod_spec([*RUN, "torchrun", "x.py"], podinfo=False)),
    "pytorch": volcano_job("v", {"board": 1, "worker": 2, "master": 1}, pod_spec([*RUN, "python"]), ["pytorch"]),
    "no variables": volcano_job(
        "v",
        {"ps": 1, "worker": 2},
        pod_spec(["lwsboot", "run", "--tasks=worker=2,ps=1", "--framework=tensorflow", "--", "python"]),
        {"svc": ["--inject-hosts-env=false"]},
    ),
}


def create_pods(ns, job):
    (live,) = ns.get("jobs.batch.volcano.sh")
    ns.apply(*volcano.objects_of(job, ns.name, live["metadata"]["uid"]))


@pytest.mark.parametrize("shape", with_core(list(SHAPES), "pytorch"))
def test_plan_equals_the_pods(ns, shape):
    job = json.loads(json.dumps(SHAPES[shape]))
    assert_plan_equals_pods(ns, [job], lambda objects: create_pods(ns, objects[0]))


@core
def test_the_example_all_reduces_and_status_names_a_late_worker(ns):
    objects = example(
        "more-controllers/volcano-job.yaml", {'"8"': '"1"', "[lwsboot,": f"[{json.dumps(THEN_STAY)[1:-1]}, lwsboot,"}
    )
    (job,) = json.loads(json.dumps(on_cpus(objects, "lwsboot-pytorch:test", "torch", {"train.py": "all_reduce.py"})))
    job["spec"]["tasks"][1]["template"]["spec"] |= GATED
    ns.apply(job)
    create_pods(ns, job)
    ns.release("gang-worker-0")
    ns.wait_for_log("gang-master-0", "gang-worker-1")
    groups, _ = comes_to(ns, {"gang": ("starting", "gated", "gang-worker-1")}, "vcjob/gang")
    assert groups["gang"]["kind"] == "Volcano Job"
    ns.release("gang-worker-1")
    for rank, host in enumerate(("gang-master-0", "gang-worker-0", "gang-worker-1")):
        log = ns.wait_for_log(host, "EXIT=0")
        assert f"RESULT rank={rank} world=3 sum=6" in log and "(volcano)" in log


def test_inject_gives_a_job_without_plugins_its_names(ns):
    spec = pod_spec(["sh", "-c", "torchrun /workloads/all_reduce.py; sleep infinity"], "stand-in-pytorch:test", "torch")
    before = yaml.safe_dump(volcano_job("v", {"node": 2}, spec, plugins={}))
    job = yaml.safe_load(lwsboot("inject", "--image", "lwsboot:0.2.0", stdin=before, check=True).stdout)
    ns.apply(job)
    create_pods(ns, job)
    for rank in range(2):
        ns.wait_for_log(f"v-node-{rank}", f"RESULT rank={rank} world=2 sum=3")


@pytest.mark.parametrize("rendezvous", with_core(["static", "c10d"], "static"))
def test_a_role_based_group_whose_workers_have_no_names(ns, rendezvous):
    """With the options of the example, and the variables and names that its controller gives by default."""
    (group,) = example("more-controllers/rolebasedgroup.yaml")
    (given,) = group["spec"]["roles"][0]["leaderWorkerPattern"]["template"]["spec"]["containers"]
    command = [*THEN_STAY, *RUN, "torchrun", f"--rdzv-backend={rendezvous}", "/workloads/all_reduce.py"]
    ns.apply(service("s-g-train"))
    for rank in (2, 1, 0):
        env = {"RBG_LWP_WORKER_INDEX": str(rank), "RBG_LWP_GROUP_SIZE": "3"}
        env["RBG_LWP_LEADER_ADDRESS"] = f"g-train-0-0.s-g-train.{ns.name}"
        names = {} if rank else {"hostname": "g-train-0-0", "subdomain": "s-g-train"}
        spec = pod_spec(command, "lwsboot-pytorch:test", "torch", env, podinfo=False, **names)
        spec["containers"][0]["env"] += given["env"]
        ns.apply(pod(f"g-train-0-{rank}", spec, {"app": "s-g-train"}))
    logs = [ns.wait_for_log(f"g-train-0-{rank}", "EXIT=0") for rank in range(3)]
    for rank, log in enumerate(logs):
        assert f"rank {rank} of 3 (custom)" in log and "world=3 sum=6" in log and "roll call" in log
