"""Fills in what is known only after the wait: addresses, and the interface."""

from collections.abc import Mapping
from importlib import import_module

from lwsboot.core.base.parsing import in_brackets_if_ipv6, is_ip
from lwsboot.core.model import placeholders
from lwsboot.core.model.launch import Launch

Addresses = Mapping[str, str]  # By each pod's full name.


def get_ready(launch: Launch) -> None:
    """Loads what `bind` may need, before a wait. After it, those imports would delay the workload."""
    if placeholders.has_placeholder(launch.pod_ip) or launch.pod.multihomed:
        import_module("lwsboot.agent.pod.network")
        import_module("psutil")


def needs_leaders_address(launch: Launch, in_dns: str) -> bool:
    """Returns whether a worker's framework can't do with the name. ZeroMQ enables IPv6 only for a literal address."""
    return ":" in in_dns and any(map(placeholders.holds_leader_ip, _texts(launch)))


def keep_leaders_name(launch: Launch, addresses: Addresses) -> Launch:
    """Gives a worker the leader's name where it would get an address that only DNS has given.

    A name leads to the right pod once the cache has expired. A replaced leader's address never does.
    """
    name = launch.group.leader.address
    is_fixed = is_ip(name) or any(name in names for _, names in launch.pod.hosts.entries)
    if launch.group.rank == 0 or is_fixed or needs_leaders_address(launch, addresses.get(launch.group.leader.name, "")):
        return launch
    return launch.filled({placeholders.LEADER_IP: name, placeholders.LEADER_IP_BEFORE_PORT: name})


def _texts(launch: Launch) -> list[str]:
    return [*(fact.value for fact in launch.env.values()), *(launch.command or ())]


def bind(launch: Launch, addresses: Addresses) -> Launch:
    """Fills each placeholder that can be filled, given the addresses that the wait found."""
    group = launch.group
    texts = _texts(launch)
    if not any(map(placeholders.has_placeholder, texts)):
        return launch
    from lwsboot.agent.pod import network

    leader_ip = addresses.get(group.leader.name)
    pod_ip = launch.pod_ip
    if placeholders.has_placeholder(pod_ip):
        pod_ip = addresses.get(group.me.name, "")
        if not pod_ip or not network.interface_of(pod_ip):
            pod_ip = network.own_address(launch.pod, leader_ip)
    if group.rank == 0 and not leader_ip:  # The workers connect to wherever the leader's name leads.
        hosts_entry = launch.pod.own_entry()
        leader_ip = hosts_entry[0] if hosts_entry else pod_ip
    values = {placeholders.POD_IP: pod_ip}
    if leader_ip:
        values[placeholders.LEADER_IP] = leader_ip
        values[placeholders.LEADER_IP_BEFORE_PORT] = in_brackets_if_ipv6(leader_ip)
    if placeholders.POD_INTERFACE in texts:
        values[placeholders.POD_INTERFACE] = network.interface_of(pod_ip) or ""
    return launch.filled(values)
