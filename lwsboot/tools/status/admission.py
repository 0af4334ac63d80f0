"""Checks why pods aren't admitted: a suspension, Kueue's queue, or a refusal to create them."""

import re

from lwsboot.core.base.wording import shorten
from lwsboot.core.pod_causes import condition
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.status import kueue
from lwsboot.tools.status.api_client import Resource
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.objects import created, last_seen, owners_of
from lwsboot.tools.status.pod_status import first_of_each_creator
from lwsboot.tools.status.verdict import Verdict

_KUEUE = "kueue.x-k8s.io"
_BEFORE_THE_REASON = re.compile(
    r"^.*?(?:is forbidden|failed error|Error creating): (?:[Pp]ods? \S+ is (?:forbidden: )?)?"
)


def suspended(group: GroupStatus) -> Verdict | None:
    """Reports a workload that is suspended, by Kueue or by the user, or whose pods Kueue has gated."""
    gated_pod = _pod_gated_by_kueue(group)
    if not group.live.is_suspended and not gated_pod:
        return None
    objects = [group.live.data, *group.live.parts.values()]
    if gated_pod:
        objects.append(gated_pod)
    queue = _queue_name(objects)
    if gated_pod or queue:
        return _queued(group, queue, _find_kueue_workload(group, objects))
    # The queue's label may be on an object that wasn't read: the forbidden workload itself, or its wrapper.
    may_be_queued = group.workload.is_reconstructed or group.workload.shown_as.expansion.wraps
    if may_be_queued and (kueue_workload := _find_kueue_workload(group, objects)):
        return _queued(group, queue, kueue_workload)
    return _suspended_by_user(group)


def _pod_gated_by_kueue(group: GroupStatus) -> Data | None:
    for pod in group.pods_at("gated"):
        if pod.data and _KUEUE in str(pod.data["spec"]["schedulingGates"]):
            return pod.data
    return None


def _queue_name(objects: list[Data]) -> str:
    for item in objects:
        if queue := labels_of(item).get(f"{_KUEUE}/queue-name"):
            return str(queue)
    return ""


def _suspended_by_user(group: GroupStatus) -> Verdict:
    patch = "false"
    for key in reversed(("spec", *group.live.suspend_path)):
        patch = f'{{"{key}": {patch}}}'
    message = f"{group.title} is suspended, so it has no pods"
    fix = f"resume it: kubectl patch {group.kubectl_arguments} --type=merge -p '{patch}'"
    return Verdict("suspended", None, message, fix, "stuck", fix_ends_in_command=True)


def _find_kueue_workload(group: GroupStatus, objects: list[Data]) -> Data | None:
    """Returns Kueue's Workload object. A Job or a JobSet owns its Workload, and a group of pods names it in a label."""
    names = _kueue_workload_names(objects)
    uids = {item["metadata"]["uid"] for item in objects}
    if group.workload.shown_as.expansion.wraps:
        uids |= {wrapper["uid"] for wrapper in owners_of(group.live.data)}
    for version in ("v1beta2", "v1beta1"):
        resource = Resource(f"{_KUEUE}/{version}", "workloads")
        for candidate in group.reader.items_in(resource, group.namespace) or []:
            if candidate["metadata"]["name"] in names:
                return candidate
            if not names and any(owner["uid"] in uids for owner in owners_of(candidate)):
                return candidate
    return None


def _kueue_workload_names(objects: list[Data]) -> set[str]:
    names = set()
    for item in objects:
        labels = labels_of(item)
        for key in (f"{_KUEUE}/prebuilt-workload-name", f"{_KUEUE}/pod-group-name"):
            if key in labels:
                names.add(labels[key])
    return names


def _queued(group: GroupStatus, queue: str, kueue_workload: Data | None) -> Verdict:
    if kueue_workload:
        queue = kueue_workload["spec"].get("queueName", queue)
    message = f"{group.title} waits in Kueue's queue {queue or '(not named)'}"
    if not kueue_workload:
        return Verdict("queued", None, message, f"see `kubectl describe workloads -n {group.namespace}`", "starting")

    describe = f"`kubectl describe workload {kueue_workload['metadata']['name']} -n {group.namespace}`"
    lines = []
    eviction = condition(kueue_workload, "Evicted")
    if eviction.get("status") == "True":
        lines.append(f"evicted: {eviction.get('message')}")
    if kueue_workload["spec"].get("active") is False:
        fix = f"set `spec.active: true` on it; see {describe}"
        return Verdict("queued", None, f"Kueue has deactivated the Workload of {group.title}", fix, "stuck", lines)

    reservation = condition(kueue_workload, "QuotaReserved")
    if reservation.get("status") == "False":
        why = reservation.get("message", "")
        message += f": {shorten(why, 400)}"
        if kueue.needs_a_change(reservation.get("reason", ""), why):
            return Verdict("queued", None, message, "correct the queue, or what the pods ask for", "stuck", lines)
        return Verdict("queued", None, message, "wait for quota, or ask for less", "starting", lines)

    for check in kueue_workload.get("status", {}).get("admissionChecks", []):
        if check.get("state") != "Ready":
            message += f", for the admission check {check.get('name')}: {shorten(check.get('message', ''), 300)}"
            break
    return Verdict("queued", None, message, f"see {describe}", "starting", lines)


def refused(group: GroupStatus) -> Verdict | None:
    """Reports a pod that the API server refuses to create, because of a quota or a policy."""
    for pod in first_of_each_creator(group.pods_at("not-created")):
        event = _current_refusal(group, pod.expected.creator)
        if not event:
            continue
        why = shorten(_BEFORE_THE_REASON.sub("", event.get("message", "")), 400)
        message = f"{pod.name} can't be created: {why}"
        if "quota" in why:
            fix = "raise the quota, free some of it, or change what the pod asks for"
            return Verdict("quota", pod.name, message, fix, "stuck")
        fix = "change the template, or the policy that refuses it"
        if "serviceaccount" in why and "not found" in why:
            fix = "create that ServiceAccount, or change the template's serviceAccountName"
        return Verdict("refused", pod.name, message, fix, "stuck")
    return None


def _current_refusal(group: GroupStatus, creator: str) -> Data | None:
    """An event outlives its cause, so it counts only if its object has created no pod since."""
    if part := group.live.parts.get(creator):
        events = group.reader.events_of(part, "reason=FailedCreate")
    else:
        events = [event for event in group.events if re.search("FailedCreate|CreationFailed", event.get("reason", ""))]
    creation_times = (created(pod.data) for pod in group.pods if pod.data and pod.expected.creator == creator)
    if events and last_seen(events[-1]) >= max(creation_times, default=0):
        return events[-1]
    return None
