"""Socket details that the waits, the roll call and the sidecar share."""

import os
import socket


def family_of(address: str) -> socket.AddressFamily:
    """Returns the family of socket that can connect to this IP address."""
    if ":" in address:
        return socket.AF_INET6
    return socket.AF_INET


def describe_error(error: OSError) -> str:
    """Returns the system's words for a failed connection. A timeout has none, and gives "no reply"."""
    if error.errno:
        return os.strerror(error.errno)
    return "no reply"


def listen_on_all_addresses(port: int, backlog: int | None = None) -> socket.socket:
    """Returns a listening TCP socket for IPv4, and also for IPv6 where the kernel supports both on one socket."""
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, backlog=backlog, dualstack_ipv6=True)
    return socket.create_server(("", port), backlog=backlog)
