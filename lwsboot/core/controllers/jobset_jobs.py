"""The list of a JobSet's replicatedJobs, from --jobs or from the API, and the ranks under `--scope jobset`."""

from functools import lru_cache

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import facts
from lwsboot.core.controllers.signs import JOBSET_PREFIX
from lwsboot.core.model.group import MemberList, MissingFactError, Owner
from lwsboot.core.model.options import Options, ReplicatedJob
from lwsboot.core.model.pod import Fact, Pod

_FIX_JOBS = set_option("jobs", "ps=1x1,worker=2x4", "each replicatedJob in order: replicas x completions")


def completions_of(pod: Pod, options: Options, name: str, replicas: int, owner: Owner | None) -> int:
    """Returns the completions that the list gives for the replicatedJob `name`.

    Raises Error if there is no list, or if it contradicts the pod's labels.
    """
    if not options.jobs:
        raise MissingFactError("the size is unknown: a pod can't see its JobSet's replicatedJobs", _FIX_JOBS, owner)
    source = options.source("jobs")
    listed = next((job for job in options.jobs if job.name == name), None)
    if not listed:
        raise facts.error_about(source, f"does not list this pod's replicatedJob, {name}", _FIX_JOBS)
    listed_replicas = Fact(str(listed.replicas), source)
    facts.agree(f"replicas of {name}", listed_replicas, Fact(str(replicas), "the labels"), fix=_FIX_JOBS)
    if options.scope == "jobset":
        earlier_jobs = options.jobs[: options.jobs.index(listed)]
        total = Fact(str(sum(job.replicas for job in options.jobs)), source)
        before = Fact(str(sum(job.replicas for job in earlier_jobs)), source)
        facts.agree("the number of Jobs", total, pod.metadata(JOBSET_PREFIX + "global-replicas"), fix=_FIX_JOBS)
        facts.agree(f"the number of Jobs before {name}", before, _jobs_before(pod), fix=_FIX_JOBS)
    return listed.completions


def _jobs_before(pod: Pod) -> Fact | None:
    """Returns how many Jobs come before this pod's replicatedJob, if the labels show that."""
    global_index = pod.metadata(JOBSET_PREFIX + "job-global-index")
    job_index = pod.metadata(JOBSET_PREFIX + "job-index")
    if not global_index or not job_index:
        return None
    return Fact(str(facts.number(global_index) - facts.number(job_index)), global_index.source)


def rank_all(
    in_spec_order: MemberList,
    jobs: tuple[ReplicatedJob, ...],
    replicated_job: ReplicatedJob,
    group_rank: int,
    coordinator: str,
) -> tuple[MemberList, int]:
    """Returns all pods of the JobSet in rank order, and the rank of the one with `group_rank` in `replicated_job`.

    The ranks follow the spec, except that the host `coordinator` comes first.
    """
    earlier_jobs = jobs[: jobs.index(replicated_job)]
    position = sum(job.replicas * job.completions for job in earlier_jobs) + group_rank
    if not coordinator:
        return in_spec_order, position
    member_list, coordinator_position = _coordinator_first(in_spec_order, coordinator)
    if position == coordinator_position:
        return member_list, 0
    if position < coordinator_position:
        return member_list, position + 1
    return member_list, position


@lru_cache(maxsize=4)
def _coordinator_first(in_spec_order: MemberList, coordinator: str) -> tuple[MemberList, int]:
    """Returns the members with the coordinator at the front, and the position from which it moved."""
    members = in_spec_order.members
    for position, peer in enumerate(members):
        if peer.host == coordinator:
            return MemberList([peer, *members[:position], *members[position + 1 :]]), position
    raise Error(f"the JobSet's coordinator {quoted(coordinator)} is not among the listed jobs", _FIX_JOBS)
