"""Gets a newer answer about a pod from a cache that may still serve the address of the pod that it replaced.

CoreDNS answers several questions with that address, and caches each by itself. The first whose answer is new enough
wins. That answer is cached in its turn, so a group that restarts again within the TTL goes on to the next question.
Any of these answers may be out of date, so none is ever given to a workload.
"""

from collections.abc import Iterator
from typing import NamedTuple

from lwsboot.agent.dns import existence
from lwsboot.agent.dns.resolver import Resolver, reverse_name
from lwsboot.core.model.group import Member
from lwsboot.core.system.background import BackgroundCall

_MOST_SEARCHED = 64
_ROUNDING = 1  # TTLs are whole seconds.


class Question(NamedTuple):
    name: str
    is_for_service: bool  # Then the answer lists all its pods, without their names.
    wants_dnssec: bool = False  # Recent releases cache each setting of these two bits apart.
    checking_disabled: bool = False


class CachedAnswer(NamedTuple):
    addresses: tuple[str, ...]
    age: int  # In seconds.
    is_for_service: bool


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


def newest_answer(resolver: Resolver, pod: Member, young_enough: float) -> CachedAnswer | None:
    """Returns the first answer that is at most `young_enough` seconds old, or else the newest."""
    source = resolver.server_and_ttl(pod.address)
    if not source:
        return None
    server, full_ttl = source
    newest: CachedAnswer | None = None
    for question in _questions(pod):
        found, ttl = _ask(server, question, resolver.prefers_ipv6)
        if found and (newest is None or full_ttl - ttl < newest.age):
            newest = CachedAnswer(found, full_ttl - ttl, question.is_for_service)
        if newest and newest.age <= young_enough + _ROUNDING:
            break
    return newest


def addresses_in(answer: CachedAnswer | None, pod: Member) -> tuple[str, ...]:
    """Returns the addresses in the answer that DNS takes for the pod's own."""
    if answer is None:
        return ()
    if not answer.is_for_service:
        return answer.addresses
    return BackgroundCall(lambda: _own_among(answer.addresses, pod)).result(2) or ()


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
