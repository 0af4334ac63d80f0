"""A process outside any pod, or a pod that belongs to no group."""

from lwsboot.core.base.errors import OR_RUN_ALONE, Error, mount_podinfo
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.controllers import facts, unknown_controller
from lwsboot.core.model.group import Group, Member, MemberList, UnknownPeers
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod


def derive(pod: Pod, options: Options, obstacle: Error | None = None) -> Group:
    """`obstacle` is why a controller that lwsboot knows gave no group."""
    if pod.labels is None and pod.hosts.host_network:
        raise Error(
            "this hostNetwork pod has the node's hostname and no labels file, so nothing shows whether it has peers",
            mount_podinfo(options.podinfo) + OR_RUN_ALONE,
        )
    in_pod = pod.hosts.managed or pod.labels is not None
    for name, asks_for_peers in (("size", (options.size or 1) > 1), ("jobs", options.jobs), ("tasks", options.tasks)):
        if asks_for_peers:
            raise Error(
                f"{options.source(name)} is {options.settings[name].text}, but this process has no stable index: "
                "it is not in a pod of a LeaderWorkerSet, JobSet, Indexed Job, StatefulSet, Volcano or Kubeflow job",
                f"Use one of those controllers, or say who the pod is with {unknown_controller.OPTIONS}.\n"
                "On a laptop, rehearse with `lwsboot local --size N`." + OR_RUN_ALONE,
            )
    if pod.labels is None and pod.hosts.managed and _may_be_a_job(pod, options):
        raise Error(
            "this pod has a subdomain, and so maybe peers, but no index",
            "On a Job, set `completionMode: Indexed`. Otherwise:\n" + mount_podinfo(options.podinfo) + OR_RUN_ALONE,
        )
    where = "this pod belongs to no group" if in_pod else "not in a pod"
    note = Note("info", "standalone", f"{where}; running as a group of one")
    group = alone(pod, "standalone", options.scope)
    peers = _unknown_peers(pod, obstacle) if in_pod or obstacle else None
    if peers:
        message = f"{peers.cause}; so lwsboot waits for no peer, and tells the command of none"
        note = Note("warning", "unknown-group", message, "set --scope pod if it works alone", code=peers.code)
    return group._replace(notes=(note,), unknown_peers=peers)


def _unknown_peers(pod: Pod, obstacle: Error | None) -> UnknownPeers | None:
    proof = unknown_controller.proof_of_peers(pod)
    if obstacle:
        is_certain = bool(proof or unknown_controller.index_above_zero(pod) or obstacle.code == "unclear-tasks")
        return UnknownPeers(obstacle.cause, obstacle.fix + OR_RUN_ALONE, is_certain, obstacle.code)
    if not (sign := proof or unknown_controller.hint_of_peers(pod)):
        return None
    verb = "has" if proof else "may have"
    cause = f"{sign.source} shows that this pod {verb} peers, but lwsboot can't tell its controller"
    first = "Under Volcano or Kubeflow, give --tasks. " if sign.source == "the hostname" else ""
    return UnknownPeers(cause, first + unknown_controller.SAY_WHO + OR_RUN_ALONE, bool(proof))


def _may_be_a_job(pod: Pod, options: Options) -> bool:
    """A Job's pods end in five random characters; a Deployment's have the template's hash before those."""
    *_, hashed, random = ["", "", *pod.host.split("-")]
    generated = set("bcdfghjklmnpqrstvwxz2456789")
    in_deployment = len(hashed) >= 8 and set(hashed) <= generated
    return bool(facts.own_subdomain(pod)) and len(random) == 5 and set(random) <= generated and not in_deployment


def alone(pod: Pod, controller: str, scope: str) -> Group:
    entry = pod.own_entry()
    named = entry and facts.own_subdomain(pod) and all(map(is_dns_label, entry[1].split(".")))
    name = entry[1] if entry and named else "localhost"
    why = "--scope pod" if scope == "pod" else "no group"
    return Group(
        controller, scope, MemberList([Member(name, name)]), 0, sources={"rank": why, "size": why, "names": why}
    )
