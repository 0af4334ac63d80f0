"""The roll call's wire protocol: one JSON object on each line, with the version in `v` and the type in `say`.

Pods of different releases talk to each other. So `WIRE_NAMES` must not change, and neither must the name of any field,
here or in a nested type, since those are the JSON keys. A reader ignores fields that it doesn't know, so adding one
needs no new version. IdentifyRequest and IdentifyReply are the same in every version.
"""

from typing import Literal, NamedTuple

from lwsboot.agent.connections.codec import Codec
from lwsboot.core.model.fingerprint import Fingerprint, RollCallVerdict

VERSION = 1

# What follows if peers can't reach an address: the start is blocked, they warn, or NCCL gets another interface.
IfUnreachable = Literal["hold", "warn", "steer"]


class IdentifyRequest(NamedTuple):
    """A request for the name of the pod that listens on a port. Every pod answers it."""


class IdentifyReply(NamedTuple):
    """The reply to an IdentifyRequest, and to a CheckIn that is accepted."""

    pod: str  # The full name of the pod that replies.


class Route(NamedTuple):
    """An address at which a library will expect the pod's peers."""

    address: str  # It is empty if the library would find none.
    chosen_by: str  # The setting that selects the address. It is empty for the pod's own address.
    if_unreachable: IfUnreachable


class CheckIn(NamedTuple):
    """A pod's description of itself, with which it registers at the leader."""

    identity: str  # It identifies the process, so that one that reconnects isn't counted twice.
    name: str
    rank: int
    leader: str
    port: int  # The port on which the pod answers an IdentifyRequest.
    routes: list[Route]  # The pod's own address is first.
    addresses: list[str]  # The pod's name may resolve to any of these.
    dials: list[int]  # The ranks that the pod's workload connects to, and whose addresses it therefore needs.
    dials_all: bool
    clock: float
    terms: Fingerprint


class RollCallState(NamedTuple):
    """The leader's report on how far the roll call has come."""

    here: int
    size: int
    missing: list[str]  # Only the first few pods are listed.
    causes: list[str]
    verdicts: list[RollCallVerdict]


class PeerAddresses(NamedTuple):
    """The addresses of the peers that a pod connects to besides its leader. It precedes a ConnectivityRequest."""

    by_rank: dict[str, list[str]]


class ConnectivityRequest(NamedTuple):
    """The leader's request, once all pods are there, to connect to the next pod of the ring and to look up names."""

    round: int
    pod: str
    port: int
    addresses: list[str]


class ConnectivityReport(NamedTuple):
    """A pod's reply to a ConnectivityRequest."""

    round: int
    unreachable: dict[str, str]  # The reason for each address that failed.
    awaits: str  # It describes a name that doesn't resolve to its pod yet, if there is one.


class StartSignal(NamedTuple):
    """The leader's permission to start the workload."""

    verdicts: list[RollCallVerdict]
    steer_nccl: bool


class Ping(NamedTuple):
    """The leader's test of whether a pod is alive. The pod sends it back."""


Message = (
    IdentifyRequest
    | IdentifyReply
    | CheckIn
    | RollCallState
    | PeerAddresses
    | ConnectivityRequest
    | ConnectivityReport
    | StartSignal
    | Ping
)
WIRE_NAMES: dict[type, str] = {
    IdentifyRequest: "Knock",
    IdentifyReply: "Answer",
    CheckIn: "CheckIn",
    RollCallState: "State",
    PeerAddresses: "Addresses",
    ConnectivityRequest: "Check",
    ConnectivityReport: "Checked",
    StartSignal: "Go",
    Ping: "Ping",
}
CODEC: Codec[Message] = Codec("the roll call", VERSION, WIRE_NAMES, in_every_version=(IdentifyRequest, IdentifyReply))
encode = CODEC.encode
