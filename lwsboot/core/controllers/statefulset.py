"""StatefulSet. Its pods are named <set>-<ordinal>, and can't see `replicas` or `ordinals.start`."""

from lwsboot.core.base.errors import OR_RUN_ALONE, Error, set_option
from lwsboot.core.base.parsing import split_ordinal
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import facts, signs, sizes
from lwsboot.core.controllers.contract import Controller, from_api_reads
from lwsboot.core.model.group import Group, MissingFactError, Owner
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

POD_NAME = signs.STATEFULSET_POD_NAME
POD_INDEX = "apps.kubernetes.io/pod-index"


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of all pods of the set."""
    facts.check_scope(options, "a StatefulSet", "group")
    set_name, ordinal = _split_name(pod, options)
    owner = facts.owner_of(pod, "statefulsets", "apps/v1", set_name)
    first = options.first_ordinal or 0
    rank = ordinal - first
    options = sizes.grown(options, rank)
    if options.size is None:
        raise _missing_size(pod, owner)
    _check_ordinal(ordinal, first, options.size, options)
    zone = facts.find_zone(pod, options, owner, alone=options.size == 1)
    member_list = sizes.numbered_members(set_name.value, range(first, first + options.size), zone.suffix)
    rank_source = f"ordinal in {set_name.source}"
    if first:
        rank_source += f", less {first} from {options.source('first-ordinal')}"
    return Group(
        "statefulset",
        options.scope,
        member_list,
        rank,
        facts.whole_group(options.size, rank, member_list.members[0]),
        owner=owner,
        sources={"rank": rank_source, "size": options.source("size"), "names": zone.source},
        notes=zone.notes,
    )


def _split_name(pod: Pod, options: Options) -> tuple[Fact, int]:
    """Returns the set's name and the pod's ordinal."""
    host = None
    if facts.own_subdomain(pod):  # Without one, hostnameOverride may have replaced the hostname.
        host = facts.own_host(pod)
    name = facts.require(facts.agree("the pod's name", pod.label(POD_NAME), host), "its name", options)
    parts = split_ordinal(facts.dns_name(name))
    if not parts:
        raise Error(f"{name.source} is {quoted(name.value)}, which doesn't end in an ordinal", "Recreate the pod.")
    set_name, ordinal = parts
    facts.agree("the ordinal", pod.label(POD_INDEX), Fact(str(ordinal), name.source))
    return Fact(set_name, name.source), ordinal


def _check_ordinal(ordinal: int, first: int, size: int, options: Options) -> None:
    if ordinal < first:
        raise Error(
            f"this pod's ordinal {ordinal} is below the first ordinal {first} from {options.source('first-ordinal')}",
            set_option("first-ordinal", 0, "spec.ordinals.start"),
        )
    fix = set_option("size", ordinal + 1, "spec.replicas")
    fix += "\nIf spec.ordinals.start is set, give LWSBOOT_FIRST_ORDINAL."
    facts.check_rank(ordinal - first, size, options.source("size"), fix)


def _missing_size(pod: Pod, owner: Owner | None) -> Error:
    """Returns the error for a pod without a size, which may only look like a StatefulSet's."""
    from lwsboot.core.controllers import unknown_controller

    missing = sizes.missing_size(owner, "its StatefulSet's replicas", "spec.replicas")
    if kueue_size := pod.annotation(unknown_controller.KUEUE_SIZE):
        # The spec comes first, since it also has ordinals.start.
        return MissingFactError(missing.cause, missing.fix, owner, second_best={"size": kueue_size})
    sign = unknown_controller.sign_of_peers(pod)
    if sign and sign.names_a_controller and not pod.label(POD_NAME):
        fix = unknown_controller.SAY_WHO + OR_RUN_ALONE
        return facts.error_about(sign.source, "shows a controller that lwsboot doesn't know", fix)
    subdomain = facts.own_subdomain(pod)
    if pod.labels is None and subdomain and owner and owner.name.startswith(f"{subdomain.value}-"):
        missing.fix += "\nIf this is the pod of a Volcano Job or an MPIJob, give LWSBOOT_TASKS instead."
    return missing


CONTROLLER = Controller(
    derive,
    pods_finish=False,
    revision=lambda pod: pod.label("controller-revision-hash"),
    options_from=from_api_reads("statefulset", "options_from"),
    fewest_pods=from_api_reads("statefulset", "fewest_pods"),
    why_not_created=from_api_reads("statefulset", "why_not_created"),
    sizes_in=from_api_reads("statefulset", "sizes_in"),
)
