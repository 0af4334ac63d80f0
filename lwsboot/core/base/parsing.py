"""Strict parsing of text that came from outside."""

import re
from socket import AF_INET, AF_INET6, inet_pton


def whole_number(text: str) -> int | None:
    """Unlike int(), refuses signs, spaces, underscores and the digits of other scripts."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 18 else None


def split_ordinal(name: str) -> tuple[str, int] | None:
    """Splits `web-2` into its prefix and 2."""
    prefix, _, digits = name.rpartition("-")
    ordinal = whole_number(digits)
    return (prefix, ordinal) if prefix and ordinal is not None and str(ordinal) == digits else None


def is_dns_label(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text) is not None


def is_variable_name(text: str) -> bool:
    return text.isascii() and text.isidentifier()


def is_service_link(value: str) -> bool:
    return re.fullmatch(r"(tcp|udp|sctp)://[][0-9a-fA-F.:]+:\d+", value) is not None


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def host_in(address: str) -> str:
    """Returns the host of an address that may have a scheme and a port."""
    host = address.rpartition("://")[2]
    if host.count(":") == 1 or "]:" in host:
        return host.rpartition(":")[0]
    return host


def is_ip(text: str) -> bool:
    try:
        inet_pton(AF_INET6 if ":" in text else AF_INET, text)
    except (OSError, ValueError):
        return False
    return True


def is_loopback(host: str) -> bool:
    host = host.strip("[]").lower()
    return host in ("localhost", "::1", "::", "0.0.0.0") or (host.startswith("127.") and host[-1].isdigit())
