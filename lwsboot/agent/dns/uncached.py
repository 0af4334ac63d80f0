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

_MAX_REVERSE_LOOKUPS = 64
_ROUNDING = 1  # TTLs are whole seconds.


class Question(NamedTuple):
    """One query that has its own entry in the cache."""

    name: str
    is_for_service: bool  # If so, the answer lists all pods of the Service, without their names.
    wants_dnssec: bool = False  # Recent releases cache each setting of these two bits separately.
    checking_disabled: bool = False


class CachedAnswer(NamedTuple):
    """The answer to one Question."""

    addresses: tuple[str, ...]
    age: int  # The seconds for which the cache has held it.
    is_for_service: bool


def _questions(pod: Member) -> Iterator[Question]:
    yield from _with_all_flags(pod.name, is_for_service=False)
    if not pod.shares_a_service:
        if pod.zone:
            yield from _with_all_flags(f"_._.{pod.name}", is_for_service=False)
        return
    # `*` and `any` are wildcards up to CoreDNS 1.8, and `_._` stands for any port and protocol.
    host, service, rest = pod.name.split(".", 2)
    for name, is_for_service in (
        (f"{host}.*.{rest}", False),
        (f"{host}.any.{rest}", False),
        (f"{service}.{rest}", True),
        (f"_._.{service}.{rest}", True),
        (f"*.{service}.{rest}", True),
        (f"any.{service}.{rest}", True),
    ):
        has_wildcard = name != pod.name and not name.startswith((f"{service}.", "_"))
        if has_wildcard:
            yield Question(name, is_for_service)
        else:
            yield from _with_all_flags(name, is_for_service)


def _with_all_flags(name: str, is_for_service: bool) -> Iterator[Question]:
    for checking_disabled in (False, True):
        for wants_dnssec in (False, True):
            yield Question(name, is_for_service, wants_dnssec, checking_disabled)


def newest_answer(resolver: Resolver, pod: Member, max_age: float) -> CachedAnswer | None:
    """Returns the first answer that is at most `max_age` seconds old, or else the newest."""
    source = resolver.server_and_ttl(pod.address)
    if not source:
        return None
    server, full_ttl = source
    newest: CachedAnswer | None = None
    for question in _questions(pod):
        addresses, remaining_ttl = _ask(server, question, resolver.prefers_ipv6)
        age = full_ttl - remaining_ttl
        if addresses and (newest is None or age < newest.age):
            newest = CachedAnswer(addresses, age, question.is_for_service)
        if newest and newest.age <= max_age + _ROUNDING:
            break
    return newest


def addresses_in(answer: CachedAnswer | None, pod: Member) -> tuple[str, ...]:
    """Returns the addresses in the answer that DNS takes for the pod's own."""
    if answer is None:
        return ()
    if not answer.is_for_service:
        return answer.addresses
    return BackgroundCall(lambda: _find_by_reverse_name(answer.addresses, pod)).result(2) or ()


def _find_by_reverse_name(addresses: tuple[str, ...], pod: Member) -> tuple[str, ...]:
    if len(addresses) > _MAX_REVERSE_LOOKUPS:
        return ()
    for address in addresses:
        if reverse_name(address) == pod.name:
            return (address,)
    return ()


def _ask(server: str, question: Question, for_ipv6: bool) -> tuple[tuple[str, ...], int]:
    """Returns the addresses in the reply, and their lowest TTL. A failure gives no addresses."""
    import dns.exception
    import dns.flags
    import dns.message
    import dns.query

    query = dns.message.make_query(question.name, "AAAA" if for_ipv6 else "A", want_dnssec=question.wants_dnssec)
    if question.checking_disabled:
        query.flags |= dns.flags.CD
    try:
        reply, _ = dns.query.udp_with_fallback(query, server, timeout=1, port=existence.PORT)
    except (OSError, EOFError, ValueError, dns.exception.DNSException):
        return (), 0
    record_sets = [record_set for record_set in reply.answer if record_set.rdtype == query.question[0].rdtype]
    addresses = tuple(record.address for record_set in record_sets for record in record_set)
    return addresses, min((record_set.ttl for record_set in record_sets), default=0)
