"""Samples this pod's ranks. It reads /proc every few seconds, and stacks only of ranks that seem to stand still."""

import os
import time
from math import inf

from lwsboot.agent.pod import network
from lwsboot.agent.watchdog import processes, rank_finder, tcp
from lwsboot.agent.watchdog.notices import Notices
from lwsboot.agent.watchdog.processes import ProcessStat, ProcessTree
from lwsboot.agent.watchdog.py_spy import NoStacksError, PySpy
from lwsboot.agent.watchdog.rank_finder import RankFinder
from lwsboot.agent.watchdog.server_watch import ServerWatch
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.agent.watchdog.transfers import Transfers
from lwsboot.core.base.wording import printable
from lwsboot.core.watchdog import servers, stacks
from lwsboot.core.watchdog.progress import RankProgress, RankSample, RankTraits
from lwsboot.core.watchdog.ranks import RankProcess
from lwsboot.core.watchdog.reports import LONG_AGO, PodReport, RankReport, Waiting

_MAX_RANKS = 256
_MAX_LISTED = 64
_SECONDS_FOR_STACKS = 2.0  # In one sample. The rest wait for the next, so that the leader gets its answer in time.
_SECONDS_FOR_REPORT = 8.0
_RETRANSMITS = 3  # One or two happen on any network.


class _Rank:
    """A process that is followed."""

    def __init__(self, process: RankProcess, first: RankSample) -> None:
        self.process = process
        self.progress = RankProgress(first)
        self.traits: RankTraits | None = None  # They are looked up once it has stood still for long.
        self.waiting: Waiting = "working"
        self.stacks_read_at = -inf
        self.lacks_stacks = False


class RankSampler:
    """The state of this pod's workload, as of the latest sample."""

    def __init__(self, settings: WatchdogSettings, notices: Notices) -> None:
        self.is_server = settings.workload_sort == "server"
        self.ended: list[str] = []
        self.losses = 0  # How many ranks have ended so far, including those that a launcher has replaced.
        self._settings = settings
        self._notices = notices
        self._py_spy = PySpy(settings.pod.env)
        self._server = ServerWatch(settings, notices)
        self._transfers = Transfers(settings.workload_pid, time.monotonic())
        self._prepared_at = -inf
        self._slow_sample_at = -inf
        self._stats: dict[int, ProcessStat] = {}
        self._stopped_since: dict[int, float] = {}
        self._finder = RankFinder(settings.group.rank, self.is_server)
        self._followed: dict[int, _Rank] = {}

    @property
    def rank_count(self) -> int:
        """The number of ranks, with those that have ended."""
        return len(self._ranks) + len(self.ended)

    @property
    def waiting_count(self) -> int:
        """The number of ranks that have stood still for the whole period."""
        return sum(rank.waiting != "working" and self._is_overdue(rank) for rank in self._ranks)

    @property
    def stalled_requests(self) -> int:
        """The requests that this pod's server has made no step on for the whole period."""
        return self._server.stalled_requests

    @property
    def pids(self) -> set[int]:
        """The workload's processes."""
        return set(self._stats)

    @property
    def _ranks(self) -> list[_Rank]:
        return [rank for rank in self._followed.values() if not rank.process.is_engine]

    def next_sample_at(self, now: float) -> float:
        """Returns when the next sample is due. That is sooner than usual if a rank's period ends before then."""
        ends = [rank.progress.still_since + self._settings.period for rank in self._ranks]
        return min([now + self._settings.sample_interval, *(end for end in ends if end > now)])

    def sample(self, with_all_stacks: bool = False) -> None:
        """Takes a sample."""
        now = time.monotonic()
        is_slow_sample = with_all_stacks or now - self._slow_sample_at >= self._settings.slow_interval
        self._stats = ProcessTree(processes.all_processes()).below(self._settings.workload_pid, without=os.getpid())
        self._stopped_since = {
            pid: self._stopped_since.get(pid, now) for pid, stat in self._stats.items() if stat.is_stopped
        }
        self._follow(self._find_ranks(is_slow_sample), now)
        self._read_due_stacks(now, with_all_stacks)
        for rank in self._ranks:
            rank.waiting = self._waiting(rank)
        if self.is_server:  # Its clients' traffic says nothing about its engine.
            self._server.update(now, self._engine_is_in_a_step())
        else:
            self._transfers.check_files(self._stats, now)
            if is_slow_sample:
                self._transfers.check_connections(tcp.connections(), self._stats, now)
        if is_slow_sample:
            self._slow_sample_at = now

    def report(self) -> PodReport:
        """Takes a sample with all stacks, and returns all that the leader compares."""
        self.sample(with_all_stacks=True)
        now = time.monotonic()
        last_work_at = max(self._transfers.last_at, self._prepared_at)
        rank_pids = {rank.process.pid for rank in self._ranks}
        stopped = [pid for pid, since in self._stopped_since.items() if now - since >= self._settings.period / 2]
        return PodReport(
            ranks=[self._report_on(rank) for rank in self._ranks],
            ended=self.ended[:_MAX_LISTED],
            stopped=[self._name_of(pid) for pid in stopped if pid not in rank_pids][:_MAX_LISTED],
            addresses=list(dict.fromkeys([self._settings.pod_ip, *network.own_addresses()]))[:_MAX_LISTED],
            retransmits_to=self._retransmits_to(),
            seconds_since_work=min(max(now - last_work_at, 0), LONG_AGO),
            slow_transfers={address: max(now - time, 0) for address, time in self._transfers.slow_at.items()},
            lacks_stacks=any(rank.lacks_stacks for rank in self._ranks),
            is_server=self.is_server,
            stalled_requests=self.stalled_requests,
        )

    # Which processes are followed.

    def _find_ranks(self, read_again: bool) -> list[RankProcess]:
        if self._settings.workload_sort == "passive":
            return []
        found = self._finder.find(self._stats, read_again)
        self.is_server = found.is_server
        return found.ranks[:_MAX_RANKS]

    def _follow(self, found: list[RankProcess], now: float) -> None:
        tree = ProcessTree(self._stats)
        followed = {}
        for process in found:
            stat = self._stats[process.pid]
            switches = processes.voluntary_switches(process.pid)
            if switches is None:
                continue
            cpu_seconds = sum(each.cpu_seconds for each in tree.below(process.pid).values())
            sample = RankSample(now, switches, cpu_seconds, stat.state == "R", stat.is_stopped)
            rank = self._followed.get(process.pid) or _Rank(process, sample)
            rank.process = process
            rank.progress.add_sample(sample)
            followed[process.pid] = rank
        lost = [rank.process.name for rank in self._ranks if rank.process.pid not in self._stats]
        self.losses += len(lost)
        self.ended += lost
        if followed.keys() - self._followed.keys():  # A launcher has started its ranks again, or a next step has begun.
            self.ended = []
        self._followed = followed

    # Their stacks.

    def _read_due_stacks(self, now: float, read_all: bool) -> None:
        time_limit = _SECONDS_FOR_REPORT if read_all else _SECONDS_FOR_STACKS
        for rank in sorted(self._followed.values(), key=lambda rank: rank.stacks_read_at):
            if (read_all or self._needs_stacks(rank, now)) and time.monotonic() - now < time_limit:
                self._read_stacks(rank, now)

    def _needs_stacks(self, rank: _Rank, now: float) -> bool:
        progress = rank.progress
        is_due = now - rank.stacks_read_at >= self._settings.slow_interval
        if self.is_server:  # An idle server stands still for hours, and only its engine's stack matters then.
            return rank.process.is_engine and is_due and self._server.stands_still
        if progress.has_just_moved:
            return False
        period_ends_at = progress.still_since + self._settings.period
        if rank.stacks_read_at < period_ends_at <= now:
            return True
        return is_due and not (progress.stacks and progress.is_idle)

    def _read_stacks(self, rank: _Rank, now: float) -> None:
        rank.stacks_read_at = now
        if not rank.process.is_python:
            return
        try:
            read = self._py_spy.read(rank.process.pid)
        except NoStacksError as error:
            if rank.lacks_stacks and self._is_overdue(rank):  # A single read may fail while a rank starts or ends.
                self._notices.warn_once("stacks", f"the watchdog can't read stacks: {error}; it goes by /proc alone")
            rank.lacks_stacks = True
            return
        rank.lacks_stacks = False
        rank.progress.add_stacks(read)
        if not self.is_server:
            self._finder.note_stack(rank.process.pid, read.main)
        if rank.progress.is_preparing:
            self._prepared_at = now

    def _engine_is_in_a_step(self) -> bool:
        engines = [rank.progress.last_stack for rank in self._followed.values() if rank.process.is_engine]
        return any(map(servers.is_in_a_step, engines))

    # What they show.

    def _waiting(self, rank: _Rank) -> Waiting:
        progress = rank.progress
        if progress.still_for < self._settings.period / 2:
            rank.traits = None
            return "working"
        rank.traits = rank.traits or self._traits_of(rank.process)
        return progress.waiting(rank.traits)

    def _is_overdue(self, rank: _Rank) -> bool:
        return rank.progress.still_for >= self._settings.period

    def _traits_of(self, process: RankProcess) -> RankTraits:
        files = processes.open_files([process.pid])
        is_connected = rank_finder.is_connected(process.pid)
        is_part_of_job = process.is_launched or self._settings.workload_sort in ("training", "server")
        return RankTraits(
            spins_while_waiting=is_connected and (files.uses_accelerator or process.uses_mpi),
            may_wait_anywhere=is_connected and is_part_of_job,
        )

    def _report_on(self, rank: _Rank) -> RankReport:
        pid = rank.process.pid
        if stack := rank.progress.telling_stack:
            place = stacks.place_of(stack)
        else:
            place = stacks.kernel_place(rank.progress.latest.is_running, processes.wait_channel(pid))
        return RankReport(rank.process.name, pid, self._notices.masked(place), rank.waiting, self._is_overdue(rank))

    def _name_of(self, pid: int) -> str:
        if pid in self._followed:
            return self._followed[pid].process.name
        return self._notices.masked(printable(f"{self._stats[pid].name} with PID {pid}"))

    def _retransmits_to(self) -> list[str]:
        failing = [connection for connection in tcp.connections() if connection.retransmits >= _RETRANSMITS]
        if not failing:
            return []
        own_sockets = processes.open_files(self._stats).sockets
        return sorted({connection.peer for connection in failing if connection.inode in own_sockets})[:_MAX_LISTED]
