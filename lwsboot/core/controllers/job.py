"""Indexed Job: hosts are <job>-<index>, and pods can't see `completions`."""

from lwsboot.core.base.errors import OR_RUN_ALONE, Error, mount_podinfo, set_option
from lwsboot.core.base.parsing import split_ordinal, whole_number
from lwsboot.core.controllers import facts, statefulset
from lwsboot.core.controllers.contract import Controller, FromApi, PodQuery
from lwsboot.core.controllers.statefulset import POD_NAME, numbered
from lwsboot.core.model.group import Group, Member, UnseenGroupError
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

INDEX_VARIABLE = "JOB_COMPLETION_INDEX"
INDEX = "batch.kubernetes.io/job-completion-index"
NAME = "batch.kubernetes.io/job-name"
OLD_NAME = "job-name"


def owns(pod: Pod) -> bool:
    if pod.label(POD_NAME):  # A StatefulSet's pod, whose user may set the variable for code that expects a Job.
        return False
    return bool(pod.variable(INDEX_VARIABLE) or pod.metadata(INDEX) or _labelled_name(pod))


def _labelled_name(pod: Pod) -> Fact | None:
    if pod.label(NAME):
        return pod.label(NAME)
    # Anyone may use a label called job-name; before Kubernetes 1.27 the controller set it with controller-uid.
    return pod.label(OLD_NAME) if pod.label("controller-uid") or pod.variable(INDEX_VARIABLE) else None


def exports(pod: Pod) -> dict[str, Fact]:
    index = pod.variable(INDEX_VARIABLE) or pod.metadata(INDEX)
    return {INDEX_VARIABLE: index} if index else {}


def position(pod: Pod, options: Options) -> tuple[Fact, Fact]:
    """The Job's name, and this pod's completion index."""
    index = facts.agree("the completion index", pod.variable(INDEX_VARIABLE), pod.label(INDEX), pod.annotation(INDEX))
    if not index:
        raise Error(
            "this pod's Job is not Indexed, so the pod has no index",
            "Add to the Job:\n  spec:\n    completionMode: Indexed" + OR_RUN_ALONE,
        )
    facts.number(index)
    name = _labelled_name(pod)
    if (host := facts.own_host(pod)) and (parts := split_ordinal(host.value)):
        facts.agree("the completion index", index, Fact(str(parts[1]), host.source))
        name = facts.agree("the Job's name", name, Fact(parts[0], host.source))
    name = facts.require(name, "its Job's name", options)
    facts.dns_name(name)
    return name, index


def derive(pod: Pod, options: Options) -> Group:
    name, index = position(pod, options)
    parts = split_ordinal(name.value)
    if pod.labels is None and options.scope != "job" and parts and "-" in parts[0]:
        raise UnseenGroupError(
            f"the Job {name.value} may be one of several in a JobSet, and without its labels this pod can't tell",
            mount_podinfo(options.podinfo) + "\nIf this Job alone is the group, set LWSBOOT_SCOPE to job.",
        )
    facts.check_scope(options, "a Job", "group", "job")
    owner = facts.owner_of(pod, "jobs", "batch/v1", name)
    rank = facts.number(index)
    options = facts.grown(options, rank)
    if options.size is None:
        raise facts.missing_size(owner, "its Job's completions", "spec.completions")
    facts.check_rank(rank, options.size, options.source("size"), set_option("size", rank + 1, "spec.completions"))
    zone = facts.find_zone(pod, options, owner, alone=options.size == 1)
    member_list = numbered(name.value, range(options.size), zone.suffix)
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


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    return {"size": spec.get("completions", 1), "subdomain": spec["template"]["spec"].get("subdomain")}


def fewest_pods(pod: Pod) -> int:
    index = whole_number(pod.env.get(INDEX_VARIABLE, ""))
    return index + 1 if index else statefulset.fewest_pods(pod)


def find_peer(pod: Pod, group: Group, peer: Member) -> PodQuery:
    """Its pods' names end in random characters. With `manualSelector`, they have no label to look for."""
    name, _, index = peer.host.rpartition("-")
    has_index_label = pod.labels is None or INDEX in pod.labels  # It came with Kubernetes 1.28.
    selector = f"{OLD_NAME}={name}" + (f",{INDEX}={index}" if has_index_label else "")
    return PodQuery(selector=selector, is_certain=bool(pod.label(OLD_NAME)))


def too_few_at_once(spec: FromApi) -> str | None:
    at_once, completions = spec.get("parallelism", 1), spec.get("completions", 1)
    if at_once < completions:
        return f"the Job's parallelism {at_once} is below its completions {completions}; make them equal"
    return None


def _why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    if cause := too_few_at_once(spec):
        return cause
    if (completions := spec.get("completions", 1)) < group.size:
        return f"the Job has {completions} completions, but the size is {group.size}; correct --size"
    return None


CONTROLLER = Controller(
    owns,
    derive,
    exports,
    options_from,
    fewest_pods=fewest_pods,
    find_peer=find_peer,
    why_not_created=_why_not_created,
)
