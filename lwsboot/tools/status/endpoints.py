"""Checks for a pod that has no DNS name because its Service doesn't list it."""

from lwsboot.core import pod_causes
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.api_client import Resource
from lwsboot.tools.status.cluster_reader import SERVICES
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.verdict import CONTROLLER_SECONDS, Verdict

_ENDPOINT_SLICES = Resource("discovery.k8s.io/v1", "endpointslices")


def no_dns_name(group: GroupStatus) -> Verdict | None:
    """Reports a pod that has no DNS name, though another pod needs it."""
    pods = _pods_that_need_names(group)
    if not pods:
        return None
    services = group.reader.items_in(SERVICES, group.namespace)
    if services is None:
        return None
    specs_by_name = {service["metadata"]["name"]: service["spec"] for service in services}
    for pod in pods:
        if verdict := _check_service(group, pod, specs_by_name):
            return verdict
    return _check_endpoint_slices(group, pods)


def _pods_that_need_names(group: GroupStatus) -> list[PodStatus]:
    """Returns the active pods with an address that lwsboot waits for, or that the command would connect to."""
    hosts = {host for _, wait in group.waits for host in wait.awaited}
    if group.lint.needs_names and not group.is_known_to_work:
        needs_all = group.lint.needs_names == "all"
        hosts |= {pod.expected.host for pod in group.pods if needs_all or pod.expected.rank == 0}
    return [pod for pod in group.pods if pod.expected.host in hosts and _has_an_address(pod)]


def _has_an_address(pod: PodStatus) -> bool:
    if not pod.data or pod.stage in ("finished", "failed", "terminating"):
        return False
    return bool(pod.data["status"].get("podIP"))


def _service_name(group: GroupStatus, pod: PodStatus) -> str:
    assert pod.data
    if not group.live.workload.dns.new_subdomain:  # Each pod of this kind has a Service of its own.
        return pod.name
    return str(pod.data["spec"].get("subdomain", ""))


def _check_service(group: GroupStatus, pod: PodStatus, specs_by_name: dict[str, Data]) -> Verdict | None:
    assert pod.data
    name = _service_name(group, pod)
    if not name:
        setting = group.live.workload.dns.subdomain_setting or "plugins.svc"
        message = f"{pod.name} has no subdomain, and so no DNS name"
        return Verdict("no-endpoint", pod.name, message, f"set `{setting}`", "stuck")
    spec = specs_by_name.get(name)
    cause = pod_causes.of_service(name, spec) or pod_causes.of_endpoint(name, spec or {}, pod.data, pod.name)
    if not cause:
        return None
    message = f"{pod.name} has no DNS name: {cause.message}"
    return Verdict.from_cause(cause._replace(message=message), pod.name, "stuck")


def _check_endpoint_slices(group: GroupStatus, pods: list[PodStatus]) -> Verdict | None:
    slices = group.reader.items_in(_ENDPOINT_SLICES, group.namespace, "service.kubernetes.io/headless")
    if slices is None:
        return None
    listed_uids = set()
    for endpoint_slice in slices:
        for endpoint in endpoint_slice.get("endpoints") or []:
            listed_uids.add(endpoint.get("targetRef", {}).get("uid"))
    for pod in pods:
        if pod.data and pod.data["metadata"]["uid"] not in listed_uids:
            message = f"{pod.name} is missing from the endpoints of the Service {_service_name(group, pod)}"
            fix = "check the Service's selector, and the cluster's EndpointSlice controller"
            return Verdict("no-endpoint", pod.name, message, fix, "starting", stuck_after=CONTROLLER_SECONDS)
    return None
