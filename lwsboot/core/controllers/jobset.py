"""JobSet. Its hosts are named <jobset>-<replicatedJob>-<job index>-<completion index>."""

from functools import lru_cache

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.controllers import facts, job, signs, sizes
from lwsboot.core.controllers.contract import Controller, from_api_reads
from lwsboot.core.model.group import Group, MemberList, Owner, check_size, member
from lwsboot.core.model.options import Options, ReplicatedJob
from lwsboot.core.model.pod import Fact, Pod

PREFIX = signs.JOBSET_PREFIX
API_VERSION = "jobset.x-k8s.io/v1alpha2"
_EXPORTS = {
    "JOBSET_NAME": "jobset-name",
    "JOBSET_REPLICATED_JOB": "replicatedjob-name",
    "JOBSET_INDEX": "job-index",
    "JOBSET_RESTART_ATTEMPT": "restart-attempt",
}


def exports(pod: Pod) -> dict[str, Fact]:
    """Returns the JobSet's labels as variables, and the completion index."""
    variables = {}
    for name, key in _EXPORTS.items():
        if fact := pod.metadata(PREFIX + key):
            variables[name] = fact
    return variables | job.exports(pod)


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of the pod's replicatedJob, or by --scope that of its Job or of the whole JobSet."""

    def label(key: str) -> Fact:
        fact = facts.agree(key, pod.label(PREFIX + key), pod.annotation(PREFIX + key))
        return facts.require(fact, f"the label {PREFIX}{key}", options)

    facts.check_scope(options, "a JobSet", "group", "job", "jobset")
    job_name, completion = job.position(pod, options)
    set_name = facts.dns_name(label("jobset-name"))
    name = facts.dns_name(label("replicatedjob-name"))
    job_index = facts.number(label("job-index"))
    index = facts.number(completion)
    replicas = facts.number(label("replicatedjob-replicas"))
    facts.agree("the Job's name", job_name, Fact(f"{set_name}-{name}-{job_index}", "the JobSet labels"))
    facts.check_rank(job_index, replicas, label("replicatedjob-replicas").source, "Recreate the JobSet.")
    owner = facts.owner_of(pod, "jobsets", API_VERSION, label("jobset-name"))

    # In a group of several Jobs the ranks depend on the completions, so only a single Job can grow.
    if options.scope == "job" or (options.scope == "group" and replicas == 1):
        options = sizes.grown(options, index)
    completions, size_source = _completions(pod, options, name, replicas, owner)
    if index >= completions:
        cause = f"this pod has completion index {index}, but by {size_source} each Job has only {completions} pods"
        raise Error(cause, set_option("size", replicas * (index + 1), "replicas times completions"))
    replicated_job = ReplicatedJob(name, replicas, completions)
    size = _scope_size(options, replicated_job, size_source)
    coordinator, subdomain = _coordinator(pod)
    zone = facts.find_zone(pod, options, owner, size == 1, subdomain)

    group_rank = job_index * completions + index
    if options.scope == "job":
        member_list = sizes.numbered_members(job_name.value, range(completions), zone.suffix)
        rank = index
    elif options.scope == "group":
        member_list = _members(set_name, (replicated_job,), zone.suffix)
        rank = group_rank
    else:
        from lwsboot.core.controllers import jobset_jobs

        in_spec_order = _members(set_name, options.jobs, zone.suffix)
        member_list, rank = jobset_jobs.rank_all(in_spec_order, options.jobs, replicated_job, group_rank, coordinator)
    rank_source = f"{label('job-index').source} and {completion.source}"
    return Group(
        "jobset",
        options.scope,
        member_list,
        rank,
        facts.whole_group(replicas * completions, group_rank, member(f"{set_name}-{name}-0-0", zone.suffix)),
        owner=owner,
        exports=exports(pod),
        sources={"rank": rank_source, "size": size_source, "names": zone.source},
        notes=zone.notes,
    )


def _completions(pod: Pod, options: Options, name: str, replicas: int, owner: Owner | None) -> tuple[int, str]:
    """Returns the number of pods in each Job of the replicatedJob `name`, and the source of that number."""
    if options.jobs or options.scope == "jobset":
        from lwsboot.core.controllers import jobset_jobs

        return jobset_jobs.completions_of(pod, options, name, replicas, owner), options.source("jobs")
    if options.size is None:
        meaning = "completions"
        if options.scope != "job":
            meaning = f"{replicas} replicas times completions"
        raise sizes.missing_size(owner, "its Job's completions", meaning)
    if options.scope == "job":
        return options.size, options.source("size")
    if options.size % replicas:
        problem = f"is {options.size}, which does not divide among the {replicas} Jobs of {name}"
        fix = set_option("size", options.size * replicas, "replicas times completions")
        fix += "\nIf each Job is a group of its own, set LWSBOOT_SCOPE to job."
        raise facts.error_about(options.source("size"), problem, fix)
    return options.size // replicas, options.source("size")


def _scope_size(options: Options, replicated_job: ReplicatedJob, source: str) -> int:
    """Returns the number of pods in the scope. Raises Error if --size says otherwise."""
    if options.scope == "job":
        size = replicated_job.completions
    elif options.scope == "group":
        size = replicated_job.replicas * replicated_job.completions
    else:
        size = sum(listed.replicas * listed.completions for listed in options.jobs)
    check_size(size, source)
    if options.size not in (None, size):
        problem = f"is {options.size}, but by {source} the scope has {size} pods"
        raise facts.error_about(options.source("size"), problem, set_option("size", size))
    return size


def _coordinator(pod: Pod) -> tuple[str, Fact | None]:
    """Returns the host and the subdomain of the JobSet's coordinator, as far as it has one."""
    coordinator = pod.metadata(PREFIX + "coordinator")
    if not coordinator:
        return "", None
    host, _, subdomain = coordinator.value.partition(".")
    if not subdomain:
        return host, None
    return host, Fact(subdomain, "the coordinator label")


@lru_cache(maxsize=4)
def _members(set_name: str, jobs: tuple[ReplicatedJob, ...], suffix: str) -> MemberList:
    """Returns the pods of these replicatedJobs, in the order of the spec."""
    members = []
    for name, replicas, completions in jobs:
        if not completions:  # It has no pods, however many replicas it has.
            continue
        for job_index in range(replicas):
            members += [member(f"{set_name}-{name}-{job_index}-{index}", suffix, name) for index in range(completions)]
    return MemberList(members)


CONTROLLER = Controller(
    derive,
    exports=exports,
    attempt=lambda pod: pod.metadata(PREFIX + "restart-attempt"),
    options_from=from_api_reads("jobset", "options_from"),
    fewest_pods=from_api_reads("jobset", "fewest_pods"),
    find_peer=from_api_reads("job", "find_peer"),
    why_not_created=from_api_reads("jobset", "why_not_created"),
    other_start=from_api_reads("jobset", "other_start"),
)
