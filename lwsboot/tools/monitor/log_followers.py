"""Follows the log of each leader that has the watchdog or the roll call. Only there does a stall or a conflict show."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from lwsboot.core import log_format
from lwsboot.core.base.errors import Error
from lwsboot.core.system import log
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.monitor.client import MonitorClient
from lwsboot.tools.status import logs
from lwsboot.tools.status.group_status import GroupStatus, likely_lwsboot_container, may_have_watchdog
from lwsboot.tools.status.pod_status import PodStatus

MAX_FOLLOWED = 500
_LINES_KEPT = 20
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0
_LONGEST_ROLL_CALL = 2 * 3600
_OWN_LINE_MARKS = (log_format.PREFIX.encode(), log_format.JSON_START.encode())

_RunKey = tuple[str, str, int]  # A pod's uid, its container, and how often the pod's containers have restarted.


class _Follower:
    """One run of one container, followed in a thread of its own."""

    def __init__(self, pod: Data, container: str, until_exec: bool) -> None:
        self.lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self.is_wanted = True
        self._pod = pod
        self._container = container
        self._until_exec = until_exec

    def run(self, client: MonitorClient, on_line: Callable[[], None]) -> None:
        pause = _FIRST_PAUSE
        while self.is_wanted:
            began = time.monotonic()
            with suppress(Error):
                self._read(client, on_line)
            if time.monotonic() - began > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _read(self, client: MonitorClient, on_line: Callable[[], None]) -> None:
        for raw_line in client.follow_log(self._pod, self._container):
            if not self.is_wanted:
                return
            line = raw_line.decode(errors="replace")
            if not any(mark in raw_line for mark in _OWN_LINE_MARKS) or not logs.has_lwsboots_words(line):
                continue
            if not self.lines or line.partition(" ")[0] > self.lines[-1].partition(" ")[0]:  # It isn't a repeat.
                self.lines.append(line)
                on_line()
            if self._until_exec and logs.ends_the_wait(line):
                self.is_wanted = False
                return


class LogFollowers:
    """The followed logs."""

    def __init__(self, client: MonitorClient, on_line: Callable[[], None]) -> None:
        self._client = client
        self._on_line = on_line
        self._followers: dict[_RunKey, _Follower] = {}
        self._by_container: dict[tuple[str, str], _Follower] = {}
        self._has_warned = False

    def follow(self, groups: Iterable[GroupStatus]) -> None:
        """Follows the leaders of these groups, and no others."""
        wanted: dict[_RunKey, _Follower] = {}
        for group in groups:
            for leader in _leaders_of(group):
                assert leader.data
                container = likely_lwsboot_container(leader.data, leader.running_containers)
                key = (leader.data["metadata"]["uid"], container, leader.restarts_in_place)
                if key in self._followers:
                    wanted[key] = self._followers.pop(key)
                elif self._has_room(len(wanted) + len(self._followers)):
                    wanted[key] = _Follower(leader.data, container, until_exec=not may_have_watchdog(leader))
                    threading.Thread(target=wanted[key].run, args=(self._client, self._on_line), daemon=True).start()
        for follower in self._followers.values():
            follower.is_wanted = False
        self._followers = wanted
        self._by_container = {key[:2]: follower for key, follower in wanted.items()}

    def _has_room(self, count: int) -> bool:
        if count >= MAX_FOLLOWED and not self._has_warned:
            self._has_warned = True
            log.warning("monitor", f"only {MAX_FOLLOWED} leaders' logs are followed; stalls of other groups are missed")
        return count < MAX_FOLLOWED

    def lines_of(self, pod: Data, container: str) -> str:
        """Returns lwsboot's latest lines in this log, each after its timestamp."""
        follower = self._by_container.get((pod["metadata"]["uid"], container))
        if not follower:
            return ""
        return "\n".join(follower.lines.copy())


def _leaders_of(group: GroupStatus) -> list[PodStatus]:
    """Each replicatedJob of a JobSet has a leader of its own."""
    leaders = [pod for pod in group.pods if pod.expected.rank == 0 and pod.running_containers]
    return [pod for pod in leaders if may_have_watchdog(pod) or _may_be_in_roll_call(pod, group.now)]


def _may_be_in_roll_call(pod: PodStatus, now: float) -> bool:
    assert pod.data
    text = str([pod.data["spec"]["containers"], pod.data["metadata"].get("annotations")])
    return ("roll-call" in text or "LWSBOOT_ROLL_CALL" in text) and now - pod.last_change < _LONGEST_ROLL_CALL
