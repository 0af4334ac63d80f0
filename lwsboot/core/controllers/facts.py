"""What every controller needs: facts that agree with each other, and the DNS suffix of the peers' names."""

import re
from typing import NamedTuple

from lwsboot.core.base.errors import OR_RUN_ALONE, Error, mount_podinfo, set_option
from lwsboot.core.base.parsing import is_dns_label, whole_number
from lwsboot.core.base.wording import quoted
from lwsboot.core.model.group import Member, MissingFactError, Owner, WholeGroup
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

NO_CLUSTER_DNS = (
    "this hostNetwork pod uses the node's resolver, which knows no cluster names; "
    "set `dnsPolicy: ClusterFirstWithHostNet` in the pod's spec"
)
_RESTORE = "Remove whatever changed one of them (an `env:` entry, an option, an edited label), then recreate the pod."


def error_about(source: str, problem: str, fix: str) -> Error:
    """Returns the error "SOURCE PROBLEM". A source that is a flag or a variable is the setting at fault."""
    if re.fullmatch(r"--\S+|[A-Z]\w*", source):
        return Error(f"{source} {problem}", fix, setting=source)
    return Error(f"{source} {problem}", fix)


def agree(what: str, *candidates: Fact | None, fix: str = _RESTORE) -> Fact | None:
    """Returns the first fact that is known. Raises Error if another one has a different value."""
    known = [fact for fact in candidates if fact]
    if not known:
        return None
    first = known[0]
    for other in known:
        if other.value != first.value:
            cause = f"{what} is {quoted(first.value)} by {first.source}, but {quoted(other.value)} by {other.source}"
            raise Error(cause, fix)
    return first


def require(fact: Fact | None, what: str, options: Options) -> Fact:
    """Returns the fact. If it is unknown, raises an Error that asks for the Downward API volume."""
    if fact is None:
        raise Error(f"nothing in this pod gives {what}", mount_podinfo(options.podinfo) + OR_RUN_ALONE)
    return fact


def number(fact: Fact) -> int:
    """Returns the value as a whole number, or raises Error."""
    value = whole_number(fact.value)
    if value is None:
        raise error_about(fact.source, f"is {quoted(fact.value)}, but must be a whole number", _RESTORE)
    return value


def dns_name(fact: Fact) -> str:
    """Returns the value if it is a DNS name, or raises Error."""
    if not all(map(is_dns_label, fact.value.split("."))):
        raise error_about(fact.source, f"gives {quoted(fact.value)}, which is not a DNS name", _RESTORE)
    return fact.value


def option(options: Options, name: str) -> Fact | None:
    """Returns the text and source of an option, if it was given."""
    if name in options.settings:
        return Fact(*options.settings[name])
    return None


def check_scope(options: Options, controller: str, *scopes: str) -> None:
    """Raises Error unless --scope is `pod` or one of the controller's scopes."""
    if options.scope not in (*scopes, "pod"):
        problem = f"is {options.scope}, but the scopes of {controller} are {', '.join(scopes)} and pod"
        raise error_about(options.source("scope"), problem, set_option("scope", "group"))


def check_rank(rank: int, size: int, source: str, fix: str) -> None:
    """Raises Error unless the rank is below the size, which comes from `source`."""
    if rank >= size:
        raise Error(f"this pod has rank {rank}, which is not below the size {size} from {source}", fix)


def whole_group(size: int, rank: int, leader: Member) -> WholeGroup:
    """Returns what the LWS_* variables describe. They name the leader as <host>.<subdomain>.<namespace>."""
    return WholeGroup(size, rank, ".".join(leader.name.split(".")[:3]))


def own_host(pod: Pod) -> Fact | None:
    """Returns the first label of the pod's DNS name. Under hostNetwork the hostname is the node's, and says nothing."""
    if pod.hosts.host_network:
        return None
    return Fact(pod.host, "the hostname")


def _own_name_part(pod: Pod, position: int) -> Fact | None:
    """Returns a part of the pod's name <host>.<subdomain>.<namespace>.svc.<domain>."""
    names = [Fact(pod.hostname, "the hostname")]
    if entry := pod.own_entry():
        names.insert(0, Fact(entry[1], "/etc/hosts"))
    for name, source in names:
        parts = name.rstrip(".").split(".", 4)
        if len(parts) == 5 and parts[3] == "svc" and not pod.hosts.host_network:
            return Fact(parts[position], source)
    return None


def _search_part(pod: Pod, position: int) -> Fact | None:
    """Returns the namespace (0) or the cluster domain (1) in the resolver's search list."""
    if suffix := pod.resolv.cluster_suffix():
        return Fact(suffix[position], "/etc/resolv.conf")
    return None


def own_subdomain(pod: Pod) -> Fact | None:
    """Returns the name of the pod's headless Service, if the pod's own DNS name shows it."""
    return _own_name_part(pod, 1)


def namespace_of(pod: Pod) -> Fact | None:
    """Returns the pod's namespace, from its DNS name, its files or its search list."""
    return _own_name_part(pod, 2) or pod.namespace or _search_part(pod, 0)


def owner_of(pod: Pod, resource: str, api_version: str, name: Fact | None) -> Owner | None:
    """Returns the API object that made the pod, or None if its name or namespace is unknown."""
    if name and (namespace := namespace_of(pod)):
        return Owner(resource, api_version, dns_name(namespace), dns_name(name))
    return None


class Zone(NamedTuple):
    """The suffix <subdomain>.<namespace>.svc.<domain>, under which all peers are named."""

    suffix: str
    source: str
    notes: tuple[Note, ...] = ()


def find_zone(
    pod: Pod,
    options: Options,
    owner: Owner | None,
    alone: bool,
    stated: Fact | None = None,
    namespace: Fact | None = None,
) -> Zone:
    """Returns the peers' zone. `stated` is the subdomain by the controller. A pod that is `alone` needs none."""
    subdomain = agree("the subdomain", option(options, "subdomain"), own_subdomain(pod), stated)
    namespace = namespace or namespace_of(pod)
    if alone and not (subdomain and namespace):
        return Zone("", "no subdomain")
    if subdomain:
        return _zone(pod, options, {"subdomain": subdomain}, namespace)
    if pod.hosts.host_network or not pod.own_entry():
        cause = "this pod can't see its subdomain (the name of its headless Service), as happens under hostNetwork"
        raise MissingFactError(cause, set_option("subdomain", "my-service"), owner)
    raise Error(
        "this pod has no subdomain, so it and its peers have no DNS names",
        "Name a headless Service (`clusterIP: None`, `publishNotReadyAddresses: true`) that selects the pods:\n"
        "  subdomain: my-service  # in the pod's spec; on a StatefulSet, `serviceName` in the set's spec\n"
        "On a JobSet, set `network.enableDNSHostnames: true`. `lwsboot inject` adds what is missing." + OR_RUN_ALONE,
        "no-subdomain",
    )


def namespace_zone(pod: Pod, options: Options) -> Zone:
    """Returns the zone <namespace>.svc.<domain>, for pods that each have a Service of their own."""
    return _zone(pod, options, {}, namespace_of(pod))


def _zone(pod: Pod, options: Options, first_parts: dict[str, Fact], namespace: Fact | None) -> Zone:
    parts = {**first_parts, "namespace": require(namespace, "its namespace", options)}
    domain = _own_name_part(pod, 4) or _search_part(pod, 1)
    notes: tuple[Note, ...] = ()
    if not domain:
        domain = Fact("cluster.local", "an assumption")
        reason = NO_CLUSTER_DNS if pod.hosts.host_network else "/etc/resolv.conf has no cluster suffix"
        notes = (Note("warning", "cluster-dns", f"assuming the cluster domain cluster.local: {reason}"),)
    suffix = ".".join(map(dns_name, parts.values())) + f".svc.{dns_name(domain)}"
    if all(fact.source == domain.source for fact in parts.values()):
        return Zone(suffix, domain.source, notes)
    parts["domain"] = domain
    return Zone(suffix, ", ".join(f"{part} from {fact.source}" for part, fact in parts.items()), notes)
