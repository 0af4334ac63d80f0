"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

LWSBOOT = str(Path(sys.executable).with_name("lwsboot"))
_IDLE_CORES = 0.25
_IDLE_TIMEOUT = 180


class Result(NamedTuple):
    measure: str
    ours: str
    baseline: str
    ratio: str
    met: bool | None  # It is None without a target.
    series: tuple[str, dict[str, float]] | None = None  # For the plot.


class Usage(NamedTuple):
    seconds: float
    cpu: float
    mib: float


def wait_until_idle() -> None:
    """Waits for other work to end, such as the pods of the benchmark before, since it would distort the times."""
    deadline = time.monotonic() + _IDLE_TIMEOUT
    while (busy_cores := sum(psutil.cpu_percent(interval=3, percpu=True)) / 100) > _IDLE_CORES:
        if time.monotonic() > deadline:
            raise RuntimeError(f"Other work keeps {busy_cores:.1f} cores busy. Stop it, and run the benchmark again.")


def lws_env(rank: int, size: int, name: str = "llm") -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "LWS_LEADER_ADDRESS": f"{name}-0.{name}.default",
        "LWS_GROUP_SIZE": str(size),
        "LWS_WORKER_INDEX": str(rank),
        "LWSBOOT_FRAMEWORK": "none",
    }


def usage(command: list[str], env: dict[str, str] | None = None, expect: int = 0) -> Usage:
    began = time.monotonic()
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, resources = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == expect, (command, process.returncode)
    return Usage(time.monotonic() - began, resources.ru_utime + resources.ru_stime, resources.ru_maxrss / 1024)


def peak_mib(command: list[str], env: dict[str, str] | None = None, expect: int = 0) -> float:
    """Through a small parent, since a child's peak starts at that of the process which forked it."""
    code = (
        "import os, sys; pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, "
        "file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)]);"
        "_, status, used = os.wait4(pid, 0); print(os.waitstatus_to_exitcode(status), used.ru_maxrss)"
    )
    report = subprocess.run(
        [sys.executable, "-IS", "-c", code, *command], env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    exit_code, kib = map(int, report.stdout.split())
    assert exit_code == expect, (command, exit_code)
    return kib / 1024
