"""Finds a peer's pod in the API."""

from urllib.parse import quote

from lwsboot.agent.kube import client
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.controllers.contract import PodQuery
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch


def query_for(launch: Launch, peer: Member) -> PodQuery:
    return CONTROLLERS[launch.group.controller].find_peer(launch.pod, launch.group, peer)


def can_be_found(launch: Launch, peer: Member) -> bool:
    query = query_for(launch, peer)
    return bool(query.name or query.selector)


def find(get: client.Get, launch: Launch, peer: Member) -> client.Object | None:
    path, query = f"/api/v1/namespaces/{peer.namespace}/pods", query_for(launch, peer)
    if query.selector:
        pods = get(f"{path}?labelSelector={quote(query.selector, safe='/,')}&limit=200").get("items") or []
        attempts = [pod for pod in pods if pod["spec"].get("hostname") == peer.host]
        return max(attempts, key=_newness, default=None)
    try:
        return get(f"{path}/{query.name}")
    except client.ApiError as error:
        if error.status == 404:
            return None
        raise


def _newness(pod: client.Object) -> tuple[str, bool]:
    """The stamps are in whole seconds."""
    return pod["metadata"].get("creationTimestamp", ""), "deletionTimestamp" not in pod["metadata"]
