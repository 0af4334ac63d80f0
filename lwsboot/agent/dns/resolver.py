"""Looks up one peer: /etc/hosts, then the existence probe, then getaddrinfo, which alone counts as resolved."""

import socket
import threading
import time
from typing import NamedTuple

from lwsboot.agent.dns import existence
from lwsboot.agent.dns.existence import ProbeSupport
from lwsboot.agent.dns.packets import DnsReply
from lwsboot.core.base.parsing import is_ip
from lwsboot.core.model.group import Member
from lwsboot.core.model.launch import Launch

_CROSS_CHECK_AFTER = 30.0
_USUAL_TTL = 30


class LookupResult(NamedTuple):
    addresses: tuple[str, ...] = ()
    dns_down: bool = False  # As opposed to a name that is not there yet.


def get_addresses(name: str) -> LookupResult:
    try:
        # As bytes, which spares the import of the idna codec.
        found = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    except OSError as error:
        return LookupResult(dns_down=error.errno not in (socket.EAI_NONAME, socket.EAI_NODATA))
    return LookupResult(tuple(dict.fromkeys(str(address[0]) for *_, address in found)))


def reverse_name(address: str) -> str:
    try:
        return socket.getnameinfo((address, 0), socket.NI_NAMEREQD)[0].rstrip(".")
    except OSError:
        return ""


class Resolver:
    """Its calls block, for as long as 20 s on a silent server. Use it from daemon threads."""

    def __init__(self, launch: Launch) -> None:
        pod, self._own_name = launch.pod, launch.group.me.name
        self._in_hosts = {name for _, names in pod.hosts.entries for name in names}
        self.prefers_ipv6 = ":" in launch.pod_ip
        me, (namespace, domain) = launch.group.me, pod.resolv.cluster_suffix() or ("default", "cluster.local")
        zone = me.zone or launch.group.leader.zone or f"kubernetes.{namespace}.svc.{domain}"
        self.api_name = "kubernetes.default." + zone.split(".", 2)[-1]
        self._absent = f"no_such_pod.{zone}"
        # A Service of its own lists the pod only once it is ready, which it may be only after the wait.
        self._own_entry = pod.own_entry() if me.has_own_service else None
        self._nameservers = pod.resolv.nameservers
        self._fitness = dict.fromkeys(
            self._nameservers if launch.options.dns_probe == "on" else (), ProbeSupport.UNKNOWN
        )
        self._server: str | None = None  # The last that answered the probe.
        self._calibrating = threading.Lock()
        self._cross_checked_at = time.monotonic()
        self._seen_a_pod = False
        self._addresses_outlast_denials = False

    def look_up(self, peer: Member, doubt: bool = False) -> LookupResult:
        """With `doubt`, a denial by a probe that has never found a pod is checked at once."""
        if self._own_entry and peer.address == self._own_name:
            return LookupResult(self._own_entry[:1])
        answer = self.look_up_name(peer.address, doubt)
        if peer.other_name and not answer.addresses:
            answer = self.look_up_name(peer.other_name, doubt)
        return answer._replace(addresses=self.in_order(answer.addresses))

    def in_order(self, addresses: tuple[str, ...]) -> tuple[str, ...]:
        """Those of this pod's own family first."""
        return tuple(sorted(addresses, key=lambda address: (":" in address) != self.prefers_ipv6))

    def look_up_name(self, name: str, doubt: bool = False) -> LookupResult:
        if not self.is_in_dns(name):
            return get_addresses(name)
        reply = self._probe(name)
        if reply is ProbeSupport.UNKNOWN:
            return LookupResult(dns_down=True)
        if isinstance(reply, DnsReply) and reply.code == existence.NXDOMAIN and not self._caught_lying(name, doubt):
            return LookupResult()
        answer = get_addresses(name + ".")  # Absolute, or a miss would try every search domain.
        same_server = isinstance(reply, DnsReply) and self._server == self._nameservers[0]
        if answer.addresses and not same_server and self.answers_every_name(answer.addresses):
            return LookupResult(dns_down=True)
        return answer

    def surely_exists(self, name: str) -> bool:
        """Leaves no address in the cache, which a later start could be given when it is out of date."""
        reply = self._probe(name) if self.is_in_dns(name) else None
        return isinstance(reply, DnsReply) and reply.code == existence.NOERROR

    def server_and_ttl(self, name: str) -> tuple[str, int] | None:
        """Returns the server that knows the name, and the TTL that a new answer with its address has."""
        fresh = self._probe(name) if self.is_in_dns(name) else None
        if not isinstance(fresh, DnsReply) or fresh.code != existence.NOERROR or not fresh.ttl or not self._server:
            return None
        # The probe's answer is always new, but it has a denial's TTL. NodeLocal DNSCache keeps addresses longer.
        if fresh.ttl < _USUAL_TTL and not self._addresses_outlast_denials:
            remaining = (self._remaining_ttl(self._server, each) or 0 for each in (name, self.api_name))
            self._addresses_outlast_denials = any(ttl > fresh.ttl for ttl in remaining)
        return self._server, _USUAL_TTL if self._addresses_outlast_denials else fresh.ttl

    def age_of(self, name: str) -> int | None:
        """Returns the seconds for which the cache has held the name's address."""
        if not (source := self.server_and_ttl(name)):
            return None
        server, full_ttl = source
        remaining = self._remaining_ttl(server, name)
        return None if remaining is None else full_ttl - remaining

    def _remaining_ttl(self, server: str, name: str) -> int | None:
        query_type = existence.IPV6_ADDRESS_TYPE if self.prefers_ipv6 else existence.ADDRESS_TYPE
        reply = existence.query(server, name, query_type)
        return reply.ttl if reply else None

    def answers_every_name(self, found: tuple[str, ...] = ()) -> bool:
        """Whether libc is now asking a server with a wildcard, from which `found` may have come."""
        made_up = set(get_addresses(self._absent + ".").addresses)
        return bool(made_up) and not made_up.isdisjoint((*found, *get_addresses(self.api_name + ".").addresses))

    def is_in_dns(self, name: str) -> bool:
        return name not in self._in_hosts and not is_ip(name)

    def _probe(self, name: str) -> DnsReply | ProbeSupport:
        """UNKNOWN during an outage, when a plain look-up could cache a denial just as the server returns."""
        patience = existence.PATIENCE
        for _ in range(3):
            reply = self._ask_each_server(name, patience)
            if reply is not ProbeSupport.UNKNOWN or self._server:
                return reply
            # No server has answered the probe yet. Perhaps libc has a way that it lacks, such as TCP.
            began = time.monotonic()
            if not get_addresses(self.api_name + ".").addresses or self.answers_every_name():
                return ProbeSupport.UNKNOWN
            patience = 1 + 2 * (time.monotonic() - began)
        self._give_up_probing()
        return ProbeSupport.UNFIT

    def _ask_each_server(self, name: str, patience: float) -> DnsReply | ProbeSupport:
        for server in sorted(self._fitness, key=lambda server: server != self._server):
            if self._calibrated(server, patience) is not ProbeSupport.FIT:
                continue
            reply = existence.insist(server, name, patience)
            if isinstance(reply, DnsReply):
                self._server = server
                self._seen_a_pod |= reply.code == existence.NOERROR
                return reply
            if reply is ProbeSupport.UNFIT:
                self._fitness[server] = reply
        return ProbeSupport.UNFIT if set(self._fitness.values()) <= {ProbeSupport.UNFIT} else ProbeSupport.UNKNOWN

    def _calibrated(self, server: str, patience: float) -> ProbeSupport:
        with self._calibrating:
            if self._fitness[server] is ProbeSupport.UNKNOWN:
                self._fitness[server] = existence.calibrate(server, self.api_name, self._absent, patience)
        return self._fitness[server]

    def _give_up_probing(self) -> None:
        self._fitness = dict.fromkeys(self._fitness, ProbeSupport.UNFIT)

    def _caught_lying(self, name: str, doubt: bool) -> bool:
        """Until the probe has found some pod, the server might deny them all. Then it is doubted now and then."""
        if self._seen_a_pod or not (doubt or time.monotonic() - self._cross_checked_at > _CROSS_CHECK_AFTER):
            return False
        self._cross_checked_at = time.monotonic()
        own = self._probe(self._own_name)
        if not isinstance(own, DnsReply) or self._seen_a_pod or not get_addresses(name + ".").addresses:
            return False
        again = self._probe(name)
        if lying := isinstance(again, DnsReply) and again.code == existence.NXDOMAIN:
            self._give_up_probing()
        return lying
