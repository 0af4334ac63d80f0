"""Finds a peer's pod in the API."""

from urllib.parse import quote

from lwsboot.agent.kube import client
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.controllers.contract import PodQuery
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch


def query_for(launch: Launch, peer: Member) -> PodQuery:
    """Returns the name or the label selector by which the group's controller lets the peer's pod be found."""
    return CONTROLLERS[launch.group.controller].find_peer(launch.pod, launch.group, peer)


def can_be_found(launch: Launch, peer: Member) -> bool:
    """Returns whether there is any way to look for the peer's pod."""
    query = query_for(launch, peer)
    return bool(query.name or query.selector)


def find(get: client.Get, launch: Launch, peer: Member) -> client.Object | None:
    """Returns the peer's newest pod, or None if it has none. Raises ApiError if the read fails."""
    path = f"/api/v1/namespaces/{peer.namespace}/pods"
    query = query_for(launch, peer)
    if query.selector:
        pods = get(f"{path}?labelSelector={quote(query.selector, safe='/,')}&limit=200").get("items") or []
        attempts = [pod for pod in pods if pod["spec"].get("hostname") == peer.host]
        return max(attempts, key=_creation_order, default=None)
    try:
        return get(f"{path}/{query.name}")
    except client.ApiError as error:
        if error.status == 404:
            return None
        raise


def _creation_order(pod: client.Object) -> tuple[str, bool]:
    """Timestamps are in whole seconds. Of two pods with the same one, that which is being deleted is the older."""
    return pod["metadata"].get("creationTimestamp", ""), "deletionTimestamp" not in pod["metadata"]
