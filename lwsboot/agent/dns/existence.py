"""Asks whether a name exists without leaving a cached denial for it.

CoreDNS caches by name and query type, and answers a type that it doesn't know with NOERROR if the name exists. So the
probe uses a private-use type that rotates with the clock. Pods that ask in the same time slot share one cache entry.
"""

import time
from contextlib import closing
from enum import Enum

from lwsboot.agent.dns.packets import DnsReply, QuerySocket

SLOT_SECONDS = 0.2  # The 255 types repeat after 51 s, which is past the usual TTL of 30 s.
PORT = 53
TIMEOUT = 2.0

NOERROR = 0
SERVFAIL = 2
NXDOMAIN = 3
REFUSED = 5

ADDRESS_TYPE = 1
IPV6_ADDRESS_TYPE = 28
_FIRST_PRIVATE_TYPE = 65280

_PROBE_PAUSES = (0.3, 0.05, 0.05, 0.05, 0.05, 0.1, 0.1)
_REFRESH_PAUSES = (0.01, 0.04, 0.15)
_WALL_CLOCK_AT_ZERO = time.time() - time.monotonic()


class ProbeSupport(Enum):
    """Whether a server answers the probe correctly."""

    SUPPORTED = "supported"
    UNSUPPORTED = "unsupported"
    UNKNOWN = "unknown"  # The server is down, or too slow to tell.


def _slot() -> int:
    return int((_WALL_CLOCK_AT_ZERO + time.monotonic()) / SLOT_SECONDS) % 255


def query(server: str, name: str, query_type: int, timeout: float = TIMEOUT) -> DnsReply | None:
    """Sends one query, and returns the reply, or None if none comes."""
    with closing(QuerySocket(server, PORT)) as query_socket:
        query_socket.send(name, query_type)
        return query_socket.receive(timeout)


def response_code(server: str, name: str, query_type: int | None = None) -> int | None:
    """Returns the response code for one query, or None without a reply. The default type is the probe's."""
    reply = query(server, name, query_type or _FIRST_PRIVATE_TYPE + _slot(), 0.5)
    if not reply:
        return None
    return reply.code


def _is_definite(reply: DnsReply | None) -> bool:
    return reply is not None and reply.code in (NOERROR, NXDOMAIN)


def probe(server: str, name: str, timeout: float = TIMEOUT) -> DnsReply | ProbeSupport:
    """Returns the server's yes or no. Failing that, it returns whether the server is down or only fails the probe.

    Taking a slow server for one without support would lead to a plain lookup, and so to a denial cached for every pod.
    So a late reply still counts, and the result is UNSUPPORTED only if the server keeps answering plain queries that
    were sent later.
    """
    with closing(QuerySocket(server, PORT)) as query_socket:
        for pause in _PROBE_PAUSES:
            query_socket.send(name, _FIRST_PRIVATE_TYPE + _slot())
            reply = query_socket.receive(pause)
            if not _is_definite(reply):
                if reply and reply.code == SERVFAIL:
                    time.sleep(pause)  # SERVFAIL is cached too, so the query type must move on first.
                if not _is_up(server, name, timeout):
                    return ProbeSupport.UNKNOWN
                reply = query_socket.receive(0)
            if reply and _is_definite(reply):
                return _refreshed(server, name, reply)
    return ProbeSupport.UNSUPPORTED


def _is_up(server: str, probed_name: str, timeout: float) -> bool:
    """Asks for a name in the same zone that no cache on the way holds, so that it travels as far as the probe does."""
    zone = probed_name.partition(".")[2]
    return _is_definite(query(server, f"no_such_pod_{_slot()}.{zone}", ADDRESS_TYPE, timeout))


def _refreshed(server: str, name: str, reply: DnsReply) -> DnsReply:
    """Repeats a query whose reply has a TTL of 0.

    Under `serve_stale`, a type's answer from its last turn comes once more, with that TTL, while it is renewed.
    """
    for pause in _REFRESH_PAUSES:
        if reply.ttl != 0:
            break
        time.sleep(pause)
        newer = query(server, name, reply.query_type)
        if newer and _is_definite(newer):
            reply = newer
    return reply


def calibrate(server: str, present: str, absent: str, timeout: float = TIMEOUT) -> ProbeSupport:
    """Checks that the server tells the name `present`, which exists, from `absent`, which can't.

    A DNS policy may refuse every name outside the pod's namespace, and so `present`. Then `absent` alone decides.
    """
    support = _calibrate_with(server, present, NOERROR, timeout)
    if support is not ProbeSupport.SUPPORTED and not _refuses(server, present, timeout):
        return support
    support = _calibrate_with(server, absent, NXDOMAIN, timeout)
    if support is ProbeSupport.UNKNOWN and _refuses(server, absent, timeout):
        return ProbeSupport.UNSUPPORTED
    return support


def _calibrate_with(server: str, name: str, expected_code: int, timeout: float) -> ProbeSupport:
    reply = probe(server, name, timeout)
    if isinstance(reply, ProbeSupport):
        return reply
    if reply.code == expected_code:
        return ProbeSupport.SUPPORTED
    return ProbeSupport.UNSUPPORTED


def _refuses(server: str, name: str, timeout: float) -> bool:
    reply = query(server, name, ADDRESS_TYPE, min(timeout, 0.5))
    return reply is not None and reply.code == REFUSED
