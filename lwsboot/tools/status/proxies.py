"""Chooses the proxy through which kubectl would reach an API server. Python's libraries don't follow Go's rules."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit


def for_server(server: str, proxy_url: str, env: Mapping[str, str]) -> str:
    """Returns the proxy's URL, or an empty text. The kubeconfig's `proxy-url` beats every variable."""
    if proxy_url:
        return proxy_url
    target = urlsplit(server)
    host = target.hostname or ""
    default_port = 443 if target.scheme == "https" else 80
    port = target.port or default_port
    proxy = _variable(env, f"{target.scheme.upper()}_PROXY")
    exceptions = (entry.strip().lower() for entry in _variable(env, "NO_PROXY").split(","))
    if not proxy or _is_loopback(host) or any(_matches(entry, host, port) for entry in exceptions if entry):
        return ""
    if "://" not in proxy:
        return f"http://{proxy}"
    return proxy


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _variable(env: Mapping[str, str], name: str) -> str:
    return env.get(name) or env.get(name.lower(), "")


def _matches(entry: str, host: str, port: int) -> bool:
    """Returns whether an entry of NO_PROXY matches. It is `*`, a range, or an address or domain with optional port."""
    if entry == "*":
        return True
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    name, colon, entry_port = entry.rpartition(":")
    if not colon:
        name = entry
    elif entry_port != str(port):
        return False
    name = name.strip("[]").removeprefix("*")
    if name.startswith("."):
        return host.endswith(name)
    return host == name or host.endswith(f".{name}")
