"""The roll call's wire protocol: one JSON object on each line, with the version in `v` and the type in `say`.

Pods of different releases talk to each other. So `WIRE_NAMES` must not change, and neither must the name of any field,
here or in a nested type, since those are the JSON keys. A reader ignores fields that it doesn't know, so adding one
needs no new version. IdentifyRequest and IdentifyReply are the same in every version.
"""

import json
from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from lwsboot.core.base import limits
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
_TYPES_BY_WIRE_NAME = {wire_name: kind for kind, wire_name in WIRE_NAMES.items()}
_IN_EVERY_VERSION = (WIRE_NAMES[IdentifyRequest], WIRE_NAMES[IdentifyReply])


class ProtocolError(Exception):
    """The peer sent something that is no valid message. The text completes the sentence "it ..."."""


class ProtocolVersionError(ProtocolError):
    """The peer uses another version of the protocol."""


def encode(message: Message) -> bytes:
    """Returns the message as one line of JSON, with its newline."""
    document = {"v": VERSION, "say": WIRE_NAMES[type(message)], **_to_json(message)}
    return json.dumps(document).encode() + b"\n"


def _to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        names = value._fields  # type: ignore[attr-defined]
        return {name: _to_json(field) for name, field in zip(names, value, strict=True)}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    return value


def decode(line: bytes) -> Message:
    """Returns the message on one line. Raises ProtocolError if it is malformed or of another version."""
    try:
        document = json.loads(line)
        version = _parser_for(int)(document["v"])
        wire_name = document["say"]
        if version != VERSION and wire_name not in _IN_EVERY_VERSION:
            raise ProtocolVersionError(f"speaks version {version} of the roll call, and this lwsboot version {VERSION}")
        message: Message = _parser_for(_TYPES_BY_WIRE_NAME[wire_name])(document)
    except (ValueError, TypeError, LookupError, RecursionError):
        raise ProtocolError("doesn't speak the roll call") from None
    return message


@cache
def _parser_for(kind: Any) -> Callable[[Any], Any]:
    """Returns a function that turns a JSON value into `kind`, or raises one of the errors that `decode` catches."""
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin is list:
        parse_item = _parser_for(arguments[0])
        return lambda value: list(map(parse_item, _require(value, type(value) is list)))
    if origin is dict:
        return _parser_for_dict(arguments[1])
    if origin is Literal:
        return lambda value: _require(value, value in arguments)
    if kind in (int, float):
        return lambda value: _require(value, type(value) in (int, kind) and 0 <= value < 2**40)
    if kind in (str, bool):
        return lambda value: _require(value, type(value) is kind)
    fields = [(name, _parser_for(field_type)) for name, field_type in kind.__annotations__.items()]
    return lambda value: kind(*[parse(value[name]) for name, parse in fields])


def _parser_for_dict(value_type: Any) -> Callable[[Any], Any]:
    if value_type in (str, str | None):
        # Strings are checked in one pass and not copied, since the leader reads thousands of these.
        allowed: set[type] = {str}
        if isinstance(value_type, UnionType):
            allowed.add(NoneType)
        return lambda value: _require(value, type(value) is dict and allowed.issuperset(map(type, value.values())))
    parse_item = _parser_for(value_type)
    return lambda value: {key: parse_item(item) for key, item in _require(value, type(value) is dict).items()}


def _require(value: Any, is_valid: bool) -> Any:
    if not is_valid:
        raise TypeError
    return value


class MessageBuffer:
    """The receive buffer of one connection, which turns bytes into messages."""

    __slots__ = ("_limit", "unfinished")

    def __init__(self, limit: int = limits.ROLL_CALL_MESSAGE_BYTES) -> None:
        self.unfinished = bytearray()
        self._limit = limit

    def add(self, data: bytes) -> Iterator[Message]:
        """Yields the messages that `data` completes. Raises ProtocolError at one that is malformed or too long."""
        *line_ends, rest = data.split(b"\n")
        for line_end in line_ends:
            self._extend(line_end)
            line = bytes(self.unfinished)
            self.unfinished = bytearray()
            yield decode(line)
        self._extend(rest)

    def _extend(self, data: bytes) -> None:
        self.unfinished += data
        if self.unfinished and not self.unfinished.startswith(b"{"):
            raise ProtocolError("doesn't speak the roll call")
        if len(self.unfinished) > self._limit:
            raise ProtocolError(f"sent a message past the limit of {self._limit >> 10} KiB")
