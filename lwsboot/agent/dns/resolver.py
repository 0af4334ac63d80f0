"""Looks up one peer: /etc/hosts, then the existence probe, then getaddrinfo, which alone counts as resolved."""

import socket
import threading
import time
from typing import NamedTuple, Protocol

from lwsboot.agent.dns import existence
from lwsboot.agent.dns.existence import ProbeSupport
from lwsboot.agent.dns.packets import DnsReply
from lwsboot.core.base.parsing import is_ip
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod

_CROSS_CHECK_AFTER = 30.0
_USUAL_TTL = 30


class LookupResult(NamedTuple):
    """The addresses of one name. There are none if it doesn't resolve."""

    addresses: tuple[str, ...] = ()
    dns_down: bool = False  # This tells an outage from a name that is not there yet.


def get_addresses(name: str) -> LookupResult:
    """Looks up the name with getaddrinfo, as the workload would. A miss may be cached."""
    try:
        # Passing bytes avoids the import of the idna codec.
        entries = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    except OSError as error:
        return LookupResult(dns_down=error.errno not in (socket.EAI_NONAME, socket.EAI_NODATA))
    addresses = [str(socket_address[0]) for *_, socket_address in entries]
    return LookupResult(tuple(dict.fromkeys(addresses)))


def reverse_name(address: str) -> str:
    """Returns the name that a reverse lookup gives for the address. It is empty if there is none."""
    try:
        return socket.getnameinfo((address, 0), socket.NI_NAMEREQD)[0].rstrip(".")
    except OSError:
        return ""


def _has_code(reply: DnsReply | ProbeSupport, code: int) -> bool:
    return isinstance(reply, DnsReply) and reply.code == code


class AskingPod(Protocol):
    """The pod that looks names up. A Launch has these fields, and so has what a probe knows of its pod."""

    @property
    def pod(self) -> Pod: ...
    @property
    def group(self) -> Group: ...
    @property
    def options(self) -> Options: ...
    @property
    def pod_ip(self) -> str: ...


class Resolver:
    """One pod's view of DNS. Its calls block, for as long as 20 s on a silent server, so use it from daemon threads."""

    def __init__(self, asker: AskingPod) -> None:
        pod = asker.pod
        me = asker.group.me
        namespace, domain = pod.resolv.cluster_suffix() or ("default", "cluster.local")
        zone = me.zone or asker.group.leader.zone or f"kubernetes.{namespace}.svc.{domain}"
        self.prefers_ipv6 = ":" in asker.pod_ip
        self.api_name = "kubernetes.default." + zone.split(".", 2)[-1]  # This name exists in every cluster.
        self._absent_name = f"no_such_pod.{zone}"
        self._own_name = me.name
        self._names_in_hosts = {name for _, names in pod.hosts.entries for name in names}
        self._own_entry = None
        if me.has_own_service:  # Such a Service lists the pod only once it is ready, which may be after the wait.
            self._own_entry = pod.own_entry()

        self._nameservers = pod.resolv.nameservers
        self._support: dict[str, ProbeSupport] = {}  # It has the servers that may be probed.
        if asker.options.dns_probe == "on":
            self._support = dict.fromkeys(self._nameservers, ProbeSupport.UNKNOWN)
        self._server: str | None = None  # The last server that answered the probe.
        self._calibration_lock = threading.Lock()
        self._cross_checked_at = time.monotonic()
        self._probe_has_found_a_pod = False
        self._addresses_outlast_denials = False

    def look_up(self, peer: Member, cross_check: bool = False) -> LookupResult:
        """Returns the peer's addresses, without leaving a denial in the cache where the server supports the probe.

        With `cross_check`, a denial by a probe that has never found a pod is checked at once.
        """
        if self._own_entry and peer.address == self._own_name:
            return LookupResult(self._own_entry[:1])
        answer = self.look_up_name(peer.address, cross_check)
        if peer.other_name and not answer.addresses:
            answer = self.look_up_name(peer.other_name, cross_check)
        return answer._replace(addresses=self.own_family_first(answer.addresses))

    def own_family_first(self, addresses: tuple[str, ...]) -> tuple[str, ...]:
        """Returns the addresses with those of this pod's own IP version first."""
        return tuple(sorted(addresses, key=lambda address: (":" in address) != self.prefers_ipv6))

    def look_up_name(self, name: str, cross_check: bool = False) -> LookupResult:
        """Returns the addresses of one name. It calls getaddrinfo only if the probe doesn't deny the name."""
        if not self.is_in_dns(name):
            return get_addresses(name)
        reply = self._probe(name)
        if reply is ProbeSupport.UNKNOWN:
            return LookupResult(dns_down=True)
        if _has_code(reply, existence.NXDOMAIN) and not self._denial_proves_false(name, cross_check):
            return LookupResult()
        answer = get_addresses(name + ".")  # The name is absolute, or a miss would try every search domain.
        libc_asks_probed_server = isinstance(reply, DnsReply) and self._server == self._nameservers[0]
        if answer.addresses and not libc_asks_probed_server and self.answers_every_name(answer.addresses):
            return LookupResult(dns_down=True)
        return answer

    def surely_exists(self, name: str) -> bool:
        """Returns whether the probe finds the name. It caches no address that could mislead a later start."""
        return self.is_in_dns(name) and _has_code(self._probe(name), existence.NOERROR)

    def server_and_ttl(self, name: str) -> tuple[str, int] | None:
        """Returns the server that knows the name, and the TTL that a new answer with its address has."""
        if not self.is_in_dns(name):
            return None
        reply = self._probe(name)
        if not isinstance(reply, DnsReply) or reply.code != existence.NOERROR or not reply.ttl or not self._server:
            return None
        # The probe's answer is always new, but it has a denial's TTL. NodeLocal DNSCache keeps addresses longer.
        if reply.ttl < _USUAL_TTL and not self._addresses_outlast_denials:
            address_ttls = (self._remaining_ttl(self._server, known) or 0 for known in (name, self.api_name))
            self._addresses_outlast_denials = any(ttl > reply.ttl for ttl in address_ttls)
        if self._addresses_outlast_denials:
            return self._server, _USUAL_TTL
        return self._server, reply.ttl

    def age_of(self, name: str) -> int | None:
        """Returns the seconds for which the cache has held the name's address, or None if that can't be told."""
        source = self.server_and_ttl(name)
        if not source:
            return None
        server, full_ttl = source
        remaining_ttl = self._remaining_ttl(server, name)
        if remaining_ttl is None:
            return None
        return full_ttl - remaining_ttl

    def answers_every_name(self, addresses: tuple[str, ...] = ()) -> bool:
        """Returns whether libc is asking a server with a wildcard record, from which `addresses` may have come."""
        wildcard_addresses = set(get_addresses(self._absent_name + ".").addresses)
        if not wildcard_addresses:
            return False
        api_addresses = get_addresses(self.api_name + ".").addresses
        return not wildcard_addresses.isdisjoint((*addresses, *api_addresses))

    def is_in_dns(self, name: str) -> bool:
        """Returns whether a lookup of the name reaches DNS. It doesn't for an IP address or a name in /etc/hosts."""
        return name not in self._names_in_hosts and not is_ip(name)

    def _remaining_ttl(self, server: str, name: str) -> int | None:
        query_type = existence.ADDRESS_TYPE
        if self.prefers_ipv6:
            query_type = existence.IPV6_ADDRESS_TYPE
        reply = existence.query(server, name, query_type)
        if not reply:
            return None
        return reply.ttl

    def _probe(self, name: str) -> DnsReply | ProbeSupport:
        """Returns UNKNOWN during an outage, when a plain lookup could cache a denial just as the server returns."""
        timeout = existence.TIMEOUT
        for _ in range(3):
            reply = self._probe_each_server(name, timeout)
            if reply is not ProbeSupport.UNKNOWN or self._server:
                return reply
            # No server has answered the probe yet. Perhaps libc has a way that the probe lacks, such as TCP.
            started_at = time.monotonic()
            if not get_addresses(self.api_name + ".").addresses or self.answers_every_name():
                return ProbeSupport.UNKNOWN
            timeout = 1 + 2 * (time.monotonic() - started_at)
        self._give_up_probing()
        return ProbeSupport.UNSUPPORTED

    def _probe_each_server(self, name: str, timeout: float) -> DnsReply | ProbeSupport:
        last_server_first = sorted(self._support, key=lambda server: server != self._server)
        for server in last_server_first:
            if self._support_of(server, timeout) is not ProbeSupport.SUPPORTED:
                continue
            reply = existence.probe(server, name, timeout)
            if isinstance(reply, DnsReply):
                self._server = server
                self._probe_has_found_a_pod |= reply.code == existence.NOERROR
                return reply
            if reply is ProbeSupport.UNSUPPORTED:
                self._support[server] = reply
        if set(self._support.values()) <= {ProbeSupport.UNSUPPORTED}:
            return ProbeSupport.UNSUPPORTED
        return ProbeSupport.UNKNOWN

    def _support_of(self, server: str, timeout: float) -> ProbeSupport:
        with self._calibration_lock:
            if self._support[server] is ProbeSupport.UNKNOWN:
                self._support[server] = existence.calibrate(server, self.api_name, self._absent_name, timeout)
        return self._support[server]

    def _give_up_probing(self) -> None:
        self._support = dict.fromkeys(self._support, ProbeSupport.UNSUPPORTED)

    def _denial_proves_false(self, name: str, cross_check: bool) -> bool:
        """Returns whether the probe denies a name that resolves, and then gives up probing.

        Until the probe has found some pod, the server might deny them all. So its denials are checked now and then.
        """
        is_check_due = cross_check or time.monotonic() - self._cross_checked_at > _CROSS_CHECK_AFTER
        if self._probe_has_found_a_pod or not is_check_due:
            return False
        self._cross_checked_at = time.monotonic()
        reply_for_this_pod = self._probe(self._own_name)
        if not isinstance(reply_for_this_pod, DnsReply) or self._probe_has_found_a_pod:
            return False
        if not get_addresses(name + ".").addresses:
            return False
        if not _has_code(self._probe(name), existence.NXDOMAIN):  # The pod has only just appeared.
            return False
        self._give_up_probing()
        return True
