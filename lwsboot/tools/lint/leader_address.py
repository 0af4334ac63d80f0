"""Works out where the leader's address leads, as the user wrote it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from lwsboot.core.base.parsing import host_in, is_ip, is_loopback
from lwsboot.core.base.wording import quoted
from lwsboot.core.model.framework_config import CheckedSetting
from lwsboot.core.model.group import Member
from lwsboot.core.model.pod import Fact
from lwsboot.core.pod_names import names_a_pod
from lwsboot.tools.manifest.containers import GATING_PROBES
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import selects
from lwsboot.tools.plan.container import PlannedContainer, PodPosition

_ADDRESS_SUBJECTS = ("leader", "rendezvous")
_RESOLVERS = ("getent", "nslookup", "dig", "host")
_MAX_HOSTS_PER_JOB = 4


class Destination(NamedTuple):
    """What an address leads to, and whether that is the leader."""

    # "beyond" is a pod of another template or workload in the files.
    sort: Literal["right", "wrong", "doubtful", "beyond", "unknown"]
    remark: str = ""  # In a message, it follows "which".
    service: KubeObject | None = None  # The Service that the address names, if it names one.
    is_a_pod: bool = False  # The address is a pod's own name.


class LeaderReference(NamedTuple):
    """A host that one pod's command gives as the address of its leader or its rendezvous."""

    pod: str
    source: str  # The flag or variable that holds the address.
    host: str
    leader: Member
    destination: Destination

    @property
    def message(self) -> str:
        """The text of a finding, which says where the address is written and what it leads to."""
        return f"in {self.pod}, {self.source} is {quoted(self.host)}, which {self.destination.remark}"


def references(container: PlannedContainer) -> Iterator[LeaderReference]:
    """Yields the known hosts that the container's pods take for their leader, each once for each job."""
    for leader, positions in container.jobs.items():
        hosts: set[str] = set()
        workers_first = sorted(positions, key=lambda position: position.participant.rank == 0)
        for position in workers_first:
            for host, setting in _known_hosts(container, position):
                if host in hosts or len(hosts) >= _MAX_HOSTS_PER_JOB:
                    continue
                hosts.add(host)
                destination = _destination_of(container, host, setting, position, leader)
                if destination.sort != "right" and _may_equal_a_placeholder(container, host):
                    destination = Destination("unknown", "may be what a placeholder stands for")
                yield LeaderReference(position.participant.name, setting.fact.source, host, leader, destination)


def _may_equal_a_placeholder(container: PlannedContainer, host: str) -> bool:
    """Returns whether the host is written out, where the workload's own name or namespace is a placeholder."""
    workload = container.workload
    metadata = workload.source.node["metadata"]
    if metadata["name"].was_placeholder and workload.name not in host:
        return True
    names_a_namespace = host.count(".") >= 2
    return metadata["namespace"].was_placeholder and names_a_namespace and workload.namespace not in host


def _known_hosts(container: PlannedContainer, position: PodPosition) -> Iterator[tuple[str, CheckedSetting]]:
    """Yields the hosts that one pod connects to. A loopback address is left out, since it is judged as a conflict."""
    addresses = [setting for setting in position.checked_settings if setting.subject in _ADDRESS_SUBJECTS]
    known_addresses = [setting for setting in addresses if setting.is_known]
    if len(known_addresses) < len(addresses):
        # An address that is a command's output may come from a name that is known.
        known_addresses.extend(_names_looked_up(container, position))
    for setting in known_addresses:
        host = host_in(setting.fact.value).lower().rstrip(".")
        if not is_loopback(host):
            yield host, setting


def _names_looked_up(container: PlannedContainer, position: PodPosition) -> Iterator[CheckedSetting]:
    """Yields the names that the pod's script gives to a resolver such as `getent`, to use its output."""
    for launch in container.launches:
        if launch.group.me.name != position.participant.address:
            continue
        for call in launch.parsed_command.calls:
            if call.is_captured and call.program in _RESOLVERS and "$" not in call.words[-1]:
                name = Fact(call.words[-1], f"the name given to {call.program}")
                yield CheckedSetting("rendezvous", name, is_known=True)


@lru_cache(maxsize=1)
def _pods_by_hostname(workload: Workload) -> Mapping[str, FakePod]:
    return {pod.hostname: pod for pod in workload.pods()}


def _destination_of(
    container: PlannedContainer, host: str, setting: CheckedSetting, position: PodPosition, leader: Member
) -> Destination:
    if _resolves_to_leader(host, position, leader):
        return Destination("right", is_a_pod=True)
    if not host:
        return Destination("wrong", "is not an address")
    if is_ip(host.strip("[]")) or container.template.spec["hostAliases"]:
        return Destination("unknown", "the files can't resolve")

    workload = container.workload
    labels = host.split(".")
    service = container.related.services(workload.namespace).get(labels[0])
    if service and _may_name_a_service(labels, workload.namespace):
        return _service_destination(container, service, leader)
    if pod := _pods_by_hostname(workload).get(labels[0]):
        return _unresolvable_pod_name(container, labels, pod) or _pod_destination(container, pod, setting, leader)
    return _other_destination(container, labels, leader)


def _resolves_to_leader(host: str, position: PodPosition, leader: Member) -> bool:
    """Returns whether the host is the leader's DNS name, or a short form of it that this pod can resolve."""
    is_qualified = "." in host
    if not is_qualified and host == leader.host and position.participant.rank == 0:
        return True
    return (is_qualified or leader.has_own_service) and f"{leader.name}.".startswith(f"{host}.")


def _may_name_a_service(labels: Sequence[str], namespace: str) -> bool:
    """Returns whether a DNS name has the form NAME, NAME.NAMESPACE or NAME.*.svc, with any domain after it."""
    if len(labels) == 1 or labels[1] == namespace:
        return True
    return len(labels) > 2 and labels[2] == "svc"


def _service_destination(container: PlannedContainer, service: KubeObject, leader: Member) -> Destination:
    workload = container.workload
    spec = service.node["spec"]
    selected = [pod for pod in _pods_by_hostname(workload).values() if selects(service, pod.all_labels())]
    if not spec["selector"]:
        return Destination("unknown", "is a Service without a selector", service)
    if not selected:
        if container.related.neighbours(workload.source):
            return Destination("beyond", "is a Service for another workload", service)
        return Destination("doubtful", "is a Service that selects none of these pods", service)

    non_leaders = [pod for pod in selected if pod.hostname != leader.host]
    if not non_leaders:
        return Destination("right", service=service)
    first = non_leaders[0]
    if len(non_leaders) == len(selected):
        remark = f"is a Service for {first.name}"
        if workload.ranks.templates_form_one_job:
            return Destination("wrong", remark, service)
        return Destination("beyond", remark, service)
    # A probe may keep the other pods unready, and so out of the Service.
    is_probed = _has_gating_probe(first)
    if spec["publishNotReadyAddresses"].is_true() or not is_probed:
        return Destination("doubtful", f"is a Service that may lead to {first.name} as well", service)
    return Destination("right", service=service)


def _has_gating_probe(pod: FakePod) -> bool:
    return any(container[key] for container in pod.template.spec["containers"] for key in GATING_PROBES)


def _unresolvable_pod_name(container: PlannedContainer, labels: Sequence[str], pod: FakePod) -> Destination | None:
    """Judges what follows the pod's hostname in a DNS name. Returns None if nothing is wrong with it."""
    workload = container.workload
    if len(labels) == 1:
        if pod.has_own_service or container.template.spec["dnsConfig"]["searches"]:
            return None
        return Destination("doubtful", "is only a hostname, and no other pod can resolve that", is_a_pod=True)
    if not pod.subdomain:
        return None
    if labels[1] != pod.subdomain:
        return Destination("wrong", f"has no DNS record: the pods' subdomain is {pod.subdomain}", is_a_pod=True)
    if len(labels) > 2 and workload.source.node["metadata"]["namespace"] and labels[2] != workload.namespace:
        return Destination("doubtful", f"is not in the namespace {workload.namespace}", is_a_pod=True)
    return None


def _pod_destination(container: PlannedContainer, pod: FakePod, setting: CheckedSetting, leader: Member) -> Destination:
    workload = container.workload
    if pod.hostname == leader.host:
        return Destination("right", is_a_pod=True)
    if not workload.ranks.templates_form_one_job and pod.template.title != container.template.title:
        return Destination("beyond", f"belongs to {pod.template.title}", is_a_pod=True)

    is_a_member = _is_in_job(container, pod, leader)
    if setting.subject == "rendezvous" and is_a_member:
        return Destination("right", is_a_pod=True)
    if is_a_member or (workload.ranks.makes_groups and pod.group == _pods_by_hostname(workload)[leader.host].group):
        remark = "is not the pod of rank 0"
    else:
        remark = "is a pod of another group"
    if setting.subject == "leader":
        return Destination("wrong", remark, is_a_pod=True)
    return Destination("doubtful", remark, is_a_pod=True)


def _is_in_job(container: PlannedContainer, pod: FakePod, leader: Member) -> bool:
    ranks = container.workload.ranks
    if ranks.templates_form_one_job and not ranks.makes_groups:
        return True  # This covers the pods of other tasks, which `container.jobs` doesn't list.
    return any(position.participant.name == pod.name for position in container.jobs[leader])


def _other_destination(container: PlannedContainer, labels: list[str], leader: Member) -> Destination:
    """Judges a name that is neither a pod of this workload nor a Service in the files."""
    workload = container.workload
    neighbours = container.related.neighbours(workload.source)
    if any(f"{labels[0]}-".startswith(f"{neighbour.name}-") for neighbour in neighbours):
        return Destination("beyond", "belongs to another workload")
    if names_a_pod(labels, leader):
        return Destination("doubtful", f"is not a pod of {workload.title}", is_a_pod=True)
    if _may_name_a_service(labels, workload.namespace) and labels[0] == container.template.subdomain:
        return Destination("doubtful", "is the Service of all the pods, and leads to any of them")
    return Destination("unknown", f"is not a pod or a Service {container.related.where}")
