"""StatefulSet: pods are <set>-<ordinal>, and can't see `replicas` or `ordinals.start`."""

import re
from functools import lru_cache

from lwsboot.core.base.errors import OR_RUN_ALONE, Error, set_option, variable_for
from lwsboot.core.base.parsing import split_ordinal
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import facts, unknown_controller
from lwsboot.core.controllers.contract import Controller, FromApi
from lwsboot.core.model.group import Group, Member, MemberList, MissingFactError, Owner, member
from lwsboot.core.model.options import ANNOTATION_PREFIX, Options
from lwsboot.core.model.pod import Fact, Pod

POD_NAME = "statefulset.kubernetes.io/pod-name"
POD_INDEX = "apps.kubernetes.io/pod-index"
_SIZE_FLAG = r"""lwsboot["']?\s+(?:run|init|sidecar)\s(?:(?!--\s)\S+\s+){0,40}?--size[=\s]+["']?([^\s"']+)"""


def owns(pod: Pod) -> bool:
    if pod.label(POD_NAME):
        return True
    return not pod.label("pod-template-hash") and bool(facts.own_subdomain(pod) and split_ordinal(pod.host))


def exports(pod: Pod) -> dict[str, Fact]:
    return {}


def derive(pod: Pod, options: Options) -> Group:
    facts.check_scope(options, "a StatefulSet", "group")
    host = facts.own_host(pod) if facts.own_subdomain(pod) else None  # Else hostnameOverride may have replaced it.
    name = facts.require(facts.agree("the pod's name", pod.label(POD_NAME), host), "its name", options)
    parts = split_ordinal(facts.dns_name(name))
    if not parts:
        raise Error(f"{name.source} is {quoted(name.value)}, which ends in no ordinal", "Recreate the pod.")
    prefix, ordinal = parts
    facts.agree("the ordinal", pod.label(POD_INDEX), Fact(str(ordinal), name.source))
    owner = facts.owner_of(pod, "statefulsets", "apps/v1", Fact(prefix, name.source))
    first = options.first_ordinal or 0
    options = facts.grown(options, ordinal - first)
    if options.size is None:
        raise _missing_size(pod, owner)
    fix = (
        set_option("size", ordinal + 1, "spec.replicas")
        + "\nIf spec.ordinals.start is set, give LWSBOOT_FIRST_ORDINAL."
    )
    if ordinal < first:
        raise Error(
            f"this pod's ordinal {ordinal} is below the first ordinal {first} from {options.source('first-ordinal')}",
            set_option("first-ordinal", 0, "spec.ordinals.start"),
        )
    rank = ordinal - first
    facts.check_rank(rank, options.size, options.source("size"), fix)
    zone = facts.find_zone(pod, options, owner, alone=options.size == 1)
    member_list = numbered(prefix, range(first, first + options.size), zone.suffix)
    shift = f", less {first} from {options.source('first-ordinal')}" if first else ""
    return Group(
        "statefulset",
        options.scope,
        member_list,
        rank,
        facts.whole_group(options.size, rank, member_list.members[0]),
        owner=owner,
        sources={"rank": f"ordinal in {name.source}{shift}", "size": options.source("size"), "names": zone.source},
        notes=zone.notes,
    )


def _missing_size(pod: Pod, owner: Owner | None) -> Error:
    missing = facts.missing_size(owner, "its StatefulSet's replicas", "spec.replicas")
    sign = unknown_controller.of_a_group(pod)
    if kueue := pod.annotation(
        unknown_controller.KUEUE_SIZE
    ):  # The spec comes first, since it also has ordinals.start.
        return MissingFactError(missing.cause, missing.fix, owner, second_best={"size": kueue})
    if sign and sign.source.startswith(("RBG_", "GROVE_", "label ")) and not pod.label(POD_NAME):
        return Error(
            f"{sign.source} shows a controller that lwsboot doesn't know", unknown_controller.SAY_WHO + OR_RUN_ALONE
        )
    subdomain = facts.own_subdomain(pod)
    if pod.labels is None and subdomain and owner and owner.name.startswith(f"{subdomain.value}-"):
        missing.fix += "\nIf this is the pod of a Volcano Job or an MPIJob, give LWSBOOT_TASKS instead."
    return missing


@lru_cache(maxsize=4)
def numbered(prefix: str, numbers: range, suffix: str) -> MemberList:
    return MemberList(member(f"{prefix}-{number}", suffix) for number in numbers)


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    return {
        "size": spec.get("replicas", 1),
        "first-ordinal": spec.get("ordinals", {}).get("start"),
        "subdomain": spec.get("serviceName"),
    }


def fewest_pods(pod: Pod) -> int:
    """Under hostNetwork, a number in the hostname is the node's."""
    name = pod.label(POD_NAME)
    parts = split_ordinal(name.value if name else pod.host) if name or pod.own_entry() else None
    return parts[1] + 1 if parts else 1


def _why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    if spec["replicas"] < group.size:
        return f"the StatefulSet has {spec['replicas']} replicas, but the size is {group.size}; correct --size"
    if spec.get("podManagementPolicy") == "OrderedReady":
        return "the StatefulSet creates a pod only once the lower ones are ready; set `podManagementPolicy: Parallel`"
    return None


def _sizes_in(pod: FromApi) -> set[str]:
    """As lwsboot would take them there: from a flag, else a variable, else the annotation. Empty text is unknown."""
    spec, sizes = pod.get("spec", {}), set()
    for container in (*spec.get("initContainers", []), *spec.get("containers", [])):
        line = " ".join([*container.get("command", []), *container.get("args", [])])
        in_env = [each.get("value", "") for each in container.get("env", []) if each["name"] == variable_for("size")]
        sizes.update(re.findall(_SIZE_FLAG, line) or in_env[-1:])
    annotation = pod["metadata"].get("annotations", {}).get(ANNOTATION_PREFIX + "size")
    return sizes or ({annotation} if annotation else set())


CONTROLLER = Controller(
    owns,
    derive,
    exports,
    options_from,
    pods_finish=False,
    revision=lambda pod: pod.label("controller-revision-hash"),
    fewest_pods=fewest_pods,
    why_not_created=_why_not_created,
    sizes_in=_sizes_in,
)
