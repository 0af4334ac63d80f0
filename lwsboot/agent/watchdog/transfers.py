"""Notices when the workload moves much data, as for a checkpoint or a download. The other ranks may wait for that.

A log, a retry loop or a heartbeat moves data too, but little of it, or in small pieces.
"""

from collections.abc import Collection, Sequence
from math import inf

from lwsboot.agent.watchdog import processes
from lwsboot.agent.watchdog.processes import IoCounters
from lwsboot.agent.watchdog.tcp import TcpConnection
from lwsboot.core.base.parsing import is_loopback

_KIB = 2**10
_SLOW_RATE = 16 * _KIB  # Bytes each second.
_FAST_RATE = 1024 * _KIB
_LARGE_WRITE = 16 * _KIB  # A logger writes at most 8 KiB at once.
_LARGE_READ = 64 * _KIB
_ADDRESSES_KEPT = 20


class Transfers:
    """The times of the workload's latest transfers."""

    def __init__(self, workload_pid: int, now: float) -> None:
        self.last_at = -inf
        # Slow ones count only if they don't lead to a peer, since NCCL's RAS service sends that much by itself.
        self.slow_at: dict[str, float] = {}
        self._counters = _counters_of([workload_pid])  # So far, those are lwsboot's own.
        self._counters_at = now
        self._wrote_slowly = False
        self._bytes_moved: dict[int, int] = {}
        self._connections_at = now

    def check_files(self, pids: Collection[int], now: float) -> None:
        """Compares what each process has read and written with the last call."""
        counters = _counters_of(pids)
        seconds = max(now - self._counters_at, 1)
        changes = []
        for pid, own in counters.items():
            before = self._counters.get(pid, IoCounters(0, 0, 0, 0, 0, 0))
            changes.append(IoCounters(*(new - old for new, old in zip(own, before, strict=True))))
        is_fast = any(_is_fast(change, seconds) for change in changes)
        # One such write alone may be a background thread that flushes a file now and then.
        writes_slowly = any(_writes(change, _SLOW_RATE * seconds) for change in changes)
        if is_fast or (writes_slowly and self._wrote_slowly):
            self.last_at = now
        self._wrote_slowly = writes_slowly
        self._counters = counters
        self._counters_at = now

    def check_connections(self, connections: Sequence[TcpConnection], pids: Collection[int], now: float) -> None:
        """Does the same for connections. Under hostNetwork, most of them belong to others."""
        seconds = max(now - self._connections_at, 1)
        rates = {each: (each.bytes_moved - self._bytes_moved.get(each.inode, 0)) / seconds for each in connections}
        self._bytes_moved = {each.inode: each.bytes_moved for each in connections}
        self._connections_at = now
        busy = [each for each, rate in rates.items() if rate >= _SLOW_RATE]
        if not busy:
            return
        own_sockets = processes.open_files(pids).sockets
        for connection in busy:
            if connection.inode not in own_sockets:
                continue
            moved_at = now - connection.seconds_since_data
            if rates[connection] >= _FAST_RATE:
                self.last_at = max(self.last_at, moved_at)
            elif not is_loopback(connection.peer):
                self.slow_at[connection.peer] = max(self.slow_at.get(connection.peer, -inf), moved_at)
        latest_last = sorted(self.slow_at.items(), key=lambda item: item[1])
        self.slow_at = dict(latest_last[-_ADDRESSES_KEPT:])


def _counters_of(pids: Collection[int]) -> dict[int, IoCounters]:
    return {pid: own for pid in pids if (own := processes.io_counters(pid))}


def _is_fast(change: IoCounters, seconds: float) -> bool:
    if max(change.read_from_disk, change.written_to_disk) >= _FAST_RATE * seconds:
        return True
    # A network file system or a FUSE mount may count as no disk.
    reads_much = change.read >= max(_FAST_RATE * seconds, _LARGE_READ * change.read_calls)
    return reads_much or _writes(change, _FAST_RATE * seconds)


def _writes(change: IoCounters, least_bytes: float) -> bool:
    return change.written >= max(least_bytes, _LARGE_WRITE * change.write_calls)
