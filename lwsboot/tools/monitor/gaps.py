"""Says which periods the monitor couldn't see: the one before its start, and any in which its watches were down.

It may write nothing to the cluster but incidents and events. So a monitor that is stopped notes the time on the newest
Incident. For one that is killed, a file in the pod's temporary volume has the last sign of life.
"""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lwsboot.core.base.wording import format_duration, some_of
from lwsboot.core.system import log
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.monitor.informer import Informer
from lwsboot.tools.status.api_client import PODS
from lwsboot.tools.status.incidents import GROUP, timestamp
from lwsboot.tools.status.objects import created, seconds

WATCHED_UNTIL = f"{GROUP}/watched-until"
_SHORTEST_GAP = 2.0  # A watch that has expired is renewed sooner.
_CONSEQUENCE = "a failure whose pods were replaced in that time has no incident"


class Gaps:
    """Follows whether the watches are up."""

    def __init__(self, namespace: str | None) -> None:
        self._file = Path(tempfile.gettempdir(), f"lwsboot-monitor-{namespace or 'all_namespaces'}")
        self._down_since: float | None = None
        self._has_warned = False
        self._forbidden: set[str] = set()

    def last_sign(self, stored_incidents: Sequence[Data]) -> float:
        """Returns the last time at which an earlier monitor is known to have run, or 0."""
        signs = [created(item) for item in stored_incidents]
        for item in stored_incidents:
            with suppress(ValueError):
                signs.append(seconds(item["metadata"].get("annotations", {}).get(WATCHED_UNTIL)))
        with suppress(OSError, ValueError):
            signs.append(seconds(self._file.read_text()))
        return max(signs, default=0)

    def report_start(self, last_sign: float, now: float) -> None:
        """Logs the period since the last sign of an earlier monitor."""
        if last_sign:
            _log_gap(min(last_sign, now), now, "as far as is known, no monitor ran")
        else:
            log.info("gap", f"nothing before {timestamp(now)} was watched, as far as is known", until=timestamp(now))

    def update(self, informers: Sequence[Informer], now: float) -> int:
        """Logs the beginning and the end of an outage. Returns the number of watches that are down."""
        given_up = [informer for informer in informers if informer.is_forbidden and informer.resource != PODS]
        for name in {informer.resource.plural for informer in given_up} - self._forbidden:
            self._forbidden.add(name)
            log.warning("monitor", f"the monitor may not list and watch {name}, and goes on without them")
        down = [informer for informer in informers if informer.failure and informer not in given_up]
        if not down:
            if self._down_since is not None and self._has_warned:
                _log_gap(self._down_since, now, "the watches were down")
            self._down_since = None
            self._has_warned = False
            if all(informer.has_tried.is_set() for informer in informers):
                with suppress(OSError):
                    self._file.write_text(timestamp(now))
        elif self._down_since is None:
            self._down_since = now
        elif now - self._down_since >= _SHORTEST_GAP and not self._has_warned:
            self._has_warned = True
            names = some_of(sorted({informer.resource.plural for informer in down}))
            log.warning("monitor", f"can't watch {names}: {down[0].failure}; trying again")
        return len(down)

    def watched_until(self, now: float) -> str:
        """Returns the value for the annotation."""
        return timestamp(self._down_since or now)


def _log_gap(began: float, ended: float, reason: str) -> None:
    period = f"from {timestamp(began)} to {timestamp(ended)} ({format_duration(ended - began)})"
    log.warning(
        "gap", f"not watched {period}: {reason}; {_CONSEQUENCE}", since=timestamp(began), until=timestamp(ended)
    )
