"""Finds this pod's address and interface where no file states them."""

import socket
import time
from collections.abc import Collection, Iterator

from lwsboot.agent import sockets
from lwsboot.core.base.parsing import is_loopback
from lwsboot.core.model.pod import Pod

# These are documentation addresses, which only the default route covers. Nothing is sent to them.
_BEHIND_DEFAULT_ROUTE = ("203.0.113.254", "2001:db8::fffe")
_LINK_CHECKS = 40
_LINK_PAUSE = 0.05


def own_address(pod: Pod, leader_ip: str | None) -> str:
    """Returns this pod's address.

    That is the source of the route to the leader, or else the hostname's address, or else the source of the default
    route, or else the address of any interface.
    """
    if leader_ip and (source := _source_towards(leader_ip)):
        return source
    for address, names in pod.hosts.entries:
        if pod.hostname in names and not is_loopback(address):
            return address
    for target in _BEHIND_DEFAULT_ROUTE:
        if source := _source_towards(target):
            return source
    for _, address in _interface_addresses():
        if not is_loopback(address) and not address.startswith("fe80"):
            return address
    return "127.0.0.1"


def own_addresses() -> list[str]:
    """Returns the addresses at which other hosts may know this pod."""
    addresses = [address for of_one in running_interfaces().values() for address in of_one]
    return [address for address in addresses if not is_loopback(address) and not address.startswith("fe80")]


def interface_of(address: str) -> str | None:
    """Returns the name of the interface that has this address, or None if none has."""
    interfaces = {own_ip: interface for interface, own_ip in _interface_addresses()}
    return interfaces.get(address)


def mtu_of(address: str) -> int | None:
    """Returns the MTU of the interface that has this address, or None if none has."""
    import psutil

    device_stats = psutil.net_if_stats().get(_device_of(interface_of(address) or ""))
    if not device_stats:
        return None
    return device_stats.mtu


def wait_for_links(interfaces: Collection[str]) -> None:
    """Waits briefly for those of these interfaces that are switched on, but not running.

    The kernel reports a new link up to a second late, and lwsboot may start sooner than that.
    """
    import psutil

    devices = set(map(_device_of, interfaces))
    for _ in range(_LINK_CHECKS):
        stats = [stats for device, stats in psutil.net_if_stats().items() if device in devices]
        if not any("up" in each.flags.split(",") and not each.isup for each in stats):
            return
        time.sleep(_LINK_PAUSE)


def running_interfaces() -> dict[str, list[str]]:
    """Returns the addresses of each interface that is up, in the order in which getifaddrs lists them."""
    import psutil

    running_devices = {device for device, stats in psutil.net_if_stats().items() if stats.isup}
    addresses: dict[str, list[str]] = {}
    for interface, address in _interface_addresses():
        if _device_of(interface) in running_devices:
            addresses.setdefault(interface, []).append(address)
    return addresses


def _device_of(interface: str) -> str:
    """Returns eth0 for an alias such as eth0:1."""
    return interface.partition(":")[0]


def _source_towards(address: str) -> str | None:
    """Returns the source address of the route to `address`, or None if there is no route or only a link-local one."""
    try:
        with socket.socket(sockets.family_of(address), socket.SOCK_DGRAM) as udp:
            udp.connect((address, 9))  # This only chooses a route.
            source = str(udp.getsockname()[0])
    except OSError:
        return None
    if source.startswith("fe80"):
        return None
    return source


def _interface_addresses() -> Iterator[tuple[str, str]]:
    """Yields each interface with each of its IP addresses, without an IPv6 address's zone."""
    import psutil

    for interface, entries in psutil.net_if_addrs().items():
        for entry in entries:
            if entry.family in (socket.AF_INET, socket.AF_INET6):
                yield interface, entry.address.partition("%")[0]
