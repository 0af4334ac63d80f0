"""Why a wait drags on: by the API where it may be read, else from DNS alone."""

from lwsboot.agent import kube
from lwsboot.agent.dns.resolver import Resolver, get_addresses, reverse_name
from lwsboot.agent.wait.state import WaitState
from lwsboot.core.base.wording import some_of
from lwsboot.core.controllers.facts import NO_CLUSTER_DNS
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import BackgroundCall

_PODS_THAT_ASK = 16
_PATIENCE = 1.0


def likely_causes(launch: Launch, status: WaitState) -> list[str]:
    pod, group = launch.pod, launch.group
    if status.state == "port-in-use":
        return [status.advice]
    if pod.hosts.host_network and not pod.resolv.cluster_suffix():
        return [NO_CLUSTER_DNS]
    if status.state in ("dns-down", "resolving"):
        return [_outage(launch)]
    if pod.port_offsets or group.size == 1:
        return []
    if status.advice:
        return [status.advice]
    if status.state == "absent" and (cause := BackgroundCall(lambda: _wrong_resolver(launch)).result(_PATIENCE)):
        return [cause]
    from_dns = BackgroundCall(lambda: _from_dns(launch, status))
    stride = -(-group.size // _PODS_THAT_ASK)
    if not kube.is_reachable(pod, launch.options):
        return from_dns.result(30) or []
    if group.rank > 1 and group.rank % stride:
        return [*(from_dns.result(30) or []), f"to spare the API, only rank 1 and multiples of {stride} ask it why"]
    from lwsboot.agent.kube import client, diagnosis

    get = client.light_client(pod)
    from_api = BackgroundCall(lambda: diagnosis.explain(get, launch, status.peers)).result(2)
    causes, obstacles = from_api or ([], ["the API is too slow to say more"])
    return [*(causes or from_dns.result(30) or []), *obstacles]


def _outage(launch: Launch) -> str:
    servers, check = (
        launch.pod.resolv.nameservers,
        "check the cluster's DNS pods, and that no NetworkPolicy blocks port 53",
    )
    if BackgroundCall(Resolver(launch).answers_every_name).result(_PATIENCE):
        return (
            f"of the name servers {some_of(servers)}, the one that answers gives an address for any name, so it is "
            f"not the cluster's; {check}, and `dnsConfig` in the pod's spec"
        )
    return f"DNS at {some_of(servers) or 'the default server'} gives no answer; {check}"


def _wrong_resolver(launch: Launch) -> str | None:
    """libc takes a denial by its first server as final, whatever the others know."""
    api_name, servers = Resolver(launch).api_name, launch.pod.resolv.nameservers
    answer = get_addresses(api_name + ".")
    if answer.addresses or answer.dns_down:
        return None
    which = f"{servers[0]}, the first name server of this pod," if servers[1:] else "this pod's resolver"
    return f"{which} knows no cluster names, not even {api_name}; check `dnsPolicy` and `dnsConfig` in the pod's spec"


def _from_dns(launch: Launch, status: WaitState) -> list[str]:
    group = launch.group
    if status.state == "stale":
        return [f"{status.peers[0].host} is being replaced; the wait ends when DNS gives the new pod's address"]
    if status.state == "port-closed":
        return [
            f"the leader has a DNS record, but nothing accepts on port {launch.wait_port}; read the log of "
            f"{group.leader.host}, which may be pulling its image or crashing, and check any NetworkPolicy"
        ]
    if status.guess:
        return [status.guess]
    late = status.peers[0] if status.peers else group.leader
    if late.has_own_service:
        return [
            f"the Service {late.service} has no address: its pod is not created, not ready, or has ended; see "
            "`kubectl get pods`. A readiness probe that passes only once the pods have met would never let them"
        ]
    if not late.zone or late.zone != group.me.zone:
        return [f"{late.name} isn't in DNS: check its spelling, that its pod runs, and that its Service lists it"]
    zone, service = late.zone, late.service
    resolver = Resolver(launch._replace(pod=launch.pod._replace(hosts=launch.pod.hosts._replace(entries=()))))
    addresses = resolver.look_up_name(zone).addresses
    if not addresses:
        return [
            f"the Service {service} has no DNS record: it is missing, or it selects no pod, or it hides unready pods; "
            "it needs `clusterIP: None`, a selector that matches the pods, and `publishNotReadyAddresses: true`"
        ]
    if len(addresses) == 1 and reverse_name(addresses[0]) == zone:
        return [f"the Service {service} is not headless; recreate it with `clusterIP: None`"]
    if not resolver.look_up_name(group.me.name).addresses:
        return [
            f"the Service {service} leaves out this very pod, so it hides unready pods or its selector is too narrow; "
            "set `publishNotReadyAddresses: true` on it"
        ]
    peer = status.peers[0].host if status.peers else "a peer"
    return [
        f"the Service {service} works for this pod, so {peer} is probably not scheduled or not created; see "
        "`kubectl get pods`. If it runs but is unready, set `publishNotReadyAddresses: true` on the Service"
    ]
