"""Why the pods aren't let in: a suspension, Kueue's queue, or a refusal to create them."""

import re

from lwsboot.core.base.wording import shorten
from lwsboot.core.pod_causes import condition
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.status import kueue
from lwsboot.tools.status.api_client import Resource
from lwsboot.tools.status.group_status import GroupStatus, Verdict
from lwsboot.tools.status.objects import created, last_seen

_KUEUE = "kueue.x-k8s.io"
_BEFORE_THE_REASON = re.compile(
    r"^.*?(?:is forbidden|failed error|Error creating): (?:[Pp]ods? \S+ is (?:forbidden: )?)?"
)


def suspended(case: GroupStatus) -> Verdict | None:
    gated = [row for row in case.at("gated") if row.pod and _KUEUE in str(row.pod["spec"]["schedulingGates"])]
    if not case.live.is_suspended and not gated:
        return None
    objects = [case.live.data, *case.live.parts.values(), *(row.pod for row in gated[:1] if row.pod)]
    queue = next(filter(None, (labels_of(each).get(f"{_KUEUE}/queue-name") for each in objects)), None)
    if gated or queue or case.subject.is_surmised or case.subject.shown_as.expansion.wraps:
        entry = _kueue_workload(case, objects)
        if gated or queue or entry:
            return _queued(case, queue, entry)
    patch = "false"
    for key in reversed(("spec", *case.live.suspend_path)):
        patch = f'{{"{key}": {patch}}}'
    fix = f"resume it: kubectl patch {case.command_hint} --type=merge -p '{patch}'"
    return Verdict("suspended", None, f"{case.title} is suspended, so it has no pods", fix, "stuck")


def _kueue_workload(case: GroupStatus, objects: list[Data]) -> Data | None:
    """A Job's or JobSet's is owned by it. A group of pods names its own."""
    names = {
        labels_of(each).get(f"{_KUEUE}/{key}")
        for each in objects
        for key in ("prebuilt-workload-name", "pod-group-name")
    } - {None}
    wrappers = case.live.data["metadata"].get("ownerReferences", []) if case.subject.shown_as.expansion.wraps else []
    uids = {each["metadata"]["uid"] for each in objects} | {each["uid"] for each in wrappers}
    for version in ("v1beta2", "v1beta1"):
        resource = Resource(f"{_KUEUE}/{version}", "workloads")
        for each in case.reader.items_in(resource, case.live.workload.namespace) or []:
            owners = {owner["uid"] for owner in each["metadata"].get("ownerReferences", [])}
            if each["metadata"]["name"] in names or (owners & uids and not names):
                return each
    return None


def _queued(case: GroupStatus, queue: str | None, entry: Data | None) -> Verdict:
    queue = entry["spec"].get("queueName", queue) if entry else queue
    waits = f"{case.title} waits in Kueue's queue {queue or '(not named)'}"
    namespace = case.live.workload.namespace
    if not entry:
        return Verdict("queued", None, waits, f"see `kubectl describe workloads -n {namespace}`", "starting")
    describe = f"`kubectl describe workload {entry['metadata']['name']} -n {namespace}`"
    reserved, evicted = condition(entry, "QuotaReserved"), condition(entry, "Evicted")
    checks = [each for each in entry.get("status", {}).get("admissionChecks", []) if each.get("state") != "Ready"]
    lines = [f"evicted: {evicted.get('message')}"] if evicted.get("status") == "True" else []
    if entry["spec"].get("active") is False:
        fix = f"set `spec.active: true` on it; see {describe}"
        return Verdict("queued", None, f"Kueue has deactivated the Workload of {case.title}", fix, "stuck", lines)
    if reserved.get("status") == "False":
        why = shorten(reserved.get("message", ""), 400)
        is_hopeless = kueue.needs_a_change(reserved.get("reason", ""), reserved.get("message", ""))
        fix = "correct the queue, or what the pods ask for" if is_hopeless else "wait for quota, or ask for less"
        return Verdict("queued", None, f"{waits}: {why}", fix, "stuck" if is_hopeless else "starting", lines)
    if checks:
        waits += f", for the admission check {checks[0].get('name')}: {shorten(checks[0].get('message', ''), 300)}"
    return Verdict("queued", None, waits, f"see {describe}", "starting", lines)


def refused(case: GroupStatus) -> Verdict | None:
    """An event outlives its cause, so it counts only if its object has made no pod since."""
    missing = {row.seat.creator: row for row in reversed(case.at("not-created"))}
    for maker, row in reversed(missing.items()):
        if part := case.live.parts.get(maker):
            events = case.reader.events_of(part, "reason=FailedCreate")
        else:
            events = [each for each in case.events if re.search("FailedCreate|CreationFailed", each.get("reason", ""))]
        pods = (each.pod for each in case.rows if each.pod and each.seat.creator == maker)
        if events and last_seen(events[-1]) >= max(map(created, pods), default=0):
            why = shorten(_BEFORE_THE_REASON.sub("", events[-1].get("message", "")), 400)
            if "quota" in why:
                fix = "raise the quota, free some of it, or change what the pod asks for"
                return Verdict("quota", row.name, f"{row.name} can't be created: {why}", fix, "stuck")
            fix = "change the template, or the policy that refuses it"
            return Verdict("refused", row.name, f"{row.name} can't be created: {why}", fix, "stuck")
    return None
