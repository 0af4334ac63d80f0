"""Explains from the API's objects why a pod is late. A waiting pod and `status` both use these messages."""

import re
from typing import Any, NamedTuple

from lwsboot.core.base.wording import shorten
from lwsboot.core.controllers import kubeflow, volcano

ApiObject = dict[str, Any]

# A restart rule has the kubelet end all containers of a pod. It then reports this reason, exit code 137 and no times.
RESTARTING_ALL = "RestartingAllContainers"
_IMAGE_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


class Cause(NamedTuple):
    """One reason why a pod is late, and what to do about it."""

    code: str
    message: str
    fix: str = ""
    detail: str = ""  # The kubelet's own message.

    def __str__(self) -> str:
        if self.fix:
            return f"{self.message}; {self.fix}"
        return self.message


def condition(item: ApiObject, kind: str) -> ApiObject:
    """Returns the object's status condition of this type. It is empty if there is none."""
    conditions = item.get("status", {}).get("conditions") or []
    return next((entry for entry in conditions if entry.get("type") == kind), {})


def is_ready(pod: ApiObject) -> bool:
    """Returns whether the pod's Ready condition is true."""
    return condition(pod, "Ready").get("status") == "True"


def of_pod(pod: ApiObject, namespace: str = "") -> Cause | None:
    """Returns why the pod doesn't run, or None once all its containers do.

    If a namespace is given, a fix that suggests `kubectl describe` names it.
    """
    name = pod["metadata"]["name"]
    status = pod["status"]
    if pod["metadata"].get("deletionTimestamp"):
        return Cause("terminating", f"{name} is terminating", "lwsboot keeps waiting for its replacement")
    if status.get("phase") in ("Succeeded", "Failed"):
        message = f"{name} has finished ({status['phase']}) and lost its DNS record"
        return Cause("finished", message, "restart all pods of the group together")
    if not pod["spec"].get("nodeName"):
        return _of_unscheduled_pod(name, pod)
    for key in ("initContainerStatuses", "containerStatuses"):
        for container in status.get(key, []):
            if cause := _of_container(name, namespace, container, is_init=key == "initContainerStatuses"):
                return cause
    return None


def _of_unscheduled_pod(name: str, pod: ApiObject) -> Cause:
    gates = [gate["name"] for gate in pod["spec"].get("schedulingGates", [])]
    if gates:
        message = f"{name} is Pending (SchedulingGated by {shorten(', '.join(gates))})"
        return Cause("gated", message, "see why the controller that set the gate hasn't removed it")
    scheduled = condition(pod, "PodScheduled")
    if not scheduled:
        fix = f"check that the scheduler {pod['spec'].get('schedulerName', 'default-scheduler')} runs"
        return Cause("no-scheduler", f"{name} is Pending (no scheduler has looked at it)", fix)
    # What follows the count of nodes only says that the scheduler found no other way.
    node_counts = re.split(r"\.? (?:no new claims to deallocate|preemption:)", str(scheduled.get("message")))[0]
    reason = shorten(f"{scheduled.get('reason')}: {node_counts}", 250)
    return Cause("unschedulable", f"{name} is Pending ({reason})", _fix_for_unschedulable(pod, node_counts))


def _fix_for_unschedulable(pod: ApiObject, node_counts: str) -> str:
    """Some nodes are always ruled out by their labels or taints. That matters only if no other lacks room."""
    lacks_room = "Insufficient" in node_counts or "Too many pods" in node_counts
    if "node affinity/selector" in node_counts and not lacks_room:
        labels = ", ".join(f"{key}={value}" for key, value in pod["spec"].get("nodeSelector", {}).items())
        if labels:
            return f"add nodes that match the pod's nodeSelector ({shorten(labels, 200)}) and affinity, or change those"
        return "add nodes that match the pod's node affinity, or change that"
    if "untolerated taint" in node_counts and not lacks_room:
        return "give the pod a toleration for that taint, or add nodes without it"
    return "free some nodes, or change the pod's resource requests"


def _of_container(name: str, namespace: str, container: ApiObject, is_init: bool) -> Cause | None:
    state = container.get("state", {})
    waiting = state.get("waiting", {})
    terminated = state.get("terminated", {})
    reason = waiting.get("reason")
    detail = waiting.get("message", "")
    describe_pod = f"see `kubectl describe pod {name}`"
    if namespace:
        describe_pod = f"see `kubectl describe -n {namespace} pod {name}`"
    if reason in _IMAGE_PULL_REASONS:
        message = f"{name} can't pull its image {container['image']} ({reason})"
        return Cause("image", message, "check the name and the pull secret", detail)
    if RESTARTING_ALL in (reason, terminated.get("reason")):
        return Cause("restarting", f"{name} restarts all its containers, by a restart rule", describe_pod)
    if reason == "CrashLoopBackOff" or terminated.get("exitCode"):
        fix = f"see `kubectl logs --previous {name} -c {container['name']}`"
        if is_init:
            return Cause("init-crash", f"{name} is crash-looping in an init container", fix)
        return Cause("crash", f"{name} is crash-looping", fix)
    if reason == "ContainerCreating":
        return Cause("pulling", f"{name} is pulling its image {container['image']} or mounting volumes", describe_pod)
    if reason == "PodInitializing":
        return Cause("init", f"{name} is pulling images or running its init containers", describe_pod)
    if reason:
        return Cause("cant-start", f"{name} can't start ({reason}: {shorten(detail, 150)})")
    return None


def of_service(name: str, spec: ApiObject | None) -> Cause | None:
    """Returns what is wrong with the Service that gives the pods their names. `spec` is None if it is missing."""
    if spec is None:
        fix = "create it with `clusterIP: None` and `publishNotReadyAddresses: true`"
        return Cause("no-endpoint", f"the Service {name} is missing", fix)
    if spec.get("clusterIP") != "None":
        return Cause("no-endpoint", f"the Service {name} is not headless", "recreate it with `clusterIP: None`")
    return None


def of_endpoint(service: str, spec: ApiObject, pod: ApiObject, host: str) -> Cause | None:
    """Returns why the Service with this spec leaves out the pod, or None if it should list it."""
    selector = spec.get("selector", {})
    labels = pod["metadata"].get("labels", {})
    if not selector.items() <= labels.items():
        return Cause("no-endpoint", f"the Service {service} does not select {host}", "correct its selector")
    if pod["status"].get("podIP") and not spec.get("publishNotReadyAddresses") and not is_ready(pod):
        message = f"the Service {service} hides unready pods such as {host}"
        return Cause("no-endpoint", message, _how_to_publish_unready(labels))
    return None


def _how_to_publish_unready(pod_labels: ApiObject) -> str:
    """Volcano and Kubeflow create the Service themselves, so the user can't simply edit it."""
    if volcano.PREFIX + "job-name" in pod_labels:
        return f"give the Volcano Job the plugin `{volcano.SVC_PLUGIN}`"
    if kubeflow.OPERATOR in pod_labels:
        return "the operator has no setting for that, so let the pod get ready without its peers"
    return "set `publishNotReadyAddresses: true` on it"


def of_pod_group(name: str, group: ApiObject) -> Cause:
    """Returns the state of a Volcano PodGroup. The cause has no fix once the gang runs."""
    status = group.get("status", {})
    queue = group.get("spec", {}).get("queue", "default")
    parts = [f"the PodGroup {name} is {status.get('phase', 'Pending')} in the queue {queue}"]
    if conditions := status.get("conditions"):
        newest = max(conditions, key=lambda entry: entry.get("lastTransitionTime", ""))
        parts.append(f"{newest.get('type')}, {newest.get('reason')}: {shorten(newest.get('message', ''), 200)}")
    annotations = group["metadata"].get("annotations", {})
    inherited = [f"{key}={shorten(value, 40)}" for key, value in annotations.items() if key.startswith("volcano.sh/")]
    if inherited:
        parts.append("with " + ", ".join(inherited))
    message = "; ".join(parts)
    if status.get("phase") == "Running":
        return Cause("gang", message)
    return Cause("gang", message, "check the queue's quota and the cluster's free capacity")
