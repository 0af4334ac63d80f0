"""Why a pod is late, by the API's objects. A waiting pod and `status` both say it in these words."""

import re
from typing import Any, NamedTuple

from lwsboot.core.base.wording import shorten
from lwsboot.core.controllers import kubeflow, volcano

ApiObject = dict[str, Any]

# A restart rule has the kubelet end all containers of a pod. It then reports this reason, exit code 137 and no times.
RESTARTING_ALL = "RestartingAllContainers"
_IMAGE_TROUBLE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


class Cause(NamedTuple):
    code: str
    message: str
    fix: str = ""
    detail: str = ""  # The kubelet's own words.

    def __str__(self) -> str:
        return f"{self.message}; {self.fix}" if self.fix else self.message


def condition(item: ApiObject, kind: str) -> ApiObject:
    return next((each for each in item.get("status", {}).get("conditions") or [] if each.get("type") == kind), {})


def is_ready(pod: ApiObject) -> bool:
    return condition(pod, "Ready").get("status") == "True"


def of_pod(pod: ApiObject) -> Cause | None:
    """None once all its containers run."""
    name, status = pod["metadata"]["name"], pod["status"]
    if pod["metadata"].get("deletionTimestamp"):
        return Cause("terminating", f"{name} is terminating", "the wait goes on for its replacement")
    if status.get("phase") in ("Succeeded", "Failed"):
        message = f"{name} has finished ({status['phase']}) and lost its DNS record"
        return Cause("finished", message, "restart all pods of the group together")
    if not pod["spec"].get("nodeName"):
        return _unplaced(name, pod)
    for key in ("initContainerStatuses", "containerStatuses"):
        for container in status.get(key, []):
            if cause := _of_container(name, container, is_init=key == "initContainerStatuses"):
                return cause
    return None


def _unplaced(name: str, pod: ApiObject) -> Cause:
    if gates := [each["name"] for each in pod["spec"].get("schedulingGates", [])]:
        message = f"{name} is Pending (SchedulingGated by {shorten(', '.join(gates))})"
        return Cause("gated", message, "see why the controller that set the gate hasn't removed it")
    if not (scheduled := condition(pod, "PodScheduled")):
        fix = f"check that the scheduler {pod['spec'].get('schedulerName', 'default-scheduler')} runs"
        return Cause("no-scheduler", f"{name} is Pending (no scheduler has looked at it)", fix)
    # What follows the count of nodes only says that the scheduler found no other way.
    said = re.split(r"\.? (?:no new claims to deallocate|preemption:)", str(scheduled.get("message")))[0]
    why = shorten(f"{scheduled.get('reason')}: {said}", 250)
    return Cause("unschedulable", f"{name} is Pending ({why})", "free some nodes, or change what it asks for")


def _of_container(name: str, container: ApiObject, is_init: bool) -> Cause | None:
    state = container.get("state", {})
    waiting, describe = state.get("waiting", {}), f"see `kubectl describe pod {name}`"
    reason, detail = waiting.get("reason"), waiting.get("message", "")
    if reason in _IMAGE_TROUBLE:
        message = f"{name} can't pull its image {container['image']} ({reason})"
        return Cause("image", message, "check the name and the pull secret", detail)
    if RESTARTING_ALL in (reason, state.get("terminated", {}).get("reason")):
        return Cause("restarting", f"{name} restarts all its containers, by a restart rule", describe)
    if reason == "CrashLoopBackOff" or state.get("terminated", {}).get("exitCode"):
        code, where = ("init-crash", " in an init container") if is_init else ("crash", "")
        fix = f"see `kubectl logs --previous {name} -c {container['name']}`"
        return Cause(code, f"{name} is crash-looping{where}", fix)
    if reason == "ContainerCreating":
        return Cause("pulling", f"{name} is pulling its image {container['image']} or mounting volumes", describe)
    if reason == "PodInitializing":
        return Cause("init", f"{name} is pulling images or running its init containers", describe)
    return Cause("cant-start", f"{name} can't start ({reason}: {shorten(detail, 150)})") if reason else None


def of_service(name: str, spec: ApiObject | None) -> Cause | None:
    """Of the one that gives the pods their names."""
    if spec is None:
        fix = "create it with `clusterIP: None` and `publishNotReadyAddresses: true`"
        return Cause("no-endpoint", f"the Service {name} is missing", fix)
    if spec.get("clusterIP") != "None":
        return Cause("no-endpoint", f"the Service {name} is not headless", "recreate it with `clusterIP: None`")
    return None


def of_endpoint(service: str, spec: ApiObject, pod: ApiObject, host: str) -> Cause | None:
    if not spec.get("selector", {}).items() <= pod["metadata"].get("labels", {}).items():
        return Cause("no-endpoint", f"the Service {service} does not select {host}", "correct its selector")
    if pod["status"].get("podIP") and not spec.get("publishNotReadyAddresses") and not is_ready(pod):
        message = f"the Service {service} hides unready pods such as {host}"
        return Cause("no-endpoint", message, _how_to_publish(pod))
    return None


def _how_to_publish(pod: ApiObject) -> str:
    """Volcano and Kubeflow make the Service themselves."""
    labels = pod["metadata"].get("labels", {})
    if volcano.PREFIX + "job-name" in labels:
        return f"give the Volcano Job the plugin `{volcano.SVC_PLUGIN}`"
    if kubeflow.OPERATOR in labels:
        return "the operator has no setting for that, so let the pod get ready without its peers"
    return "set `publishNotReadyAddresses: true` on it"


def of_pod_group(name: str, group: ApiObject) -> Cause:
    """Volcano's. It has no fix once the gang runs."""
    status, spec = group.get("status", {}), group.get("spec", {})
    parts = [f"the PodGroup {name} is {status.get('phase', 'Pending')} in the queue {spec.get('queue', 'default')}"]
    if conditions := status.get("conditions"):
        newest = max(conditions, key=lambda each: each.get("lastTransitionTime", ""))
        parts.append(f"{newest.get('type')}, {newest.get('reason')}: {shorten(newest.get('message', ''), 200)}")
    annotations = group["metadata"].get("annotations", {})
    if inherited := [
        f"{key}={shorten(value, 40)}" for key, value in annotations.items() if key.startswith("volcano.sh/")
    ]:
        parts.append("with " + ", ".join(inherited))
    fix = "" if status.get("phase") == "Running" else "check the queue's quota and the cluster's free capacity"
    return Cause("gang", "; ".join(parts), fix)
