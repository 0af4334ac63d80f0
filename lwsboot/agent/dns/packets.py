"""DNS questions to one server. Packed by hand, since importing dnspython costs more than ten thousand of them."""

import os
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

_HEADER = struct.Struct("!2s5H")  # The ID, the flags, and the number of entries in each section.
_RECURSE, _TRUNCATED, _IS_REPLY = 0x0100, 0x0200, 0x8000


class DnsReply(NamedTuple):
    query_type: int
    code: int
    ttl: int | None  # Of its first record: the answer, or for a denial the zone's SOA.


class QuerySocket:
    """A socket on which the reply to any question sent so far is accepted. A failure shows as no reply."""

    def __init__(self, server: str, port: int) -> None:
        self._server = server, port
        self._questions: dict[bytes, tuple[str, int]] = {}
        self._udp: socket.socket | None = None

    def close(self) -> None:
        if self._udp:
            self._udp.close()

    def send(self, name: str, query_type: int) -> None:
        identity = os.urandom(2)
        self._questions[identity] = name, query_type
        with suppress(OSError, ValueError):
            labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
            if not self._udp:
                self._udp = socket.socket(
                    socket.AF_INET6 if ":" in self._server[0] else socket.AF_INET, socket.SOCK_DGRAM
                )
                self._udp.connect(self._server)
            self._udp.send(
                _HEADER.pack(identity, _RECURSE, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, query_type, 1)
            )

    def receive(self, patience: float) -> DnsReply | None:
        if not self._udp:
            return None
        try:
            self._udp.settimeout(patience)
            data = self._udp.recv(512)
            identity, flags, *_ = _HEADER.unpack_from(data)
        except (OSError, struct.error):
            return None
        if identity not in self._questions or not flags & _IS_REPLY:
            return None
        name, query_type = self._questions[identity]
        if flags & _TRUNCATED and _first_ttl(data) is None:
            return self._over_tcp(name, query_type)
        return DnsReply(query_type, flags & 0x0F, _first_ttl(data))

    def _over_tcp(self, name: str, query_type: int) -> DnsReply | None:
        import dns.exception
        import dns.message
        import dns.query
        import dns.rdatatype

        try:
            question = dns.message.make_query(name, dns.rdatatype.RdataType.make(query_type))
            reply = dns.query.tcp(question, self._server[0], timeout=2, port=self._server[1])
        except (OSError, EOFError, ValueError, dns.exception.DNSException):
            return None
        return DnsReply(
            query_type, int(reply.rcode()), next((each.ttl for each in reply.answer + reply.authority), None)
        )


def _first_ttl(data: bytes) -> int | None:
    _, _, questions, answers, authorities, _ = _HEADER.unpack_from(data)
    if questions != 1 or not (answers or authorities):
        return None
    try:
        record = _after_name(data, _HEADER.size) + 4  # The question ends in its type and class.
        return int(struct.unpack_from("!HHI", data, _after_name(data, record))[2])
    except (IndexError, struct.error):
        return None


def _after_name(data: bytes, at: int) -> int:
    while 0 < data[at] < 0xC0:
        at += data[at] + 1
    return at + (2 if data[at] else 1)  # A pointer to an earlier name, or the empty label.
