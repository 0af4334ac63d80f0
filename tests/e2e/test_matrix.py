"""Two real pods end as one job with distinct ranks, or with exit 2 and a fix that works. None trains alone or hangs."""

import re
import subprocess
from collections import Counter

import pytest
import yaml

from lwsboot import api
from tests.e2e.kube import IMAGE, THEN_STAY, VENVS, lasting_lws, mount, pod_spec, with_venv
from tests.e2e.matrix import FORMS, LEADER, RANK, ROWS, SUM, WIRINGS, Start
from tests.support import DATA, eventually, lwsboot
from tests.tools.support import text_of

pytestmark = pytest.mark.heavy
HOSTS = ("m-0", "m-0-1")
STEP = "/workloads/one_pod_step.py"


@pytest.fixture(scope="module", autouse=True)
def counts(cluster_script):
    """Without a cache, the jobs that run without lwsboot don't wait out a denial."""
    subprocess.run([cluster_script, "dns", "nocache"], check=True)
    found = Counter()
    yield found
    subprocess.run([cluster_script, "dns", "cache30"], check=True)
    print("\nThe matrix:", dict(found))


def manifest(venv, start, form, with_lwsboot=True, wrapper=THEN_STAY):
    command, env = start.in_form(form)
    boot = ["lwsboot", "run", *start.options.split(), "--"] if with_lwsboot else []
    return lasting_lws("m", 2, pod_spec([*wrapper, *boot, *command], "lwsboot-pytorch:test", venv, env))


def logs_of(ns, made, workers_end=True):
    """Waits until both pods have ended, or one has been refused: its peer would then wait for it."""
    ns.clear()
    ns.apply(made)

    def ended():
        logs = [ns.log(host) for host in HOSTS]
        if any(map(is_refusal, logs)):
            return logs
        logs = logs if workers_end else logs[:1]
        return all("EXIT=" in log for log in logs) and logs

    return eventually(ended, 300, 0.5)


def is_refusal(log):
    return "lwsboot: error:" in log and "EXIT=2" in log


def assert_one_job(logs, world):
    text = "".join(logs)
    assert all("EXIT=0" in log for log in logs), text
    found = re.findall(r"RESULT (?:rank|index)=(\d+) (?:world|replicas)=(\d+) (?:sum|weight)=(\d+)", text)
    assert sorted(found) == [(str(rank), str(world), str(world * (world + 1) // 2)) for rank in range(world)], text


@pytest.mark.parametrize("wiring", WIRINGS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("framework", ROWS)
def test_cell(ns, counts, framework, form, wiring):
    venv, world, starts = ROWS[framework]
    start, fixes = starts[WIRINGS.index(wiring)], 0
    if wiring == "by-hand":
        assert_one_job(logs_of(ns, manifest(venv, start, form, with_lwsboot=False)), world)
    while True:
        # Ray's head stays with the leader's container, and its workers with it. The leader reports for all.
        logs = logs_of(ns, manifest(venv, start, form), workers_end=framework != "verl")
        refusal = next(filter(is_refusal, logs), None)
        planned = api.plan(text=text_of(manifest(venv, start, form, wrapper=())))
        assert bool(planned.errors) == bool(refusal), (planned.errors, logs)
        if not refusal:
            break
        assert wiring != "by-hand" and fixes < 2 and "RESULT" not in "".join(logs), refusal
        start, fixes = start.fixed(refusal, framework), fixes + 1
    assert_one_job(logs, world)
    counts[f"one job after {fixes} fixes"] += 1


def test_lightning_under_torch_gets_right_ranks_or_fails_at_once(ns):
    def start(arguments):
        return Start(f"python /workloads/lightning_trainer.py {arguments}", options="--framework torch")

    assert_one_job(logs_of(ns, manifest("launchers", start("1"), "command")), 2)
    for log in logs_of(ns, manifest("launchers", start("2 2"), "command")):
        assert "does not match the world size (2)" in log and "EXIT=1" in log


def test_accelerate_under_torch_would_be_distributed_on_gpus(ns):
    start = Start("python /workloads/accelerate_mode.py", options="--framework torch")
    assert all("MODE MULTI_GPU" in log for log in logs_of(ns, manifest("launchers", start, "command")))


def test_accelerates_default_config_file_keeps_its_mode(ns):
    start = Start(
        "accelerate launch --num_processes 2 /workloads/accelerate_mode.py", {"HF_HOME": "/workloads/hf_home"}
    )
    assert all("fsdp=true" in log for log in logs_of(ns, manifest("launchers", start, "command")))


ACCELERATE = f"accelerate launch --multi_gpu --num_machines 2 --num_processes 2 --main_process_ip {LEADER}"
WORKING = {
    "a variable that a flag overrules": Start(
        f"{ACCELERATE} --machine_rank {RANK} {SUM}", {"MASTER_ADDR": "localhost"}
    ),
    "rank 0 everywhere under c10d": Start(f"{ACCELERATE} --machine_rank 0 --rdzv_backend c10d {SUM}"),
}


@pytest.mark.parametrize("with_lwsboot", [False, True])
@pytest.mark.parametrize("name", WORKING)
def test_what_only_looks_like_a_contradiction_works(ns, name, with_lwsboot):
    assert_one_job(logs_of(ns, manifest("launchers", WORKING[name], "script", with_lwsboot)), 2)


@pytest.mark.parametrize(
    "line",
    [
        f"torchrun --standalone --nnodes 1 {STEP}; torchrun {SUM}",
        f"torchrun $LWSBOOT_ARGS {SUM}; if [ {RANK} = 0 ]; then torchrun {STEP}; fi",
    ],
)
def test_the_jobs_call_is_completed_beside_a_side_step(ns, line):
    logs = logs_of(ns, manifest("torch", Start(line), "script"))
    assert_one_job(logs, 2)
    assert set(re.findall(r"STEP world=\d+", "".join(logs))) == {"STEP world=1"}


@pytest.mark.parametrize("stage", ["as-it-is", "behind-run", "injected"])
@pytest.mark.parametrize(
    "name",
    [
        "step-after-accelerate",
        "step-after-torchrun",
        "step-before-torchrun",
        "c10d-by-address",
        "worker-waits-for-port",
    ],
)
def test_a_working_job_still_finishes(ns, name, stage):
    made = yaml.safe_load((DATA / f"harm/{name}.yaml").read_text())
    made["metadata"]["name"] = "m"
    spec = made["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]
    main = spec["containers"][0]
    script = re.sub(r"\b(eval|convert|prepare)\.py", STEP, main["command"][-1]).replace("train.py", SUM)
    script = script.replace("nc -z $LWS_LEADER_ADDRESS 29500", "(echo -n >/dev/tcp/$LWS_LEADER_ADDRESS/29500)")
    boot = ["lwsboot", "run", "--roll-call=on", "--"] if stage == "behind-run" else []
    main["command"] = [*boot, "bash", "-ec", f"exec 2>&1\n{script}\necho EXIT=0; exec sleep infinity"]
    main |= {"image": "lwsboot-pytorch:test", "imagePullPolicy": "Never"}
    spec["terminationGracePeriodSeconds"] = 1
    with_venv(spec, "launchers", {"PATH": f"{VENVS}/launchers/bin:{VENVS}/torch/bin:/usr/local/bin:/usr/bin:/bin"})
    mount(spec, main, VENVS / "torch", VENVS / "torch")  # For the program torchrun.
    text = text_of(made)
    if stage == "injected":
        text = lwsboot("inject", "--image", IMAGE, stdin=text, check=True).stdout
        assert ("LWSBOOT_ROLL_CALL" in text) == (name not in ("step-before-torchrun", "worker-waits-for-port"))
    logs = logs_of(ns, text)
    assert_one_job(logs, 2)
    assert set(re.findall(r"STEP world=\d+", "".join(logs))) == ({"STEP world=1"} if STEP in script else set())
