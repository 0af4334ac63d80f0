"""A worker's search for its leader's present address, for the plain wait and the roll call alike.

DNS may serve a replaced leader's address in any of its answers. So only the API, or the leader's own answer in the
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

_LARGEST_GROUP_THAT_READS = 512  # Beyond this, one request from each pod at the same moment is a burden.
_READS_PER_SECOND = 250  # By the whole group.


class LeaderSearchResult(NamedTuple):
    """What is known of the leader's address, beyond the cached answer for its name."""

    objection: StaleAddress | None = None  # To that cached answer.
    confirmed: tuple[str, ...] = ()  # The leader's addresses, by the API.
    newest_in_dns: uncached.CachedAnswer | None = None


class LeaderSearch:
    """Its calls block, so they belong in a background thread."""

    def __init__(self, launch: Launch, resolver: Resolver, deadline: Deadline) -> None:
        self._launch, self._resolver, self._deadline = launch, resolver, deadline
        self._may_read = launch.group.size <= _LARGEST_GROUP_THAT_READS and kube.is_reachable(
            launch.pod, launch.options
        )
        if self._may_read:
            import_module("lwsboot.agent.kube.leader")  # Now, while there may be time to spare.
        self.pod: LeaderPod | None = None  # As the API last showed it.
        self._is_current = False  # Whether the last read succeeded.
        self._dns_at_last_read: tuple[str, ...] = ()
        self._read_again_at = 0.0

    def find(
        self,
        in_dns: tuple[str, ...],
        api_patience: float,
        young_enough: float,
        doubts_dns: Callable[[], bool] = lambda: True,
    ) -> LeaderSearchResult:
        """Asks the API. Failing that, and if `doubts_dns` says so, it asks DNS for a newer answer."""
        if finding := self.ask_api(in_dns, api_patience):
            return finding
        if not doubts_dns():
            return LeaderSearchResult()
        newest = uncached.newest_answer(self._resolver, self._launch.group.leader, young_enough)
        return LeaderSearchResult(replaced_pods.objection(in_dns, newest), newest_in_dns=newest)

    def ask_api(self, in_dns: tuple[str, ...], patience: float) -> LeaderSearchResult | None:
        """Returns None where the API won't say."""
        now = self._deadline.elapsed
        if self._may_read and now >= self._read_again_at:
            self._read_pod(in_dns, patience)
            pause = max(0.25, self._launch.group.size / _READS_PER_SECOND)
            self._read_again_at = now + min(pause + now / 30, 10)
        if not self.pod:
            return None
        confirmed = self._resolver.in_order(self.pod.addresses) if self._is_current and not self.pod.objection else ()
        return LeaderSearchResult(self.pod.objection_to(in_dns), confirmed)

    def _read_pod(self, in_dns: tuple[str, ...], patience: float) -> None:
        from lwsboot.agent.kube import leader

        pod = BackgroundCall(lambda: leader.read(self._launch)).result(patience)
        self._is_current = pod is not None
        if pod:
            self.pod, self._dns_at_last_read = pod, in_dns
        elif self.pod and in_dns == self._dns_at_last_read:
            # One failed read doesn't undo what the last one showed. But it can't hold the start for good.
            last = self.pod.objection
            self.pod = self.pod._replace(objection=last and last._replace(lasts=False))
        else:
            self.pod, self._may_read = None, False
