"""Turns messages into lines of JSON, and back. A message is a NamedTuple, whose annotations say what is valid."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

Message = TypeVar("Message")


class ProtocolError(Exception):
    """The peer sent something that is no valid message. The text completes the sentence "it ..."."""


class ProtocolVersionError(ProtocolError):
    """The peer uses another version of the protocol."""


class Codec(Generic[Message]):
    """One protocol. Each line has its version in `v`, and the message's type in `say`."""

    def __init__(
        self, name: str, version: int, wire_names: Mapping[type, str], in_every_version: Collection[type] = ()
    ) -> None:
        self.name = name
        self._version = version
        self._wire_names = wire_names
        self._types = {wire_name: kind for kind, wire_name in wire_names.items()}
        self._in_every_version = [wire_names[kind] for kind in in_every_version]

    def encode(self, message: Message) -> bytes:
        """Returns the message as one line of JSON, with its newline."""
        document = {"v": self._version, "say": self._wire_names[type(message)], **_to_json(message)}
        return json.dumps(document).encode() + b"\n"

    def decode(self, line: bytes) -> Message:
        """Returns the message on one line. Raises ProtocolError if it is malformed or of another version."""
        try:
            document = json.loads(line)
            version = _parser_for(int)(document["v"])
            wire_name = document["say"]
            if version != self._version and wire_name not in self._in_every_version:
                own_version = f"this lwsboot version {self._version}"
                raise ProtocolVersionError(f"speaks version {version} of {self.name}, and {own_version}")
            message: Message = _parser_for(self._types[wire_name])(document)
        except (ValueError, TypeError, LookupError, RecursionError):
            raise ProtocolError(f"doesn't speak {self.name}") from None
        return message


def _to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        names = value._fields  # type: ignore[attr-defined]
        return {name: _to_json(field) for name, field in zip(names, value, strict=True)}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    return value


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


class MessageBuffer(Generic[Message]):
    """The receive buffer of one connection, which turns bytes into messages."""

    __slots__ = ("_codec", "limit", "unfinished")

    def __init__(self, codec: Codec[Message], limit: int) -> None:
        self.unfinished = bytearray()
        self.limit = limit
        self._codec = codec

    def add(self, data: bytes) -> Iterator[Message]:
        """Yields the messages that `data` completes. Raises ProtocolError at one that is malformed or too long."""
        *line_ends, rest = data.split(b"\n")
        for line_end in line_ends:
            self._extend(line_end)
            line = bytes(self.unfinished)
            self.unfinished = bytearray()
            yield self._codec.decode(line)
        self._extend(rest)

    def _extend(self, data: bytes) -> None:
        self.unfinished += data
        if self.unfinished and not self.unfinished.startswith(b"{"):
            raise ProtocolError(f"doesn't speak {self._codec.name}")
        if len(self.unfinished) > self.limit:
            raise ProtocolError(f"sent a message past the limit of {self.limit >> 10} KiB")
