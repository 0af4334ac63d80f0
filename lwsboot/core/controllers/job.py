"""Indexed Job. Its hosts are named <job>-<index>, and its pods can't see `completions`."""

from lwsboot.core.base.errors import OR_RUN_ALONE, Error, mount_podinfo, set_option
from lwsboot.core.base.parsing import split_ordinal
from lwsboot.core.controllers import facts, sizes
from lwsboot.core.controllers.contract import Controller, FromApi, from_api_reads
from lwsboot.core.model.group import Group, UnseenGroupError
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

INDEX_VARIABLE = "JOB_COMPLETION_INDEX"
INDEX = "batch.kubernetes.io/job-completion-index"
NAME = "batch.kubernetes.io/job-name"
OLD_NAME = "job-name"


def exports(pod: Pod) -> dict[str, Fact]:
    """Returns the completion index, if the pod has one."""
    if index := pod.variable(INDEX_VARIABLE) or pod.metadata(INDEX):
        return {INDEX_VARIABLE: index}
    return {}


def position(pod: Pod, options: Options) -> tuple[Fact, Fact]:
    """Returns the Job's name, and this pod's completion index."""
    index = facts.agree("the completion index", pod.variable(INDEX_VARIABLE), pod.label(INDEX), pod.annotation(INDEX))
    if not index:
        raise Error(
            "this pod's Job is not Indexed, so the pod has no index",
            "Add to the Job:\n  spec:\n    completionMode: Indexed" + OR_RUN_ALONE,
        )
    facts.number(index)
    name = pod.label(NAME)
    # Anyone may use a label called job-name. Before Kubernetes 1.27, the controller set it with controller-uid.
    if not name and (pod.label("controller-uid") or pod.variable(INDEX_VARIABLE)):
        name = pod.label(OLD_NAME)
    host = facts.own_host(pod)
    if host and (parts := split_ordinal(host.value)):
        facts.agree("the completion index", index, Fact(str(parts[1]), host.source))
        name = facts.agree("the Job's name", name, Fact(parts[0], host.source))
    name = facts.require(name, "its Job's name", options)
    facts.dns_name(name)
    return name, index


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of all pods of the Job."""
    name, index = position(pod, options)
    parts = split_ordinal(name.value)
    may_be_in_jobset = parts and "-" in parts[0]  # Those are named <jobset>-<replicatedJob>-<job index>.
    if may_be_in_jobset and pod.labels is None and options.scope != "job":
        raise UnseenGroupError(
            f"the Job {name.value} may be one of several in a JobSet, and without its labels this pod can't tell",
            mount_podinfo(options.podinfo) + "\nIf this Job alone is the group, set LWSBOOT_SCOPE to job.",
        )
    facts.check_scope(options, "a Job", "group", "job")
    owner = facts.owner_of(pod, "jobs", "batch/v1", name)
    rank = facts.number(index)
    options = sizes.grown(options, rank)
    if options.size is None:
        raise sizes.missing_size(owner, "its Job's completions", "spec.completions")
    facts.check_rank(rank, options.size, options.source("size"), set_option("size", rank + 1, "spec.completions"))
    zone = facts.find_zone(pod, options, owner, alone=options.size == 1)
    member_list = sizes.numbered_members(name.value, range(options.size), zone.suffix)
    return Group(
        "job",
        options.scope,
        member_list,
        rank,
        facts.whole_group(options.size, rank, member_list.members[0]),
        owner=owner,
        exports=exports(pod),
        sources={"rank": index.source, "size": options.source("size"), "names": zone.source},
        notes=zone.notes,
    )


def why_parallelism_is_too_low(spec: FromApi) -> str | None:
    """Returns the cause if a Job with this spec never has all its pods at the same time."""
    parallelism = spec.get("parallelism", 1)
    completions = spec.get("completions", 1)
    if parallelism < completions:
        return f"the Job's parallelism {parallelism} is below its completions {completions}; make them equal"
    return None


CONTROLLER = Controller(
    derive,
    exports=exports,
    options_from=from_api_reads("job", "options_from"),
    fewest_pods=from_api_reads("job", "fewest_pods"),
    find_peer=from_api_reads("job", "find_peer"),
    why_not_created=from_api_reads("job", "why_not_created"),
)
