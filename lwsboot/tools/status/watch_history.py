"""What a watch keeps between looks: above all the exits, since a restart deletes the pods and their logs."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import blame
from lwsboot.tools.status import failures as failed
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.failures import ContainerFailure
from lwsboot.tools.status.group_status import GroupStatus, Verdict
from lwsboot.tools.status.live_lint import LiveLintResult
from lwsboot.tools.status.pod_status import exits_of, secrets_of

_LOGS_AT_ONCE, _LOGS_PERIOD = 64, 10  # So many in so many seconds.
_LINT_SECONDS = 30
_KEPT_SECONDS = 1200


class WatchHistory:
    def __init__(self) -> None:
        self.may_watch = True
        self._lock = threading.Lock()
        self._by_host: dict[tuple[str, str], dict[Hashable, ContainerFailure]] = defaultdict(dict)
        self._read_at: deque[float] = deque([-_LOGS_PERIOD], _LOGS_AT_ONCE)
        self._firsts: dict[Hashable, list[ContainerFailure]] = {}
        self._evictions: dict[Hashable, Verdict] = {}
        self._linted: dict[Hashable, tuple[float, LiveLintResult]] = {}

    def witness(self, pod: Data, cluster: ApiClient) -> None:
        """Called by another thread, the moment a pod changes."""
        for exit in exits_of(pod):
            with self._lock:
                is_new = exit.key not in self._by_host.get(_place(pod), {})
                is_busy = len(self._read_at) == _LOGS_AT_ONCE and time.monotonic() - self._read_at[0] < _LOGS_PERIOD
                if not is_new or is_busy or not failed.is_recent(exit, cluster.now()):
                    continue
                self._read_at.append(time.monotonic())
            self._keep([failed.read(exit, ClusterReader(cluster, None))])

    def _keep(self, failures: Sequence[ContainerFailure]) -> None:
        with self._lock:
            for each in failures:
                own = self._by_host[_place(each.exit.pod)]
                kept = own.setdefault(each.exit.key, each)  # The first sight shows best whether it was deleted.
                own[each.exit.key] = kept if kept.words else each._replace(exit=kept.exit)

    def _seen(self, case: GroupStatus) -> list[ContainerFailure]:
        """Not those of an earlier object that had its name."""
        namespace, born = case.live.workload.namespace, case.live.data["metadata"]["creationTimestamp"]
        with self._lock:
            found = [each for host in case.by_host for each in self._by_host.get((namespace, host), {}).values()]
        return [each for each in found if each.exit.pod["metadata"]["creationTimestamp"] >= born]

    def failures(self, case: GroupStatus) -> list[ContainerFailure]:
        """Those of its pods, and those of the last start if that was deleted only a little while ago."""
        current = failed.recent(case, self._seen(case))
        self._keep(current)
        seen = sorted(self._seen(case), key=lambda each: each.exit.time)
        if not (real := [each for each in seen if not each.was_only_deleted]):
            return current
        first = self._firsts.get(self._key(case)) or real[:1]
        self._firsts[self._key(case)] = _each_once([*first, *_around(first[0], seen)])
        last = real[-1].exit
        is_repeated = last.restarts > 1 or real[0].exit.time < last.began
        is_fresh = case.now - last.time < failed.trial_period(last.time - last.began, is_repeated)
        was_mended = case.live.revision(last.pod) != case.live.wanted_revision
        return _each_once([*current, *_around(real[-1], seen)]) if is_fresh and not was_mended else current

    def first_failure(self, case: GroupStatus, current: Verdict | None) -> Verdict | None:
        """An eviction shows in no log, so its verdict is kept as it is."""
        key = self._key(case)
        if current and current.code == "evicted":
            self._evictions.setdefault(key, current)
        first, eviction = self._firsts.get(key, []), self._evictions.get(key)
        culprit = blame.culprit(first, case)
        if eviction and (not culprit or culprit.pod == eviction.pod):
            return eviction
        verdict = culprit or blame.lost_peer(first, case)
        return verdict and verdict.fit_to_show(case.secrets | _secrets(first))

    @staticmethod
    def _key(case: GroupStatus) -> Hashable:
        return case.key, case.live.data["metadata"]["uid"]

    def forget_old(self, now: float) -> None:
        with self._lock:
            for place, own in list(self._by_host.items()):
                newest = sorted(own.items(), key=lambda pair: pair[1].exit.time)[-4:]
                self._by_host[place] = {key: each for key, each in newest if now - each.exit.time < _KEPT_SECONDS}
                if not self._by_host[place]:
                    del self._by_host[place]

    def linted(self, data: Data, check: Callable[[], LiveLintResult]) -> LiveLintResult:
        key = data["metadata"]["uid"], data["metadata"].get("generation")
        self._linted = {key: kept for key, kept in self._linted.items() if time.monotonic() - kept[0] < _LINT_SECONDS}
        if key not in self._linted:
            self._linted[key] = time.monotonic(), check()
        return self._linted[key][1]


def _place(pod: Data) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["spec"].get("hostname") or pod["metadata"]["name"]


def _around(one: ContainerFailure, seen: Sequence[ContainerFailure]) -> list[ContainerFailure]:
    """One incident: the runs that were under way when this one ended, or while it ran."""
    return [each for each in seen if each.exit.began <= one.exit.time and each.exit.time >= one.exit.began]


def _each_once(failures: Sequence[ContainerFailure]) -> list[ContainerFailure]:
    return [*{each.exit.key: each for each in failures}.values()]


def _secrets(failures: Sequence[ContainerFailure]) -> set[str]:
    return {secret for each in failures for secret in secrets_of(each.exit.pod)}
