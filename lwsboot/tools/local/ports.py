"""Gives each local pod an offset for its ports, since all pods share the address 127.0.0.1."""

import random
import socket
from collections.abc import Iterable
from itertools import islice

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.options import WATCHDOG_PORT
from lwsboot.core.model.roll_call import DEFAULT_PORT, PORTS

_PORTS_PER_POD = 20  # A framework may use a dozen ports above the one that it is given.
_HIGHEST_PORT = 65535


def free_offsets(count: int) -> list[int]:
    """Returns `count` offsets at which all default ports are free. Raises Error if there are too few."""
    first = random.randrange(100, 2000)  # It is random so that two runs at the same time don't collide.
    ports = {DEFAULT_PORT, DEFAULT_PORT + 1, WATCHDOG_PORT}
    for framework in frameworks.every():
        ports.update(framework.ports.fixed)
    candidates = range(first, 30000, _PORTS_PER_POD)
    usable = (offset for offset in candidates if all(_is_free(port + offset) for port in ports))
    offsets = list(islice(usable, count))
    if len(offsets) < count:
        raise Error("there are too few free ports on this machine", "Use a smaller size.")
    return offsets


def check_room(launch: Launch, offsets: Iterable[int]) -> None:
    """Raises Error if an offset would move one of the pod's ports out of the valid range."""
    highest = launch.options.port or 0
    if launch.roll_call:
        highest = max(highest, launch.roll_call.port + PORTS - 1)
    if launch.has_watchdog:
        highest = max(highest, launch.options.watchdog_port)
    if highest + max(offsets) > _HIGHEST_PORT:
        raise Error(
            f"port {highest} is too high for each pod to get a port of its own above it", "Use one below 60000."
        )


def _is_free(port: int) -> bool:
    with socket.socket() as test_socket:
        try:
            test_socket.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
