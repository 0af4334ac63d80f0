"""Real watchdogs beside a stand-in job, in a network namespace. These tests wait for what must come, never for time."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from lwsboot.agent.watchdog import status_file
from lwsboot.core.model.pod import PORT_OFFSETS
from tests.support import LWSBOOT, PATH, REPOSITORY, eventually, lws_case, name_of, running, write_pod
from tests.support.servers import network

TRAIN = REPOSITORY / "tests/support/stand_in/train.py"
PORT = 9911


class Job:
    """Pods as processes. As under `local`, all are at 127.0.0.1."""

    def __init__(self, stack, folder):
        self.folder, self._stack, self.pods, self.envs = folder, stack, {}, {}
        self.at_end = stack.callback
        os.mkfifo(folder / "pipe")
        write_pod(folder, lws_case(0, 1))  # For the namespace's /etc/hosts.
        self.net = stack.enter_context(network(folder))
        self.net.socket(socket.SOCK_STREAM).close()  # After that, the namespace is ready.

    def start(self, rank, size, *command, options=(), env=None, files=None, prefix=()):
        offsets = json.dumps({name_of(each): 0 for each in range(size)})
        case = {**lws_case(rank, size, "127.0.0.1"), "files": {PORT_OFFSETS.lstrip("/"): offsets, **(files or {})}}
        self.envs[rank] = {"PATH": PATH, **write_pod(self.folder / f"pod-{rank}", case), **(env or {})}
        command = command or (sys.executable, TRAIN, self.folder)
        options = options or ("--framework=torch",)
        line = [LWSBOOT, "run", "--watchdog=on", "--stall-after=2s", "--wait=none", *options, "--", *command]
        self.pods[rank] = self._stack.enter_context(running([*self.net.enter, *prefix, *line], env=self.envs[rank]))
        return self.pods[rank]

    def train(self, size, **more):
        for rank in range(size):
            self.start(rank, size, **more)
        eventually(lambda: all((self.folder / f"pid-{rank}").exists() for rank in range(size)))

    def order(self, rank, behaviour):
        (self.folder / "staged").write_text(behaviour)
        (self.folder / "staged").replace(self.folder / str(rank))

    def unblock(self):
        (self.folder / "pipe").write_text("")

    def watchdog(self, rank):
        """Returns the process once it has written its status."""

        def find():
            for child in psutil.Process(self.pods[rank].pid).children():
                with suppress(psutil.Error):
                    if child.cmdline()[-1:] == ["watchdog"] and status_file.read(child.pid):
                        return child
            return None

        return eventually(find)

    def beside(self, rank, *arguments):
        """Runs lwsboot in the pod, as a probe or `kubectl exec` would."""

        enter = ["nsenter", "-t", str(self.pods[rank].pid), "--user", "--mount", "--preserve-credentials"]
        return subprocess.run([*enter, LWSBOOT, *arguments], env=self.envs[rank], capture_output=True, text=True)

    def probe(self, rank):
        return self.beside(rank, "probe", "live", "--fail-on-stall")


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def job(tmp_path):
    with ExitStack() as stack:
        yield Job(stack, tmp_path)
