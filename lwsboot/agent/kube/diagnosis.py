"""Why a peer is late, by the API: its Service, its pod, the object that should have made it, and its PodGroup."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lwsboot.agent.kube import client, peer_pods
from lwsboot.core import pod_causes
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.controllers import CONTROLLERS, POD_GROUP
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch

_PEERS_EXPLAINED = 3


def explain(get: client.Get, launch: Launch, peers: Sequence[Member]) -> tuple[list[str], list[str]]:
    """The causes found, and what stood in the way of finding more."""
    if not peer_pods.can_be_found(launch, launch.group.leader):
        return [], []
    readers: list[tuple[str, Callable[[], Iterator[str]]]] = [
        ("services", partial(_service, get, launch, peers)),
        *(("pods", partial(_peer, get, launch, peer)) for peer in peers[:_PEERS_EXPLAINED]),
        ("podgroups", partial(_pod_group, get, launch)),
    ]
    found: list[str] = []
    obstacles, forbidden = [], []
    for resource, read in readers:
        try:
            found += read()
        except client.ApiError as error:
            if error.status != 403:
                obstacles.append(error.cause)
                break
            forbidden.append(resource)
        except (LookupError, TypeError, AttributeError):
            obstacles.append(f"the API's answer about {resource} has an unknown shape")
    if forbidden:
        obstacles.append(
            f"the API forbids (403) reading {' and '.join(dict.fromkeys(forbidden))}; for the exact cause, "
            "give this pod's "
            "service account a Role with the rule "
            '{apiGroups: ["", scheduling.volcano.sh], resources: [pods, services, podgroups], verbs: [get, list]}'
        )
    return list(dict.fromkeys(found)), obstacles


def _service(get: client.Get, launch: Launch, peers: Sequence[Member]) -> Iterator[str]:
    late = peers[0] if peers else launch.group.me
    name, namespace = late.service, late.namespace
    try:
        spec = get(f"/api/v1/namespaces/{namespace}/services/{name}")["spec"]
    except client.ApiError as error:
        if error.status != 404:
            raise
        spec = None
    if spec is None and late.has_own_service:  # It comes with its pod.
        return
    if cause := pod_causes.of_service(name, spec):
        yield str(cause)
    peer = peer_pods.find(get, launch, peers[0]) if peers and spec is not None else None
    if peer and (cause := pod_causes.of_endpoint(name, spec, peer, peers[0].host)):
        yield str(cause)


def _peer(get: client.Get, launch: Launch, peer: Member) -> Iterator[str]:
    pod = peer_pods.find(get, launch, peer)
    if pod is None:
        yield f"{peer.host} was never created, or has been deleted: {_why_not_created(get, launch, peer)}"
    elif cause := pod_causes.of_pod(pod):
        yield str(cause)


def _why_not_created(get: client.Get, launch: Launch, peer: Member) -> str:
    owner = launch.group.owner
    if not owner:
        return "see the events of its controller"
    unknown = f"see `kubectl describe {owner.resource}/{owner.name}`"
    try:
        spec = get(owner.path)["spec"]
    except client.ApiError:
        return unknown
    return CONTROLLERS[launch.group.controller].why_not_created(spec, launch.group, peer) or unknown


def _pod_group(get: client.Get, launch: Launch) -> Iterator[str]:
    name = launch.pod.annotation(POD_GROUP)
    if not name or not all(map(is_dns_label, name.value.split("."))):
        return
    group = get(f"/apis/scheduling.volcano.sh/v1beta1/namespaces/{launch.group.me.namespace}/podgroups/{name.value}")
    yield str(pod_causes.of_pod_group(name.value, group))
