"""What every controller needs: facts that agree, and the DNS suffix of the peers' names."""

from typing import NamedTuple

from lwsboot.core.base.errors import OR_RUN_ALONE, Error, mount_podinfo, set_option
from lwsboot.core.base.parsing import is_dns_label, whole_number
from lwsboot.core.base.wording import quoted
from lwsboot.core.model.group import Member, MissingFactError, Owner, WholeGroup, check_size
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

_RESTORE = "Remove whatever changed one of them (an `env:` entry, an option, an edited label), then recreate the pod."


def agree(what: str, *candidates: Fact | None, fix: str = _RESTORE) -> Fact | None:
    """The first fact that is known, once all known ones say the same."""
    first = next(filter(None, candidates), None)
    for other in candidates:
        if first and other and other.value != first.value:
            raise Error(
                f"{what} is {quoted(first.value)} by {first.source}, but {quoted(other.value)} by {other.source}", fix
            )
    return first


def require(fact: Fact | None, what: str, options: Options) -> Fact:
    if fact is None:
        raise Error(f"nothing in this pod gives {what}", mount_podinfo(options.podinfo) + OR_RUN_ALONE)
    return fact


def number(fact: Fact) -> int:
    value = whole_number(fact.value)
    if value is None:
        raise Error(f"{fact.source} is {quoted(fact.value)}, but must be a whole number", _RESTORE)
    return value


def dns_name(fact: Fact) -> str:
    if not all(map(is_dns_label, fact.value.split("."))):
        raise Error(f"{fact.source} gives {quoted(fact.value)}, which is not a DNS name", _RESTORE)
    return fact.value


def option(options: Options, name: str) -> Fact | None:
    return Fact(*options.settings[name]) if name in options.settings else None


def own_host(pod: Pod) -> Fact | None:
    """The first label of the pod's DNS name. Under hostNetwork the hostname is the node's, and says nothing."""
    return None if pod.hosts.host_network else Fact(pod.host, "the hostname")


def _own_name_part(pod: Pod, position: int) -> Fact | None:
    """Part of <host>.<subdomain>.<namespace>.svc.<domain>."""
    entry = pod.own_entry()
    for name, source in ((entry[1] if entry else "", "/etc/hosts"), (pod.hostname, "the hostname")):
        parts = name.rstrip(".").split(".", 4)
        if len(parts) == 5 and parts[3] == "svc" and not pod.hosts.host_network:
            return Fact(parts[position], source)
    return None


def own_subdomain(pod: Pod) -> Fact | None:
    return _own_name_part(pod, 1)


def _search_part(pod: Pod, position: int) -> Fact | None:
    suffix = pod.resolv.cluster_suffix()
    return Fact(suffix[position], "/etc/resolv.conf") if suffix else None


def namespace_of(pod: Pod) -> Fact | None:
    return _own_name_part(pod, 2) or pod.namespace or _search_part(pod, 0)


def owner_of(pod: Pod, resource: str, api_version: str, name: Fact) -> Owner | None:
    namespace = namespace_of(pod)
    return Owner(resource, api_version, dns_name(namespace), dns_name(name)) if namespace else None


class Zone(NamedTuple):
    """<subdomain>.<namespace>.svc.<domain>, under which all peers are named."""

    suffix: str
    source: str
    notes: tuple[Note, ...] = ()


NO_CLUSTER_DNS = (
    "this hostNetwork pod uses the node's resolver, which knows no cluster names; "
    "set `dnsPolicy: ClusterFirstWithHostNet` in the pod's spec"
)


def find_zone(
    pod: Pod,
    options: Options,
    owner: Owner | None,
    alone: bool,
    stated: Fact | None = None,
    namespace: Fact | None = None,
) -> Zone:
    """`stated` is the subdomain by the controller's own word. A pod that is `alone` can do without a zone."""
    subdomain = agree("the subdomain", option(options, "subdomain"), own_subdomain(pod), stated)
    namespace = namespace or namespace_of(pod)
    if alone and not (subdomain and namespace):
        return Zone("", "no subdomain")
    if not subdomain and (pod.hosts.host_network or not pod.own_entry()):
        raise MissingFactError(
            "this pod can't see its subdomain (the name of its headless Service), as happens under hostNetwork",
            set_option("subdomain", "my-service"),
            owner,
        )
    if not subdomain:
        raise Error(
            "this pod has no subdomain, so it and its peers have no DNS names",
            "Name a headless Service (`clusterIP: None`, `publishNotReadyAddresses: true`) that selects the pods:\n"
            "  subdomain: my-service  # in the pod's spec; on a StatefulSet, `serviceName` in the set's spec\n"
            "On a JobSet, set `network.enableDNSHostnames: true`. `lwsboot inject` adds what is missing."
            + OR_RUN_ALONE,
            "no-subdomain",
        )
    return _zone(pod, options, subdomain, namespace)


def namespace_zone(pod: Pod, options: Options) -> Zone:
    """<namespace>.svc.<domain>, for pods that each have a Service of their own."""
    return _zone(pod, options, None, namespace_of(pod))


def _zone(pod: Pod, options: Options, subdomain: Fact | None, namespace: Fact | None) -> Zone:
    namespace = require(namespace, "its namespace", options)
    domain = _own_name_part(pod, 4) or _search_part(pod, 1)
    notes: tuple[Note, ...] = ()
    if not domain:
        domain = Fact("cluster.local", "an assumption")
        why = NO_CLUSTER_DNS if pod.hosts.host_network else "/etc/resolv.conf has no cluster suffix"
        notes = (Note("warning", "cluster-dns", f"assuming the cluster domain cluster.local: {why}"),)
    parts = {"subdomain": subdomain, "namespace": namespace, "domain": domain}
    sources = {part: fact.source for part, fact in parts.items() if fact}
    each_source = ", ".join(f"{part} from {source}" for part, source in sources.items())
    return Zone(
        (f"{dns_name(subdomain)}." if subdomain else "") + f"{dns_name(namespace)}.svc.{dns_name(domain)}",
        domain.source if len(set(sources.values())) == 1 else each_source,
        notes,
    )


def whole_group(size: int, rank: int, leader: Member) -> WholeGroup:
    return WholeGroup(size, rank, ".".join(leader.name.split(".")[:3]))


def check_scope(options: Options, controller: str, *scopes: str) -> None:
    if options.scope not in (*scopes, "pod"):
        raise Error(
            f"{options.source('scope')} is {options.scope}, but the scopes of {controller} are "
            f"{', '.join(scopes)} and pod",
            set_option("scope", "group"),
        )


def grown(options: Options, rank: int) -> Options:
    """Under --min-size, a pod that was added later counts the group up to itself."""
    if options.size or not options.min_size:
        return options
    settings = {**options.settings, "size": options.settings["min-size"]}
    return options._replace(settings=settings, size=check_size(max(options.min_size, rank + 1), "this pod's index"))


def missing_size(owner: Owner | None, what: str, meaning: str) -> MissingFactError:
    return MissingFactError(
        f"the group size is unknown: a pod can't see {what}", set_option("size", "4", meaning), owner
    )


def check_rank(rank: int, size: int, source: str, fix: str) -> None:
    if rank >= size:
        raise Error(f"this pod has rank {rank}, which is not below the size {size} from {source}", fix)
