"""PyTorchJob, TFJob, MPIJob and TrainJob under their real controllers."""

import json
import subprocess

import pytest

from lwsboot.tools.manifest.admission.field_types import DATA_FILE
from tests.e2e import schemas
from tests.e2e.examples import example, on_cpus, pod_specs
from tests.e2e.kube import GATED, IMAGE, pod_spec
from tests.e2e.likeness import assert_plan_equals_pods
from tests.e2e.status import account, comes_to, report, status
from tests.support import eventually, lwsboot
from tests.support.manifests import mpijob, pytorchjob, runtime, step, tfjob, trainjob
from tests.tools import operator_manifests
from tests.tools.support import plan, text_of

pytestmark = pytest.mark.kubeflow

RUN = ["lwsboot", "run", "--"]
TORCHRUN, PYTHON = pod_spec([*RUN, "torchrun", "x.py"]), pod_spec([*RUN, "python", "x.py"])
BARE = pod_spec([*RUN, "python", "x.py"], podinfo=False)
MPIRUN, ALONE = pod_spec([*RUN, "mpirun", "x"]), pod_spec(["lwsboot", "run", "--scope=pod", "--", "true"])
SSHD = pod_spec(["lwsboot", "run", "--tasks=launcher=1,worker=2", "--", "sshd"])
OWN_PORT = pod_spec([*RUN, "python"], container={"ports": [{"name": "pytorchjob-port", "containerPort": 1234}]})
PATCH = {
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "containers": [{"name": "helper", "env": [{"name": "A", "value": "b"}]}],
}
WITH_HELPER = {**PYTHON, "containers": [*PYTHON["containers"], {**ALONE["containers"][0], "name": "helper"}]}
MPI_POLICY = {"mpi": {"numProcPerNode": 2, "runLauncherAsNode": True}}
SHAPES = {
    "pytorch": [pytorchjob("p", {"Worker": 2, "Master": 1}, TORCHRUN, nprocPerNode="4")],
    "pytorch without labels": [pytorchjob("p", {"Master": 1, "Worker": 1}, BARE)],
    "pytorch without a master": [pytorchjob("p", {"Worker": 2}, BARE)],
    "pytorch on its own port": [pytorchjob("p", {"Master": 1, "Worker": 1}, OWN_PORT)],
    "pytorch, elastic": [
        pytorchjob(
            "p",
            {"Worker": 3},
            TORCHRUN,
            elasticPolicy={
                "minReplicas": 2,
                "maxReplicas": 4,
                "maxRestarts": 5,
                "rdzvConf": [{"key": "a", "value": "1"}],
            },
        )
    ],
    "pytorch, elastic by default": [pytorchjob("p", {"Worker": 2}, BARE, elasticPolicy={"nProcPerNode": 2})],
    "tf": [tfjob("t", {"PS": 1, "Worker": 2, "Chief": 1, "Evaluator": 1}, PYTHON)],
    "tf without labels": [tfjob("t", {"PS": 1, "Worker": 2}, BARE)],
    "tf, dynamic": [tfjob("t", {"PS": 1, "Worker": 2}, ALONE, enableDynamicWorker=True)],
    "tf, one pod": [tfjob("t", {"Worker": 1}, ALONE)],
    "mpi": [mpijob("m", 2, MPIRUN, SSHD, slotsPerWorker=2)],
    "mpi, Intel": [mpijob("m", 2, MPIRUN, SSHD, mpiImplementation="Intel", runLauncherAsWorker=True)],
    "mpi, MPICH without labels": [mpijob("m", 2, BARE, SSHD, mpiImplementation="MPICH")],
    "train, torch": [
        runtime("r", {"torch": {}}, step("node", PYTHON)),
        trainjob(
            "j",
            "r",
            {
                "numNodes": 2,
                "command": [*RUN, "torchrun", "x.py"],
                "env": [{"name": "A", "value": "1"}],
                "resourcesPerNode": {"requests": {"cpu": "10m"}},
            },
        ),
    ],
    "train, no trainer or labels": [
        runtime("r", {"numNodes": 2, "torch": {}}, step("node", BARE)),
        trainjob("j", "r", None),
    ],
    "train, jax": [runtime("r", {"jax": {}}, step("node", PYTHON)), trainjob("j", "r", {"numNodes": 2})],
    "train, xgboost": [runtime("r", {"xgboost": {}}, step("node", ALONE)), trainjob("j", "r", {"numNodes": 2})],
    "train, two slices": [
        runtime("r", {"jax": {}}, step("node", ALONE, replicas=2)),
        trainjob("j", "r", {"numNodes": 4}),
    ],
    "train, mpi": [
        runtime("r", MPI_POLICY, step("node", ALONE, is_trainer=False), step("launcher", MPIRUN)),
        trainjob("j", "r", {"numNodes": 3}),
    ],
    "train, patched": [
        runtime("r", {"torch": {}}, step("node", WITH_HELPER)),
        trainjob(
            "j", "r", {"numNodes": 2, "numProcPerNode": 3}, runtimePatches=[operator_manifests.patch("node", PATCH)]
        ),
    ],
}


def copied(data):
    return json.loads(json.dumps(data))


@pytest.mark.parametrize("shape", SHAPES)
def test_plan_equals_pods(ns, shape):
    assert_plan_equals_pods(ns, copied(SHAPES[shape]))


def test_the_committed_field_types_are_the_generated_ones():
    """If this fails, run `make fields`."""
    types, unused_amendments = schemas.generate(schemas.read_schemas())
    assert DATA_FILE.read_text().splitlines() == schemas.as_json(types).splitlines()
    assert unused_amendments == []


@pytest.mark.parametrize("name", operator_manifests.REFUSED)
def test_what_plan_refuses_the_cluster_does(ns, name):
    *first, job = operator_manifests.REFUSED[name][1]
    assert [each for each in plan(*first, job)[1] if each.severity == "error"]
    if first:
        ns.apply(*first)
    done = subprocess.run(
        ["kubectl", "-n", ns.name, "apply", "-f", "-"], input=text_of(job), capture_output=True, text=True
    )
    if job["kind"] == "MPIJob" and not done.returncode:  # Its operator has no webhook, and judges later.
        assert eventually(lambda: any(each["reason"] == "ValidationError" for each in ns.get("events")), 60, 0.5)
    else:
        assert done.returncode and "not found" not in done.stderr, done


def succeeds(ns, kind):
    def has_succeeded():
        conditions = ns.get(kind)[0].get("status", {}).get("conditions", [])
        ended = [each["type"] for each in conditions if each["status"] == "True"]
        assert "Failed" not in ended, conditions
        return {"Succeeded", "Complete"}.intersection(ended)

    eventually(has_succeeded, 240, 1)


def torch_example(name, changes):
    objects = example(f"more-controllers/{name}.yaml", changes)
    return copied(on_cpus(objects, "lwsboot-pytorch:test", "torch", {"train.py": "all_reduce.py"}, keeps_name=True))


def test_a_pytorchjob_all_reduces_and_its_master_names_a_late_worker(ns):
    (job,) = torch_example("pytorchjob", {'"8"': '"2"'})
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"] |= GATED
    job["spec"]["runPolicy"] = {"cleanPodPolicy": "None"}
    ns.apply(job)
    ns.release("pretrain-worker-0")
    ns.wait_for_log("pretrain-master-0", "pretrain-worker-1 has no DNS name", container="pytorch")
    groups, _ = comes_to(ns, {"pretrain": ("starting", "gated", "pretrain-worker-1")}, "pytorchjob/pretrain")
    assert [each["rank"] for each in groups["pretrain"]["pods"]] == [0, 1, 2]
    ns.release("pretrain-worker-1")
    for rank, host in enumerate(("pretrain-master-0", "pretrain-worker-0", "pretrain-worker-1")):
        log = ns.wait_for_log(host, f"RESULT rank={2 * rank + 1} world=6 sum=21", container="pytorch")
        assert f"rank {rank} of 3 (pytorchjob)" in log
    succeeds(ns, "pytorchjobs")
    comes_to(ns, {"pretrain": ("finished", None, None)})


def injected(*objects):
    done = lwsboot("inject", "--image", IMAGE, stdin=text_of(*objects), check=True)
    assert "added lwsboot" in done.stderr
    return done.stdout


@pytest.mark.parametrize("sizes", [{"Master": 1, "Worker": 1}, {"Worker": 2}], ids=["with a master", "without"])
def test_inject_into_a_pytorchjob_of_plain_python(ns, sizes):
    """Without a master the operator gives no rank, so this job runs only with lwsboot."""
    env = {} if "Master" in sizes else {"LWSBOOT_FRAMEWORK": "torch"}
    spec = pod_spec(["python", "/workloads/all_reduce.py"], "stand-in-pytorch:test", "torch", env, podinfo=False)
    ns.apply(injected(pytorchjob("p", sizes, spec)))
    ns.wait_for_log(f"p-worker-{sizes['Worker'] - 1}", "RESULT rank=1 world=2 sum=3", container="pytorch")
    succeeds(ns, "pytorchjobs")


def test_an_independent_worker_starts_after_the_first_has_ended(ns):
    ns.apply(pytorchjob("p", {"Worker": 2}, pod_spec([*RUN, "echo", "DONE"], **GATED)))
    ns.release("p-worker-0")
    ns.ended("p-worker-0")
    ns.release("p-worker-1")
    ns.wait_for_log("p-worker-1", "DONE", container="pytorch")


def test_an_elastic_pytorchjob(ns):
    spec = pod_spec([*RUN, "torchrun", "/workloads/all_reduce.py"], "lwsboot-pytorch:test", "torch", podinfo=False)
    ns.apply(pytorchjob("p", {"Worker": 2}, spec, nprocPerNode="1", elasticPolicy={"minReplicas": 2, "maxReplicas": 2}))
    ns.wait_for_log("p-worker-1", "world=2 sum=3", container="pytorch")
    succeeds(ns, "pytorchjobs")


def test_a_master_with_a_probe_does_not_wait_for_its_own_name(ns):
    """Its Service lists it only once it is ready, and it is ready only once torchrun listens."""
    command = [*RUN, "torchrun", "/workloads/all_reduce.py"]
    probe = {"readinessProbe": {"tcpSocket": {"port": 23456}, "periodSeconds": 1}}
    specs = {
        role: pod_spec(command, "lwsboot-pytorch:test", "torch", container=more)
        for role, more in (("Master", probe), ("Worker", {}))
    }
    job = pytorchjob("p", {"Master": 1, "Worker": 1}, specs, nprocPerNode="1")
    ns.apply(job)
    succeeds(ns, "pytorchjobs")


def test_an_init_container_reads_the_replicas_from_the_api(ns):
    """The operator gives init containers no variables."""
    ns.grant_reads()
    spec = pod_spec(["true"], serviceAccountName="lwsboot")
    spec["initContainers"] = [{**spec["containers"][0], "name": "init", "command": ["lwsboot", "show"]}]
    ns.apply(pytorchjob("p", {"Master": 1, "Worker": 2}, spec))
    log = ns.wait_for_log("p-worker-1", "the spec of pytorchjobs/p", container="init")
    assert "2 (worker)" in log


def test_a_tfjob_trains(ns):
    objects = example("more-controllers/tfjob.yaml")
    on_cpus(objects, "lwsboot-tensorflow:test", "tensorflow", {"train.py": "tf_mirrored.py"}, keeps_name=True)
    ns.apply(*objects)
    for index in range(2):
        log = ns.wait_for_log(f"mirrored-worker-{index}", f"RESULT index={index} replicas=2", container="tensorflow")
        assert f"rank {index} of 2 (tfjob)" in log
    succeeds(ns, "tfjobs")


def with_mpi(objects):
    for spec in pod_specs(objects):
        spec["terminationGracePeriodSeconds"] = 1
        spec["containers"][0] |= {"image": "stand-in-mpi:test", "imagePullPolicy": "Never"}
    return objects


def test_an_mpijob_waits_for_a_late_worker_and_runs_at_the_first_try(ns):
    ranks = """--bind-to, none, sh, -c, 'echo RESULT $OMPI_COMM_WORLD_RANK `hostname`'"""
    (job,) = with_mpi(example("more-controllers/mpijob.yaml", {"lwsboot, run, --, ": "", "./train": ranks}))
    job["spec"]["runPolicy"] = {"backoffLimit": 0}
    job["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"] |= GATED
    ns.apply(injected(job))
    ns.release("allreduce-worker-0")
    ns.wait_for_log("allreduce-launcher", "waiting for allreduce-worker-1", container="launcher")
    comes_to(ns, {"allreduce": ("starting", "gated", "allreduce-worker-1")}, "allreduce")
    ns.release("allreduce-worker-1")
    succeeds(ns, "mpijobs")
    log = ns.log("allreduce-launcher", "launcher")
    assert all(f"RESULT {rank} allreduce-worker-{rank // 2}" in log for rank in range(4)), log


def test_status_names_the_worker_whose_rank_was_killed(ns):
    rank = "case $(hostname) in m-worker-1) kill -9 $$$$;; esac; sleep 600"
    launcher = pod_spec(["mpirun", "--allow-run-as-root", "--bind-to", "none", "sh", "-c", rank])
    job = mpijob("m", 2, launcher, pod_spec(["/usr/sbin/sshd", "-De"]), runPolicy={"backoffLimit": 0})
    ns.apply(injected(*with_mpi([job])))
    groups, _ = comes_to(ns, {"m": ("failing", "crash", "m-worker-1")}, "m")
    assert "exited on signal 9" in groups["m"]["verdict"]["message"]


def test_an_mpijob_holds_the_roll_call(ns):
    run = ["lwsboot", "run", "--roll-call=on", "--tasks=launcher=1,worker=2", "--"]
    launcher = pod_spec([*run, "mpirun", "--allow-run-as-root", "--bind-to", "none", "hostname"])
    job = mpijob("m", 2, launcher, pod_spec([*run, "/usr/sbin/sshd", "-De"]))
    for spec in pod_specs(with_mpi([job])):
        spec["containers"][0]["command"][0] = "/lwsboot/bin/lwsboot"
    ns.apply(lwsboot("inject", "--image", IMAGE, stdin=text_of(job), check=True).stdout)
    succeeds(ns, "mpijobs")
    log = ns.log("m-launcher")
    assert "roll call" in log and {"m-worker-0", "m-worker-1"} <= set(log.splitlines())


def test_a_trainjob_all_reduces(ns):
    changes = {"    resourcesPerNode:\n      limits: {nvidia.com/gpu: 8}\n": ""}
    ns.apply(*torch_example("trainjob", changes))
    for rank in range(3):
        log = ns.wait_for_log(f"finetune-node-0-{rank}", f"RESULT rank={rank} world=3 sum=6", container="node")
        assert f"rank {rank} of 3 (trainjob)" in log
    succeeds(ns, "trainjobs")
    (group,) = report(ns, "trainjob/finetune")["groups"]
    assert (group["kind"], group["state"]) == ("TrainJob", "finished")


def test_inject_into_a_trainjob_and_its_runtime(ns):
    spec = pod_spec(None, "stand-in-pytorch:test", "torch", podinfo=False)
    trainer = {"numNodes": 2, "command": ["torchrun", "/workloads/all_reduce.py"]}
    shared = runtime("r", {"torch": {}}, step("node", spec))
    ns.apply(shared)
    (before,) = ns.get("trainingruntimes")
    ns.apply(injected(shared, trainjob("j", "r", trainer)))
    assert [each["spec"] for each in ns.get("trainingruntimes") if each["metadata"]["name"] == "r"] == [before["spec"]]
    assert "roll call" in ns.wait_for_log("j-node-0-1", "RESULT rank=1 world=2 sum=3", container="node")
    succeeds(ns, "trainjobs")


def test_a_trainjob_of_the_mpi_policy(ns):
    nodes = step("node", pod_spec(["/usr/sbin/sshd", "-De"], **GATED), is_trainer=False)
    made = runtime("r", {"mpi": {}}, nodes, step("launcher", pod_spec(None)))
    made["spec"]["template"]["spec"]["successPolicy"] = {"operator": "All", "targetReplicatedJobs": ["launcher"]}
    script = """
        install -m 600 /root/.ssh/id_rsa /tmp/key  # Trainer's mode for it suits only a user other than root.
        mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent 'ssh -i /tmp/key' hostname
    """
    trainer = {"numNodes": 2, "command": ["sh", "-c", script]}
    ns.apply(injected(*with_mpi([made]), trainjob("j", "r", trainer)))
    ns.release("j-node-0-0")
    ns.wait_for_log("j-launcher-0-0", "waiting for j-node-0-1", container="node")
    ns.release("j-node-0-1")
    succeeds(ns, "trainjobs")
    assert {"j-node-0-0", "j-node-0-1"} <= set(ns.log("j-launcher-0-0", "node").splitlines())


@pytest.mark.parametrize("kind", ["pytorchjob", "trainjob"])
def test_the_command_that_status_gives_resumes_a_suspended_job(ns, kind):
    spec = pod_spec(["sleep", "infinity"])
    if kind == "trainjob":
        ns.apply(runtime("r", {"torch": {}}, step("node", spec)), trainjob("j", "r", {"numNodes": 2}, suspend=True))
    else:
        ns.apply(pytorchjob("j", {"Worker": 2}, spec, runPolicy={"suspend": True}))
    name = "node" if kind == "trainjob" else "j"
    eventually(lambda: "suspended" in status(ns, "j").stdout, 60, 0.5)
    groups, _ = comes_to(ns, {name: ("stuck", "suspended", None)}, "j")
    subprocess.run(groups[name]["verdict"]["fix"].partition(": ")[2], shell=True, check=True)
    comes_to(ns, {name: ("running", None, None)}, f"{kind}/j")


def test_status_says_so_if_it_may_see_the_pods_but_not_their_job(ns, tmp_path):
    kubeconfig = account(ns, tmp_path, "--clusterrole=view")
    assert "pytorchjobs" not in status(ns, kubeconfig=kubeconfig).stdout
    ns.apply(pytorchjob("p", {"Worker": 2}, pod_spec(["sleep", "infinity"])))
    ns.pod_name("p-worker-0")
    done = status(ns, kubeconfig=kubeconfig)
    assert done.returncode == 2 and "pytorchjobs" in done.stdout and "tfjobs" not in done.stdout
