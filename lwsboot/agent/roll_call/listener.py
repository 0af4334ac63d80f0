"""Opens the roll call's port, and makes sure that there are enough file descriptors to serve it."""

import errno
import resource
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from lwsboot.agent import sockets
from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.roll_call import PORTS

_BACKLOG = 65535
_EXTRA_CONNECTIONS = 256  # This many are allowed for beyond those of the pods.
_OTHER_DESCRIPTORS = 128


class PortInUseError(Error):
    """Another process listens on every port that this pod may use."""


def listen(launch: Launch, first_port: int) -> socket.socket:
    """Returns a listening socket. The leader takes `first_port`, and a worker the first free one of those after it."""
    if launch.group.rank:
        ports = range(first_port + 1, first_port + PORTS)
        ports_in_words = f"any port from {ports[0]} to {ports[-1]}"
    else:
        ports = range(first_port, first_port + 1)
        ports_in_words = f"port {first_port}"
    for port in ports:
        try:
            return _listen_on(launch, port + launch.group.me.port_offset)
        except OSError as error:
            failure = error
    fix = set_option("roll-call-port", _port_to_suggest(first_port), "in every pod")
    if failure.errno == errno.EADDRINUSE:
        raise PortInUseError(f"the roll call can't listen on {ports_in_words}: it is in use", fix)
    raise Error(f"the roll call can't listen on {ports_in_words}: {failure.strerror}", fix)


def _listen_on(launch: Launch, port: int) -> socket.socket:
    if launch.pod.port_offsets:  # The pods are processes on one machine.
        return socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
    return sockets.listen_on_all_addresses(port, _BACKLOG)


def _port_to_suggest(first_port: int) -> int:
    if 1024 <= first_port < 65000:
        return first_port + 100
    return 9902


@contextmanager
def enough_descriptors(pods: int) -> Iterator[int]:
    """Raises the soft limit on open files for the duration, and yields the number of connections that fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = 2 * pods + _EXTRA_CONNECTIONS + _OTHER_DESCRIPTORS
    if hard != resource.RLIM_INFINITY:
        limit = min(limit, hard)
    needed = pods + 8 + _OTHER_DESCRIPTORS
    if limit < needed:
        raise Error(
            f"the roll call needs {needed} file descriptors here, and the hard limit is {hard}",
            "Raise the container runtime's `nofile` limit, or set LWSBOOT_ROLL_CALL to off in every pod.",
        )
    if soft != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
    try:
        yield limit - _OTHER_DESCRIPTORS
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
