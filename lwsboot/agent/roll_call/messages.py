"""What the pods say to each other: one JSON object on each line, with the protocol's `v` and what it will `say`.

A reader ignores fields that it doesn't know, so adding one needs no new version. Knock and Answer never change.
"""

import json
from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from lwsboot.core.base import limits
from lwsboot.core.model.roll_call import Fingerprint, RollCallVerdict

VERSION = 1


class Knock(NamedTuple):
    """To any pod: who is there?"""


class Answer(NamedTuple):
    """To a Knock, and to a CheckIn that is accepted."""

    pod: str  # Its full name.


class Route(NamedTuple):
    """An address at which a library will expect the pod's peers."""

    address: str  # Empty where the library would find none.
    chosen_by: str  # Empty for the pod's own address.
    if_unreachable: Literal["hold", "warn", "steer"]


class CheckIn(NamedTuple):
    identity: str  # Of the process, so that one that dials again isn't taken for two.
    name: str
    rank: int
    leader: str
    port: int  # On which it answers a Knock.
    routes: list[Route]  # The pod's own address is first.
    addresses: list[str]  # Its name may lead to any of these.
    dials: list[int]  # The ranks whose addresses it needs.
    dials_all: bool
    clock: float
    terms: Fingerprint


class State(NamedTuple):
    """Where the roll call stands."""

    here: int
    size: int
    missing: list[str]  # The first few.
    causes: list[str]
    verdicts: list[RollCallVerdict]


class Addresses(NamedTuple):
    """Comes before a Check, for a pod that dials others than its leader."""

    by_rank: dict[str, list[str]]


class Check(NamedTuple):
    """Everyone is here: knock at the next pod of the ring, and look up the names that you will dial."""

    round: int
    pod: str
    port: int
    addresses: list[str]


class Checked(NamedTuple):
    round: int
    unreachable: dict[str, str]  # Why, by address.
    awaits: str  # A name that doesn't lead to its pod yet, in words.


class Go(NamedTuple):
    verdicts: list[RollCallVerdict]
    steer_nccl: bool


class Ping(NamedTuple):
    """A pod sends it back."""


Message = Knock | Answer | CheckIn | State | Addresses | Check | Checked | Go | Ping
_TYPES = {kind.__name__: kind for kind in get_args(Message)}


class JunkError(Exception):
    """Its text completes "it ..."."""


class OtherVersionError(JunkError):
    pass


def encode(message: Message) -> bytes:
    return json.dumps({"v": VERSION, "say": type(message).__name__, **_plain(message)}).encode() + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return {name: _plain(each) for name, each in zip(value._fields, value, strict=True)}  # type: ignore[attr-defined]
    return [_plain(each) for each in value] if isinstance(value, list) else value


def decode(line: bytes) -> Message:
    try:
        data = json.loads(line)
        version, say = _reader(int)(data["v"]), data["say"]
        if version != VERSION and say not in ("Knock", "Answer"):
            raise OtherVersionError(f"speaks version {version} of the roll call, and this lwsboot version {VERSION}")
        message: Message = _reader(_TYPES[say])(data)
    except (ValueError, TypeError, LookupError, RecursionError):
        raise JunkError("doesn't speak the roll call") from None
    return message


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    """A function that turns JSON's values into `kind`, or raises what `decode` catches."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is list:
        item = _reader(parts[0])
        return lambda value: list(map(item, _only(value, type(value) is list)))
    if origin is dict and parts[1] in (str, str | None):  # In one go: the leader reads thousands.
        allowed = {str, NoneType} if isinstance(parts[1], UnionType) else {str}
        return lambda value: _only(value, type(value) is dict and allowed.issuperset(map(type, value.values())))
    if origin is dict:
        item = _reader(parts[1])
        return lambda value: {key: item(each) for key, each in _only(value, type(value) is dict).items()}
    if origin is Literal:
        return lambda value: _only(value, value in parts)
    if kind in (int, float):
        return lambda value: _only(value, type(value) in (int, kind) and 0 <= value < 2**40)
    if kind in (str, bool):
        return lambda value: _only(value, type(value) is kind)
    fields = [(name, _reader(each)) for name, each in kind.__annotations__.items()]
    return lambda value: kind(*[read(value[name]) for name, read in fields])


def _only(value: Any, is_fit: bool) -> Any:
    if not is_fit:
        raise TypeError
    return value


class Inbox:
    """Bytes as they come -> messages."""

    __slots__ = ("_limit", "unfinished")

    def __init__(self, limit: int = limits.ROLL_CALL_MESSAGE_BYTES) -> None:
        self.unfinished, self._limit = bytearray(), limit

    def add(self, data: bytes) -> Iterator[Message]:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._extend(end)
            line, self.unfinished = bytes(self.unfinished), bytearray()
            yield decode(line)
        self._extend(rest)

    def _extend(self, data: bytes) -> None:
        self.unfinished += data
        if self.unfinished and not self.unfinished.startswith(b"{"):
            raise JunkError("doesn't speak the roll call")
        if len(self.unfinished) > self._limit:
            raise JunkError(f"sent a message past the limit of {self._limit >> 10} KiB")
