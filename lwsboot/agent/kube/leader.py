"""What the API says of the leader's pod: its addresses, and whether it belongs to this start at all."""

from typing import NamedTuple

from lwsboot.agent.kube import client, peer_pods
from lwsboot.core import pod_causes
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.model.group import StaleAddress
from lwsboot.core.model.launch import Launch


class LeaderPod(NamedTuple):
    """The leader's pod, as the API shows it."""

    addresses: tuple[str, ...] = ()
    stale: StaleAddress | None = None  # It is set if this pod must not be joined at any address.

    def staleness_of(self, in_dns: tuple[str, ...]) -> StaleAddress | None:
        """Returns why the addresses that DNS gives for the leader are stale, or None if they are current."""
        if self.stale:
            return self.stale
        if not set(self.addresses).isdisjoint(in_dns):
            return None
        current = next(iter(self.addresses), "")
        return StaleAddress(f"DNS gives {in_dns[0]}, but its pod has {current or 'no address yet'}")


def read(launch: Launch) -> LeaderPod | None:
    """Returns the leader's pod, or None if the API won't say."""
    leader = launch.group.leader
    if not peer_pods.can_be_found(launch, leader):
        return None
    get = client.light_client(launch.pod)
    try:
        pod = peer_pods.find(get, launch, leader)
        if pod is not None:
            addresses = tuple(str(entry["ip"]) for entry in pod.get("status", {}).get("podIPs", []))
            return LeaderPod(addresses, _of_another_start(launch, pod) or _of_another_size(get, launch, pod))
        if peer_pods.query_for(launch, leader).is_certain:
            return LeaderPod(stale=StaleAddress("its pod is gone"))
    except (client.ApiError, LookupError, TypeError, AttributeError):
        return None
    return None


def _of_another_start(launch: Launch, leader_pod: client.Object) -> StaleAddress | None:
    if leader_pod["metadata"].get("deletionTimestamp"):
        return StaleAddress("its pod is terminating", lasts=True)
    if leader_pod.get("status", {}).get("phase") in ("Failed", "Succeeded"):
        return StaleAddress("its pod has finished")
    if reason := CONTROLLERS[launch.group.controller].other_start(launch.pod, leader_pod):
        return StaleAddress(reason, lasts=True)
    return None


def _of_another_size(get: client.Get, launch: Launch, leader_pod: client.Object) -> StaleAddress | None:
    group = launch.group
    leader_sizes = {whole_number(str(size)) for size in CONTROLLERS[group.controller].sizes_in(leader_pod)}
    if not leader_sizes or None in leader_sizes or group.whole.size in leader_sizes:
        return None
    leader_size = min((size for size in leader_sizes if size), default=0)
    # A rolling update reaches the leader only once this pod is ready, so keeping it unready for ever would deadlock.
    own_pod = peer_pods.find(get, launch, group.me)
    return StaleAddress(
        f"its pod was made for a group of {leader_size}, and this one for {group.whole.size}",
        lasts=own_pod is not None and pod_causes.is_ready(own_pod),
        advice=f"{group.leader.host} and this pod are of different revisions; if no update does, delete the older one",
    )
