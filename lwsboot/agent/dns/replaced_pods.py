"""Tells from DNS alone that a cached address is that of a pod which has been replaced since.

Each answer that is used as evidence is cached in its turn, and would mislead the next start. So a query is sent only
if the answer before it gives cause.
"""

from lwsboot.agent.dns.resolver import reverse_name
from lwsboot.agent.dns.uncached import CachedAnswer
from lwsboot.core.model.group import Member, StaleAddress
from lwsboot.core.system.background import BackgroundCall

FRESH_SECONDS = 2  # An answer this young is trusted: no controller replaces a pod sooner, and TTLs are rounded.


def may_be_stale(peer: Member, addresses: tuple[str, ...], age: int | None, since_missing: float) -> bool:
    """Returns whether there is cause to ask for a newer answer.

    `age` is that of the cached answer, and `since_missing` is the time since the name was seen not to exist.
    """
    if age is None or age <= FRESH_SECONDS or not peer.shares_a_service:
        return False
    if age > since_missing + FRESH_SECONDS:
        return True
    # The reverse lookup of an address that the cluster doesn't know goes on to outside servers, which may be slow.
    return BackgroundCall(lambda: reverse_name(addresses[0])).result(1) != peer.name


def staleness(addresses: tuple[str, ...], newest: CachedAnswer | None) -> StaleAddress | None:
    """Calls the addresses stale if the newest answer lacks them. It offers no other, as that answer may be old too."""
    if newest is None or not set(newest.addresses).isdisjoint(addresses):
        return None
    return StaleAddress(f"DNS gives {addresses[0]}, which its Service no longer lists")
