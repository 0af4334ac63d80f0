"""Asks whether a name exists without leaving a cached denial for it.

CoreDNS caches by name and query type, and answers a type that it doesn't know with NOERROR if the name exists. So the
probe uses a private-use type that rotates with the clock. Pods that ask in the same slot share one cache entry.
"""

import time
from contextlib import closing
from enum import Enum

from lwsboot.agent.dns.packets import DnsReply, QuerySocket

SLOT = 0.2  # 255 types come round after 51 s, past the usual TTL of 30 s.
NOERROR, SERVFAIL, NXDOMAIN, REFUSED = 0, 2, 3, 5
PORT = 53
ADDRESS_TYPE, IPV6_ADDRESS_TYPE = 1, 28
PATIENCE = 2.0
_FIRST_PRIVATE_TYPE = 65280
_PAUSES = (0.3, 0.05, 0.05, 0.05, 0.05, 0.1, 0.1)
_PAUSES_FOR_A_REFRESH = (0.01, 0.04, 0.15)
_WALL_CLOCK_AT_ZERO = time.time() - time.monotonic()


class ProbeSupport(Enum):
    FIT = "fit"
    UNFIT = "unfit"
    UNKNOWN = "unknown"  # The server is down, or too slow to tell.


def _slot() -> int:
    return int((_WALL_CLOCK_AT_ZERO + time.monotonic()) / SLOT) % 255


def query(server: str, name: str, query_type: int, patience: float = PATIENCE) -> DnsReply | None:
    with closing(QuerySocket(server, PORT)) as line:
        line.send(name, query_type)
        return line.receive(patience)


def ask(server: str, name: str, query_type: int | None = None) -> int | None:
    """The response code, or None without a reply."""
    reply = query(server, name, query_type or _FIRST_PRIVATE_TYPE + _slot(), 0.5)
    return reply.code if reply else None


def _is_definite(reply: DnsReply | None) -> bool:
    return reply is not None and reply.code in (NOERROR, NXDOMAIN)


def insist(server: str, name: str, patience: float = PATIENCE) -> DnsReply | ProbeSupport:
    """The server's yes or no; failing that, whether it is down or only fails the probe.

    Taking a slow server for an unfit one would lead to a plain look-up, and so to a denial cached for every pod. So a
    late reply still counts, and the server is unfit only if it keeps answering plain queries that were sent later.
    """
    with closing(QuerySocket(server, PORT)) as line:
        for pause in _PAUSES:
            line.send(name, _FIRST_PRIVATE_TYPE + _slot())
            reply = line.receive(pause)
            if not _is_definite(reply):
                if reply and reply.code == SERVFAIL:
                    time.sleep(pause)  # That is cached too, so let the type move on.
                if not _is_up(server, name, patience):
                    return ProbeSupport.UNKNOWN
                reply = line.receive(0)
            if reply and _is_definite(reply):
                return _refreshed(server, name, reply)
    return ProbeSupport.UNFIT


def _is_up(server: str, beside: str, patience: float) -> bool:
    """By a name that no cache on the way holds, so that it travels as far as the probe does."""
    return _is_definite(query(server, f"no_such_pod_{_slot()}.{beside.partition('.')[2]}", ADDRESS_TYPE, patience))


def _refreshed(server: str, name: str, reply: DnsReply) -> DnsReply:
    """Under `serve_stale`, a type's answer from its last turn comes once more, with a TTL of 0, while it is renewed."""
    for pause in _PAUSES_FOR_A_REFRESH:
        if reply.ttl != 0:
            break
        time.sleep(pause)
        again = query(server, name, reply.query_type)
        reply = again if again and _is_definite(again) else reply
    return reply


def calibrate(server: str, present: str, absent: str, patience: float = PATIENCE) -> ProbeSupport:
    """Checks that the server tells a name that exists from one that can't.

    A DNS policy may refuse every name outside the pod's namespace, and so `present`. Then `absent` alone decides.
    """
    fitness = _calibrate_with(server, present, NOERROR, patience)
    if fitness is not ProbeSupport.FIT and _refuses(server, present, patience):
        fitness = ProbeSupport.FIT
    if fitness is not ProbeSupport.FIT:
        return fitness
    fitness = _calibrate_with(server, absent, NXDOMAIN, patience)
    if fitness is ProbeSupport.UNKNOWN and _refuses(server, absent, patience):
        return ProbeSupport.UNFIT
    return fitness


def _calibrate_with(server: str, name: str, expected: int, patience: float) -> ProbeSupport:
    reply = insist(server, name, patience)
    if isinstance(reply, ProbeSupport):
        return reply
    return ProbeSupport.FIT if reply.code == expected else ProbeSupport.UNFIT


def _refuses(server: str, name: str, patience: float) -> bool:
    reply = query(server, name, ADDRESS_TYPE, min(patience, 0.5))
    return reply is not None and reply.code == REFUSED
