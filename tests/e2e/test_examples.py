"""Real jobs from the files in examples/, under the real controllers. vLLM's are in test_frameworks.py."""

import copy

import pytest
import yaml

from tests.e2e.examples import as_it_stands, example, on_cpus
from tests.e2e.kube import IMAGE
from tests.e2e.marks import core
from tests.support import eventually, lwsboot


@core
def test_torchrun_on_a_jobset(ns):
    ns.apply(*as_it_stands(example("torchrun-jobset.yaml"), "pytorch", "torch"))
    for rank, host in enumerate(["pretrain-node-0-0", "pretrain-node-0-1", "pretrain-node-1-0", "pretrain-node-1-1"]):
        ns.wait_for_log(host, f"rank {rank} of 4 has learnt the weight 1.50", 240, "trainer")
    ns.kubectl("wait", "--for=condition=Completed", "jobset/pretrain", "--timeout=120s")


@core
def test_torchrun_in_groups_with_a_service_each(ns):
    ns.apply(*as_it_stands(example("torchrun-lws.yaml"), "pytorch", "torch"))
    for leader in ("shards-0", "shards-1"):
        for rank, host in enumerate([leader, f"{leader}-1", f"{leader}-2"]):
            log = ns.wait_for_log(host, f"rank {rank} of 3 has the sum 6", 240, "server")
            assert f"leader {leader}.{leader}.{ns.name}.svc.cluster.local" in log


def test_a_job_that_trains_alone_until_it_is_injected(ns):
    objects = as_it_stands(example("before-inject.yaml"), "pytorch", "torch")
    ns.apply(*objects)
    ns.wait_for_log("finetune-1", "rank 1 of 2 has learnt the weight 0.50", 240, "trainer")
    ns.clear()
    ns.apply(lwsboot("inject", "--image", IMAGE, stdin=yaml.safe_dump_all(objects), check=True).stdout)
    ns.wait_for_log("finetune-1", "rank 3 of 4 has learnt the weight 1.50", 240, "trainer")


@pytest.mark.parametrize(("name", "host"), [("tensorflow-statefulset.yaml", "tf"), ("init-container.yaml", "tf-init")])
def test_tensorflow_on_a_statefulset(ns, name, host):
    ns.apply(*as_it_stands(example(name), "tensorflow", "tensorflow"))
    for index in range(2):
        ns.wait_for_log(f"{host}-{index}", f"worker {index} has learnt the weight 0.50", 240, "trainer")


def test_tensorflow_with_a_parameter_server(ns):
    ns.apply(*as_it_stands(example("tensorflow-ps-jobset.yaml"), "tensorflow", "tensorflow"))
    ns.wait_for_log("tf-ps-chief-0-0", "have counted 10 steps on /job:ps", 240, "tensorflow")
    ns.kubectl("wait", "--for=condition=Completed", "jobset/tf-ps", "--timeout=120s")


def test_jax_on_a_job(ns):
    ns.apply(*example("jax-job.yaml"))
    ns.wait_for_log("jax-sum-3", "sum 10", 240, "jax")
    ns.kubectl("wait", "--for=condition=Complete", "job/jax-sum", "--timeout=120s")


@pytest.mark.parametrize(
    ("policy", "subgroups"),
    [
        ("LeaderExcluded", [["slices-0-1", "slices-0-2"], ["slices-0-3", "slices-0-4"]]),
        ("LeaderWorker", [["slices-0", "slices-0-1", "slices-0-2"], ["slices-0-3", "slices-0-4"]]),
    ],
)
def test_a_cpu_leader_in_front_of_two_subgroups(ns, policy, subgroups):
    (group,) = example("tpu-subgroups-lws.yaml", {"LeaderExcluded": policy})
    shape = group["spec"]["leaderWorkerTemplate"]
    if policy == "LeaderWorker":  # The leader then is a member of subgroup 0, and must take part.
        shape["leaderTemplate"] = copy.deepcopy(shape["workerTemplate"])
    scripts = {"route.py": "route.py", "serve.py": "then_stay.py"}
    ns.apply(*on_cpus([group], "lwsboot-pytorch:test", "jax", scripts, {"WORKLOAD": "jax_sum.py"}))
    ns.place(5)
    for hosts in subgroups:
        for rank, host in enumerate(hosts):
            ns.wait_for_log(host, f"RESULT rank={rank} world={len(hosts)} sum={sum(range(len(hosts) + 1))}", 240)
    if policy == "LeaderExcluded":
        pods = eventually(lambda: "RESULT" in ns.log("slices-0") and ns.pods(), 60, 0.5)
        assert " ".join(["RESULT", *(pods[host]["status"]["podIP"] for host in sorted(pods))]) in ns.log("slices-0")
