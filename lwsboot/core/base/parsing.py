"""Strict parsing of text that came from outside."""

import re
from socket import AF_INET, AF_INET6, inet_pton


def whole_number(text: str) -> int | None:
    """Returns the number, or None. Unlike int(), it refuses signs, spaces, underscores and other scripts' digits."""
    if text.isascii() and text.isdigit() and len(text) <= 18:
        return int(text)
    return None


def split_ordinal(name: str) -> tuple[str, int] | None:
    """Splits `web-2` into "web" and 2. Returns None for a name that doesn't end in an ordinal."""
    prefix, _, digits = name.rpartition("-")
    ordinal = whole_number(digits)
    if prefix and ordinal is not None and str(ordinal) == digits:
        return prefix, ordinal
    return None


def is_dns_label(text: str) -> bool:
    """Returns whether Kubernetes allows the text as a hostname, or as the name of a Service."""
    return re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text) is not None


def is_variable_name(text: str) -> bool:
    """Returns whether a shell allows the text as a variable's name."""
    return text.isascii() and text.isidentifier()


def is_service_link(value: str) -> bool:
    """Returns whether this is a value such as tcp://10.0.0.1:80, which the kubelet sets for each Service."""
    return "://" in value and re.fullmatch(r"(tcp|udp|sctp)://[][0-9a-fA-F.:]+:\d+", value) is not None


def in_brackets_if_ipv6(host: str) -> str:
    """Returns the host as it must be written in front of a port."""
    if ":" in host:
        return f"[{host}]"
    return host


def host_port(host: str, port: int) -> str:
    """Returns the address host:port."""
    return f"{in_brackets_if_ipv6(host)}:{port}"


def host_in(address: str) -> str:
    """Returns the host of an address that may have a scheme and a port."""
    host = address.rpartition("://")[2]
    if host.count(":") == 1 or "]:" in host:
        return host.rpartition(":")[0]
    return host


def is_ip(text: str) -> bool:
    """Returns whether the text is an IPv4 or IPv6 address."""
    family = AF_INET6 if ":" in text else AF_INET
    try:
        inet_pton(family, text)
    except (OSError, ValueError):
        return False
    return True


def is_loopback(host: str) -> bool:
    """Returns whether a connection to this host stays in the pod. That is true of 0.0.0.0 too."""
    host = host.strip("[]").lower()
    return host in ("localhost", "::1", "::", "0.0.0.0") or (host.startswith("127.") and host[-1].isdigit())
