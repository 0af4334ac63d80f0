"""The verdicts for a group whose logs show lwsboot waiting for peers."""

import re

from lwsboot.core import log_lines
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.logs import LoggedWait
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.verdict import Verdict


def roll_call_blocked(group: GroupStatus) -> Verdict | None:
    """Reports the latest conflict that the roll call has found, unless the pod at fault has been replaced since."""
    for _, wait in group.waits:
        for line in reversed(wait.conflicts):
            fields = log_lines.START_BLOCKED.match(line.text)
            assert fields
            message = f"the roll call blocks startup: {fields['conflict']}"
            fix = fields["fix"] or "replace the pod"
            pod = _pod_at_fault(group, fields["conflict"])
            if not pod:
                return Verdict("roll-call", None, message, fix, "stuck")
            was_replaced = not pod.data or pod.times.started > line.time or pod.expected.host in wait.awaited
            if not was_replaced:
                return Verdict("roll-call", pod.name, message, fix, "stuck")
    return None


def _pod_at_fault(group: GroupStatus, conflict: str) -> PodStatus | None:
    """Returns the pod that can't be reached, or else the first pod that the conflict names."""
    text = conflict
    if unreachable := log_lines.UNREACHABLE.match(conflict):
        text = unreachable["target"]
    return first_pod_named(group, text)


def first_pod_named(group: GroupStatus, text: str) -> PodStatus | None:
    """Returns the first of the group's pods whose host name is in the text."""
    pods = group.pods_named(re.findall(r"[-a-z0-9]+", text))
    if not pods:
        return None
    return pods[0]


def lwsboot_waits(group: GroupStatus) -> Verdict | None:
    """Reports the wait of the first pod whose log shows one. It blames the awaited pod if that is in the group."""
    if not group.waits:
        return None
    waiter, wait = group.waits[0]
    if awaited := group.pods_named(wait.awaited):
        return _waits_for_peer(group, waiter, wait, awaited[0])
    if wait.awaited and wait.awaited[0].startswith(f"{group.live.workload.name}-"):
        message = f"{waiter.name} waits for {wait.awaited[0]}, which is not a pod of this group"
        return Verdict("waiting", waiter.name, message, "correct --size, --jobs or --tasks", "stuck", wait.lines)
    return Verdict("waiting", waiter.name, _quote(waiter, wait), "see what else its log says", "starting", wait.lines)


def _waits_for_peer(group: GroupStatus, waiter: PodStatus, wait: LoggedWait, peer: PodStatus) -> Verdict:
    if peer.stage == "finished":
        message = f"{peer.name} has finished, and {waiter.name} still waits for it"
        fix = "run lwsboot in every pod of the group, and restart them together"
        return Verdict("waiting", peer.name, message, fix, "stuck", wait.lines)
    fix = f"see what {peer.name} does instead: kubectl logs {peer.name} -n {group.namespace}"
    return Verdict("waiting", peer.name, _quote(waiter, wait), fix, "starting", wait.lines, fix_ends_in_command=True)


def _quote(waiter: PodStatus, wait: LoggedWait) -> str:
    return f"lwsboot in {waiter.name} says: {wait.summary}"
