"""Sends DNS queries to one server. They are packed by hand: importing dnspython costs more than ten thousand do."""

import os
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

from lwsboot.agent import sockets

_HEADER = struct.Struct("!2s5H")  # The ID, the flags, and the number of entries in each section.
_RECURSION_DESIRED = 0x0100
_TRUNCATED = 0x0200
_IS_REPLY = 0x8000
_RESPONSE_CODE = 0x000F
_NAME_POINTER = 0xC0


class DnsReply(NamedTuple):
    """The parts of a reply that the probe needs."""

    query_type: int
    code: int
    ttl: int | None  # The TTL of the first record, which is the answer, or for a denial the zone's SOA.


class QuerySocket:
    """A socket that accepts the reply to any query sent so far. A failure shows as no reply."""

    def __init__(self, server: str, port: int) -> None:
        self._server = server
        self._port = port
        self._queries: dict[bytes, tuple[str, int]] = {}  # The name and the type, by the query's ID.
        self._udp: socket.socket | None = None

    def close(self) -> None:
        """Closes the socket, if one was opened."""
        if self._udp:
            self._udp.close()

    def send(self, name: str, query_type: int) -> None:
        """Sends one query over UDP, and never raises."""
        query_id = os.urandom(2)
        self._queries[query_id] = (name, query_type)
        with suppress(OSError, ValueError):
            packet = _pack_query(query_id, name, query_type)
            if not self._udp:
                self._udp = socket.socket(sockets.family_of(self._server), socket.SOCK_DGRAM)
                self._udp.connect((self._server, self._port))
            self._udp.send(packet)

    def receive(self, timeout: float) -> DnsReply | None:
        """Returns the next reply, or None if none comes or it answers no query of this socket."""
        if not self._udp:
            return None
        try:
            self._udp.settimeout(timeout)
            data = self._udp.recv(512)
            query_id, flags, *_ = _HEADER.unpack_from(data)
        except (OSError, struct.error):
            return None
        if query_id not in self._queries or not flags & _IS_REPLY:
            return None
        name, query_type = self._queries[query_id]
        ttl = _first_ttl(data)
        if flags & _TRUNCATED and ttl is None:
            return self._query_over_tcp(name, query_type)
        return DnsReply(query_type, flags & _RESPONSE_CODE, ttl)

    def _query_over_tcp(self, name: str, query_type: int) -> DnsReply | None:
        import dns.exception
        import dns.message
        import dns.query
        import dns.rdatatype

        try:
            query = dns.message.make_query(name, dns.rdatatype.RdataType.make(query_type))
            reply = dns.query.tcp(query, self._server, timeout=2, port=self._port)
        except (OSError, EOFError, ValueError, dns.exception.DNSException):
            return None
        first_ttl = next((record_set.ttl for record_set in reply.answer + reply.authority), None)
        return DnsReply(query_type, int(reply.rcode()), first_ttl)


def _pack_query(query_id: bytes, name: str, query_type: int) -> bytes:
    header = _HEADER.pack(query_id, _RECURSION_DESIRED, 1, 0, 0, 0)
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return header + labels + struct.pack("!BHH", 0, query_type, 1)  # The empty label, the type and the class IN.


def _first_ttl(data: bytes) -> int | None:
    _, _, questions, answers, authorities, _ = _HEADER.unpack_from(data)
    if questions != 1 or not (answers or authorities):
        return None
    try:
        first_record = _skip_name(data, _HEADER.size) + 4  # The question ends in its type and class.
        _, _, ttl = struct.unpack_from("!HHI", data, _skip_name(data, first_record))
    except (IndexError, struct.error):
        return None
    return int(ttl)


def _skip_name(data: bytes, offset: int) -> int:
    """Returns the offset after the name that begins at `offset`."""
    while 0 < data[offset] < _NAME_POINTER:
        offset += data[offset] + 1
    if data[offset]:  # The name ends in a pointer to an earlier one, and not in the empty label.
        return offset + 2
    return offset + 1
