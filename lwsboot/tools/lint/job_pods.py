"""The pods of a job, collected from the containers of all its templates."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from lwsboot.core.base.parsing import host_in, is_loopback, whole_number
from lwsboot.core.model.framework_config import Subject
from lwsboot.core.model.group import Member
from lwsboot.tools.lint import framework_configs, leader_address
from lwsboot.tools.lint.contract import Containers
from lwsboot.tools.plan.container import PlannedContainer, PodPosition


class JobMember(NamedTuple):
    """One pod of a job, with the container that takes part in it."""

    container: PlannedContainer
    position: PodPosition


def jobs(containers: Containers) -> Iterator[list[JobMember]]:
    """Yields the members of each of the first few jobs, in the order of their ranks.

    Where a pod has several planned containers, the containers of one name form a job.
    """
    template_titles = {container.template.title for container in containers}
    has_several_per_pod = len(template_titles) < len(containers)
    members_by_job: dict[tuple[Member, str], list[JobMember]] = defaultdict(list)
    for container in containers:
        for leader, positions in container.jobs.items():
            name = ""
            if has_several_per_pod:
                name = container.name
            members_by_job[leader, name].extend(JobMember(container, position) for position in positions)
    for members in members_by_job.values():
        yield sorted(members, key=lambda member: member.position.participant.rank)


def by_template(containers: Containers) -> dict[str, list[PlannedContainer]]:
    """Returns the containers of each pod template, by the template's title."""
    containers_by_title = defaultdict(list)
    for container in containers:
        containers_by_title[container.template.title].append(container)
    return containers_by_title


def stated(position: PodPosition, subject: Subject) -> int | None:
    """Returns the number that the user gives this pod for a subject, such as its rank. It is None if not known."""
    for setting in position.checked_settings:
        if setting.subject == subject:
            return whole_number(setting.fact.value)
    return None


def stated_ranks(members: list[JobMember]) -> list[int] | None:
    """Returns the rank that the user gives each pod, or None unless all are known. The leader may leave its own out."""
    ranks = [stated(member.position, "rank") for member in members]
    first = members[0].position
    first_states_a_rank = any(setting.subject == "rank" for setting in first.checked_settings)
    if first.participant.rank == 0 and not first_states_a_rank:
        ranks[0] = 0
    if None in ranks:
        return None
    return [rank for rank in ranks if rank is not None]


def form_smaller_jobs(members: list[JobMember]) -> bool:
    """Returns whether the user has arranged the pods in smaller jobs, such as pairs, or all pods but a server."""
    pods_by_leader: dict[str, list[PodPosition]] = defaultdict(list)
    for _, position in members:
        if stated(position, "node count"):
            pods_by_leader[_stated_leader(position)].append(position)
    if not pods_by_leader:
        return False
    return all(
        _is_a_complete_job(pods, leader) and 1 < len(pods) < len(members) for leader, pods in pods_by_leader.items()
    )


def _stated_leader(position: PodPosition) -> str:
    """Returns the hostname of the leader that the user gives this pod. It is empty if that isn't known."""
    address = ""
    for setting in position.checked_settings:
        if setting.subject == "leader" and setting.is_known:
            address = setting.fact.value
            break
    host = host_in(address)
    if is_loopback(host):
        return _hostname(position.participant.address)
    return _hostname(host)


def _is_a_complete_job(pods: list[PodPosition], leader: str) -> bool:
    """Returns whether the pods are as many as they all count, take each rank once, and have rank 0 as their leader."""
    hostname_by_rank = {stated(pod, "rank"): _hostname(pod.participant.address) for pod in pods}
    if hostname_by_rank.keys() != set(range(len(pods))):
        return False
    node_counts = {stated(pod, "node count") for pod in pods}
    return node_counts == {len(pods)} and hostname_by_rank[0] == leader


def _hostname(address: str) -> str:
    return address.partition(".")[0]


class _Layout(NamedTuple):
    """How the user has arranged the pods of a whole workload."""

    has_smaller_jobs: bool
    has_reordered_ranks: bool
    pods_across_templates: int  # The pods that meet peers. It is 0 unless those of several templates do.


@lru_cache(maxsize=1)  # Each container asks for it, and a JobSet may have hundreds.
def _layout(containers: tuple[PlannedContainer, ...]) -> _Layout:
    all_jobs = list(jobs(containers))
    templates = {container.template.title: container.template for container in containers if container.meets_peers}
    pods_across_templates = 0
    if len(templates) > 1:
        pods_across_templates = sum(template.jobs * template.completions for template in templates.values())
    return _Layout(
        has_smaller_jobs=any(form_smaller_jobs(members) for members in all_jobs),
        has_reordered_ranks=any(_has_reordered_ranks(members) for members in all_jobs),
        pods_across_templates=pods_across_templates,
    )


def _has_reordered_ranks(members: list[JobMember]) -> bool:
    """Returns whether the pods take each rank once, but in another order than lwsboot's."""
    ranks = stated_ranks(members)
    if not ranks:
        return False
    in_order = list(range(len(ranks)))
    return ranks != in_order and sorted(ranks) == in_order


def why_not_the_group(container: PlannedContainer, containers: Containers) -> str:
    """Returns a sign that the user has set up a job other than lwsboot's group. It is empty if there is none.

    The flags of such a job can't be compared with the group.
    """
    layout = _layout(tuple(containers))
    if not container.failure and layout.has_smaller_jobs:
        return "the pods form smaller jobs of their own"
    if container.mode:
        return ""
    if layout.has_reordered_ranks:
        return "the pods take the ranks in an order of their own"
    return _why_larger_than_the_group(container, layout.pods_across_templates)


def _why_larger_than_the_group(container: PlannedContainer, pods_across_templates: int) -> str:
    """Returns a sign that the job includes pods of another template or workload. It is empty if there is none."""
    workload = container.workload
    node_counts = _stated_node_counts(container)
    group_sizes = {launch.group.size for launch in container.launches}
    if group_sizes == node_counts or any(launch.group.scope == "jobset" for launch in container.launches):
        return ""

    may_count_all_templates = pods_across_templates and node_counts <= {None, pods_across_templates}
    if not workload.ranks.templates_form_one_job and may_count_all_templates:
        return "the job may span several replicatedJobs"
    for reference in leader_address.references(container):
        if reference.destination.sort == "beyond":
            return reference.message
    if group_sizes == {1} and not workload.dns.makes_service and container.related.neighbours(workload.source):
        return "its peers may belong to another workload"
    return ""


def _stated_node_counts(container: PlannedContainer) -> set[int | None]:
    settings = framework_configs.checked_settings(container)
    return {whole_number(setting.fact.value) for setting in settings if setting.subject == "node count"}
