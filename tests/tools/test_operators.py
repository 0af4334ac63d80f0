"""`plan`, `inject` and `local` on Volcano and Kubeflow. End-to-end tests hold the planned pods against real ones."""

import json
import re
import sys

import pytest
import yaml

from tests.support import REPOSITORY, lwsboot
from tests.support.manifests import (
    container,
    mpijob,
    named,
    pytorchjob,
    runtime,
    service,
    statefulset,
    step,
    tfjob,
    trainjob,
    volcano_job,
    with_podinfo,
)
from tests.tools.operator_manifests import REFUSED, TRAPS, changed
from tests.tools.support import admitted, inject, plan, text_of

EXAMPLES = sorted((REPOSITORY / "examples/more-controllers").glob("*job.yaml"))
TORCHRUN, PYTHON, NO_COMMAND = container("torchrun", "x.py"), container("python", "x.py"), container()
OVER_SSH = {"master": container("deepspeed", "-H", "/hosts", "x.py"), "worker": container("sshd", "-D")}
BOTH = {"Master": 1, "Worker": 2}
TORCH = runtime("r", {"torch": {}}, step("node", NO_COMMAND))
JOBS = {
    "volcano": [volcano_job("v", {"master": 1, "worker": 2}, TORCHRUN, plugins={})],
    "pytorchjob": [pytorchjob("p", BOTH, TORCHRUN)],
    "tfjob": [tfjob("t", {"Worker": 3}, PYTHON)],
    "mpijob": [mpijob("m", 2, container("mpirun", "./x"), NO_COMMAND)],
    "trainjob": [TORCH, trainjob("j", "r", {"numNodes": 3, "command": ["torchrun", "x.py"]})],
}


def codes(*objects):
    return {(each.code, each.severity) for each in plan(*objects)[1]}


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_have_no_finding(path):
    pods, findings = plan(path.read_text())
    assert (findings, [pod["rank"] for pod in pods]) == ([], list(range(pods[0]["size"])))


@pytest.mark.parametrize("name", TRAPS)
def test_trap(name):
    code, severity, make = TRAPS[name]
    assert codes(*make(True)) == {(code, severity)}
    assert codes(*make(False)) == set()


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name):
    code, objects = REFUSED[name]
    assert (code, "error") in codes(*objects)


@pytest.mark.parametrize(
    ("code", "path", "value"),
    [
        ("gang-policy", "minAvailable", 4),
        ("gang-policy", "tasks.0.minAvailable", 2),
        ("unknown-field", "plugins.scv", []),
        ("unknown-job", "plugins.mpi", ["--master", "boss"]),
        ("unknown-job", "tasks.0.dependsOn", {"name": ["other"]}),
        ("depends-on", "tasks.0.dependsOn", {"name": ["master"]}),
        ("invalid-field", "tasks.0.name", "worker"),
        ("invalid-name", "tasks.0.name", "Master"),
    ],
)
def test_what_volcano_refuses(code, path, value):
    assert codes(changed(volcano_job("v", {"master": 1, "worker": 2}, PYTHON), path, value)) == {(code, "error")}


def test_a_trainjob_names_the_runtime_that_it_lacks():
    done = lwsboot("plan", "-", stdin=text_of(trainjob("j", "torch", {"numNodes": 2})))
    assert "the TrainingRuntime torch, which isn't in these files" in done.stdout
    assert "kubectl get trainingruntime torch -o yaml" in done.stdout
    assert (done.returncode, done.stderr) == (0, "")


def test_a_runtime_in_another_file_and_a_finding_at_its_line(tmp_path):
    broken = runtime("r", {"torch": {}}, step("node", NO_COMMAND), network={"subdomain": "other"})
    (tmp_path / "a.yaml").write_text(text_of(trainjob("j", "r", {"numNodes": 2, "command": ["torchrun", "x.py"]})))
    (tmp_path / "b.yaml").write_text(text_of(changed(broken, "template.spec.suspend", "maybe")))
    done = lwsboot("plan", tmp_path / "a.yaml", tmp_path / "b.yaml", "-o", "json")
    found = json.loads(done.stdout)
    assert ([pod["name"] for pod in found["pods"]], done.stderr) == (["j-node-0-0", "j-node-0-1"], "")
    places = {(each["code"], each["file"][-6:]) for each in found["findings"]}
    assert places == {("wrong-leader", "a.yaml"), ("invalid-field", "b.yaml")}


def test_a_runtime_of_another_namespace_is_not_this_jobs():
    other = {**TORCH, "metadata": {"name": "r", "namespace": "other"}}
    found = admitted(text_of(other, trainjob("j", "r", {})))
    assert ([each.title for each in found.workloads], len(found.skipped)) == (["TrainingRuntime r"], 1)


def test_an_mpijob_of_v1_is_said_to_be_skipped():
    (skipped,) = admitted(text_of({**JOBS["mpijob"][0], "apiVersion": "kubeflow.org/v1"})).skipped
    assert skipped.reason == "MPIJob of kubeflow.org/v1 is not supported"


def test_a_script_reads_volcanos_files_and_variables():
    script = "torchrun --nnodes $VC_W_NUM --node-rank $VC_TASK_INDEX --master-addr $(cat /etc/volcano/head.host) x.py"
    job = volcano_job("v", {"head": 1, "w": 2}, {"head": PYTHON, "w": container("sh", "-c", script)}, ["svc", "env"])
    assert [(pod["scope"], pod["rank"], pod["size"]) for pod in plan(job)[0]][1:] == [("task", 0, 2), ("task", 1, 2)]


def test_a_statefulset_under_kueue_needs_no_role():
    made = statefulset("s", 2, with_podinfo(container("lwsboot", "run", "--", "torchrun", "x.py")))
    assert codes(service("s"), made) == {("needs-role", "warning")}
    made["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    assert codes(service("s"), made) == set()


@pytest.mark.parametrize("controller", JOBS)
def test_inject(controller):
    text = inject(*JOBS[controller])
    pods, findings = plan(text)
    assert [(pod["controller"], pod["rank"], pod["size"]) for pod in pods] == [
        (controller, rank, 3) for rank in range(3)
    ]
    wrapped = [not pod["preview"] for pod in pods]
    assert (findings, wrapped) == ([], [True, *[controller != "mpijob"] * 2])
    assert ("roll_call_port" in pods[0]) == (controller not in ("mpijob", "tfjob"))  # A TFJob's may be independent.
    assert inject(text) == text
    assert "LWSBOOT_SIZE" not in text and ("LWSBOOT_TASKS" in text) == (controller == "volcano")
    assert plan(lwsboot("inject", "--simplify", stdin=text, check=True).stdout)[1] == []


def test_inject_keeps_volcano_from_shutting_clients_out():
    plugins = yaml.safe_load(inject(*JOBS["volcano"]))["spec"]["plugins"]
    assert plugins == {"svc": ["--publish-not-ready-addresses=true", "--disable-network-policy=true"]}


def test_inject_refreshes_the_tasks_in_the_users_order():
    own = container("lwsboot", "run", "--", "torchrun", env=[{"name": "LWSBOOT_TASKS", "value": "worker=9,master=1"}])
    job = volcano_job("v", {"master": 1, "worker": 2}, own)
    assert ("stale-size", "error") in codes(job)
    assert inject(job).count("worker=2,master=1") == 2


def test_inject_into_two_trainjobs_that_share_a_runtime():
    shared = runtime("r", {"torch": {}}, step("node", container("torchrun", "x.py")))
    text = inject(shared, trainjob("a", "r", {"numNodes": 2}), trainjob("b", "r", {"numNodes": 3, "args": ["--x"]}))
    original, made, first, other, second = yaml.safe_load_all(text)
    pod = made["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    (node,) = pod["containers"]
    assert (original, node["command"], len(node["volumeMounts"])) == (shared, ["torchrun", "x.py"], 2)
    assert [each["spec"]["runtimeRef"]["name"] for each in (first, second)] == [
        each["metadata"]["name"] for each in (made, other)
    ]
    wrapped = ["/lwsboot/bin/lwsboot", "run", "--", "torchrun", "x.py"]
    assert first["spec"]["trainer"]["command"] == second["spec"]["trainer"]["command"] == wrapped
    assert (len(pod["initContainers"]), plan(text)[1]) == (1, [])


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([TORCH, trainjob("j", "r", {"numNodes": 2, "command": ["tune", "run"]})], "only if it stands alone"),
        ([runtime("r", {"numNodes": 2, "torch": {}}, step("node", TORCHRUN))], "in one file with a TrainJob"),
        ([trainjob("j", "r", {"numNodes": 2, "command": ["torchrun"]})], "isn't in these files"),
        ([tfjob("t", {"Worker": 2}, NO_COMMAND)], "ENTRYPOINT"),
        ([volcano_job("v", {"master": 1, "worker": 1}, OVER_SSH, ["mpi"])], "worker would have no lwsboot"),
        ([pytorchjob("p", {"Worker": 2}, PYTHON)], "runs no framework"),
        ([volcano_job("v", {"head": 1}, named(TORCHRUN, "head"), ["ray"])], "the ray plugin replaces its command"),
    ],
)
def test_what_inject_leaves(objects, reason):
    done = lwsboot("inject", stdin=text_of(*objects), check=True)
    assert done.stdout == text_of(*objects) and reason in done.stderr


@pytest.mark.parametrize("controller", JOBS)
def test_local(controller):
    show = "import os; print('IS', os.environ['LWSBOOT_RANK'], os.environ['LWSBOOT_NUM_PODS'])"
    done = lwsboot(
        "local", "--controller", controller, "--size", 3, "--roll-call", "on", "--", sys.executable, "-c", show
    )
    assert sorted(re.findall(r"IS (\d) (\d)", done.stdout)) == [(str(rank), "3") for rank in range(3)], done.stderr
    assert done.returncode == 0 and f"({controller})" in done.stdout + done.stderr


def test_local_gives_each_pod_of_a_tfjob_a_port_of_its_own():
    done = lwsboot("local", "--controller", "tfjob", "--size", 2, "--", "printenv", "TF_CONFIG", check=True)
    first, second = (json.loads(each)["cluster"]["worker"] for each in re.findall(r"\{.*\}", done.stdout))
    assert first == second and len(set(first)) == 2 and all(each.startswith("127.0.0.1:") for each in first)


def test_local_runs_only_the_launcher_of_an_mpijob_with_a_hostfile_for_this_machine(tmp_path):
    job = mpijob("m", 2, container("cat", "/etc/mpi/hostfile"), NO_COMMAND, slotsPerWorker=3)
    (tmp_path / "m.yaml").write_text(text_of(job))
    done = lwsboot("local", "-y", "-f", tmp_path / "m.yaml", check=True)
    assert "localhost slots=6" in done.stdout and "sshd" not in done.stderr


def test_inject_gives_only_the_master_of_volcanos_mpi_lwsboot():
    pods = {"master": container("sh", "-c", "mpiexec --host $MPI_HOST ./x"), "worker": container("sshd", "-D")}
    planned, findings = plan(inject(volcano_job("v", {"worker": 2, "master": 1}, pods, ["mpi"])))
    assert ([pod["preview"] for pod in planned], findings) == ([False, True, True], [])
    assert planned[0]["wait"] == "all" and not any("MCA" in name for name in planned[0]["env"])


def test_inject_leaves_a_side_task_out_of_the_job():
    text = inject(
        volcano_job("v", {"monitor": 1, "trainer": 2}, {"monitor": container("tensorboard"), "trainer": TORCHRUN})
    )
    pods, findings = plan(text)
    assert ([(pod["rank"], pod["size"]) for pod in pods if not pod["preview"]], findings) == ([(0, 2), (1, 2)], [])


def test_inject_writes_nothing_of_one_job_into_a_shared_runtime():
    shared = runtime("r", {"mpi": {}}, step("node", container("sshd"), False), step("launcher", NO_COMMAND))
    text = inject(shared, trainjob("a", "r", {"numNodes": 2, "command": ["mpirun", "x"]}), only=["a"])
    assert "LWSBOOT_" not in text.partition("---")[0] and text.count("/lwsboot/bin/lwsboot") == 1


def test_a_launcher_may_wait_in_an_init_container():
    launcher = with_podinfo(container("mpirun", "./x"))
    command = ["lwsboot", "init", "--out=/out", "--tasks=launcher=1,worker=2"]
    launcher["initContainers"] = [{"name": "wait", "image": "lwsboot:1", "command": command}]
    pods, findings = plan(mpijob("m", 2, launcher, NO_COMMAND))
    assert (pods[0]["wait"], findings) == ("all", [])


def test_an_elastic_job_with_a_master():
    assert plan(pytorchjob("p", BOTH, TORCHRUN, elasticPolicy={"maxRestarts": 1}))[1] == []
