"""Runs the processes of `local`.

Each line of their output is prefixed with the pod's name. The first failure stops the other pods, and no process is
left behind.
"""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import psutil

from lwsboot.core.base import encoding
from lwsboot.core.model.pod import FAKE_ROOT
from lwsboot.core.system import descriptors, log, signals
from lwsboot.tools.local.local_pods import LocalPod

_GRACE_SECONDS = 5.0
_SECONDS_BETWEEN_SCANS = 0.5
_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_LINE = 65536


class _LineCopier:
    """The copier of one pipe of one pod. It writes whole lines, each with a prefix."""

    def __init__(self, prefix: bytes, descriptor: int, give_up: Callable[[], bool]) -> None:
        self._prefix = prefix
        self._descriptor = descriptor
        self._give_up = give_up
        self._partial_line = b""

    def feed(self, data: bytes) -> None:
        """Writes the lines that this data completes. Empty data marks the end of the pipe."""
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        if self._partial_line and (not data or len(self._partial_line) > _LONGEST_LINE):
            lines.append(self._partial_line)
            self._partial_line = b""
        output = b"".join(self._prefix + line + b"\n" for line in lines)
        descriptors.write_all(self._descriptor, output, self._give_up)


class Supervisor:
    """The parent of the local pods, which starts them, copies their output and stops them."""

    def __init__(self, pods: Sequence[LocalPod]) -> None:
        self._pods = pods
        self._children: list[tuple[LocalPod, subprocess.Popen[bytes]]] = []
        self._descendants: set[psutil.Process] = set()
        self._selector = selectors.DefaultSelector()
        self._stop_signal = 0  # This is the first one that has arrived.

    def run(self) -> int:
        """Runs the pods. Returns the exit code of the first that fails, 128 plus a stop signal's number, or else 0."""
        for number in signals.STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        _adopt_orphans()
        try:
            width = max(len(pod.name) for pod in self._pods)
            for pod in self._pods:
                if not self._stop_signal:
                    self._start(pod, f"{pod.name:{width}} | ".encode())
            failure_code = self._watch()
        finally:
            self._stop_all()
        if failure_code:
            return failure_code
        if self._stop_signal:  # It may have come as late as while the last output was waiting.
            return 128 + self._stop_signal
        return 0

    def _on_signal(self, number: int, _frame: object) -> None:
        self._stop_signal = self._stop_signal or number

    def _is_stopping(self) -> bool:
        return bool(self._stop_signal)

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
        for pipe, descriptor in ((child.stdout, 1), (child.stderr, 2)):
            if pipe:
                self._selector.register(pipe, selectors.EVENT_READ, _LineCopier(prefix, descriptor, self._is_stopping))

    def _watch(self) -> int:
        """Copies output until the pods end or a stop signal comes. Returns the exit code of a failed pod, or 0."""
        scanned_at = 0.0
        while not self._stop_signal:
            self._copy_output(timeout=0.05)
            if time.monotonic() - scanned_at > _SECONDS_BETWEEN_SCANS:
                self._record_descendants()
                scanned_at = time.monotonic()
            for pod, child in self._children:
                if return_code := child.poll():
                    self._copy_output(timeout=0)
                    exit_code = _shell_exit_code(return_code)
                    self._warn(f"{pod.name} ended with exit code {exit_code}; stopping the rest")
                    return exit_code
            if self._has_succeeded():
                break
        return 0

    def _has_succeeded(self) -> bool:
        """Returns whether every pod has ended well. Passive pods count only if there are no others."""
        awaited = [child for pod, child in self._children if not pod.launch.passive]
        if not awaited:
            awaited = [child for _, child in self._children]
        return all(child.returncode == 0 for child in awaited)

    def _record_descendants(self) -> None:
        """Remembers the current descendants, so that a daemon which later leaves its parent is stopped too."""
        self._descendants = set(_living(self._descendants)) | _current_descendants()

    def _warn(self, message: str) -> None:
        """Logs the message once stderr has room, unless a stop signal comes first."""
        while sys.stderr and not descriptors.has_room(2, 0.05):
            if self._stop_signal:
                return
        log.warning("pod-failed", message)

    def _copy_output(self, timeout: float) -> bool:
        """Copies from each pipe that is ready within the timeout. Returns whether any was."""
        ready = self._selector.select(timeout)
        for key, _ in ready:
            data = os.read(key.fd, 65536)
            copier: _LineCopier = key.data
            try:
                copier.feed(data)
            except OSError:
                self._stop_signal = self._stop_signal or signal.SIGPIPE
            if not data:
                self._selector.unregister(key.fileobj)
        return bool(ready)

    def _stop_all(self) -> None:
        # The second SIGKILL is for processes that were forked during the first.
        for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
            self._signal_and_wait(number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._copy_output(timeout=0) and time.monotonic() < deadline:
            pass
        for _, child in self._children:
            child.poll()

    def _signal_and_wait(self, number: int) -> None:
        """Sends a signal to all processes of the pods, and copies output until they end or the grace period does."""
        processes = self._pod_processes()
        deadline = time.monotonic() + _GRACE_SECONDS
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(number)
        while (processes := _living(processes)) and time.monotonic() < deadline:
            self._copy_output(timeout=0.02)

    def _pod_processes(self) -> list[psutil.Process]:
        """Returns the descendants, and every process that is in a pod's session or has a pod's root in its env."""
        sessions = {child.pid for _, child in self._children}
        roots = {pod.env[FAKE_ROOT] for pod in self._pods}
        processes = self._descendants | _current_descendants()
        for process in psutil.process_iter():
            if not process.pid:  # To getsid, 0 means the caller.
                continue
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) in sessions or process.environ().get(FAKE_ROOT) in roots:
                    processes.add(process)
        return _living(processes)


def _shell_exit_code(return_code: int) -> int:
    """Returns the code as a shell reports it. subprocess gives the negated number of a fatal signal."""
    if return_code < 0:
        return 128 - return_code
    return return_code


def _adopt_orphans() -> None:
    """On Linux, makes a daemon whose parent has gone stay a descendant, however soon that happens."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _current_descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def _living(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    return [process for process in processes if _is_alive(process)]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
