"""JobSet: hosts are <jobset>-<replicatedJob>-<job index>-<completion index>."""

from functools import lru_cache

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import facts, job
from lwsboot.core.controllers.contract import Controller, FromApi
from lwsboot.core.controllers.statefulset import numbered
from lwsboot.core.model.group import Group, Member, MemberList, MissingFactError, Owner, check_size, member
from lwsboot.core.model.options import Options, ReplicatedJob
from lwsboot.core.model.pod import Fact, Pod

PREFIX = "jobset.sigs.k8s.io/"
API_VERSION = "jobset.x-k8s.io/v1alpha2"
_EXPORTS = {
    "JOBSET_NAME": "jobset-name",
    "JOBSET_REPLICATED_JOB": "replicatedjob-name",
    "JOBSET_INDEX": "job-index",
    "JOBSET_RESTART_ATTEMPT": "restart-attempt",
}
_FIX_JOBS = set_option("jobs", "ps=1x1,worker=2x4", "each replicatedJob in order: replicas x completions")


def owns(pod: Pod) -> bool:
    return bool(pod.metadata(PREFIX + "jobset-name"))


def exports(pod: Pod) -> dict[str, Fact]:
    return {name: fact for name, key in _EXPORTS.items() if (fact := pod.metadata(PREFIX + key))} | job.exports(pod)


def derive(pod: Pod, options: Options) -> Group:
    def fact(key: str) -> Fact:
        found = facts.agree(key, pod.label(PREFIX + key), pod.annotation(PREFIX + key))
        return facts.require(found, f"the label {PREFIX}{key}", options)

    facts.check_scope(options, "a JobSet", "group", "job", "jobset")
    job_name, completion = job.position(pod, options)
    set_name, own_job = facts.dns_name(fact("jobset-name")), facts.dns_name(fact("replicatedjob-name"))
    job_index, index = facts.number(fact("job-index")), facts.number(completion)
    replicas = facts.number(fact("replicatedjob-replicas"))
    facts.agree("the Job's name", job_name, Fact(f"{set_name}-{own_job}-{job_index}", "the JobSet labels"))
    facts.check_rank(job_index, replicas, fact("replicatedjob-replicas").source, "Recreate the JobSet.")
    owner = facts.owner_of(pod, "jobsets", API_VERSION, fact("jobset-name"))

    if options.scope == "job" or (options.scope == "group" and replicas == 1):  # Else ranks count on the completions.
        options = facts.grown(options, index)
    completions, size_source = _completions(pod, options, own_job, replicas, owner)
    if index >= completions:
        raise Error(
            f"this pod has completion index {index}, but by {size_source} each Job has only {completions} pods",
            set_option("size", replicas * (index + 1), "replicas times completions"),
        )
    own = ReplicatedJob(own_job, replicas, completions)
    jobs = {"group": (own,), "job": (own._replace(replicas=1),), "jobset": options.jobs}[options.scope]
    size = check_size(sum(each.replicas * each.completions for each in jobs), size_source)
    if options.size not in (None, size):
        raise Error(
            f"{options.source('size')} is {options.size}, but by {size_source} the scope has {size} pods",
            set_option("size", size),
        )

    coordinator = pod.metadata(PREFIX + "coordinator")
    coordinator_host, _, stated = coordinator.value.partition(".") if coordinator else ("", "", "")
    zone = facts.find_zone(pod, options, owner, size == 1, Fact(stated, "the coordinator label") if stated else None)
    rank = group_rank = job_index * completions + index
    if options.scope == "job":
        member_list, rank = numbered(job_name.value, range(completions), zone.suffix), index
    else:
        member_list, moved = _roster(set_name, jobs, zone.suffix, coordinator_host if options.scope == "jobset" else "")
        rank += sum(each.replicas * each.completions for each in jobs[: jobs.index(own)])
        rank = 0 if rank == moved else rank + (rank < moved)
    return Group(
        "jobset",
        options.scope,
        member_list,
        rank,
        facts.whole_group(replicas * completions, group_rank, member(f"{set_name}-{own_job}-0-0", zone.suffix)),
        owner=owner,
        exports=exports(pod),
        sources={
            "rank": f"{fact('job-index').source} and {completion.source}",
            "size": size_source,
            "names": zone.source,
        },
        notes=zone.notes,
    )


def _completions(pod: Pod, options: Options, own_job: str, replicas: int, owner: Owner | None) -> tuple[int, str]:
    """Pods in each Job of this replicatedJob."""
    if options.jobs:
        source = options.source("jobs")
        listed = next((each for each in options.jobs if each.name == own_job), None)
        if not listed:
            raise Error(f"{source} does not list this pod's replicatedJob, {own_job}", _FIX_JOBS)
        listed_replicas = Fact(str(listed.replicas), source)
        facts.agree(f"replicas of {own_job}", listed_replicas, Fact(str(replicas), "the labels"), fix=_FIX_JOBS)
        if options.scope == "jobset":
            total = Fact(str(sum(each.replicas for each in options.jobs)), source)
            before = Fact(str(sum(each.replicas for each in options.jobs[: options.jobs.index(listed)])), source)
            facts.agree("the number of Jobs", total, pod.metadata(PREFIX + "global-replicas"), fix=_FIX_JOBS)
            facts.agree(f"the number of Jobs before {own_job}", before, _jobs_before(pod), fix=_FIX_JOBS)
        return listed.completions, source
    if options.scope == "jobset":
        raise MissingFactError("the size is unknown: a pod can't see its JobSet's replicatedJobs", _FIX_JOBS, owner)
    if options.size is None:
        meaning = "completions" if options.scope == "job" else f"{replicas} replicas times completions"
        raise facts.missing_size(owner, "its Job's completions", meaning)
    if options.scope == "job":
        return options.size, options.source("size")
    if options.size % replicas:
        raise Error(
            f"{options.source('size')} is {options.size}, which does not divide among the {replicas} Jobs of {own_job}",
            set_option("size", options.size * replicas, "replicas times completions")
            + "\nIf each Job is a group of its own, set LWSBOOT_SCOPE to job.",
        )
    return options.size // replicas, options.source("size")


def _jobs_before(pod: Pod) -> Fact | None:
    overall, own = pod.metadata(PREFIX + "job-global-index"), pod.metadata(PREFIX + "job-index")
    return Fact(str(facts.number(overall) - facts.number(own)), overall.source) if overall and own else None


@lru_cache(maxsize=4)
def _roster(set_name: str, jobs: tuple[ReplicatedJob, ...], suffix: str, first_host: str) -> tuple[MemberList, int]:
    """The pods in spec order but for `first_host`, and the place from which that one moved to the front."""
    members = [
        member(f"{set_name}-{each.name}-{job_index}-{index}", suffix, each.name)
        for each in jobs
        if each.completions
        for job_index in range(each.replicas)
        for index in range(each.completions)
    ]
    moved = next((place for place, peer in enumerate(members) if first_host in ("", peer.host)), None)
    if moved is None:
        raise Error(f"the JobSet's coordinator {quoted(first_host)} is not among the listed jobs", _FIX_JOBS)
    members.insert(0, members.pop(moved))
    return MemberList(members), moved


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    jobs = ",".join(
        f"{each['name']}={each.get('replicas', 1)}x{each['template']['spec'].get('completions', 1)}"
        for each in spec["replicatedJobs"]
    )
    network, name = spec.get("network", {}), pod.metadata(PREFIX + "jobset-name")
    named = name and network.get("enableDNSHostnames", True)
    return {"jobs": jobs, "subdomain": (network.get("subdomain") or name.value) if name and named else None}


def _fewest_pods(pod: Pod) -> int:
    jobs = pod.metadata(PREFIX + "global-replicas") or pod.metadata(PREFIX + "replicatedjob-replicas")
    return job.fewest_pods(pod) * ((jobs and whole_number(jobs.value)) or 1)


def _why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    in_order = spec.get("startupPolicy") == {"startupPolicyOrder": "InOrder"}
    for each in spec.get("replicatedJobs", []):
        if each["name"] == peer.job and (each.get("dependsOn") or in_order):
            return f"the replicatedJob {peer.job} is held back by dependsOn or InOrder; wait within one replicatedJob"
        if each["name"] == peer.job:
            return job.too_few_at_once(each["template"]["spec"])
    return None


def _other_start(pod: Pod, peers_pod: FromApi) -> str | None:
    attempt = PREFIX + "restart-attempt"
    own, theirs = pod.metadata(attempt), peers_pod["metadata"].get("labels", {}).get(attempt)
    if own and theirs not in (None, own.value):
        return f"its pod is of restart {theirs}, and this one of restart {own.value}"
    return None


CONTROLLER = Controller(
    owns,
    derive,
    exports,
    options_from,
    attempt=lambda pod: pod.metadata(PREFIX + "restart-attempt"),
    fewest_pods=_fewest_pods,
    find_peer=job.find_peer,
    why_not_created=_why_not_created,
    other_start=_other_start,
)
