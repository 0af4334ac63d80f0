"""The proxy through which kubectl would reach an API server. Python's libraries each have other rules than Go's."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit


def for_server(server: str, proxy_url: str, env: Mapping[str, str]) -> str:
    """Returns the proxy's URL, or an empty text. The kubeconfig's `proxy-url` beats every variable."""
    if proxy_url:
        return proxy_url
    target = urlsplit(server)
    host, port = target.hostname or "", target.port or (443 if target.scheme == "https" else 80)
    proxy = _variable(env, f"{target.scheme.upper()}_PROXY")
    exceptions = (entry.strip().lower() for entry in _variable(env, "NO_PROXY").split(","))
    if not proxy or _is_loopback(host) or any(_covers(entry, host, port) for entry in exceptions if entry):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _variable(env: Mapping[str, str], name: str) -> str:
    return env.get(name) or env.get(name.lower(), "")


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY matches: `*`, a range, an address or a domain. The last two may have a port."""
    if entry == "*":
        return True
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    name, colon, entrys_port = entry.rpartition(":")
    if not colon:
        name = entry
    elif entrys_port != str(port):
        return False
    name = name.strip("[]").removeprefix("*")
    if name.startswith("."):
        return host.endswith(name)
    return host == name or host.endswith(f".{name}")
