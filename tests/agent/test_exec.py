"""The exec leaves no trace. Each test runs real processes, and most compare with a direct launch."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from lwsboot.core.base.errors import Error
from lwsboot.core.framework_table import PROGRAMS
from lwsboot.core.system import log
from tests.support import LWSBOOT, PATH, eventually, free_port, linux_only, loaded_modules, lwsboot, running, unshare

RUN = [LWSBOOT, "run", "--wait", "none", "--framework", "none", "--"]


def both_ways(env, command, prefix=(), **options):
    return [
        subprocess.run(
            [*prefix, *wrapper, *command], env={"PATH": PATH, **env}, capture_output=True, check=True, **options
        ).stdout
        for wrapper in (RUN, [])
    ]


@linux_only
@pytest.mark.parametrize("inherited", [False, True])
def test_signal_state(lws_env, inherited):
    def before():
        if inherited:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    wrapped, direct = both_ways(lws_env(), ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], preexec_fn=before)
    assert wrapped == direct != b""


@linux_only
@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_ALL": "POSIX"}])
def test_env_bytes(lws_env, locale):
    env = {**lws_env(), **locale, "a.b": os.fsdecode(b"\xff\n=x"), "EMPTY": ""}
    wrapped, direct = (block.split(b"\0") for block in both_ways(env, ["cat", "/proc/self/environ"]))
    assert [entry for entry in wrapped if entry in direct] == direct
    assert all(entry.startswith(b"LWSBOOT_") for entry in wrapped if entry not in direct)


def test_argument_bytes_and_the_workloads_own_flags(lws_env):
    wrapped, direct = both_ways(lws_env(), ["printf", "[%s]", b"\xff", "", "--port", "--", "--help", "a b", "é"])
    assert wrapped == direct
    assert (
        lwsboot("run", "--wait=none", "--framework=none", "echo", "--size", "9", env=lws_env()).stdout == "--size 9\n"
    )


@linux_only
def test_descriptors_and_stdin(lws_env):
    with open(os.devnull) as extra:
        wrapped, direct = both_ways(
            lws_env(), ["sh", "-c", "ls /proc/$$/fd; cat"], pass_fds=[extra.fileno()], input=b"in"
        )
    assert wrapped == direct


def test_pid_and_exit_code(lws_env):
    assert both_ways(lws_env(), ["sh", "-c", "echo $$"], unshare("--pid", "--fork")) == [b"1\n", b"1\n"]
    assert lwsboot(*RUN[1:], "sh", "-c", "exit 42", env=lws_env()).returncode == 42


@pytest.mark.parametrize("closing", ["2>&-", ">&- 2>&- <&-", "2>/dev/full"])
def test_closed_or_full_streams(lws_env, closing):
    for command, code in (("sh -c 'exit 7'", 7), ("absent", 127)):
        done = subprocess.run(
            f"{' '.join(RUN)} {command} {closing}", shell=True, env={"PATH": PATH, **lws_env()}, capture_output=True
        )
        assert (done.returncode, done.stdout) == (code, b"")


def test_without_proc(lws_env):
    hide = [*unshare("--mount"), "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
    assert both_ways(lws_env(), ["sh", "-c", "echo $LWSBOOT_RANK"], hide) == [b"1\n", b"\n"]


def waiting(tmp_path, lws_env):
    """A worker that waits for a port of a leader on loopback."""
    env = lws_env()
    (tmp_path / "1of2/port-offsets.json").write_text('{"any": 0}')
    return [LWSBOOT, "run", "--wait-port", free_port(), "--", "true"], {"PATH": PATH, **env}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_pid_1_obeys_a_signal_while_waiting(tmp_path, lws_env, number):
    command, env = waiting(tmp_path, lws_env)
    with running([*unshare("--pid", "--fork", "--kill-child"), *command], env=env) as process:
        eventually(lambda: "waiting for" in process.log())
        psutil.Process(process.pid).children()[0].send_signal(number)
        assert process.wait(30) == 128 + number


@pytest.mark.parametrize(
    "module", ["json", "lwsboot.core.base.errors", "lwsboot.core.model.launch", "lwsboot.agent.wait.group"]
)
def test_a_signal_during_any_import_ends_it_quietly(tmp_path, lws_env, module):
    """Without a handler, the exit status would be that of a death by the signal."""
    code = f"""if True:
        import os, signal, sys
        def hook(event, arguments):
            if event == "import" and arguments[0] == {module!r}:
                os.kill(os.getpid(), signal.SIGTERM)
        sys.addaudithook(hook)
        from lwsboot.__main__ import main
        main()
    """
    command, env = waiting(tmp_path, lws_env)
    with running([sys.executable, "-c", code, *command[1:]], env=env) as process:
        assert process.wait(60) == 143


@pytest.mark.parametrize(
    "arguments", [("run", "--wait=none", "--framework=vllm,tensorflow", "true"), ("probe", "ready")]
)
def test_only_what_is_needed_is_loaded(lws_env, arguments):
    modules = loaded_modules(lws_env(0), *arguments)
    heavy = (
        "lwsboot.tools",
        "lwsboot.agent.kube",
        "lwsboot.core.shell",
        "click",
        "tree_sitter",
        "yaml",
        "dns",
        "kubernetes",
        "psutil",
        "tenacity",
        "ssl",
        "asyncio",
        "importlib.metadata",
    )
    assert [name for name in modules if name.startswith(heavy)] == []
    assert modules.index("lwsboot.core.system.signals") < modules.index("lwsboot.core.base.errors")


def test_a_start_loads_only_the_framework_in_use(lws_env):
    modules = loaded_modules(lws_env(0), "run", "--wait=none", "--framework=jax", "true")
    assert [name for name in PROGRAMS if f"lwsboot.core.frameworks.{name}" in modules] == ["jax"]


def test_a_probe_builds_no_launch(lws_env):
    assert "lwsboot.core.launch.builder" not in loaded_modules(lws_env(0), "probe", "ready")


def test_a_probe_without_a_main_process_asks_the_named_framework_for_its_port(lws_env):
    done = lwsboot("probe", "ready", env=lws_env(0, address="127.0.0.1", env={"LWSBOOT_FRAMEWORK": "sglang"}))
    assert (done.returncode, "port 30000" in done.stderr) == (1, True)


def test_a_script_loads_the_parser(lws_env):
    assert "tree_sitter_bash" in loaded_modules(lws_env(0), "run", "--wait=none", "--", "sh", "-c", "true")


@pytest.mark.parametrize(
    ("content", "mode", "code", "fragment"),
    [
        (None, 0, 127, "not found"),
        (b"#!/bin/sh\n", 0o644, 126, "permission denied"),
        (b"#!/bin/sh\r\necho\r\n", 0o755, 126, "CRLF"),
        (b"#!/absent/python -u\n", 0o755, 126, "'/absent/python' is missing"),
    ],
)
def test_a_command_that_cannot_run_fails_before_the_wait(tmp_path, lws_env, content, mode, code, fragment):
    command, env = waiting(tmp_path, lws_env)
    if content:
        (tmp_path / "job").write_bytes(content)
        (tmp_path / "job").chmod(mode)
    done = lwsboot(*command[1:-1], tmp_path / "job", env=env)
    assert (done.returncode, fragment in done.stderr, "waiting" in done.stderr) == (code, True, False)


@pytest.mark.parametrize(("content", "code"), [(b"exit 5\n", 5), (b"\x7fELF\0\0junk", 126)])
def test_a_file_without_a_shebang(tmp_path, lws_env, content, code):
    (tmp_path / "job").write_bytes(content)
    (tmp_path / "job").chmod(0o755)
    assert lwsboot(*RUN[1:], tmp_path / "job", env=lws_env()).returncode == code


@linux_only
def test_too_large_an_env_is_named_before_the_wait(lws_env):
    env = lws_env(annotations={f"env.lwsboot/V{index}": "x" * (100000 + index) for index in range(8)})
    done = subprocess.run(
        f"ulimit -s 2048; {' '.join(RUN)} true", shell=True, env={"PATH": PATH, **env}, capture_output=True, text=True
    )
    assert (done.returncode, "largest variable is V7" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "arguments", [[], ["run"], ["rum"], ["run", "--sise", "2", "true"], ["show", "-o", "xml"], ["init"]]
)
def test_usage_errors(lws_env, arguments):
    assert lwsboot(*arguments, env=lws_env()).returncode == 2


def test_a_failure_goes_to_the_termination_log(tmp_path, monkeypatch):
    path = tmp_path / "termination-log"
    monkeypatch.setattr(log, "TERMINATION_LOG", str(path))
    log.failure(Error("cause"))
    assert not path.exists()
    path.touch()
    log.failure(Error("cause", "long\n" * 5000))
    assert path.read_text().startswith("lwsboot: error: cause") and path.stat().st_size < 4096


def test_an_entrypoint_defers_to_an_lwsboot_in_the_args(case_env):
    inner = ["lwsboot", "run", "--size", "3", "--wait", "none", "--", "lwsboot", "show", "-o", "json"]
    assert json.loads(lwsboot("run", "--", *inner, env=case_env("statefulset-tensorflow")).stdout)["size"] == 3


def test_version_help_and_completion():
    assert subprocess.check_output([sys.executable, "-m", "lwsboot", "--version"], text=True).startswith("lwsboot 0.")
    assert "lwsboot run -- vllm serve" in lwsboot("--help").stdout
    for words, expected in (("lwsboot pl", "plain,plan\n"), ("lwsboot run --scope su", "plain,subgroup\n")):
        env = {"_LWSBOOT_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(len(words.split()) - 1)}
        assert lwsboot(env=env).stdout == expected
