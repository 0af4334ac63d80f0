"""Tells from DNS alone that a cached address is that of a pod which has been replaced since.

Each answer that is used as evidence is cached in its turn, and would mislead the next start. So nothing is asked until
the one before it gives cause.
"""

from lwsboot.base.background import Task
from lwsboot.model.group import Member, Objection
from lwsboot.runtime.dns.resolver import Resolver, reverse_name

YOUNG = 2  # Seconds. No controller replaces a pod sooner, and TTLs are rounded.
_MOST_SEARCHED = 64


def objection(
    resolver: Resolver, peer: Member, addresses: tuple[str, ...], age: int | None, since_missing: float
) -> Objection | None:
    """`age` is that of the cached answer, and `since_missing` the time since the name was seen not to exist."""
    if age is None or age <= YOUNG or not peer.shares_a_service:
        return None
    predates_a_gap = age > since_missing + YOUNG
    if not predates_a_gap and _owner(addresses[0]) == peer.name:
        return None
    service = peer.zone
    age_of_list = resolver.age_of(service)
    listed = resolver.in_order(resolver.look_up_name(service).addresses)
    if age_of_list is None or age_of_list >= age or not listed or not set(listed).isdisjoint(addresses):
        return None
    current = Task(lambda: next((each for each in listed[:_MOST_SEARCHED] if reverse_name(each) == peer.name), ""))
    return Objection(f"DNS gives {addresses[0]}, which its Service no longer lists", current.result(5) or "")


def _owner(address: str) -> str | None:
    """An address that the cluster doesn't know goes on to outside servers, which may be slow."""
    return Task(lambda: reverse_name(address)).result(1)
