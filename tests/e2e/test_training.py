"""Real frameworks on every controller, with the same command in each pod."""

import json

import pytest

from tests.e2e.hosts import run_locally
from tests.e2e.kube import GATED, IMAGE, THEN_STAY, WORKLOADS, pod_spec
from tests.e2e.marks import with_core
from tests.support import lwsboot
from tests.support.manifests import job, jobset, lws, replicated, service, statefulset

TORCHRUN = ["torchrun", "/workloads/all_reduce.py"]


@pytest.mark.parametrize("controller", ["statefulset", "job", "leaderworkerset", "jobset"])
def test_torchrun_all_reduces_with_a_late_leader(ns, controller):
    command = [*THEN_STAY, "lwsboot", "run", "--size", "3", "--", *TORCHRUN]
    spec = pod_spec(command, "lwsboot-pytorch:test", "torch", **GATED)
    objects, hosts = {
        "statefulset": ([service("t"), statefulset("t", 3, spec)], ["t-0", "t-1", "t-2"]),
        "job": ([service("t"), job("t", 3, spec)], ["t-0", "t-1", "t-2"]),
        "leaderworkerset": ([lws("t", 3, spec)], ["t-0", "t-0-1", "t-0-2"]),
        "jobset": ([jobset("t", replicated("w", 3, 1, spec))], ["t-w-0-0", "t-w-1-0", "t-w-2-0"]),
    }[controller]
    ns.apply(*objects)
    for host in reversed(hosts):
        ns.release(host)
        if host != hosts[0]:
            ns.wait_for_log(host, f"waiting for {hosts[0]}.t.{ns.name}.svc.cluster.local")
    for rank, host in enumerate(hosts):
        log = ns.wait_for_log(host, "EXIT=0")
        assert f"RESULT rank={rank} world=3 sum=6" in log
        assert f"({controller})" in log


def test_tensorflow_image_trains_from_tf_config_alone(ns):
    arguments = {"args": ["sh", "-c", "python /workloads/tf_mirrored.py; sleep infinity"]}
    spec = pod_spec(
        None, "lwsboot-tensorflow:test", "tensorflow", {"LWSBOOT_SIZE": "2"}, podinfo=False, container=arguments
    )
    ns.apply(service("tf"), statefulset("tf", 2, spec))
    for index in range(2):
        ns.wait_for_log(f"tf-{index}", f"RESULT index={index} replicas=2 weight=3.00")


def test_env_sh_from_an_init_container_starts_tensorflow(ns):
    script = ". /out/env.sh && python /workloads/tf_mirrored.py"
    spec = pod_spec([*THEN_STAY, "sh", "-c", script], "stand-in-tensorflow:test", "tensorflow")
    mount = {"name": "out", "mountPath": "/out"}
    spec["volumes"].append({"name": "out", "emptyDir": {}})
    spec["containers"][0]["volumeMounts"].append(mount)
    command = ["lwsboot", "init", "--out", "/out", "--size", "2", "--framework", "tensorflow"]
    spec["initContainers"] = [{"name": "init", "image": IMAGE, "command": command, "volumeMounts": [mount]}]
    ns.apply(service("tf"), statefulset("tf", 2, spec))
    for index in range(2):
        ns.wait_for_log(f"tf-{index}", f"RESULT index={index} replicas=2 weight=3.00")


@pytest.mark.parametrize("kind", with_core(["statefulset", "job"], "job"))
def test_inject_makes_a_plain_manifest_train(ns, kind):
    spec = pod_spec(
        ["sh", "-c", "torchrun /workloads/all_reduce.py; sleep infinity"],
        "stand-in-pytorch:test",
        "torch",
        podinfo=False,
    )
    plain = (
        statefulset("t", 2, spec, serviceName=None)
        if kind == "statefulset"
        else job("t", 2, {**spec, "subdomain": None})
    )
    ns.apply(lwsboot("inject", "-", "--image", IMAGE, stdin=json.dumps(plain), check=True).stdout)
    for rank in range(2):
        ns.wait_for_log(f"t-{rank}", f"RESULT rank={rank} world=2 sum=3")


def test_local_runs_torchrun():
    output = run_locally("torch", "--size", "3", "--", "torchrun", WORKLOADS / "all_reduce.py")
    assert all(f"RESULT rank={rank} world=3 sum=6" in output for rank in range(3))


def test_local_trains_tensorflow():
    output = run_locally(
        "tensorflow", "--size", "2", "--framework", "tensorflow", "--", "python", WORKLOADS / "tf_mirrored.py"
    )
    assert all(f"RESULT index={index} replicas=2 weight=3.00" in output for index in range(2))
