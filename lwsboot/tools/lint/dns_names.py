"""Pods that get no DNS name, or can't look one up."""

from collections.abc import Iterator

from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import deadlock, loses_the_race, may_meet, need_names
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
    "The pods have no DNS names",
    "`subdomain` or `serviceName`",
    Example("Job", "pod.subdomain", None, "demo"),
)
def no_subdomain(workload: Workload, containers: Containers) -> Iterator[Problem]:
    fix = (
        f"Set `{workload.dns.subdomain_setting}` and have a headless Service of that name; `lwsboot inject` does both."
    )
    for container in need_names(containers):
        if not container.template.subdomain and workload.dns.subdomain_setting:
            message = "the pods have no subdomain, and so no DNS names"
            yield deadlock(container, container.template.spec, message, fix, is_about_names=True)


@rule(
    "service-missing",
    "warning",
    Workload,
    "The headless Service isn't in the files",
    "Add it",
    Example("Job", "service.metadata.name", "other", "demo"),
)
def service_missing(workload: Workload, containers: Containers) -> Iterator[Problem]:
    fix = "Add it, with `clusterIP: None` and `publishNotReadyAddresses: true`"
    for container, name, found in _services(containers):
        if not found and not workload.dns.makes_service:
            message = f"the pods' DNS names need the Service {name}, which isn't {container.related.where}"
            node, labels = workload.dns.subdomain_field(container.template), _pods(container)[0].all_labels()
            others = container.related.services(workload.namespace).values()
            if other := next((each for each in others if is_headless(each) and selects(each, labels)), None):
                yield Problem(
                    node, message, f"The headless Service {other.name} selects them: set `{node.key}: {other.name}`."
                )
            else:
                yield Problem(node, message, fix + ("." if container.related.is_live else ", or plan its file too."))


@rule(
    "service-not-headless",
    "error",
    Workload,
    "That Service has a cluster IP, or takes the name that the controller needs",
    "`clusterIP: None`, or rename it",
    Example("Job", "service.spec.clusterIP", None, "None"),
)
def service_not_headless(workload: Workload, containers: Containers) -> Iterator[Problem]:
    fix = "Rename it; the controller then makes its own." if workload.dns.makes_service else "Set `clusterIP: None`."
    for container, name, found in _services(containers):
        if found and not is_headless(found) and loses_the_race(found, container):
            message = f"the controller makes a headless Service {name} too, and this one may replace or change it"
            yield Problem(found.node["metadata"]["name"], message, fix, is_certain=False)
        elif found and not is_headless(found):
            message = f"the pods' DNS names need the Service {name} to be headless"
            yield deadlock(container, found.node["spec"], message, fix)


@rule(
    "service-selector",
    "error",
    Workload,
    "That Service doesn't select the pods",
    "Match their labels",
    Example("Job", "service.spec.selector.app", "other", "demo"),
)
def service_selector(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container, name, found in _services(containers):
        if not found or not is_headless(found):
            continue
        if missed := [pod for pod in _pods(container) if not selects(found, pod.all_labels())]:
            is_needed = any(
                launch.wait == "all" or (launch.group.rank == 0 and pod in missed) for pod, launch in container.samples
            )
            message = f"the Service {name} doesn't select {missed[0].name}, which so has no DNS name"
            yield deadlock(container, found.node["spec"]["selector"], message, "Match the pods' labels.", is_needed)


@rule(
    "host-network-dns",
    "error",
    Workload,
    "The pod has no cluster DNS",
    "`ClusterFirstWithHostNet`",
    Example("LeaderWorkerSet", "pod.dnsPolicy", None, "ClusterFirstWithHostNet", {"pod.hostNetwork": True}),
)
def host_network_dns(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in may_meet(containers):
        spec = container.template.spec
        if spec["hostNetwork"].is_true() and spec["dnsPolicy"].text("ClusterFirst") in ("ClusterFirst", "Default"):
            message = "a hostNetwork pod gets the node's resolver, which knows no cluster names"
            yield deadlock(container, spec["hostNetwork"], message, "Set `dnsPolicy: ClusterFirstWithHostNet`.")
        elif not kubelet.has_cluster_dns(spec) and not spec["dnsConfig"]["nameservers"]:
            message = f"dnsPolicy {spec['dnsPolicy'].text()} gives the pod no cluster DNS"
            yield deadlock(container, spec["dnsPolicy"], message, "Remove `dnsPolicy`.")


def _pods(container: PlannedContainer) -> list[FakePod]:
    return [pod for pod, _ in container.samples] + ([container.failure.pod] if container.failure else [])


def _services(containers: Containers) -> Iterator[tuple[PlannedContainer, str, KubeObject | None]]:
    """The name of the Service that gives each container's pods their names, and that Service if it is in the files."""
    for container in need_names(containers):
        if container.template.subdomain:
            name = _pods(container)[0].subdomain
            yield container, name, container.related.services(container.workload.namespace).get(name)
