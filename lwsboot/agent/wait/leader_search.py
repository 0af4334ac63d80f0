"""A worker's search for its leader's current address, for the plain wait and the roll call alike.

DNS may serve a replaced leader's address in any of its answers. So only the API, or the leader's own reply in the
roll call, confirms an address, and only a confirmed one is given to the workload.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from lwsboot.agent import kube
from lwsboot.agent.dns import replaced_pods, uncached
from lwsboot.agent.dns.resolver import Resolver
from lwsboot.core.model.group import StaleAddress
from lwsboot.core.model.launch import Launch
from lwsboot.core.system.background import BackgroundCall, Deadline

if TYPE_CHECKING:
    from lwsboot.agent.kube.leader import LeaderPod

_LARGEST_GROUP_THAT_READS = 512  # Beyond this, one request from each pod at the same moment would burden the API.
_GROUP_READS_PER_SECOND = 250


class LeaderSearchResult(NamedTuple):
    """What is known of the leader's address, beyond the cached answer for its name."""

    stale: StaleAddress | None = None  # It says why that cached answer is stale, if it is.
    confirmed: tuple[str, ...] = ()  # The leader's addresses according to the API.
    newest_in_dns: uncached.CachedAnswer | None = None


class LeaderSearch:
    """The search of one worker. Its calls block, so they belong in a background thread."""

    def __init__(self, launch: Launch, resolver: Resolver, deadline: Deadline) -> None:
        self.pod: LeaderPod | None = None  # The leader's pod as the API last showed it.
        self._launch = launch
        self._resolver = resolver
        self._deadline = deadline
        is_small_group = launch.group.size <= _LARGEST_GROUP_THAT_READS
        self._may_read = is_small_group and kube.is_reachable(launch.pod, launch.options)
        if self._may_read:
            import_module("lwsboot.agent.kube.leader")  # The import is slow, and the wait may have idle time here.
        self._last_read_succeeded = False
        self._dns_at_last_read: tuple[str, ...] = ()
        self._read_again_at = 0.0

    def find(
        self,
        in_dns: tuple[str, ...],
        api_timeout: float,
        max_age: float,
        may_be_stale: Callable[[], bool] = lambda: True,
    ) -> LeaderSearchResult:
        """Asks the API. Failing that, and if `may_be_stale` says so, asks DNS for an answer no older than `max_age`."""
        if result := self.ask_api(in_dns, api_timeout):
            return result
        if not may_be_stale():
            return LeaderSearchResult()
        newest = uncached.newest_answer(self._resolver, self._launch.group.leader, max_age)
        return LeaderSearchResult(replaced_pods.staleness(in_dns, newest), newest_in_dns=newest)

    def ask_api(self, in_dns: tuple[str, ...], timeout: float) -> LeaderSearchResult | None:
        """Returns what the API last showed, or None if it won't say. The reads are rate-limited."""
        now = self._deadline.elapsed
        if self._may_read and now >= self._read_again_at:
            self._read_pod(in_dns, timeout)
            pause = max(0.25, self._launch.group.size / _GROUP_READS_PER_SECOND)
            self._read_again_at = now + min(pause + now / 30, 10)
        if not self.pod:
            return None
        confirmed: tuple[str, ...] = ()
        if self._last_read_succeeded and not self.pod.stale:
            confirmed = self._resolver.own_family_first(self.pod.addresses)
        return LeaderSearchResult(self.pod.staleness_of(in_dns), confirmed)

    def _read_pod(self, in_dns: tuple[str, ...], timeout: float) -> None:
        from lwsboot.agent.kube import leader

        pod = BackgroundCall(lambda: leader.read(self._launch)).result(timeout)
        self._last_read_succeeded = pod is not None
        if pod:
            self.pod = pod
            self._dns_at_last_read = in_dns
        elif not self.pod or in_dns != self._dns_at_last_read:
            self.pod = None
            self._may_read = False
        elif self.pod.stale:
            # One failed read doesn't undo what the last one showed. But that must not block the start for ever.
            self.pod = self.pod._replace(stale=self.pod.stale._replace(lasts=False))
