"""The pods of a job, across the containers of its templates."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from lwsboot.core.base.parsing import host_in, is_loopback, whole_number
from lwsboot.core.model.framework_config import Subject
from lwsboot.tools.lint import leader_address
from lwsboot.tools.lint.contract import Containers
from lwsboot.tools.plan.container import PlannedContainer, PodPosition


class JobMember(NamedTuple):
    container: PlannedContainer
    standing: PodPosition


def jobs(containers: Containers) -> Iterator[list[JobMember]]:
    """The first few. Where a pod has several planned containers, those of one name go together."""
    by_name = len({each.template.title for each in containers}) < len(containers)
    found: dict[object, list[JobMember]] = defaultdict(list)
    for container in containers:
        for leader, standings in container.jobs.items():
            found[leader, by_name and container.name] += (JobMember(container, each) for each in standings)
    return (sorted(seats, key=lambda seat: seat.standing.participant.rank) for seats in found.values())


def stated(standing: PodPosition, subject: Subject) -> int | None:
    return next((whole_number(each.fact.value) for each in standing.checked_settings if each.subject == subject), None)


def stated_ranks(seats: list[JobMember]) -> list[int] | None:
    """In the pods' order, if all are known. The leader may leave its own out."""
    ranks = [stated(seat.standing, "rank") for seat in seats]
    leader = seats[0].standing
    if leader.participant.rank == 0 and all(each.subject != "rank" for each in leader.checked_settings):
        ranks[0] = 0
    return None if None in ranks else [rank or 0 for rank in ranks]


def form_smaller_jobs(seats: list[JobMember]) -> bool:
    """Such as pairs, or all but a server. Each must be whole: as many pods as it counts, and led by its rank 0."""
    by_leader: dict[str, list[PodPosition]] = defaultdict(list)
    for standing in (seat.standing for seat in seats if stated(seat.standing, "node count")):
        leaders = (each.fact.value for each in standing.checked_settings if each.subject == "leader" and each.is_known)
        host = host_in(next(leaders, ""))
        by_leader[_hostname(standing.participant.address if is_loopback(host) else host)].append(standing)
    for leader, pods in by_leader.items():
        ranks = {stated(pod, "rank"): _hostname(pod.participant.address) for pod in pods}
        is_whole = ranks.keys() == set(range(len(pods))) and {stated(pod, "node count") for pod in pods} == {len(pods)}
        if not is_whole or ranks[0] != leader or not 1 < len(pods) < len(seats):
            return False
    return bool(by_leader)


def _hostname(address: str) -> str:
    return address.partition(".")[0]


def by_template(containers: Containers) -> dict[str, list[PlannedContainer]]:
    found = defaultdict(list)
    for container in containers:
        found[container.template.title].append(container)
    return found


class _Layout(NamedTuple):
    has_smaller_jobs: bool
    has_own_order: bool
    pods_across_templates: int  # That meet peers, if those of several templates do.


@lru_cache(maxsize=1)
def _layout(containers: tuple[PlannedContainer, ...]) -> _Layout:
    """Each container asks for it, and a JobSet may have hundreds."""
    every = list(jobs(containers))
    orders = filter(None, map(stated_ranks, every))
    meeting = {each.template.title: each.template for each in containers if each.meets_peers}
    return _Layout(
        any(map(form_smaller_jobs, every)),
        any(ranks != sorted(ranks) == list(range(len(ranks))) for ranks in orders),
        sum(each.jobs * each.completions for each in meeting.values()) if len(meeting) > 1 else 0,
    )


def why_not_the_group(container: PlannedContainer, containers: Containers) -> str:
    """A sign that the user has wired a job that isn't lwsboot's group, so that it can't be held against that."""
    layout = _layout(tuple(containers))
    if not container.failure and layout.has_smaller_jobs:
        return "the pods form smaller jobs of their own"
    if container.mode:
        return ""
    if layout.has_own_order:
        return "the pods take the ranks in an order of their own"
    workload = container.workload
    claims = [
        claim
        for launch in container.launches
        for wiring in launch.framework_configs
        for claim in wiring.checked_settings
    ]
    counts = {whole_number(each.fact.value) for each in claims if each.subject == "node count"}
    sizes = {launch.group.size for launch in container.launches}
    if sizes == counts or any(launch.group.scope == "jobset" for launch in container.launches):
        return ""
    across = layout.pods_across_templates
    if not workload.ranks.templates_form_one_job and across and counts <= {None, across}:
        return "the job may span several replicatedJobs"
    if beyond := next((each for each in leader_address.dials(container) if each.destination.sort == "beyond"), None):
        return beyond.message
    if sizes == {1} and not workload.dns.makes_service and container.related.neighbours(workload.source):
        return "its peers may belong to another workload"
    return ""
