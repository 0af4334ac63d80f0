"""Gets a pod's present address from a cache that still serves its forerunner's.

CoreDNS answers several questions with that address, and caches each by itself. The first whose answer is new enough
wins. That answer is cached in its turn, so a group that restarts again within the TTL goes on to the next question.
The result is only a candidate: the pod that answers there must confirm it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from lwsboot.base.background import Task
from lwsboot.model.group import Member
from lwsboot.runtime.dns import existence
from lwsboot.runtime.dns.resolver import Resolver, reverse_name

_MOST_SEARCHED = 64
_ROUNDING = 1  # TTLs are whole seconds.


class Question(NamedTuple):
    name: str
    is_for_service: bool  # Then the answer lists all its pods, without their names.
    wants_dnssec: bool = False  # Recent releases cache each setting of these two bits apart.
    checking_disabled: bool = False


def _questions(pod: Member) -> Iterator[Question]:
    if not pod.shares_a_service:
        names = (pod.name, f"_._.{pod.name}") if pod.zone else (pod.name,)
        yield from (Question(name, False, bool(bits & 1), bool(bits & 2)) for name in names for bits in range(4))
        return
    host, service, rest = pod.name.split(".", 2)
    for name, is_for_service in (
        (pod.name, False),
        (f"{host}.*.{rest}", False),  # Wildcards, up to CoreDNS 1.8.
        (f"{host}.any.{rest}", False),
        (f"{service}.{rest}", True),
        (f"_._.{service}.{rest}", True),  # Any port and protocol.
        (f"*.{service}.{rest}", True),
        (f"any.{service}.{rest}", True),
    ):
        has_wildcard = name != pod.name and not name.startswith((f"{service}.", "_"))
        for bits in range(1 if has_wildcard else 4):
            yield Question(name, is_for_service, bool(bits & 1), bool(bits & 2))


def addresses(resolver: Resolver, pod: Member, at_most_aged: float) -> tuple[str, ...]:
    """Empty if every answer has been cached for more seconds than that."""
    source = resolver.server_and_ttl(pod.address)
    if not source:
        return ()
    server, full_ttl = source
    for question in _questions(pod):
        found, ttl = _ask(server, question, resolver.prefers_ipv6)
        if found and full_ttl - ttl <= at_most_aged + _ROUNDING:
            if question.is_for_service:
                return Task(lambda found=found: _own_among(found, pod)).result(2) or ()  # type: ignore[misc]
            return found
    return ()


def _own_among(listed: tuple[str, ...], pod: Member) -> tuple[str, ...]:
    candidates = listed if len(listed) <= _MOST_SEARCHED else ()
    return next(((each,) for each in candidates if reverse_name(each) == pod.name), ())


def _ask(server: str, question: Question, for_ipv6: bool) -> tuple[tuple[str, ...], int]:
    import dns.exception
    import dns.flags
    import dns.message
    import dns.query

    query = dns.message.make_query(question.name, "AAAA" if for_ipv6 else "A", want_dnssec=question.wants_dnssec)
    query.flags |= dns.flags.CD if question.checking_disabled else 0
    try:
        reply, _ = dns.query.udp_with_fallback(query, server, timeout=1, port=existence.PORT)
    except (OSError, EOFError, ValueError, dns.exception.DNSException):
        return (), 0
    records = [each for each in reply.answer if each.rdtype == query.question[0].rdtype]
    return tuple(record.address for each in records for record in each), min((each.ttl for each in records), default=0)
