"""Rules on pods that get no DNS name, or can't look one up."""

from collections.abc import Iterator

from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import deadlock, may_follow_controllers_service, may_meet, need_names
from lwsboot.tools.lint.examples import Example
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import is_headless, selects
from lwsboot.tools.plan import kubelet
from lwsboot.tools.plan.container import PlannedContainer


@rule(
    "no-subdomain",
    "error",
    Workload,
    "The pods have no subdomain, so they get no DNS names by which to find each other",
    "Set the pod's `subdomain`, or a StatefulSet's `serviceName`, to the name of a headless Service that selects the "
    "pods",
    Example("Job", "pod.subdomain", None, "demo"),
)
def no_subdomain(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports pods that need DNS names, but have no subdomain."""
    setting = workload.dns.subdomain_setting
    message = "the pods have no subdomain, and so no DNS names"
    fix = f"Set `{setting}` and have a headless Service of that name; `lwsboot inject` does both."
    for container in need_names(containers):
        if setting and not container.template.subdomain:
            yield deadlock(container, container.template.spec, message, fix, is_about_names=True)


@rule(
    "service-missing",
    "warning",
    Workload,
    "The pods get their DNS names from a headless Service that isn't in the files",
    "Add the Service, with `clusterIP: None` and `publishNotReadyAddresses: true`. If it is in another file, give "
    "that file to `plan` too",
    Example("Job", "service.metadata.name", "other", "demo"),
)
def service_missing(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a subdomain whose Service is neither in the files nor made by the controller."""
    for container, name, service in _subdomain_services(containers):
        if service or workload.dns.makes_service:
            continue
        field = workload.dns.subdomain_field(container.template)
        message = f"the pods' DNS names need the Service {name}, which isn't {container.related.where}"
        if other := _headless_service_selecting(container):
            fix = f"The headless Service {other.name} selects them: set `{field.key}: {other.name}`."
        elif container.related.is_live:
            fix = "Add it, with `clusterIP: None` and `publishNotReadyAddresses: true`."
        else:
            fix = "Add it, with `clusterIP: None` and `publishNotReadyAddresses: true`, or plan its file too."
        yield Problem(field, message, fix)


def _headless_service_selecting(container: PlannedContainer) -> KubeObject | None:
    labels = _sample_pods(container)[0].all_labels()
    for service in container.related.services(container.workload.namespace).values():
        if is_headless(service) and selects(service, labels):
            return service
    return None


@rule(
    "service-not-headless",
    "error",
    Workload,
    "The Service that is named after the pods' subdomain isn't headless, so it gives them no DNS names",
    "Set `clusterIP: None` in the Service. If the controller creates a Service of that name itself, rename yours "
    "instead",
    Example("Job", "service.spec.clusterIP", None, "None"),
)
def service_not_headless(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a Service that has the name of the pods' subdomain, but isn't headless."""
    fix = "Set `clusterIP: None`. If clients use this Service, keep it, and give the pods a headless one of their own."
    if workload.dns.makes_service:
        fix = "Rename it; the controller then makes its own."
    for container, name, service in _subdomain_services(containers):
        if not service or is_headless(service):
            continue
        if may_follow_controllers_service(service, container):
            message = f"the controller makes a headless Service {name} too, and this one may replace or change it"
            yield Problem(service.node["metadata"]["name"], message, fix, is_certain=False)
        else:
            message = f"the pods' DNS names need the Service {name} to be headless"
            yield deadlock(container, service.node["spec"], message, fix)


@rule(
    "service-selector",
    "error",
    Workload,
    "The headless Service doesn't select all of the job's pods, so some get no DNS name",
    "Change the Service's `selector` to match the pods' labels",
    Example("Job", "service.spec.selector.app", "other", "demo"),
)
def service_selector(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a headless Service that has the name of the pods' subdomain, but doesn't select them all."""
    for container, name, service in _subdomain_services(containers):
        if not service or not is_headless(service):
            continue
        unselected = [pod for pod in _sample_pods(container) if not selects(service, pod.all_labels())]
        if unselected:
            message = f"the Service {name} doesn't select {unselected[0].name}, so that pod has no DNS name"
            is_certain = _needs_a_name_among(container, unselected)
            yield deadlock(container, service.node["spec"]["selector"], message, "Match the pods' labels.", is_certain)


def _needs_a_name_among(container: PlannedContainer, pods: list[FakePod]) -> bool:
    """Returns whether the job waits for every pod's name, or its leader is one of these pods."""
    return any(launch.wait == "all" or (launch.group.rank == 0 and pod in pods) for pod, launch in container.samples)


@rule(
    "host-network-dns",
    "error",
    Workload,
    "The pod can't look up cluster DNS names, because of its `dnsPolicy`. With `hostNetwork`, even the default policy "
    "uses the node's resolver",
    "With `hostNetwork`, set `dnsPolicy: ClusterFirstWithHostNet`. Otherwise remove `dnsPolicy`",
    Example("LeaderWorkerSet", "pod.dnsPolicy", None, "ClusterFirstWithHostNet", {"pod.hostNetwork": True}),
)
def host_network_dns(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports pods whose dnsPolicy, alone or with hostNetwork, leaves them without the cluster's DNS."""
    for container in may_meet(containers):
        spec = container.template.spec
        if spec["hostNetwork"].is_true() and spec["dnsPolicy"].text("ClusterFirst") in ("ClusterFirst", "Default"):
            message = "a hostNetwork pod gets the node's resolver, which knows no cluster names"
            yield deadlock(container, spec["hostNetwork"], message, "Set `dnsPolicy: ClusterFirstWithHostNet`.")
        elif not kubelet.has_cluster_dns(spec) and not spec["dnsConfig"]["nameservers"]:
            message = f"dnsPolicy {spec['dnsPolicy'].text()} gives the pod no cluster DNS"
            yield deadlock(container, spec["dnsPolicy"], message, "Remove `dnsPolicy`.")


def _sample_pods(container: PlannedContainer) -> list[FakePod]:
    """Returns the sample pods, and the first pod whose plan failed."""
    pods = [pod for pod, _ in container.samples]
    if container.failure:
        pods.append(container.failure.pod)
    return pods


def _subdomain_services(containers: Containers) -> Iterator[tuple[PlannedContainer, str, KubeObject | None]]:
    """Yields each container that needs DNS names, its subdomain, and the Service of that name if the files have it."""
    for container in need_names(containers):
        if container.template.subdomain:
            name = _sample_pods(container)[0].subdomain
            yield container, name, container.related.services(container.workload.namespace).get(name)
