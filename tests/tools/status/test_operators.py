"""States of Volcano and Kubeflow jobs that no controller here can be brought into."""

import pytest

from lwsboot.core.base.errors import Error
from tests.support.manifests import container, pytorchjob, tfjob, trainjob, volcano_job

POD = container("torchrun", "x.py")
VOLCANO_JOBS = "batch.volcano.sh/jobs"


def add_pods(cluster, labels, *names):
    pods = cluster.group(len(names), "unused")
    cluster.items["statefulsets"].clear()
    for pod, name in zip(pods, names, strict=True):
        pod["metadata"] |= {"name": name, "labels": labels, "ownerReferences": []}
    return pods


def test_a_volcano_job_whose_gang_is_not_let_in(cluster):
    cluster.add(VOLCANO_JOBS, volcano_job("v", {"w": 2}, POD))
    refusal = {"type": "Unschedulable", "status": "True", "reason": "NotEnoughResources", "message": "queue is full"}
    cluster.add("podgroups", {"metadata": {"name": "v-uid-v"}, "status": {"phase": "Pending", "conditions": [refusal]}})
    verdict = cluster.verdict()
    assert (verdict["state"], verdict["code"], verdict["pod"]) == ("starting", "gang", "v-w-0")
    assert "queue is full" in verdict["message"]


@pytest.mark.parametrize(("phase", "state"), [("Completed", "finished"), ("Aborted", "failing")])
def test_a_volcano_job_that_has_ended(cluster, phase, state):
    cluster.add(VOLCANO_JOBS, volcano_job("v", {"w": 2}, POD) | {"status": {"state": {"phase": phase}}})
    assert cluster.verdict()["state"] == state


def test_a_task_that_is_held_back(cluster):
    job = cluster.add(VOLCANO_JOBS, volcano_job("v", {"master": 1, "worker": 1}, container("./x")))
    job["spec"]["tasks"][0]["dependsOn"] = {"name": ["worker"]}
    (worker,) = add_pods(cluster, {"volcano.sh/job-name": "v"}, "v-worker-0")
    worker["status"]["conditions"][3]["status"] = worker["status"]["conditions"][2]["status"] = "False"
    verdict = cluster.verdict()
    assert (verdict["code"], verdict["pod"]) == ("task-order", "v-master-0")


@pytest.mark.parametrize("word", ["vcjob", "jobs.batch.volcano.sh"])
def test_job_alone_means_the_batch_job(cluster, word):
    cluster.add(VOLCANO_JOBS, volcano_job("v", {"w": 2}, POD))
    assert [group["kind"] for group in cluster.report(f"{word}/v")["groups"]] == ["Volcano Job"]
    with pytest.raises(Error, match="there is no Job 'v'") as caught:
        cluster.report("job/v")
    assert "vcjob/v" in caught.value.fix


def test_two_kinds_of_one_name_keep_their_own_pods(cluster):
    cluster.add("pytorchjobs", pytorchjob("j", {"Worker": 1}, POD))
    cluster.add("tfjobs", tfjob("j", {"Worker": 1}, POD))
    labels = {"training.kubeflow.org/job-name": "j", "training.kubeflow.org/operator-name": "tfjob-controller"}
    add_pods(cluster, labels, "j-worker-0")
    stages = {group["kind"]: group["pods"][0]["stage"] for group in cluster.report()["groups"]}
    assert stages == {"PyTorchJob": "not-created", "TFJob": "running"}


def test_a_trainjob_that_has_made_nothing(cluster):
    status = {"conditions": [{"type": "Failed", "status": "True", "message": "unsupported runtime"}]}
    cluster.add("trainjobs", trainjob("j", "r", {}) | {"status": status})
    with pytest.raises(Error, match="TrainJob j has made no JobSet: unsupported runtime"):
        cluster.report("j")
