"""Groups of one: a process outside any pod, a pod that belongs to no group, and a pod under `--scope pod`."""

from lwsboot.core.base.errors import OR_RUN_ALONE, Error, mount_podinfo
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.controllers import facts, unknown_controller
from lwsboot.core.controllers.contract import Controller
from lwsboot.core.model.group import Group, Member, MemberList, UnknownPeers
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod

_GENERATED_CHARACTERS = set("bcdfghjklmnpqrstvwxz2456789")  # Kubernetes uses these for hashes and random suffixes.


def without_controller(pod: Pod, options: Options) -> Group:
    """Returns the group of a pod whose controller lwsboot doesn't know. Under `--scope pod` this never fails."""
    if options.scope == "pod":
        return _group_of_one(pod, "standalone", "pod")
    return derive(pod, options)


def apart_from_group(pod: Pod, options: Options, controller_name: str, controller: Controller) -> Group:
    """Returns the group for `--scope pod`. It never fails, and still describes the whole group where that is known."""
    alone = _group_of_one(pod, controller_name, "pod")
    try:
        group = controller.derive(pod, options._replace(scope="group", size=None))
    except Error:
        return alone._replace(exports=controller.exports(pod))
    me = group.me
    if not me.address:
        me = alone.me
    if not pod.own_entry() or not me.shares_a_service:  # There is no wait, and /etc/hosts lacks its name.
        me = me._replace(address="localhost")
    return group._replace(
        scope="pod", member_list=MemberList([me]), rank=0, sources=alone.sources, notes=(), operator=None
    )


def derive(pod: Pod, options: Options, obstacle: Error | None = None) -> Group:
    """Returns a group of one, with any signs of peers. `obstacle` is why a known controller gave no group."""
    _check_may_be_alone(pod, options)
    group = _group_of_one(pod, "standalone", options.scope)
    is_in_pod = pod.hosts.managed or pod.labels is not None
    if obstacle:
        return _with_unknown_peers(group, _peers_despite(obstacle, pod), obstacle.setting)
    if not is_in_pod:
        note = Note("info", "standalone", "not in a pod; running as a group of one")
        return group._replace(notes=(note,))
    if proof := unknown_controller.proof_of_peers(pod):
        return _with_unknown_peers(group, _peers_shown_by(proof, is_certain=True), proof.variable)
    if hint := unknown_controller.hint_of_peers(pod):
        return _with_unknown_peers(group, _peers_shown_by(hint, is_certain=False), hint.variable)
    note = Note("info", "standalone", "this pod belongs to no group; running as a group of one")
    return group._replace(notes=(note,))


def _check_may_be_alone(pod: Pod, options: Options) -> None:
    """Raises Error if the options ask for peers, or if the pod can't see whether it has any."""
    if pod.labels is None and pod.hosts.host_network:
        raise Error(
            "this hostNetwork pod has the node's hostname and no labels file, so nothing shows whether it has peers",
            mount_podinfo(options.podinfo) + OR_RUN_ALONE,
        )
    if option := _option_that_asks_for_peers(options):
        raise facts.error_about(
            options.source(option),
            f"is {options.settings[option].text}, but this process has no stable index: "
            "it is not in a pod of a LeaderWorkerSet, JobSet, Indexed Job, StatefulSet, Volcano or Kubeflow job",
            f"Use one of those controllers, or give the pod's rank and group with {unknown_controller.OPTIONS}.\n"
            "On a laptop, use `lwsboot local --size N`." + OR_RUN_ALONE,
        )
    if pod.labels is None and pod.hosts.managed and facts.own_subdomain(pod) and _is_named_like_a_jobs_pod(pod.host):
        raise Error(
            "this pod has a subdomain, and so maybe peers, but no index",
            "On a Job, set `completionMode: Indexed`. Otherwise:\n" + mount_podinfo(options.podinfo) + OR_RUN_ALONE,
        )


def _option_that_asks_for_peers(options: Options) -> str | None:
    if options.size and options.size > 1:
        return "size"
    if options.jobs:
        return "jobs"
    if options.tasks:
        return "tasks"
    return None


def _is_named_like_a_jobs_pod(host: str) -> bool:
    """A Job's pods end in five random characters. A Deployment's have the template's hash before those."""
    prefix, _, suffix = host.rpartition("-")
    template_hash = prefix.rpartition("-")[2]
    has_random_suffix = len(suffix) == 5 and set(suffix) <= _GENERATED_CHARACTERS
    has_template_hash = len(template_hash) >= 8 and set(template_hash) <= _GENERATED_CHARACTERS
    return has_random_suffix and not has_template_hash


def _peers_despite(obstacle: Error, pod: Pod) -> UnknownPeers:
    pod_shows_peers = unknown_controller.proof_of_peers(pod) or unknown_controller.index_above_zero(pod)
    is_certain = bool(pod_shows_peers) or obstacle.code == "unclear-tasks"
    return UnknownPeers(obstacle.cause, obstacle.fix + OR_RUN_ALONE, is_certain, obstacle.code)


def _peers_shown_by(sign: unknown_controller.PeerSign, is_certain: bool) -> UnknownPeers:
    verb = "has" if is_certain else "may have"
    cause = f"{sign.source} shows that this pod {verb} peers, but lwsboot can't tell its controller"
    fix = unknown_controller.SAY_WHO + OR_RUN_ALONE
    if sign.kind == "hostname":
        fix = "Under Volcano or Kubeflow, give --tasks. " + fix
    return UnknownPeers(cause, fix, is_certain)


def _with_unknown_peers(group: Group, peers: UnknownPeers, setting: str) -> Group:
    cause = f"{peers.cause}; so lwsboot doesn't wait for peers, and doesn't pass any to the command"
    fix = "set --scope pod if it works alone"
    note = Note("warning", "unknown-group", cause, fix, setting=setting, code=peers.code)
    return group._replace(notes=(note,), unknown_peers=peers._replace(setting=setting))


def _group_of_one(pod: Pod, controller_name: str, scope: str) -> Group:
    name = _own_dns_name(pod) or "localhost"
    source = "--scope pod" if scope == "pod" else "no group"
    sources = {"rank": source, "size": source, "names": source}
    return Group(controller_name, scope, MemberList([Member(name, name)]), 0, sources=sources)


def _own_dns_name(pod: Pod) -> str | None:
    entry = pod.own_entry()
    if not entry or not facts.own_subdomain(pod):
        return None
    _, name = entry
    if not all(map(is_dns_label, name.split("."))):
        return None
    return name
