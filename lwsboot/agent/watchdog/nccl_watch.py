"""Asks NCCL's RAS service for its counts. Any one pod gets those of the whole job, so only the leader asks."""

import os
import socket
from math import inf

from lwsboot.agent.pod import network
from lwsboot.agent.watchdog import processes
from lwsboot.agent.watchdog.notices import Notices
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.core.base.parsing import host_in, whole_number
from lwsboot.core.system.background import BackgroundCall
from lwsboot.core.watchdog import nccl_ras
from lwsboot.core.watchdog.nccl_ras import NcclCounts, NcclStandstill

_DEFAULT_ADDRESS = "localhost:28028"
_TIMEOUT = 30.0
_MAX_BYTES = 16 * 2**20


class NcclWatch:
    """Follows the counts, and compares the ranks once those have stood still for the whole period."""

    def __init__(self, settings: WatchdogSettings, notices: Notices) -> None:
        self.standstill = NcclStandstill()
        self._settings = settings
        self._notices = notices
        self._request: BackgroundCall[NcclCounts | None] | None = None
        self._asked_at = -inf
        self._counts: NcclCounts | None = None
        self._changed_at = inf
        self._is_of_no_use = False

    def update(self, now: float) -> bool:
        """Asks if that is due, and takes the reply once it is there. Returns whether `standstill` has changed."""
        period_has_ended = self._asked_at < self._changed_at + self._settings.period <= now
        is_due = period_has_ended or now - self._asked_at >= self._settings.slow_interval
        if not self._request and is_due and not self._is_of_no_use:
            self._asked_at = now
            self._request = BackgroundCall(self._ask)
        if not self._request or not self._request.finishes_within(0):
            return False
        counts = self._request.result()
        self._request = None
        if not counts or not self._counts or not counts.has_same_counts_as(self._counts):
            self._changed_at = self._asked_at
        self._counts = counts
        standstill = NcclStandstill()
        if counts and self._asked_at - self._changed_at >= self._settings.period:
            standstill = nccl_ras.standstill_in(counts)
        has_changed = standstill != self.standstill
        self.standstill = standstill
        return has_changed

    def _ask(self) -> NcclCounts | None:
        address = self._settings.ras_address or _DEFAULT_ADDRESS
        port = whole_number(address.rpartition(":")[2]) or 0
        try:
            with socket.create_connection((host_in(address).strip("[]"), port), _TIMEOUT) as connection:
                connection.sendall(nccl_ras.REQUEST)
                with connection.makefile("rb") as stream:
                    reply = stream.read(_MAX_BYTES)
        except (OSError, OverflowError, UnicodeError):  # The job has no NCCL, or it isn't up yet.
            return None
        if len(reply) == _MAX_BYTES:
            self._give_up(f"they pass the limit of {_MAX_BYTES >> 20} MiB")
        elif b"ERROR: Unknown command" in reply[:200]:
            self._give_up("that needs NCCL 2.28.7 or newer")
        counts = nccl_ras.parse_reply(reply.decode(errors="replace"))
        if counts and self._are_of_this_job(counts):
            return counts
        return None

    def _give_up(self, reason: str) -> None:
        self._is_of_no_use = True
        self._notices.warn_once("nccl", f"the watchdog can't read NCCL's counts: {reason}; it goes by the stacks")

    def _are_of_this_job(self, counts: NcclCounts) -> bool:
        """Under hostNetwork, another job on this node may answer on the same port."""
        tree = processes.ProcessTree(processes.all_processes())
        own_pids = tree.below(self._settings.workload_pid, without=os.getpid())
        own_addresses = {self._settings.pod_ip, *network.own_addresses()}
        return any(host in own_addresses and pid in own_pids for host, pid in counts.processes)
