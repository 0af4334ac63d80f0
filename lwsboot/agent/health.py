"""Readiness for both roles: a leader must answer, and a worker's leader must resolve."""

import socket

from lwsboot.core.base.parsing import is_ip, is_loopback
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import BackgroundCall

_PATIENCE = 5.0


def why_not_ready(launch: Launch, port: int | None, path: str | None) -> str | None:
    check = BackgroundCall(
        lambda: _check_leader_resolves(launch) if launch.group.rank else _check_serves(launch, port, path)
    )
    return check.result() if check.finishes_within(_PATIENCE) else f"no answer within {_PATIENCE:g}s"


def _check_leader_resolves(launch: Launch) -> str | None:
    """Never its health: a leader may turn healthy only once its workers are ready."""
    from lwsboot.agent.dns.resolver import Resolver

    resolver = Resolver(launch)
    if resolver.surely_exists(launch.group.leader.address):
        return None
    answer = resolver.look_up(launch.group.leader)
    if answer.addresses:
        return None
    return f"the leader {launch.group.leader.name} " + (
        "can't be looked up: DNS is down" if answer.dns_down else "is not in DNS"
    )


def _check_serves(launch: Launch, port: int | None, path: str | None) -> str | None:
    if not port:
        return None
    own = [launch.pod_ip] if is_ip(launch.pod_ip) and not is_loopback(launch.pod_ip) else []
    problems = []
    for address in (*own, "127.0.0.1", "::1"):
        try:
            with socket.create_connection((address.encode(), port), timeout=_PATIENCE) as connection:  # type: ignore[arg-type]
                return _check_http(connection, path) if path else None
        except OSError as error:
            problems.append(error.strerror or "no reply")
    return f"port {port} doesn't answer: {problems[0]}"


def _check_http(connection: socket.socket, path: str) -> str | None:
    # By hand, since importing http.client would make every probe a third slower.
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
    with connection.makefile("rb") as reply:
        words = reply.readline(200).decode("latin-1").split()
    if len(words) < 2 or not words[0].startswith("HTTP/"):
        return f"GET {path} got no HTTP reply"
    return None if words[1][:1] in ("2", "3") else f"GET {path} answered {words[1]}"
