"""The watchdog's wire protocol. Pods of different releases talk to each other, so no name here may change."""

from typing import NamedTuple

from lwsboot.agent.connections.codec import Codec
from lwsboot.core.watchdog.reports import PodReport, Stall

VERSION = 1
JOIN_BYTES = 1024  # A client may send no more before it has joined.
MESSAGE_BYTES = 256 * 1024

ANSWER_TIMEOUT = 4.0  # A watchdog that hasn't answered by then counts as silent.
REMINDER_INTERVAL = 60.0  # While a stall lasts, it is checked and logged this often.


class Join(NamedTuple):
    """A pod's first message."""

    identity: str  # It identifies the process, so that a pod that reconnects is told from one that has restarted.
    rank: int
    leader: str


class Welcome(NamedTuple):
    """The leader's reply to a pod that it accepts. A stranger gets no reply."""


class PodSummary(NamedTuple):
    """A pod's summary, which it sends whenever that changes. A healthy job sends nothing else."""

    ranks: int
    waiting: int
    ended: int
    losses: int  # It also counts the ranks that have ended and been replaced.
    is_server: bool
    has_stalled_requests: bool


class ReportRequest(NamedTuple):
    """The leader's request to all pods, once enough ranks stand still."""

    round: int


class Reporting(NamedTuple):
    """A pod's immediate reply to that. Reading its stacks may take a while."""

    round: int


class ReportReply(NamedTuple):
    """The report that follows."""

    round: int
    pod: PodReport


class StallFound(NamedTuple):
    """The verdict. It is sent again for as long as it holds."""

    stall: Stall


class StallEnded(NamedTuple):
    """The end of a verdict. If the job doesn't move again, then some of it has ended."""

    is_moving: bool


class Echo(NamedTuple):
    """A waiting pod's test of whether the leader is alive. The leader sends it back."""


Message = Join | Welcome | PodSummary | ReportRequest | Reporting | ReportReply | StallFound | StallEnded | Echo
WIRE_NAMES: dict[type, str] = {
    Join: "Join",
    Welcome: "Welcome",
    PodSummary: "PodSummary",
    ReportRequest: "ReportRequest",
    Reporting: "Reporting",
    ReportReply: "ReportReply",
    StallFound: "StallFound",
    StallEnded: "StallEnded",
    Echo: "Echo",
}
CODEC: Codec[Message] = Codec("the watchdog's protocol", VERSION, WIRE_NAMES)
