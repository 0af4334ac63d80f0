"""Compares the reports of all pods: is the job stalled, and whom do the others wait for?

The checks are asked in a fixed order, since a stopped or cut-off rank makes another one's stack look odd.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from lwsboot.core.base.wording import counted, some_of
from lwsboot.core.watchdog.nccl_ras import NcclProcess, NcclStandstill
from lwsboot.core.watchdog.reports import PodReport, RankReport, Stall

_NAMED = 3  # A verdict names this many ranks, places or pods, and counts the rest.
_MAX_PODS_LISTED = 100

# A pod is `silent` if it is connected but doesn't answer, and `left` if its connection has been closed.
Presence = Literal["answered", "silent", "left", "never joined"]


class PodView(NamedTuple):
    """What the leader knows of one pod."""

    host: str
    presence: Presence
    report: PodReport | None  # Only a pod that has answered has one.
    rank_count: int  # The last that it has told, or a guess.
    has_restarted: bool = False


class JobRank(NamedTuple):
    """A rank, with its pod."""

    host: str
    report: RankReport


class _Blame(NamedTuple):
    hosts: list[str]
    finding: str
    ranks: Sequence[JobRank] = ()  # These are not among "the others".
    is_certain: bool = True


class _Job:
    """The reports of one moment, indexed for the checks."""

    def __init__(self, pods: Sequence[PodView], nccl: NcclStandstill) -> None:
        self.pods = pods
        self.reports = {pod.host: pod.report for pod in pods if pod.report}
        # RAS also misses a rank that has finished, while the others work on by themselves.
        if nccl.missing and not nccl.behind and not nccl.differing and self.has_ended_ranks:
            nccl = NcclStandstill()
        self.nccl = nccl
        self.is_server = any(report.is_server for report in self.reports.values())
        self.stalled_requests = sum(report.stalled_requests for report in self.reports.values())
        self.rank_count = sum(pod.rank_count for pod in pods)
        self.hosts_by_address = defaultdict(list)
        self.ranks: list[JobRank] = []
        for host, report in self.reports.items():
            for address in report.addresses:
                self.hosts_by_address[address].append(host)
            for rank in report.ranks:
                if nccl.waiting and any((address, rank.pid) in nccl.waiting for address in report.addresses):
                    rank = rank._replace(waiting="collective", for_whole_period=True)
                self.ranks.append(JobRank(host, rank))
        self.waiting = [rank for rank in self.ranks if rank.report.waiting != "working"]
        self.in_collectives = [rank for rank in self.waiting if rank.report.waiting == "collective"]

    @property
    def has_ended_ranks(self) -> bool:
        return any(report.ended for report in self.reports.values()) or bool(self.hosts_that("left"))

    def hosts_that(self, *presences: Presence) -> list[str]:
        return [pod.host for pod in self.pods if pod.presence in presences]

    def ranks_among(self, processes: frozenset[NcclProcess]) -> list[JobRank]:
        if not processes:
            return []
        return [
            rank
            for rank in self.ranks
            if any((address, rank.report.pid) in processes for address in self.reports[rank.host].addresses)
        ]


def find_stall(pods: Sequence[PodView], nccl: NcclStandstill, period: float) -> Stall | None:
    """Returns the verdict, or None if the job may be making progress. The leader is the first of the pods."""
    job = _Job(pods, nccl)
    if not _stands_still(job) or seconds_since_work(pods) < period:
        return None
    for check in _CHECKS:
        if blame := check(job):
            return Stall(blame.hosts[:_MAX_PODS_LISTED], _describe(blame, job), blame.is_certain)
    return None


def seconds_since_work(pods: Sequence[PodView]) -> float:
    """Returns how long ago some pod last did work for which the others may rightly wait, such as a checkpoint."""
    reports = [pod.report for pod in pods if pod.report]
    addresses_in_job = {address for report in reports for address in report.addresses}
    times = [report.seconds_since_work for report in reports]
    for report in reports:
        times += [seconds for address, seconds in report.slow_transfers.items() if address not in addresses_in_job]
    return min(times, default=0)


def without_leader(host: str, leader: str, report: PodReport, is_cut_off: bool) -> Stall:
    """Returns the verdict of a worker whose ranks wait, and whose leader doesn't answer."""
    job = _Job([PodView(host, "answered", report, len(report.ranks))], NcclStandstill())
    blame = _Blame([leader], f"{leader} doesn't answer")
    if is_cut_off:
        blame = _Blame([host], f"{host} can't reach the other pods")
    return Stall(blame.hosts, _describe(blame, job), is_certain=False)


def _stands_still(job: _Job) -> bool:
    if job.is_server:
        return job.stalled_requests > 0
    if job.nccl.waiting and job.in_collectives:  # No rank has launched a collective, and some wait in one.
        return True
    overdue = [rank for rank in job.waiting if rank.report.for_whole_period]
    if overdue and job.in_collectives and len(job.hosts_that("silent")) * 2 > len(job.pods):
        return True
    return bool(overdue) and len(overdue) * 2 >= job.rank_count


# The checks.


def _stopped(job: _Job) -> _Blame | None:
    if ranks := [rank for rank in job.ranks if rank.report.waiting == "stopped"]:
        return _blame_ranks(ranks, "stopped in")
    for host, report in job.reports.items():
        if report.stopped:
            return _Blame([host], f"the process {report.stopped[0]} ({host}) is stopped")
    return None


def _lost_process(job: _Job) -> _Blame | None:
    """Ranks may finish at different times. That is a fault only if the others still want something from them."""
    hosts = [host for host, report in job.reports.items() if report.ended]
    if hosts and (job.is_server or job.in_collectives):
        names = [name for host in hosts for name in job.reports[host].ended]
        return _Blame(hosts, f"{_with_hosts(names, hosts)} {_verb(names, 'has', 'have')} ended")
    hosts = [pod.host for pod in job.pods if pod.has_restarted]
    if hosts and job.is_server:
        return _Blame(hosts, f"{_list(hosts)} {_verb(hosts, 'has', 'have')} restarted, and the leader hasn't")
    return None


def _silent(job: _Job) -> _Blame | None:
    hosts = job.hosts_that("silent")
    if not hosts:
        return None
    if len(hosts) > 1 and len(job.reports) == 1:
        leader = job.pods[0].host
        return _Blame([leader], f"{leader} gets no answer from any other pod")
    return _Blame(hosts, f"{_list(hosts)} " + _verb(hosts, "doesn't answer", "don't answer"))


def _retransmitting(job: _Job) -> _Blame | None:
    """Both ends of a broken connection may retransmit. The pod at fault is part of the most such connections."""
    peers_by_host = defaultdict(set)
    for host, report in job.reports.items():
        for address in report.retransmits_to:
            for peer in job.hosts_by_address.get(address, ()):
                if peer != host:
                    peers_by_host[host].add(peer)
                    peers_by_host[peer].add(host)
    if not peers_by_host:
        return None
    most = max(map(len, peers_by_host.values()))
    hosts = [host for host in job.reports if len(peers_by_host.get(host, ())) == most]
    if len(hosts) == 1:
        return _Blame(hosts, f"the packets between {hosts[0]} and {counted(most, 'other pod')} get lost")
    return _Blame(hosts, f"the packets between these pods get lost: {_list(hosts)}")


def _behind_in_nccl(job: _Job) -> _Blame | None:
    if ranks := job.ranks_among(job.nccl.missing):
        return _blame_ranks(ranks, "out of NCCL's reach, in")
    if ranks := job.ranks_among(job.nccl.behind):
        return _blame_ranks(ranks, "behind in collectives, in")
    if ranks := job.ranks_among(job.nccl.differing):
        return _blame_ranks(ranks, "at another collective, in")
    return None


def _absent_from_server(job: _Job) -> _Blame | None:
    """A server's workers always wait in different places, so a pod that is gone says more than their stacks do."""
    if job.is_server:
        return _absent(job)
    return None


def _other_stack(job: _Job) -> _Blame | None:
    waiters = _waiters(job)
    places = {rank.report.place for rank in waiters}
    is_waiter = set(waiters)
    odd_ranks = [rank for rank in job.ranks if rank not in is_waiter and rank.report.place not in places]
    if not odd_ranks or not waiters or _may_have_finished(job):
        return None
    # Half of the ranks may idle on purpose. Only a collective shows that they wait for the other half.
    if not job.is_server and not job.in_collectives and len(job.waiting) * 2 <= job.rank_count:
        return None
    # A rank in another collective may only have got further than the rest, and wait for the same rank as they do.
    odd_ranks = [rank for rank in odd_ranks if rank.report.waiting != "collective"] or odd_ranks
    return _blame_ranks(odd_ranks, "in")._replace(is_certain=not job.hosts_that("left", "never joined"))


def _waiters(job: _Job) -> list[JobRank]:
    """Returns the ranks that are taken to wait for the rest.

    Those are the ranks at the place where most of them stand, or all of them if no place has a majority, as in a
    pipeline. If some rank is in a collective, then the ranks that merely sleep elsewhere don't count.
    """
    candidates = job.waiting
    if job.in_collectives:
        candidates = [rank for rank in job.waiting if rank.report.waiting != "idle"]
    if not candidates:
        return []
    place, count = Counter(rank.report.place for rank in candidates).most_common(1)[0]
    if count * 2 <= len(candidates):
        return candidates
    return [rank for rank in candidates if rank.report.place == place]


def _may_have_finished(job: _Job) -> bool:
    """Returns whether some ranks have ended, and nothing shows that the others wait for anyone."""
    return job.has_ended_ranks and not job.is_server and not job.in_collectives


def _absent(job: _Job) -> _Blame | None:
    """Such a pod may only have lost its watchdog, and be at work. But a server's own metrics show that it is stuck."""
    if not job.is_server and not job.in_collectives:
        return None
    if hosts := job.hosts_that("left"):
        finding = f"{_list(hosts)} {_verb(hosts, 'has', 'have')} ended, or lost the watchdog"
        return _Blame(hosts, finding, is_certain=job.is_server)
    if hosts := job.hosts_that("never joined"):
        finding = f"{_list(hosts)} {_verb(hosts, 'has', 'have')} not started, or can't reach the leader's watchdog"
        return _Blame(hosts, finding, is_certain=job.is_server)
    hosts = [host for host, report in job.reports.items() if not report.ranks]
    if hosts and not job.is_server:
        return _Blame(hosts, f"{_list(hosts)} {_verb(hosts, 'has', 'have')} started no rank", is_certain=False)
    return None


def _nobody(job: _Job) -> _Blame | None:
    """Ranks that all use the CPU on one line may be computing. Outside a collective, they may all sleep on purpose."""
    all_wait = len(job.waiting) == job.rank_count and all(rank.report.waiting != "spinning" for rank in job.waiting)
    if job.is_server or all_wait:
        return _Blame([], "no pod stands out", is_certain=job.is_server or bool(job.in_collectives))
    return None


_CHECKS: Sequence[Callable[[_Job], _Blame | None]] = (
    _stopped,
    _lost_process,
    _silent,
    _retransmitting,
    _behind_in_nccl,
    _absent_from_server,
    _other_stack,
    _absent,
    _nobody,
)


# The wording. `status` takes the first pod that a verdict names for the one at fault.


def _blame_ranks(ranks: Sequence[JobRank], words_before_place: str) -> _Blame:
    by_place = defaultdict(list)
    for rank in ranks:
        by_place[rank.report.place].append(rank)
    parts = []
    for place, same in list(by_place.items())[:_NAMED]:
        names = _with_hosts([rank.report.name for rank in same], _hosts_of(same))
        parts.append(f"{names} {_verb(same, 'is', 'are')} {words_before_place} {place}")
    if unnamed := sum(map(len, list(by_place.values())[_NAMED:])):
        parts.append(f"{unnamed} more elsewhere")
    return _Blame(_hosts_of(ranks), "; ".join(parts), ranks)


def _describe(blame: _Blame, job: _Job) -> str:
    parts = [blame.finding]
    if job.is_server:
        parts.append(f"{counted(job.stalled_requests, 'request')} pending")
    blamed = set(blame.ranks)
    others = [rank for rank in job.waiting if rank not in blamed]
    if others:
        parts.append(_where_they_wait(others, has_blamed=bool(blamed)))
    if any(report.lacks_stacks for report in job.reports.values()):
        parts.append("some stacks can't be read")
    return "; ".join(parts)


def _where_they_wait(others: Sequence[JobRank], has_blamed: bool) -> str:
    place, count = Counter(rank.report.place for rank in others).most_common(1)[0]
    if count < len(others) and len(others) <= _NAMED:
        return "; ".join(f"{rank.report.name} waits in {rank.report.place}" for rank in others)
    if count < len(others):
        return f"{len(others)} ranks wait, {count} of them in {place}"
    if count == 1:
        return f"{others[0].report.name} waits in {place}"
    if has_blamed:
        return f"the other {count} wait in {place}"
    return f"{count} ranks wait in {place}"


def _hosts_of(ranks: Iterable[JobRank]) -> list[str]:
    return list(dict.fromkeys(rank.host for rank in ranks))


def _with_hosts(names: Sequence[str], hosts: Sequence[str]) -> str:
    return f"{_list(names)} ({_list(hosts)})"


def _list(names: Sequence[str]) -> str:
    return some_of(names, limit=_NAMED)


def _verb(subjects: Sequence[object], singular: str, plural: str) -> str:
    if len(subjects) == 1:
        return singular
    return plural
