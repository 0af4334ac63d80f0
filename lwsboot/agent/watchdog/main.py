"""The watchdog's process. It ends with the workload, and never signals it."""

import os
import pickle
import select
import signal
import socket
import threading
from contextlib import suppress
from typing import NoReturn

from lwsboot.agent.watchdog import processes, status_file
from lwsboot.agent.watchdog.leader_link import LeaderLink
from lwsboot.agent.watchdog.notices import Notices
from lwsboot.agent.watchdog.pod_watcher import PodWatcher
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.core.base.errors import Error
from lwsboot.core.base.secret_values import secret_values
from lwsboot.core.system import log, signals

_POLL_SECONDS = 1.0


def run() -> NoReturn:
    """Watches until the workload ends."""
    settings = _read_settings()
    log.use_format(settings.options.log_format)
    log.mask_from_now_on(secret_values(settings.pod.env))
    signals.before_exit(lambda _signal: _end())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _take_over_descriptors()
    threading.excepthook = lambda failure: _fail(failure.exc_type)
    threading.Thread(target=_end_with_workload, args=(settings.workload_pid,), daemon=True).start()
    try:
        _start_watcher(settings).run()
    except Exception as error:
        _fail(type(error))


def _read_settings() -> WatchdogSettings:
    if not status_file.is_own_stdout():
        raise Error("only `lwsboot run` starts the watchdog", "Use `lwsboot run --watchdog on -- COMMAND`.")
    size = os.fstat(status_file.STATUS_DESCRIPTOR).st_size
    settings: WatchdogSettings = pickle.loads(os.pread(status_file.STATUS_DESCRIPTOR, size, 0))
    return settings


def _take_over_descriptors() -> None:
    """Closes what the workload has inherited too. A pipe's reader or a lock's next owner would wait for this copy."""
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 2:
            with suppress(OSError):
                os.close(int(name))
    null = os.open(os.devnull, os.O_RDONLY)  # It takes the place of a stdin that was closed.
    read_end, _write_end = os.pipe()  # The other end stays open, or the pipe would always be readable.
    os.dup2(read_end, status_file.REQUEST_DESCRIPTOR)
    if null != status_file.REQUEST_DESCRIPTOR:
        os.close(null)


def _start_watcher(settings: WatchdogSettings) -> PodWatcher:
    """In the leader, this also starts the coordinator, which the watcher reaches through a socket pair."""
    notices = Notices(settings.pod.env)
    if settings.group.rank:
        return PodWatcher(settings, LeaderLink(settings, None), notices, lambda: False)
    from lwsboot.agent.watchdog import coordinator
    from lwsboot.agent.watchdog.nccl_watch import NcclWatch

    nccl = NcclWatch(settings, notices)
    watcher_end, server_end = socket.socketpair()
    threading.Thread(target=coordinator.serve, args=(settings, server_end, nccl, notices), daemon=True).start()
    return PodWatcher(settings, LeaderLink(settings, watcher_end), notices, lambda: bool(nccl.standstill.waiting))


def _end_with_workload(workload_pid: int) -> NoReturn:
    """The watchdog is the workload's child. So it also ends if the workload waits for children, and has no other."""
    descriptors = []
    with suppress(OSError, AttributeError):  # Before Linux 5.3 there is only the polling.
        descriptors.append(os.pidfd_open(workload_pid))
    times_awaited = 0
    while os.getppid() == workload_pid and times_awaited < 2:
        if select.select(descriptors, [], [], _POLL_SECONDS)[0]:
            break
        times_awaited += 1
        if not processes.waits_only_for(workload_pid, os.getpid()):
            times_awaited = 0
    _end()


def _fail(error_type: type[BaseException]) -> NoReturn:
    """Only the type is logged, since an error's text may hold a value of the workload's."""
    log.warning("watchdog", f"the watchdog has ended with an internal {error_type.__name__}; the job runs on unwatched")
    _end()


def _end() -> NoReturn:
    """Ends this process, and any py-spy that it has started."""
    for stat in processes.all_processes().values():
        if stat.parent == os.getpid():
            with suppress(OSError):
                os.kill(stat.pid, signal.SIGKILL)
    os._exit(0)
