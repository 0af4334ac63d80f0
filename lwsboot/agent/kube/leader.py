"""What the API says of the leader's pod: its addresses, and whether it belongs to this start at all."""

from typing import NamedTuple

from lwsboot.agent.kube import client, peer_pods
from lwsboot.core import pod_causes
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.model.group import StaleAddress
from lwsboot.core.model.launch import Launch


class LeaderPod(NamedTuple):
    addresses: tuple[str, ...] = ()
    objection: StaleAddress | None = None

    def objection_to(self, in_dns: tuple[str, ...]) -> StaleAddress | None:
        if self.objection or not set(self.addresses).isdisjoint(in_dns):
            return self.objection
        current = self.addresses[0] if self.addresses else ""
        return StaleAddress(f"DNS gives {in_dns[0]}, but its pod has {current or 'no address yet'}")


def read(launch: Launch) -> LeaderPod | None:
    """None where the API won't say."""
    if not peer_pods.can_be_found(launch, launch.group.leader):
        return None
    get = client.light_client(launch.pod)
    try:
        pod = peer_pods.find(get, launch, launch.group.leader)
        if pod is None:
            is_gone = peer_pods.query_for(launch, launch.group.leader).is_certain
            return LeaderPod(objection=StaleAddress("its pod is gone")) if is_gone else None
        addresses = tuple(str(entry["ip"]) for entry in pod.get("status", {}).get("podIPs", []))
        return LeaderPod(addresses, _of_another_start(launch, pod) or _of_another_size(get, launch, pod))
    except (client.ApiError, LookupError, TypeError, AttributeError):
        return None


def _of_another_start(launch: Launch, pod: client.Object) -> StaleAddress | None:
    if pod["metadata"].get("deletionTimestamp"):
        return StaleAddress("its pod is terminating", lasts=True)
    if pod.get("status", {}).get("phase") in ("Failed", "Succeeded"):
        return StaleAddress("its pod has finished")
    reason = CONTROLLERS[launch.group.controller].other_start(launch.pod, pod)
    return StaleAddress(reason, lasts=True) if reason else None


def _of_another_size(get: client.Get, launch: Launch, pod: client.Object) -> StaleAddress | None:
    group = launch.group
    theirs = {whole_number(str(size)) for size in CONTROLLERS[group.controller].sizes_in(pod)}
    if not theirs or None in theirs or group.whole.size in theirs:
        return None
    # A rolling update reaches the leader only once this pod is ready. Holding it unready for good would be a deadlock.
    own = peer_pods.find(get, launch, group.me)
    return StaleAddress(
        f"its pod was made for a group of {min(filter(None, theirs), default=0)}, and this one for {group.whole.size}",
        lasts=own is not None and pod_causes.is_ready(own),
        advice=f"{group.leader.host} and this pod are of different revisions; if no update does, delete the older one",
    )
