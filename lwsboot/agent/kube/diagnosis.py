"""Explains from the API why a peer is late: by its Service, its pod, the pod's owner, and its PodGroup."""

from collections.abc import Iterator, Sequence

from lwsboot.agent.kube import client, peer_pods
from lwsboot.core import pod_causes
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.controllers import CONTROLLERS, POD_GROUP
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch

_MAX_PEERS_EXPLAINED = 3


def explain(get: client.Get, launch: Launch, peers: Sequence[Member]) -> tuple[list[str], list[str]]:
    """Returns the causes that were found, and the problems with the API that prevented finding more."""
    if not peer_pods.can_be_found(launch, launch.group.leader):
        return [], []
    # These are generators, so each one sends its requests only when the loop below reaches it.
    checks = [("services", _service_causes(get, launch, peers))]
    checks += [("pods", _pod_causes(get, launch, peer)) for peer in peers[:_MAX_PEERS_EXPLAINED]]
    checks.append(("podgroups", _pod_group_causes(get, launch)))
    causes: list[str] = []
    api_problems = []
    forbidden = []
    for resource, check in checks:
        try:
            causes += check
        except client.ApiError as error:
            if error.status != 403:
                api_problems.append(error.cause)
                break
            forbidden.append(resource)
        except (LookupError, TypeError, AttributeError):
            api_problems.append(f"the API's answer about {resource} has an unexpected format")
    if forbidden:
        api_problems.append(_rbac_advice(forbidden))
    return list(dict.fromkeys(causes)), api_problems


def _rbac_advice(forbidden: list[str]) -> str:
    resources = " and ".join(dict.fromkeys(forbidden))
    return (
        f"the API forbids (403) reading {resources}; for the exact cause, give this pod's service account a Role with "
        'the rule {apiGroups: ["", scheduling.volcano.sh], resources: [pods, services, podgroups], verbs: [get, list]}'
    )


def _service_causes(get: client.Get, launch: Launch, peers: Sequence[Member]) -> Iterator[str]:
    member = next(iter(peers), launch.group.me)
    service = member.service
    try:
        spec = get(f"/api/v1/namespaces/{member.namespace}/services/{service}")["spec"]
    except client.ApiError as error:
        if error.status != 404:
            raise
        spec = None
    if spec is None and member.has_own_service:  # Such a Service is created together with its pod.
        return
    if cause := pod_causes.of_service(service, spec):
        yield str(cause)
    if not peers or spec is None:
        return
    pod = peer_pods.find(get, launch, member)
    if pod and (cause := pod_causes.of_endpoint(service, spec, pod, member.host)):
        yield str(cause)


def _pod_causes(get: client.Get, launch: Launch, peer: Member) -> Iterator[str]:
    pod = peer_pods.find(get, launch, peer)
    if pod is None:
        yield f"{peer.host} was never created, or has been deleted: {_why_not_created(get, launch, peer)}"
    elif cause := pod_causes.of_pod(pod):
        yield str(cause)


def _why_not_created(get: client.Get, launch: Launch, peer: Member) -> str:
    owner = launch.group.owner
    if not owner:
        return "see the events of its controller"
    general_advice = f"see `kubectl describe {owner.resource}/{owner.name}`"
    try:
        spec = get(owner.path)["spec"]
    except client.ApiError:
        return general_advice
    return CONTROLLERS[launch.group.controller].why_not_created(spec, launch.group, peer) or general_advice


def _pod_group_causes(get: client.Get, launch: Launch) -> Iterator[str]:
    annotation = launch.pod.annotation(POD_GROUP)
    if not annotation or not all(map(is_dns_label, annotation.value.split("."))):
        return
    name = annotation.value
    pod_group = get(f"/apis/scheduling.volcano.sh/v1beta1/namespaces/{launch.group.me.namespace}/podgroups/{name}")
    yield str(pod_causes.of_pod_group(name, pod_group))
