"""Reads the metrics of this pod's own vLLM or SGLang."""

import socket
from math import inf

from lwsboot.agent.watchdog.notices import Notices
from lwsboot.agent.watchdog.settings import WatchdogSettings
from lwsboot.core.system.background import BackgroundCall
from lwsboot.core.watchdog import servers
from lwsboot.core.watchdog.servers import EngineMetrics, ServerProgress

_TIMEOUT = 10.0
_QUICK_REPLY = 0.5
_MAX_BYTES = 8 * 2**20


class ServerWatch:
    """Follows the pending requests and the step counter. A server that is too busy to answer is not stalled."""

    def __init__(self, settings: WatchdogSettings, notices: Notices) -> None:
        self.stands_still = False  # No step was made between the last two readings.
        self._settings = settings
        self._notices = notices
        self._progress = ServerProgress()
        self._request: BackgroundCall[dict[str, EngineMetrics] | None] | None = None
        self._asked_at = -inf
        self._unreadable_since = inf

    @property
    def stalled_requests(self) -> int:
        """The requests on which no step has been made for the whole period."""
        return self._progress.stalled_requests(self._settings.period)

    def update(self, now: float, engine_is_in_a_step: bool) -> None:
        """Asks for the metrics if that is due, and takes the reply once it is there."""
        port = self._settings.serve_port
        if not port:
            return
        if not self._request and self._is_due(now):
            self._asked_at = now
            self._request = BackgroundCall(lambda: _read_metrics(("127.0.0.1", "::1", self._settings.pod_ip), port))
        if not self._request or not self._request.finishes_within(_QUICK_REPLY):
            return
        engines = self._request.result()
        self._request = None
        self.stands_still = self._progress.stands_still(engines or {})
        self._progress.add(engines or {}, self._asked_at, engine_is_in_a_step)
        self._warn_if_unreadable(engines, now)

    def _is_due(self, now: float) -> bool:
        stuck_since = self._progress.stuck_since
        period_has_ended = stuck_since is not None and self._asked_at < stuck_since + self._settings.period <= now
        return period_has_ended or now - self._asked_at >= self._settings.slow_interval

    def _warn_if_unreadable(self, engines: dict[str, EngineMetrics] | None, now: float) -> None:
        if engines or engines is None:  # A closed port is normal while the model loads.
            self._unreadable_since = inf
            return
        self._unreadable_since = min(self._unreadable_since, now)
        if now - self._unreadable_since >= self._settings.period:
            self._notices.warn_once(
                "metrics",
                f"the watchdog can't tell whether the server stalls: port {self._settings.serve_port} has no step "
                "counter at /metrics; SGLang needs --enable-metrics, and vLLM must have neither --disable-log-stats "
                "nor TLS",
            )


def _read_metrics(addresses: tuple[str, ...], port: int) -> dict[str, EngineMetrics] | None:
    """Returns None if the server doesn't answer. HTTP 1.0 has no chunks, so the reply needs no HTTP library."""
    for address in addresses:
        try:
            with socket.create_connection((address, port), _TIMEOUT) as connection, connection.makefile("rb") as reply:
                connection.sendall(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n")
                return servers.parse_metrics(reply.read(_MAX_BYTES).decode(errors="replace"))
        except OSError:
            continue
    return None
