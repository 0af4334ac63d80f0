"""Pods that wait for Volcano to admit their PodGroup.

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
from lwsboot.tools.status.group_status import SCHEDULER_SECONDS, GroupStatus, Verdict
from lwsboot.tools.status.pod_status import PodStatus

_API_VERSION = "scheduling.volcano.sh/v1beta1"
_POD_GROUPS, _QUEUES = Resource(_API_VERSION, "podgroups"), Resource(_API_VERSION, "queues", is_namespaced=False)
_NODES = re.compile(r"0/\d+ nodes are unavailable: (.*)")
_MISMATCH = re.compile(r"node affinity/selector|untolerated taint")


def not_admitted(case: GroupStatus) -> Verdict | None:
    for row in case.at("unscheduled", "unschedulable", "not-created"):
        name = row.pod["metadata"].get("annotations", {}).get(POD_GROUP) if row.pod else case.live.pod_group
        if name:
            return _of_row(case, row, name)
    return None


def _of_row(case: GroupStatus, row: PodStatus, name: str) -> Verdict | None:
    groups = case.reader.items_in(_POD_GROUPS, case.live.workload.namespace)
    group = next((each for each in groups or [] if each["metadata"]["name"] == name), None)
    if groups is not None and not group:
        message = f"{row.name} belongs to the PodGroup {name}, which doesn't exist"
        return Verdict("gang", row.name, message, "create it", "starting", patience=SCHEDULER_SECONDS)
    if group:
        _, state, advice, _ = pod_causes.of_pod_group(name, group)
        if not advice:  # The gang runs, so this pod's trouble is its own.
            return None
    elif row.stage == "unschedulable" and row.cause:
        state, advice = row.cause.message, "check the queue's quota and the cluster's free capacity"
    else:
        return None
    message = f"{row.name} waits for its gang: {state}"
    if fix := _why_no_node_fits(case) or (group and _why_the_queue_refuses(case, group)):
        return Verdict("gang", row.name, message, fix, "stuck")
    return Verdict("gang", row.name, message, f"wait for its turn, or {advice}", "starting")


def _why_no_node_fits(case: GroupStatus) -> str:
    """Volcano checks the resources first, so a busy node doesn't show whether it would match."""
    for row in case.at("unschedulable"):
        nodes = _NODES.search(condition(row.pod or {}, "PodScheduled").get("message", ""))
        if nodes and all(map(_MISMATCH.search, re.split(r", (?=\d)", nodes[1]))):
            return f"no node matches {row.name}; correct its selector or its tolerations, or add such a node"
    return ""


def _why_the_queue_refuses(case: GroupStatus, group: Data) -> str:
    spec = group.get("spec", {})
    name = spec.get("queue", "default")
    queues = {each["metadata"]["name"]: each for each in case.reader.items(_QUEUES) or []}
    if not queues:
        return ""
    if name not in queues:
        return f"the queue {name} doesn't exist; create it, or name another"
    if (state := queues[name].get("status", {}).get("state", "Open")) != "Open":
        return f"the queue {name} is {state}; open it, or name another"
    place = case.live.workload.spec
    asked = overlay.to_node(spec.get("minResources") or {}, place)
    for resource, most in (
        overlay.to_node(queues[name].get("spec", {}).get("capability") or {}, place).mapping().items()
    ):
        if 0 < (amount(most) or 0) < (amount(asked[resource]) or 0):
            return f"ask for less: it needs {asked[resource].text()} {resource}, and the queue allows {most.text()}"
    return ""
