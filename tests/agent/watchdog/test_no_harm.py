"""The job runs as it does without the watchdog, whatever happens to that."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from lwsboot.agent.watchdog.messages import CODEC, Echo, Join, ReportRequest
from tests.agent.watchdog.conftest import PORT, has_ended
from tests.support import (
    LWSBOOT,
    PATH,
    eventually,
    logs,
    lws_case,
    lwsboot,
    name_of,
    refused,
    running,
    unshare,
    write_pod,
)

STATE = """
import json, os, resource, signal, sys
status = [line for line in open("/proc/self/status") if line.startswith(("SigIgn", "SigBlk", "Umask"))]
env = {name: value for name, value in os.environ.items() if name != "LWSBOOT_STATE"}
limit = resource.getrlimit(resource.RLIMIT_NOFILE)
print(json.dumps([status, env, sorted(os.listdir("/proc/self/fd")), limit, os.getcwd(), sys.stdin.read()]))
sys.exit(7)
"""
NO_YAMA = {"proc/sys/kernel/yama/ptrace_scope": "0"}


def test_the_workload_starts_in_the_same_state(tmp_path):
    env = write_pod(tmp_path, {**lws_case(0, 1), "files": NO_YAMA})
    off, on = (
        lwsboot("run", "--watchdog", switch, "--", sys.executable, "-c", STATE, env=env, stdin="input")
        for switch in ("off", "on")
    )
    assert (on.returncode, on.stdout, on.stderr) == (7, off.stdout, off.stderr)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_it_ends_with_the_workload_which_keeps_its_pid(job, number):
    pod = job.start(0, 2, "sh", "-c", "echo $$; exec sleep 1000", options=["--framework=none"])
    assert int(pod.stdout.readline()) == pod.pid
    watchdog = job.watchdog(0)
    pod.send_signal(number)
    assert pod.wait() == -number
    eventually(lambda: has_ended(watchdog))


AS_IN_CONDA = """
import os
def posix_spawn(*arguments, setsid=False, spawn=os.posix_spawn, **options):
    if setsid:
        raise NotImplementedError("posix_spawn: setsid unavailable on this platform")
    return spawn(*arguments, **options)
os.posix_spawn = posix_spawn
for name in ("memfd_create", "pidfd_open"):
    vars(os).pop(name, None)
"""


def test_it_runs_in_a_python_that_was_built_for_an_old_glibc(job, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_IN_CONDA)
    pod = job.start(0, 2, "sleep", "1000", options=["--framework=none"], env={"PYTHONPATH": str(tmp_path)})
    watchdog = job.watchdog(0)
    assert os.getpgid(watchdog.pid) == watchdog.pid
    pod.kill()
    eventually(lambda: has_ended(watchdog))


def test_in_an_image_with_an_old_glibc_the_job_starts_and_the_log_says_why_it_is_unwatched(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_IN_CONDA + "import ctypes; ctypes.CDLL = lambda *_, **__: object()")
    env = {**write_pod(tmp_path, lws_case(0, 1)), "PYTHONPATH": str(tmp_path)}
    done = lwsboot("run", "--watchdog=on", "--", "echo", "started", env=env)
    assert (done.returncode, done.stdout) == (0, "started\n")
    assert "the watchdog is off: it can't be started: it needs glibc 2.27 or later" in done.stderr


def test_the_job_starts_whatever_goes_wrong_in_the_watchdogs_start(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; del os.posix_spawn")
    env = {**write_pod(tmp_path, lws_case(0, 1)), "PYTHONPATH": str(tmp_path)}
    done = lwsboot("run", "--watchdog=on", "--", "echo", "started", env=env)
    assert (done.returncode, done.stdout) == (0, "started\n")
    assert "the watchdog's start failed with an internal AttributeError" in done.stderr


def test_it_holds_none_of_the_workloads_descriptors(lws_env):
    read_end, write_end = os.pipe()
    script = f"exec {write_end}>&- >&-; exec sleep 1000"
    command = [LWSBOOT, "run", "--watchdog=on", "--", "bash", "-c", script]
    with running(command, env={"PATH": PATH, **lws_env(0, 1)}, pass_fds=[write_end]) as pod, open(read_end) as pipe:
        os.close(write_end)
        assert (pipe.read(), pod.stdout.read(), pod.poll()) == ("", "", None)


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_it_runs_with_closed_standard_streams(job, closed):
    pod = job.start(0, 1, "sleep", "1000", prefix=["sh", "-c", f'exec "$@" {closed}', "sh"])
    assert job.watchdog(0).ppid() == pod.pid


@pytest.mark.parametrize("is_pid_1", [False, True])
def test_a_workload_that_waits_for_all_its_children_still_ends(lws_env, is_pid_1):
    code = (
        "import os\nif not os.fork(): exit()\ntry:\n  while True: assert os.wait()[1] == 0\nexcept OSError: print('ok')"
    )
    prefix = unshare("--pid", "--fork", "--mount-proc") if is_pid_1 else []
    command = [*prefix, LWSBOOT, "run", "--watchdog=on", "--", sys.executable, "-c", code]
    done = subprocess.run(command, env={"PATH": PATH, **lws_env(0, 1)}, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "ok\n")


def test_killing_it_changes_nothing(job):
    job.train(3)
    for rank in range(3):
        job.watchdog(rank).kill()
    assert job.probe(0).returncode == 0
    (job.folder / "end").touch()
    assert job.pods[0].wait(60) == 0


def test_an_inner_lwsboot_starts_no_second_one(lws_env):
    count = "import psutil; print(sum(each.cmdline()[-1] == 'watchdog' for each in psutil.Process().children()))"
    command = ["run", "--watchdog=on", "--", "lwsboot", "run", "--", sys.executable, "-c", count]
    assert lwsboot(*command, env=lws_env(0, 1)).stdout == "1\n"


def reply_to(job, data):
    with job.net.socket(socket.SOCK_STREAM) as connection:
        eventually(lambda: connection.connect_ex(("127.0.0.1", PORT)) == 0)
        with suppress(ConnectionError):
            connection.sendall(data)
            return connection.recv(100)
    return b""


def test_strangers_get_nothing_and_the_verdict_still_comes(job):
    job.train(3)
    junk = [
        b"GET / HTTP/1.0\r\n\r\n",
        b"{" + b"[" * 100_000,
        b'{"v": 1, "say": "Knock"}\n',
        b'{"v": 2, "say": "Join"}\n',
        CODEC.encode(Echo()),
        CODEC.encode(ReportRequest(1)),
        CODEC.encode(Join("x", 1, "another-leader")),
        CODEC.encode(Join("x", 0, name_of(0))),
        CODEC.encode(Join("x", 3, name_of(0))),
    ]
    assert {reply_to(job, data) for data in junk} == {b""}
    job.order(2, "block")
    logs(job.pods[1], "rank 2 (llm-0-2) is in")
    assert job.pods[0].log().count("refused a client") == 1


def test_a_port_in_use_is_no_error(job):
    with job.net.bind("127.0.0.1", PORT):
        job.train(2)
        logs(job.pods[0], f"the watchdog can't listen on port {PORT}")
    job.order(1, "stop")
    logs(job.pods[1], "rank 1 (llm-0-1) is stopped")


def test_it_never_takes_the_workloads_port(launch):
    with refused("the workload has port 9911", "LWSBOOT_WATCHDOG_PORT"):
        launch("torchrun --master-port 9911 x", watchdog="on")


def test_no_annotation_turns_it_on(launch):
    started = launch("torchrun x", annotations={"lwsboot/watchdog": "on"})
    assert not started.has_watchdog and "only a flag" in started.notes[0].message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("watchdog", "only `lwsboot run` starts"),
        ("probe ready --fail-on-stall", "is for `probe live`"),
        ("run --stall-after 0 -- true", "at least 1s"),
    ],
)
def test_mistakes_are_refused(arguments, cause):
    done = lwsboot(*arguments.split())
    assert done.returncode == 2 and cause in done.stderr


# Yama


YAMA = {"proc/sys/kernel/yama/ptrace_scope": "1"}
SEARCH_PATH = "import json, sys; print(json.dumps([sys.path, getattr(sys, 'mark', None)]))"


def output_under_yama(job, script, **env):
    pod = job.start(0, 1, "sh", "-c", script, "sh", sys.executable, SEARCH_PATH, env=env, files=YAMA)
    return pod.communicate(timeout=120)[0], pod.log()


def test_the_hook_runs_the_images_own_sitecustomize_and_leaves_the_path_as_it_was(job, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.mark = getattr(sys, 'mark', 0) + 1")
    env = {"PYTHONPATH": str(tmp_path / "site")}
    expected = subprocess.run([sys.executable, "-c", SEARCH_PATH], env=env, capture_output=True, text=True).stdout
    output, _ = output_under_yama(job, 'echo $PYTHONPATH; "$1" -c "$2"', **env)
    assert "python_hook" in output and output.partition("\n")[2] == expected and json.loads(expected)[1] == 1


@pytest.mark.parametrize("path", ["$PYTHONPATH:/code", "/code:$PYTHONPATH", "/code${PYTHONPATH:+:$PYTHONPATH}"])
def test_a_script_that_extends_an_unset_path_searches_the_same_folders(job, tmp_path, path):
    script = f'cd {tmp_path}; PYTHONPATH={path} "$1" -c "$2"'
    plain = subprocess.run(["sh", "-c", script, "sh", sys.executable, SEARCH_PATH], env={}, capture_output=True)
    assert output_under_yama(job, script)[0] == plain.stdout.decode() != ""


def test_a_script_with_a_default_for_the_path_gets_it(job):
    output, log = output_under_yama(job, "echo ${PYTHONPATH:-/code}")
    assert output == "/code\n" and "set PYTHONPATH in the container's env" in log
