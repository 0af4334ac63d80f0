"""Explains why a wait takes long: from the API where the pod may read it, and otherwise from DNS alone."""

import math

from lwsboot.agent import kube
from lwsboot.agent.dns.resolver import Resolver, get_addresses, reverse_name
from lwsboot.agent.wait.state import WaitState
from lwsboot.core.base.wording import some_of
from lwsboot.core.controllers.facts import NO_CLUSTER_DNS
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import BackgroundCall

_PODS_THAT_ASK_THE_API = 16
_LOOKUP_TIMEOUT = 1.0


def likely_causes(launch: Launch, status: WaitState) -> list[str]:
    """Returns lines on why the wait is in this state. It blocks, so it belongs in a background thread."""
    pod = launch.pod
    if status.state == "port-in-use":
        return [status.advice]
    if pod.hosts.host_network and not pod.resolv.cluster_suffix():
        return [NO_CLUSTER_DNS]
    if status.state in ("dns-down", "resolving"):
        return [_dns_outage(launch)]
    if pod.port_offsets or launch.group.size == 1:
        return []
    if status.advice:
        return [status.advice]
    if status.state == "absent":
        cause = BackgroundCall(lambda: _wrong_resolver(launch)).result(_LOOKUP_TIMEOUT)
        if cause:
            return [cause]
    return _causes_at_peer(launch, status)


def _causes_at_peer(launch: Launch, status: WaitState) -> list[str]:
    group = launch.group
    dns_task = BackgroundCall(lambda: [_cause_without_api(launch, status)])
    if not kube.is_reachable(launch.pod, launch.options):
        return dns_task.result(30) or []
    stride = math.ceil(group.size / _PODS_THAT_ASK_THE_API)
    if group.rank > 1 and group.rank % stride:
        causes = dns_task.result(30) or []
        return [*causes, f"to limit the load on the API, only rank 1 and multiples of {stride} ask it for the cause"]
    from lwsboot.agent.kube import client, diagnosis

    get = client.light_client(launch.pod)
    from_api = BackgroundCall(lambda: diagnosis.explain(get, launch, status.peers)).result(2)
    causes, api_problems = from_api or ([], ["the API didn't give the cause in time"])
    if not causes:
        causes = dns_task.result(30) or []
    return [*causes, *api_problems]


def _dns_outage(launch: Launch) -> str:
    servers = some_of(launch.pod.resolv.nameservers)
    advice = "check the cluster's DNS pods, and that no NetworkPolicy blocks port 53"
    if BackgroundCall(Resolver(launch).answers_every_name).result(_LOOKUP_TIMEOUT):
        return (
            f"of the name servers {servers}, the one that answers gives an address for any name, so it is "
            f"not the cluster's; {advice}, and `dnsConfig` in the pod's spec"
        )
    return f"DNS at {servers or 'the default server'} gives no answer; {advice}"


def _wrong_resolver(launch: Launch) -> str | None:
    """Detects a first server that isn't the cluster's. libc takes its denial as final, whatever the others know."""
    api_name = Resolver(launch).api_name
    answer = get_addresses(api_name + ".")
    if answer.addresses or answer.dns_down:
        return None
    servers = launch.pod.resolv.nameservers
    server = "this pod's resolver"
    if len(servers) > 1:
        server = f"{servers[0]}, the first name server of this pod,"
    return f"{server} knows no cluster names, not even {api_name}; check `dnsPolicy` and `dnsConfig` in the pod's spec"


def _cause_without_api(launch: Launch, status: WaitState) -> str:
    group = launch.group
    if status.state == "stale":
        return f"{status.peers[0].host} is being replaced; the wait ends when DNS gives the new pod's address"
    if status.state == "port-closed":
        return (
            f"the leader has a DNS record, but nothing accepts on port {launch.wait_port}; read the log of "
            f"{group.leader.host}, which may be pulling its image or crashing, and check any NetworkPolicy"
        )
    if status.guess:
        return status.guess
    if status.peers:
        late_pod = status.peers[0]
        subject = late_pod.host
    else:
        late_pod = group.leader
        subject = "a peer"
    if late_pod.has_own_service:
        return (
            f"the Service {late_pod.service} has no address: its pod is not created, not ready, or has ended; see "
            "`kubectl get pods`. If its readiness probe passes only once the pods have connected, they never can"
        )
    if not late_pod.zone or late_pod.zone != group.me.zone:
        return f"{late_pod.name} isn't in DNS: check its spelling, that its pod runs, and that its Service lists it"
    return _service_problem(launch, late_pod) or (
        f"the Service {late_pod.service} works for this pod, so {subject} is probably not scheduled or not created; "
        "see `kubectl get pods`. If it runs but is unready, set `publishNotReadyAddresses: true` on the Service"
    )


def _service_problem(launch: Launch, late_pod: Member) -> str | None:
    """Returns what DNS shows to be wrong with the Service that this pod shares with the late one."""
    service = late_pod.service
    # /etc/hosts has this pod's own name, and would hide that DNS lacks it.
    pod_without_hosts = launch.pod._replace(hosts=launch.pod.hosts._replace(entries=()))
    resolver = Resolver(launch._replace(pod=pod_without_hosts))
    addresses = resolver.look_up_name(late_pod.zone).addresses
    if not addresses:
        return (
            f"the Service {service} has no DNS record: it is missing, or it selects no pod, or it hides unready pods; "
            "it needs `clusterIP: None`, a selector that matches the pods, and `publishNotReadyAddresses: true`"
        )
    if len(addresses) == 1 and reverse_name(addresses[0]) == late_pod.zone:
        return f"the Service {service} is not headless; recreate it with `clusterIP: None`"
    if not resolver.look_up_name(launch.group.me.name).addresses:
        return (
            f"the Service {service} doesn't list this pod either, so it hides unready pods or its selector is too "
            "narrow; set `publishNotReadyAddresses: true` on it"
        )
    return None
