"""Finds the container's main lwsboot from a process beside it, such as a probe or `kubectl exec`."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lwsboot.agent import plain_arguments
from lwsboot.agent.pod.etc_files import parse_hosts
from lwsboot.agent.process_env import original_env, parse_environ
from lwsboot.core.base import limits
from lwsboot.core.base.encoding import decode
from lwsboot.core.model.pod import FAKE_ROOT
from lwsboot.core.model.saved_state import VARIABLE
from lwsboot.core.system.files import read_text

_LAUNCHERS = (b"python", b"ld-", b"lwsboot")


class MainProcess(NamedTuple):
    """The container's main process: a waiting `lwsboot run`, or the workload that it has become."""

    env: Mapping[str, str]
    arguments: tuple[str, ...] | None  # These follow `lwsboot run`. They are gone once it has become the workload.


class StartInputs(NamedTuple):
    """What an lwsboot was started with."""

    flags: Mapping[str, str]
    command: tuple[str, ...] | None
    env: Mapping[str, str]
    waiting: bool = False


def main_inputs(own_env: Mapping[str, str] | None = None) -> StartInputs:
    """Returns what the container's main lwsboot was started with. If there is none, it is this process's env."""
    env = original_env() if own_env is None else own_env
    main = None
    if VARIABLE not in env and _in_container(env):
        main = find(env)
    if not main:
        return StartInputs({}, None, env)
    if main.arguments is None:
        return StartInputs({}, None, {**main.env, **env})
    flags, command = _parse_run(main.arguments)
    return StartInputs(flags, command or None, {**main.env, **env}, waiting=True)


def _parse_run(arguments: tuple[str, ...]) -> tuple[dict[str, str], tuple[str, ...] | None]:
    if plain := plain_arguments.split(arguments):
        return plain
    from lwsboot.core.system.arguments import parse_start

    return parse_start("run", arguments)


def _in_container(env: Mapping[str, str]) -> bool:
    """On a laptop, another lwsboot is somebody else's business."""
    hosts = read_text(env.get(FAKE_ROOT, "") + "/etc/hosts", limits.HOSTS_BYTES) or ""
    return parse_hosts(hosts[:100]).managed or "KUBERNETES_SERVICE_HOST" in env or os.path.exists("/.dockerenv")


def find(own_env: Mapping[str, str]) -> MainProcess | None:
    """Returns the oldest process in this container that is a waiting `lwsboot run`, or that one has started."""
    for pid in same_container():
        try:
            env = parse_environ(_read(pid, "environ"))
            words = _read(pid, "cmdline").split(b"\0")[:-1]
        except OSError:
            continue
        if env.get(FAKE_ROOT) != own_env.get(FAKE_ROOT):
            continue
        if VARIABLE in env:
            return MainProcess(env, None)
        if (arguments := _run_arguments(words)) is not None:
            return MainProcess(env, arguments)
    return None


def _run_arguments(words: list[bytes]) -> tuple[str, ...] | None:
    # `tini -- lwsboot run` doesn't count, since it keeps that command line after the wait.
    if words and os.path.basename(words[0]).startswith(_LAUNCHERS):
        for index, word in enumerate(words[:-1]):
            if os.path.basename(word) in (b"lwsboot", b"lwsboot-start.py") and words[index + 1] == b"run":
                return tuple(map(decode, words[index + 2 :]))
    return None


def same_container() -> Iterator[int]:
    """Yields the oldest first. Containers that share a PID namespace still have a mount namespace each."""
    try:
        own_namespace = os.readlink("/proc/self/ns/mnt")
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()]
    except OSError:
        return
    started = {}
    for pid in pids:
        try:
            if os.readlink(f"/proc/{pid}/ns/mnt") == own_namespace:
                started[pid] = int(_read(pid, "stat").rpartition(b")")[2].split()[19])
        except (OSError, IndexError):
            continue
    yield from sorted(started, key=lambda pid: (started[pid], pid))


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
