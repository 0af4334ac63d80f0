"""What a pod tells the leader, and the verdict that comes back. The names of the fields are keys on the wire."""

from typing import Literal, NamedTuple

LONG_AGO = 10.0**9  # This many seconds stand for never.

# How a rank has spent the last half of the period, or more:
#   working     It has moved, or it computes.
#   collective  It has stood in a call that waits for other ranks.
#   idle        It has stood elsewhere, without using the CPU.
#   spinning    It has stood on one line, and used the CPU. With GPUs or MPI, waiting and computing both look so.
#   stopped     It has stood still, and is stopped by a signal or a debugger.
Waiting = Literal["working", "collective", "idle", "spinning", "stopped"]


class RankReport(NamedTuple):
    """One rank at the moment of a report."""

    name: str
    pid: int
    place: str  # Such as "backward (train.py:88)".
    waiting: Waiting
    for_whole_period: bool  # Ranks get there a few seconds apart, and the first verdict must describe them all.


class PodReport(NamedTuple):
    """One pod's answer to the leader's request."""

    ranks: list[RankReport]
    ended: list[str]  # The names of ranks that have ended, while the workload runs on.
    stopped: list[str]  # The names of other processes that are stopped.
    addresses: list[str]
    retransmits_to: list[str]  # The addresses that don't acknowledge what this pod sends.
    seconds_since_work: float  # Work is a large transfer, an import or a compile. The others may rightly wait for it.
    slow_transfers: dict[str, float]  # The seconds since the last, by address. One to a pod of the job is no work.
    lacks_stacks: bool
    is_server: bool
    stalled_requests: int  # The pending requests of a server whose step counter has stood still for the whole period.


class Stall(NamedTuple):
    """The verdict on a job that stands still."""

    pods: list[str]  # The pods that the others wait for. It is empty if none stands out.
    finding: str  # What was seen. It completes "no progress for 5m: ...".
    is_certain: bool  # Otherwise the job may be at work, or idle on purpose, so no probe fails.
