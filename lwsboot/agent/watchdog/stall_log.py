"""Writes a verdict to this pod's log: once when it is new, then as a reminder each minute, and when it has ended."""

from math import inf

from lwsboot.agent.watchdog.messages import REMINDER_INTERVAL
from lwsboot.core import log_lines
from lwsboot.core.base.wording import format_duration, shorten
from lwsboot.core.system import log
from lwsboot.core.watchdog.reports import Stall

_LONGEST_FINDING = 1200
_MAX_PODS = 100


class StallLog:
    """The current verdict, if there is one."""

    def __init__(self, period: float) -> None:
        self.stall: Stall | None = None
        self.message = ""
        self.confirmed_at = -inf
        self._period = period
        self._began_at = 0.0
        self._logged_at = -inf

    def found(self, stall: Stall, now: float) -> None:
        """Takes a verdict. It is new if it names other pods than the last one did."""
        is_new = not self.stall or stall.pods != self.stall.pods
        if not self.stall:
            self._began_at = now - self._period
        self.stall = stall
        self.confirmed_at = now
        seconds = round(now - self._began_at)
        finding = shorten(stall.finding, _LONGEST_FINDING)
        self.message = log_lines.STALL.format(duration=format_duration(seconds), finding=finding)
        pods = [shorten(pod, 63) for pod in stall.pods[:_MAX_PODS]]
        if is_new:
            log.warning("stall", self.message, pods=pods, seconds=seconds)
        elif now - self._logged_at >= REMINDER_INTERVAL * 0.9:
            log.info("still-stalled", log_lines.STILL_STALLED.format(verdict=self.message), pods=pods, seconds=seconds)
        else:
            return
        self._logged_at = now

    def ended(self, is_moving: bool, now: float) -> None:
        """Drops the verdict, and says so if the job moves again."""
        if self.stall and is_moving:
            seconds = round(now - self._began_at)
            log.info("resumed", log_lines.RESUMED.format(duration=format_duration(seconds)), seconds=seconds)
        self.stall = None
