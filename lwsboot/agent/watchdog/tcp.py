"""Lists the TCP connections of the pod through the kernel's sock_diag interface, as `ss -ti` does."""

import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_DUMP_REQUEST = 0x301
_ESTABLISHED = 1 << 1
_INET_DIAG_INFO = 2

_HEADER = struct.Struct("=IHHII")  # struct nlmsghdr
_REQUEST = struct.Struct("=BBBxI48x")  # struct inet_diag_req_v2
_SOCKET = struct.Struct("=24x16s28xI")  # From struct inet_diag_msg: the peer's address, and the inode.
_ATTRIBUTE = struct.Struct("=HH")  # struct rtattr
# From struct tcp_info: retransmits, last_data_sent, last_data_recv, bytes_acked and bytes_received.
_TCP_INFO = struct.Struct("=2xB41xI4xI64xQQ")


class TcpConnection(NamedTuple):
    """One established connection."""

    inode: int
    peer: str
    retransmits: int  # How often the oldest unacknowledged packet has been sent again.
    seconds_since_data: float
    bytes_moved: int  # In both directions.


def connections() -> list[TcpConnection]:
    """Returns the connections of this network namespace. It is empty if the kernel doesn't list them."""
    found: list[TcpConnection] = []
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            found += filter(None, (_parse(body, family) for body in _dump(family)))
        except OSError:
            continue
    return found


def _dump(family: socket.AddressFamily) -> Iterator[bytes]:
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << (_INET_DIAG_INFO - 1), _ESTABLISHED)
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as netlink:
        netlink.settimeout(1)
        netlink.send(header + request)
        while data := netlink.recv(65536):
            offset = 0
            while offset < len(data):
                length, message_type, *_ = _HEADER.unpack_from(data, offset)
                if message_type != _SOCK_DIAG_BY_FAMILY:  # That is the end of the list, or an error.
                    return
                yield data[offset + _HEADER.size : offset + length]
                offset += _aligned(length)


def _parse(body: bytes, family: socket.AddressFamily) -> TcpConnection | None:
    address, inode = _SOCKET.unpack_from(body)
    if family == socket.AF_INET:
        address = address[:4]
    peer = socket.inet_ntop(family, address).removeprefix("::ffff:")
    offset = _SOCKET.size
    while offset < len(body):
        length, attribute = _ATTRIBUTE.unpack_from(body, offset)
        if attribute == _INET_DIAG_INFO and length >= _ATTRIBUTE.size + _TCP_INFO.size:
            retransmits, since_sent, since_received, sent, received = _TCP_INFO.unpack_from(body, offset + 4)
            return TcpConnection(inode, peer, retransmits, min(since_sent, since_received) / 1000, sent + received)
        offset += _aligned(max(length, _ATTRIBUTE.size))
    return None


def _aligned(length: int) -> int:
    return (length + 3) // 4 * 4
