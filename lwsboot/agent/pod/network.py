"""Finds this pod's address and interface where no file states them."""

import socket

from lwsboot.core.base.parsing import is_loopback
from lwsboot.core.model.pod import Pod

# Documentation addresses, which only the default route covers. Nothing is sent to them.
_BEYOND_ALL_ROUTES = ("203.0.113.254", "2001:db8::fffe")


def own_address(pod: Pod, leader_ip: str | None) -> str:
    """The source of the route to the leader, else the hostname's address, else the source of the default route."""
    if leader_ip and (source := _source_towards(leader_ip)):
        return source
    for address, names in pod.hosts.entries:
        if pod.hostname in names and not is_loopback(address):
            return address
    for target in _BEYOND_ALL_ROUTES:
        if source := _source_towards(target):
            return source
    return next((ip for ip in _interfaces() if not is_loopback(ip) and not ip.startswith("fe80")), "127.0.0.1")


def interface_of(address: str) -> str | None:
    return _interfaces().get(address)


def mtu_of(address: str) -> int | None:
    import psutil

    state = psutil.net_if_stats().get((interface_of(address) or "").partition(":")[0])
    return state.mtu if state else None


def running_interfaces() -> dict[str, list[str]]:
    """Each with its addresses, in the order in which getifaddrs lists those."""
    import psutil

    running = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found: dict[str, list[str]] = {}
    for name, entries in psutil.net_if_addrs().items():
        for entry in entries:
            if entry.family in (socket.AF_INET, socket.AF_INET6) and name.partition(":")[0] in running:
                found.setdefault(name, []).append(entry.address.partition("%")[0])
    return found


def _source_towards(address: str) -> str | None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as udp:
            udp.connect((address, 9))  # Only chooses a route.
            source = str(udp.getsockname()[0])
    except OSError:
        return None
    return None if source.startswith("fe80") else source


def _interfaces() -> dict[str, str]:
    import psutil

    return {
        entry.address.partition("%")[0]: name
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    }
