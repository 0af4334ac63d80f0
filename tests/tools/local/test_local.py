"""`lwsboot local`, with real processes."""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.support import LWSBOOT, PATH, REPOSITORY, eventually, linux_only, lwsboot, running
from tests.support.manifests import container, lws
from tests.tools.support import text_of

pytestmark = pytest.mark.xdist_group("local")  # Two runs at once could choose the same ports.
DEMO = ["--framework", "none", "--", sys.executable, REPOSITORY / "examples/demo.py"]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("controller", ["leaderworkerset", "jobset", "job", "statefulset"])
def test_pods_really_exchange_data(controller):
    lines = lwsboot("local", "--size", 3, "--controller", controller, *DEMO, check=True).stdout.splitlines()
    assert sorted(line.split(" | ")[1] for line in lines) == [
        f"rank {n} of 3 gave {n + 1}, and the sum is 6" for n in range(3)
    ]


def test_subgroups_use_ports_of_their_own():
    subgroups = ["--subgroup-size", 2, "--subgroup-policy", "LeaderExcluded", "--scope", "subgroup"]
    done = lwsboot("local", "--size", 5, *subgroups, *DEMO, check=True)
    assert sorted(line[-1] for line in done.stdout.splitlines()) == ["1", "3", "3", "3", "3"]


def test_every_tensorflow_task_gets_a_port():
    done = lwsboot("local", "--size", 3, "--framework", "tensorflow", "sh", "-c", "echo $TF_CONFIG")
    lines = done.stdout.splitlines()
    clusters = [json.loads(line.split(" | ")[1])["cluster"]["worker"] for line in lines]
    assert clusters[0] == clusters[1] == clusters[2] and len(set(clusters[0])) == 3


def test_the_first_failure_stops_the_rest():
    done = lwsboot("local", "--size", 3, "sh", "-c", "[ $LWSBOOT_RANK = 1 ] && printf last && exit 7; sleep 600")
    assert (done.returncode, done.stdout) == (7, "local-0-1 | last\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process_behind(number):
    """This holds even for a daemon in a session of its own, whose parent has gone."""
    daemon = (
        "import os, time; os.fork() or (os.setsid(), os.fork() or (os.write(1, b'%d\\n' % os.getpid()), "
        "time.sleep(600)))"
    )
    script = f'{sys.executable} -c "{daemon}"; sleep 600 & echo $!; wait'
    command = [LWSBOOT, "local", "--size", 2, "--framework=none", "sh", "-c", script]
    with running(command, env={"PATH": PATH}) as process:
        pids = [int(process.stdout.readline().split(" | ")[1]) for _ in range(4)]
        process.send_signal(number)
        assert process.wait(30) == 128 + number
    eventually(lambda: all(map(is_gone, pids)))


def test_a_manifests_command_is_shown_first_and_never_run_by_plan(tmp_path):
    path, marker = tmp_path / "a.yaml", tmp_path / "ran"
    script = f"touch {marker}; echo $(LWS_LEADER_ADDRESS) $(LWS_WORKER_INDEX) $WORD"
    path.write_text(
        text_of(lws("a", 2, container("sh", "-c", script, env=[{"name": "WORD", "value": "hi"}]), replicas=9))
    )
    lwsboot("plan", path, check=True)
    assert not marker.exists()
    done = lwsboot("local", "-f", path, "--yes", check=True)
    assert done.stderr.startswith(f"lwsboot: a-0 will run: sh -c 'touch {marker}")
    assert sorted(done.stdout.splitlines()) == ["a-0   | 127.0.0.1 0 hi", "a-0-1 | 127.0.0.1 1 hi"]


def test_a_jobset_with_another_command():
    done = lwsboot("local", "-f", REPOSITORY / "examples/torchrun-jobset.yaml", *DEMO, check=True)
    assert done.stdout.count("the sum is 10") == 4


@pytest.mark.parametrize(
    ("arguments", "code", "fragment"),
    [
        ("--size 129 true", 2, "at most 128"),
        ("--size 999999999999 true", 2, "whole number from 1"),
        ("true", 2, "either --size"),
        ("--size 2", 2, "no command"),
        ("--size 6 --subgroup-size 4 true", 2, "doesn't fit"),
        ("--size 2 --framework none absent", 127, "not found"),
    ],
)
def test_refusals(arguments, code, fragment):
    done = lwsboot("local", *arguments.split())
    assert (done.returncode, fragment in done.stderr) == (code, True)


@linux_only
def test_a_daemon_with_its_own_session_and_no_env_is_stopped_too():
    done = lwsboot("local", "--size", 1, "sh", "-c", "setsid env -i sleep 600 >/dev/null 2>&1 & echo $!; sleep 0.1")
    assert is_gone(int(done.stdout.split(" | ")[1]))


def test_a_manifests_addresses_become_loopback():
    env = [
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "PEER", "value": "a-0.a:80"},
    ]
    done = lwsboot("local", "-yf", "-", stdin=text_of(lws("a", 1, container("sh", "-c", "echo $(IP) $PEER", env=env))))
    assert done.stdout == "a-0 | 127.0.0.1 127.0.0.1:80\n"
    assert lwsboot("local", "-yf", "-", stdin=text_of(lws("a", 1, container("echo", "\0")))).returncode == 2


def test_the_working_directory_shadows_nothing(tmp_path):
    (tmp_path / "click.py").write_text("raise SystemExit(9)")
    assert lwsboot("local", "--size", 1, "true", cwd=tmp_path).returncode == 0


@contextmanager
def into_a_full_pipe(command, blocking, both_streams=False):
    """Yields the process once its output has filled a pipe, and the pipe's end from which nobody has read yet."""
    reader, writer = os.pipe()
    os.set_blocking(writer, blocking)
    streams = {"stdout": writer, "stderr": writer if both_streams else subprocess.DEVNULL}
    with subprocess.Popen([LWSBOOT, *command], env={"PATH": PATH}, **streams) as process, open(reader, "rb") as pipe:
        try:
            eventually(lambda: not select.select([], [writer], [], 0)[1])
            os.close(writer)
            yield process, pipe
        finally:
            process.kill()


@pytest.mark.parametrize("both_streams", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_obeyed_while_nobody_reads(number, both_streams):
    with into_a_full_pipe(["local", "--size", "1", "yes"], True, both_streams) as (process, _):
        process.send_signal(number)
        assert process.wait(60) == 128 + number


def test_a_full_non_blocking_stdout_loses_nothing(tmp_path):
    with into_a_full_pipe(["local", "--size", "1", "seq", "100000"], False) as (process, pipe):
        assert pipe.read().decode() == "".join(f"local-0 | {number}\n" for number in range(1, 100001))
        assert process.wait(60) == 0
    (tmp_path / "a.yaml").write_text(text_of(lws("a", 100, container("x"))))
    with into_a_full_pipe(["plan", tmp_path / "a.yaml", "-o", "json"], False) as (process, pipe):
        assert len(json.load(pipe)["pods"]) == 100
