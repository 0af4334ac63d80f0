"""Checks for pods that their controller hasn't created, mostly because it starts them in an order."""

from collections.abc import Iterator

from lwsboot.core import pod_causes
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.pod_status import PodStatus, first_of_each_creator
from lwsboot.tools.status.verdict import CONTROLLER_SECONDS, Verdict

_PROBE_SECONDS = 60  # A probe that can pass without the peers does so soon.


def deadlock(group: GroupStatus) -> Verdict | None:
    """Reports a pod that will never be created: the lint says so, or lwsboot waits for it in a pod that blocks it."""
    for pod, delay in _delayed_pods(group):
        message = f"{pod.name} isn't created: {delay.why}"
        if delay.code in group.lint.errors:
            return Verdict(delay.code, pod.name, f"{message}, and the pods need each other", delay.fix, "stuck")
        awaited = _awaited_pods(group, delay)
        for waiter, wait in group.waits:
            if pod.expected.host in wait.awaited and _blocks_creation(waiter, delay, awaited):
                message += f", and {waiter.name} waits for it"
                return Verdict(delay.code, pod.name, message, delay.fix, "stuck", wait.lines[-1:])
    return None


def _blocks_creation(waiter: PodStatus, delay: CreationDelay, awaited: list[PodStatus]) -> bool:
    """Returns whether the controller is waiting for this pod, in which lwsboot waits."""
    if not delay.awaited:  # It waits for any of the pods.
        return True
    if waiter not in awaited:
        return False
    is_unready = bool(waiter.data and not pod_causes.is_ready(waiter.data))
    return is_unready or delay.until_done


def start_order(group: GroupStatus) -> Verdict | None:
    """Reports a pod that is created only once another one is ready."""
    for pod, delay in _delayed_pods(group):
        unready = [other for other in _awaited_pods(group, delay) if other.stage != "running"]
        if delay.until_done or not unready:
            continue
        message = f"{pod.name} isn't created: {delay.why}"
        fix = f"wait; if {unready[0].name} can't continue without it, {delay.fix}"
        stuck_after = None
        if group.lint.pods_meet and any(finding.code == delay.code for finding, _ in group.lint.findings):
            stuck_after = _PROBE_SECONDS
        return Verdict(delay.code, pod.name, message, fix, "starting", stuck_after=stuck_after, fix_says_to_wait=True)
    return None


def not_created(group: GroupStatus) -> Verdict | None:
    """Reports a pod that is missing for no known reason. That includes one whose predecessors have all finished."""
    missing = group.pods_at("not-created")
    for pod, delay in _delayed_pods(group):
        if delay.until_done and delay.awaited and not _awaited_pods(group, delay):
            missing.append(pod)
    if not missing:
        return None
    name = missing[0].name
    message = f"{name} hasn't been created, and no event says why"
    fix = f"check that the controller runs, and see `kubectl describe {group.kubectl_arguments}`"
    return Verdict("not-created", name, message, fix, "starting", stuck_after=CONTROLLER_SECONDS)


def _delayed_pods(group: GroupStatus) -> Iterator[tuple[PodStatus, CreationDelay]]:
    """Yields the first pod whose creation each object delays, with the reason."""
    delayed = [pod for pod in group.pods_at("not-created", "later") if pod.creation_delay]
    for pod in first_of_each_creator(delayed):
        assert pod.creation_delay
        yield pod, pod.creation_delay


def _awaited_pods(group: GroupStatus, delay: CreationDelay) -> list[PodStatus]:
    """Returns the pods that the delay names, without those that have finished."""
    return [pod for pod in group.pods_named(delay.awaited) if pod.stage != "finished"]
