"""Checks for pods that wait for Volcano to admit their PodGroup.

Volcano marks every gang that doesn't run as `Unschedulable`, also one that only waits for its turn. So a gang is stuck
at once only if its queue or the nodes show that its turn never comes.
"""

import re

from lwsboot.core import pod_causes
from lwsboot.core.controllers import POD_GROUP
from lwsboot.core.pod_causes import condition
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.admission.pod import amount
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.api_client import Resource
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.verdict import SCHEDULER_SECONDS, Verdict

_API_VERSION = "scheduling.volcano.sh/v1beta1"
_POD_GROUPS = Resource(_API_VERSION, "podgroups")
_QUEUES = Resource(_API_VERSION, "queues", is_namespaced=False)
_NO_NODE_AVAILABLE = re.compile(r"0/\d+ nodes are unavailable: (.*)")
_NODE_MISMATCH = re.compile(r"node affinity/selector|untolerated taint")


def not_admitted(group: GroupStatus) -> Verdict | None:
    """Reports the first pod without a node that belongs to a gang, unless that gang runs."""
    for pod in group.pods_at("unscheduled", "unschedulable", "not-created"):
        if pod.data:
            gang_name = pod.data["metadata"].get("annotations", {}).get(POD_GROUP)
        else:
            gang_name = group.live.pod_group
        if gang_name:
            return _check_gang(group, pod, gang_name)
    return None


def _check_gang(group: GroupStatus, pod: PodStatus, gang_name: str) -> Verdict | None:
    gangs = group.reader.items_in(_POD_GROUPS, group.namespace)
    if gangs is None:  # They can't be read, so only the pod's own condition is known.
        if pod.stage != "unschedulable" or not pod.cause:
            return None
        advice = "check the queue's quota and the cluster's free capacity"
        return _waits_for_gang(pod, pod.cause.message, advice, _why_no_node_fits(group))
    gang = next((gang for gang in gangs if gang["metadata"]["name"] == gang_name), None)
    if not gang:
        message = f"{pod.name} belongs to the PodGroup {gang_name}, which doesn't exist"
        return Verdict("gang", pod.name, message, "create it", "starting", stuck_after=SCHEDULER_SECONDS)
    cause = pod_causes.of_pod_group(gang_name, gang)
    if not cause.fix:  # The gang runs, so this pod has a problem of its own.
        return None
    obstacle = _why_no_node_fits(group) or _why_the_queue_refuses(group, gang)
    return _waits_for_gang(pod, cause.message, cause.fix, obstacle)


def _waits_for_gang(pod: PodStatus, gang_state: str, advice: str, obstacle: str) -> Verdict:
    """`obstacle` says why the gang's turn never comes, and how to change that. It is empty if waiting may help."""
    message = f"{pod.name} waits for its gang: {gang_state}"
    if obstacle:
        return Verdict("gang", pod.name, message, obstacle, "stuck")
    return Verdict("gang", pod.name, message, f"wait for its turn, or {advice}", "starting")


def _why_no_node_fits(group: GroupStatus) -> str:
    """Volcano checks the resources first, so a busy node doesn't show whether it would match."""
    for pod in group.pods_at("unschedulable"):
        scheduled = condition(pod.data or {}, "PodScheduled")
        match = _NO_NODE_AVAILABLE.search(scheduled.get("message", ""))
        if not match:
            continue
        reasons = re.split(r", (?=\d)", match[1])
        if all(_NODE_MISMATCH.search(reason) for reason in reasons):
            return f"no node matches {pod.name}; correct its selector or its tolerations, or add such a node"
    return ""


def _why_the_queue_refuses(group: GroupStatus, gang: Data) -> str:
    name = gang.get("spec", {}).get("queue", "default")
    queues = {queue["metadata"]["name"]: queue for queue in group.reader.items(_QUEUES) or []}
    if not queues:
        return ""
    if name not in queues:
        return f"the queue {name} doesn't exist; create it, or name another"
    state = queues[name].get("status", {}).get("state", "Open")
    if state != "Open":
        return f"the queue {name} is {state}; open it, or name another"
    return _why_it_exceeds_the_queue(group, gang, queues[name])


def _why_it_exceeds_the_queue(group: GroupStatus, gang: Data, queue: Data) -> str:
    location = group.live.workload.spec
    requests = overlay.to_node(gang.get("spec", {}).get("minResources") or {}, location)
    capability = overlay.to_node(queue.get("spec", {}).get("capability") or {}, location)
    for resource, limit in capability.mapping().items():
        if 0 < (amount(limit) or 0) < (amount(requests[resource]) or 0):
            return f"ask for less: it needs {requests[resource].text()} {resource}, and the queue allows {limit.text()}"
    return ""
