"""A stalled job gets its verdict, in every pod's log and in the probe."""

import json
import signal
import sys

import pytest

from tests.agent.watchdog.conftest import TRAIN
from tests.support import eventually, logs

WAITING = "the other 2 wait in all_reduce (train.py:31)"


@pytest.mark.parametrize(
    ("rank", "behaviour", "finding"),
    [
        (2, "block", "rank 2 (llm-0-2) is in "),
        (0, "retry", "rank 0 (llm-0) is in load_batch (train.py:2"),
        (1, "stop", "rank 1 (llm-0-1) is stopped in load_batch (train.py:24)"),
    ],
)
def test_every_pod_logs_whom_the_others_wait_for(job, rank, behaviour, finding):
    job.train(3)
    job.order(rank, behaviour)
    for pod in job.pods.values():
        logs(pod, f"s: {finding}")
        assert WAITING in pod.log()


def test_the_probe_fails_only_while_the_pod_is_stalled(job):
    job.train(3, options=("--framework=torch", "--log-format=json"))
    job.order(2, "block")
    eventually(lambda: job.probe(0).returncode == 1)
    assert "not live: no progress for" in job.probe(0).stderr
    job.unblock()
    for pod in job.pods.values():
        logs(pod, '"resumed"')
    eventually(lambda: job.probe(0).returncode == 0)
    stall, resumed = (line for line in map(json.loads, job.pods[1].log().splitlines()[-2:]))
    assert (stall["event"], stall["pods"], stall["seconds"], resumed["event"]) == ("stall", ["llm-0-2"], 2, "resumed")


def test_a_rank_that_moves_never_fails_its_own_probe(job):
    job.train(3)
    job.order(2, "retry")
    logs(job.pods[2], "no progress")
    eventually(lambda: job.probe(1).returncode == 1)
    assert job.probe(2).returncode == 0


@pytest.mark.parametrize(("rank", "other"), [(2, 0), (0, 1)])
def test_a_pod_that_does_not_answer_is_named(job, rank, other):
    job.train(3)
    for each in job.pods:
        job.watchdog(each)
    job.order(2 if rank == 0 else 1, "block")
    logs(job.pods[rank], "no progress")  # So all have joined.
    job.unblock()
    logs(job.pods[other], "moves again")
    watchdog = job.watchdog(rank)
    watchdog.suspend()
    try:
        job.pods[rank].send_signal(signal.SIGSTOP)
        logs(job.pods[other], f": {'llm-0-2' if rank else 'llm-0'} doesn't answer")
    finally:
        watchdog.kill()


def test_a_pod_without_its_watchdog_is_named_but_fails_no_probe(job):
    job.train(3)
    job.watchdog(2).kill()
    job.order(2, "block")
    logs(job.pods[0], "s: llm-0-2 has ")
    assert [job.probe(rank).returncode for rank in range(3)] == [0, 0, 0]


def test_a_snapshot_comes_from_the_watchdog_or_else_from_py_spy(job):
    job.train(2)
    job.order(1, "stop")
    logs(job.pods[0], "no progress")
    from_watchdog = json.loads(job.beside(1, "watchdog-snapshot", "1").stdout)
    (rank,) = from_watchdog["ranks"]
    assert (from_watchdog["source"], rank["name"], rank["is_stopped"]) == ("watchdog", "rank 1", True)
    assert [frame[0] for frame in rank["stack"]] == ["load_batch", "<module>"]
    job.watchdog(1).kill()
    by_itself = json.loads(job.beside(1, "watchdog-snapshot", "1").stdout)
    assert by_itself["source"] == "py-spy" and rank in by_itself["ranks"]


def test_no_value_of_a_variable_is_shown(job):
    env = {"HF_TOKEN": "load_batch", "NOTE": "a-planted-value"}
    job.train(3, env=env)
    job.order(2, "stop")
    logs(job.pods[0], "is stopped in *** (train.py")
    shown = job.beside(2, "watchdog-snapshot", "2").stdout + "".join(pod.log() for pod in job.pods.values())
    assert "train.py" in shown and [value for value in env.values() if value in shown] == []


@pytest.mark.parametrize(
    "parent",
    [
        "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]])",
        "import multiprocessing, runpy, sys; del sys.argv[0]\n"
        "child = multiprocessing.get_context('fork').Process(target=runpy.run_path, args=sys.argv[:1])\n"
        "child.start(); child.join()",
    ],
)
def test_a_python_that_only_waits_for_its_child_is_no_rank(job, parent):
    for rank in range(3):
        job.start(rank, 3, sys.executable, "-c", parent, TRAIN, job.folder)
    job.order(2, "block")
    logs(job.pods[0], "s: rank 2 (llm-0-2) is in ")
    (job.folder / "end").touch()
    job.unblock()


SAVES_ON_REQUEST = """
import os, runpy, sys, threading, time
def save():
    while not time.sleep(0.05):
        if os.path.exists(sys.argv[1] + "/save"):
            with open(sys.argv[1] + "/checkpoint", "wb") as file:
                file.write(bytes(2**20))
del sys.argv[0]
threading.Thread(target=save, daemon=True).start()
runpy.run_path(sys.argv[0])
"""


def test_a_checkpoint_during_a_stall_passes_the_probe_but_is_no_progress(job):
    for rank in range(3):
        job.start(rank, 3, sys.executable, "-c", SAVES_ON_REQUEST, TRAIN, job.folder)
    job.order(2, "block")
    eventually(lambda: job.probe(0).returncode == 1)
    (job.folder / "save").touch()
    eventually(lambda: job.probe(0).returncode == 0)
    assert "moves again" not in job.pods[0].log()
    job.unblock()
    logs(job.pods[0], "moves again")
