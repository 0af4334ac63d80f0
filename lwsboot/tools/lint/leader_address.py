"""Where the leader's address, as the user wrote it, leads."""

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

_ADDRESSES = ("leader", "rendezvous")
_RESOLVERS = ("getent", "nslookup", "dig", "host")


class Destination(NamedTuple):
    # "beyond" is a pod of another template or workload in the files.
    sort: Literal["right", "wrong", "doubtful", "beyond", "unknown"]
    remark: str = ""  # It follows "which".
    service: KubeObject | None = None
    is_a_pod: bool = False


class LeaderReference(NamedTuple):
    pod: str
    source: str
    host: str
    leader: Member
    destination: Destination

    @property
    def message(self) -> str:
        return f"in {self.pod}, {self.source} is {quoted(self.host)}, which {self.destination.remark}"


def _looked_up(container: PlannedContainer, standing: PodPosition) -> Iterator[CheckedSetting]:
    """A leader's address that is a command's output may come from a name that is known."""
    if any(each.subject in _ADDRESSES and not each.is_known for each in standing.checked_settings):
        launches = (each for each in container.launches if each.group.me.name == standing.participant.address)
        for call in (call for launch in launches for call in launch.parsed_command.calls):
            if call.is_captured and call.program in _RESOLVERS and "$" not in call.words[-1]:
                yield CheckedSetting(
                    "rendezvous", Fact(call.words[-1], f"the name given to {call.program}"), is_known=True
                )


def dials(container: PlannedContainer) -> Iterator[LeaderReference]:
    """Each that is known, once for each job. A loopback address is a conflict, and judged as one."""
    for leader, standings in container.jobs.items():
        seen: set[str] = set()
        for standing in sorted(standings, key=lambda each: each.participant.rank == 0):
            for claim in (*standing.checked_settings, *_looked_up(container, standing)):
                host = host_in(claim.fact.value).lower().rstrip(".")
                is_a_dial = claim.subject in _ADDRESSES and claim.is_known and not is_loopback(host)
                if is_a_dial and host not in seen and len(seen) < 4:
                    seen.add(host)
                    destination = _follow(container, host, claim, standing, leader)
                    yield LeaderReference(standing.participant.name, claim.fact.source, host, leader, destination)


@lru_cache(maxsize=1)
def _pods_of(workload: Workload) -> Mapping[str, FakePod]:
    return {pod.hostname: pod for pod in workload.pods()}


def _follow(
    container: PlannedContainer, host: str, claim: CheckedSetting, standing: PodPosition, leader: Member
) -> Destination:
    labels, workload = host.split("."), container.workload
    is_own_name = labels == [leader.host] and standing.participant.rank == 0
    if is_own_name or ((labels[1:] or leader.has_own_service) and f"{leader.name}.".startswith(f"{host}.")):
        return Destination("right", is_a_pod=True)
    if not host:
        return Destination("wrong", "is no address")
    if is_ip(host.strip("[]")) or container.template.spec["hostAliases"]:
        return Destination("unknown", "the files can't resolve")
    is_local = labels[1:2] in ([], [workload.namespace]) or labels[2:3] == ["svc"]
    if is_local and (service := container.related.services(workload.namespace).get(labels[0])):
        return _through(container, service, leader)
    if pod := _pods_of(workload).get(labels[0]):
        return _to_pod(container, labels, pod, claim, leader)
    neighbours = container.related.neighbours(workload.source)
    if any(f"{labels[0]}-".startswith(f"{each.name}-") for each in neighbours):
        return Destination("beyond", "belongs to another workload")
    if names_a_pod(labels, leader):
        return Destination("doubtful", f"is no pod of {workload.title}", is_a_pod=True)
    if is_local and labels[0] == container.template.subdomain:
        return Destination("doubtful", "is the Service of all the pods, and leads to any of them")
    return Destination("unknown", f"is no pod or Service {container.related.where}")


def _to_pod(
    container: PlannedContainer, labels: Sequence[str], pod: FakePod, claim: CheckedSetting, leader: Member
) -> Destination:
    workload, spec = container.workload, container.template.spec
    if not labels[1:] and not pod.has_own_service and not spec["dnsConfig"]["searches"]:
        return Destination("doubtful", "is only a hostname, and no other pod can resolve that", is_a_pod=True)
    if labels[1:] and pod.subdomain and labels[1] != pod.subdomain:
        return Destination("wrong", f"has no DNS record: the pods' subdomain is {pod.subdomain}", is_a_pod=True)
    if (
        labels[2:]
        and pod.subdomain
        and workload.source.node["metadata"]["namespace"]
        and labels[2] != workload.namespace
    ):
        return Destination("doubtful", f"is not in the namespace {workload.namespace}", is_a_pod=True)
    if pod.hostname == leader.host:
        return Destination("right", is_a_pod=True)
    if not workload.ranks.templates_form_one_job and pod.template.title != container.template.title:
        return Destination("beyond", f"belongs to {pod.template.title}", is_a_pod=True)
    is_a_member = any(each.participant.name == pod.name for each in container.jobs[leader])
    is_a_member |= workload.ranks.templates_form_one_job and not workload.ranks.makes_groups  # Of another task.
    if claim.subject == "rendezvous" and is_a_member:
        return Destination("right", is_a_pod=True)
    is_ours = is_a_member or (workload.ranks.makes_groups and pod.group == _pods_of(workload)[leader.host].group)
    remark = "is not the pod of rank 0" if is_ours else "is a pod of another group"
    return Destination("wrong" if claim.subject == "leader" else "doubtful", remark, is_a_pod=True)


def _through(container: PlannedContainer, service: KubeObject, leader: Member) -> Destination:
    pods, spec = _pods_of(container.workload), service.node["spec"]
    selected = [pod for pod in pods.values() if selects(service, pod.all_labels())]
    if not spec["selector"]:
        return Destination("unknown", "is a Service without a selector", service)
    if not selected and container.related.neighbours(container.workload.source):
        return Destination("beyond", "is a Service for another workload", service)
    if not selected:
        return Destination("doubtful", "is a Service that selects none of these pods", service)
    if all(pod.hostname != leader.host for pod in selected):
        is_beyond = not container.workload.ranks.templates_form_one_job
        return Destination("beyond" if is_beyond else "wrong", f"is a Service for {selected[0].name}", service)
    others = [pod for pod in selected if pod.hostname != leader.host]
    is_probed = any(
        each[key] for pod in others[:1] for each in pod.template.spec["containers"] for key in GATING_PROBES
    )
    if others and (spec["publishNotReadyAddresses"].is_true() or not is_probed):
        return Destination("doubtful", f"is a Service that may lead to {others[0].name} as well", service)
    return Destination("right", service=service)
