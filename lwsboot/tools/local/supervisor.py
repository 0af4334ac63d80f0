"""Runs a rehearsal's processes: output prefixed by pod, the first failure stops the rest, and none is left behind."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from lwsboot.core.base import encoding
from lwsboot.core.model.pod import FAKE_ROOT
from lwsboot.core.system import descriptors, log, signals
from lwsboot.tools.local.local_pods import LocalPod

_GRACE = 5.0
_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_LINE = 65536


class Stream:
    """One pipe of one pod, copied line by line."""

    def __init__(self, prefix: bytes, target: int, give_up: Callable[[], bool] = lambda: False) -> None:
        self._prefix, self._target, self._rest, self._give_up = prefix, target, b"", give_up

    def take(self, data: bytes) -> None:
        """Empty data is the end."""
        *lines, self._rest = (self._rest + data).split(b"\n")
        if self._rest and (not data or len(self._rest) > _LONGEST_LINE):
            lines.append(self._rest)
            self._rest = b""
        descriptors.write_all(self._target, b"".join(self._prefix + line + b"\n" for line in lines), self._give_up)


class Supervisor:
    def __init__(self, pods: Sequence[LocalPod]) -> None:
        self._pods = pods
        self._children: list[tuple[LocalPod, subprocess.Popen[bytes]]] = []
        self._descendants: set[psutil.Process] = set()
        self._selector = selectors.DefaultSelector()
        self._signal = 0

    def run(self) -> int:
        """The exit code of the first pod that fails, else 0."""
        for number in signals.STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        _adopt_orphans()
        try:
            width = max(len(pod.name) for pod in self._pods)
            for pod in self._pods:
                if not self._signal:
                    self._start(pod, f"{pod.name:{width}} | ".encode())
            code = self._watch()
        finally:
            self._stop_all()
        return code or (self._signal and 128 + self._signal)  # It may have come while the last output was waiting.

    def _on_signal(self, number: int, _frame: object) -> None:
        self._signal = self._signal or number

    def _start(self, pod: LocalPod, prefix: bytes) -> None:
        child = subprocess.Popen(
            [encoding.encode(word) for word in pod.argv],
            env={encoding.encode(name): encoding.encode(value) for name, value in pod.env.items()},
            cwd=pod.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if sys.stderr else subprocess.DEVNULL,
            start_new_session=True,
        )
        self._children.append((pod, child))
        for pipe, target in ((child.stdout, 1), (child.stderr, 2)):
            if pipe:
                self._selector.register(pipe, selectors.EVENT_READ, Stream(prefix, target, lambda: bool(self._signal)))

    def _watch(self) -> int:
        noted_at = 0.0
        while not self._signal:
            self._copy_output(0.05)
            if time.monotonic() - noted_at > 0.5:  # A daemon that leaves its parent later is still ours.
                self._descendants = set(filter(_is_alive, self._descendants)) | set(
                    psutil.Process().children(recursive=True)
                )
                noted_at = time.monotonic()
            for pod, child in self._children:
                if code := child.poll():
                    self._copy_output(0)
                    code = 128 - code if code < 0 else code
                    self._warn(f"{pod.name} ended with exit code {code}; stopping the rest")
                    return code
            active = [child for pod, child in self._children if not pod.launch.passive] or [
                child for _, child in self._children
            ]
            if all(child.returncode == 0 for child in active):
                return 0
        return 128 + self._signal

    def _warn(self, message: str) -> None:
        while sys.stderr and not descriptors.has_room(2, 0.05):
            if self._signal:
                return
        log.warning("pod-failed", message)

    def _copy_output(self, patience: float) -> bool:
        ready = self._selector.select(patience)
        for key, _ in ready:
            data = os.read(key.fd, 65536)
            try:
                key.data.take(data)
            except OSError:
                self._signal = self._signal or signal.SIGPIPE
            if not data:
                self._selector.unregister(key.fileobj)
        return bool(ready)

    def _stop_all(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):  # Twice, for what was forked meanwhile.
            ours, until = self._ours(), time.monotonic() + _GRACE
            for each in ours:
                with suppress(psutil.Error):
                    each.send_signal(number)
            while (ours := list(filter(_is_alive, ours))) and time.monotonic() < until:
                self._copy_output(0.02)
        until = time.monotonic() + _GRACE
        while self._copy_output(0) and time.monotonic() < until:
            pass
        for _, child in self._children:
            child.poll()

    def _ours(self) -> list[psutil.Process]:
        """Descendants, and whatever carries a pod's session or its own directory in the env."""
        sessions, roots = {child.pid for _, child in self._children}, {pod.env[FAKE_ROOT] for pod in self._pods}
        ours = self._descendants | set(psutil.Process().children(recursive=True))
        for each in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if each.pid and (os.getsid(each.pid) in sessions or each.environ().get(FAKE_ROOT) in roots):
                    ours.add(each)
        return list(filter(_is_alive, ours))


def _adopt_orphans() -> None:
    """On Linux, a daemon whose parent has gone then stays a descendant, however soon that happens."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _is_alive(each: psutil.Process) -> bool:
    try:
        return each.is_running() and each.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
