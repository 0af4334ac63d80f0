"""Checks for one pod that is late because of its node, image, volumes, init containers, probe or shutdown."""

from lwsboot.core.base.wording import counted, format_duration, shorten, some_of
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.objects import seconds
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.verdict import KUBELET_SECONDS, SCHEDULER_SECONDS, Verdict

# The reasons of the events by which an autoscaler says whether it adds a node for a pod.
_NODE_IS_COMING = ("TriggeredScaleUp", "Nominated")
_NO_NODE_IS_COMING = ("NotTriggerScaleUp", "FailedScaleUp")


def blocked(group: GroupStatus) -> Verdict | None:
    """Reports a pod that won't start unless somebody changes something."""
    for stage in ("node-lost", "no-image", "cannot-start", "unschedulable"):
        pods = group.pods_at(stage)
        if not pods:
            continue
        first = pods[0]
        assert first.data and first.cause
        if stage == "unschedulable" and (group.pods_at("terminating") or _room_is_coming(group, first.data)):
            continue
        message = first.cause.message
        if len(pods) > 1:
            message += f"; the same goes for {counted(len(pods) - 1, 'more pod')}"
        fix = first.cause.fix or "correct the pod's template, or create what it refers to"
        return Verdict.from_cause(first.cause._replace(message=message, fix=fix), first.name, "stuck")
    return None


def _room_is_coming(group: GroupStatus, pod: Data) -> bool:
    """Returns whether preemption or an autoscaler is making room for the pod."""
    if pod["status"].get("nominatedNodeName"):
        return True
    for event in reversed(group.reader.pod_events(pod)):
        if event.get("reason") in _NODE_IS_COMING:
            return True
        if event.get("reason") in _NO_NODE_IS_COMING:
            return False
    return False


def stuck_terminating(group: GroupStatus) -> Verdict | None:
    """Reports a pod that has outlasted its grace period. Its controller creates no new one until it is gone."""
    for pod in group.pods_at("terminating"):
        assert pod.data
        metadata = pod.data["metadata"]
        if group.now - seconds(metadata["deletionTimestamp"]) < KUBELET_SECONDS:
            continue
        duration = format_duration(KUBELET_SECONDS)
        message = f"{pod.name} has been terminating for over {duration}, and blocks the group's restart"
        if finalizers := metadata.get("finalizers"):
            message += f": it waits for the finalizer {some_of(finalizers, limit=3)}"
            patch = '{"metadata": {"finalizers": null}}'
            command = f"kubectl patch pod {pod.name} -n {group.namespace} -p '{patch}'"
            fix = f"check the controller that set it; if that is gone, remove it: {command}"
            return Verdict("terminating", pod.name, message, fix, "stuck", fix_ends_in_command=True)
        fix = f"see whether the node {pod.node} and its kubelet work"
        return Verdict("terminating", pod.name, message, fix, "stuck")
    return None


def helper_runs_on(group: GroupStatus) -> Verdict | None:
    """Reports a pod whose work is done, and which another container keeps from finishing."""
    for pod in group.pods_at("unready"):
        is_done = pod.main_containers and pod.main_containers <= set(pod.finished_containers)
        helpers = pod.running_containers
        if is_done and helpers:
            message = (
                f"{pod.name} has finished in its container {some_of(sorted(pod.main_containers))}, "
                f"but {some_of(helpers)} keeps running, so the pod doesn't complete"
            )
            fix = f"make {helpers[-1]} end too, or make it a sidecar: an init container with `restartPolicy: Always`"
            return Verdict("helper-running", pod.name, message, fix, "starting", stuck_after=KUBELET_SECONDS)
    return None


def helper_may_run_on(group: GroupStatus) -> Verdict | None:
    """Reports a pod with a finished container, where nothing shows which one does the work. It counts as running."""
    for pod in group.pods_at("running"):
        if pod.finished_containers and not pod.main_containers:
            finished = some_of(pod.finished_containers)
            running = some_of(pod.running_containers)
            message = f"{pod.name} has finished in its container {finished}, and {running} keeps running"
            fix = f"if {running} is only a helper, make it a sidecar, or the pod never completes"
            return Verdict("helper-running", pod.name, message, fix, "running")
    return None


def slow(group: GroupStatus) -> Verdict | None:
    """Reports a pod that is still terminating or starting, and may yet get through that by itself."""
    if terminating := group.pods_at("terminating"):
        name = terminating[0].name
        fix = "wait; if it doesn't change, see its finalizers and its node"
        return Verdict("terminating", name, f"{name} is terminating", fix, "starting")
    for stage in ("gated", "unscheduled", "unschedulable", "restarting", "pulling", "init"):
        if stage == "init" and group.waits:  # lwsboot may be the init container, and its wait tells more.
            continue
        if pods := group.pods_at(stage):
            return _still_starting(group, pods[0])
    return None


def _still_starting(group: GroupStatus, pod: PodStatus) -> Verdict:
    assert pod.data and pod.cause
    if pod.stage == "unschedulable":
        message = f"{pod.cause.message}, but the cluster is making room for it"
        return Verdict("unschedulable", pod.name, message, "wait for the node", "starting")
    if pod.stage == "init" and pod.running_containers:
        container = pod.running_containers[-1]
        fix = f"see `kubectl logs {pod.name} -c {container} -n {group.namespace}`"
        return Verdict("init", pod.name, f"{pod.name} runs its init container {container}", fix, "starting")
    if pod.node and (warning := _current_warning(group, pod.data)):
        message = f"{pod.name} can't start ({warning.get('reason')}: {shorten(warning.get('message', ''), 300)})"
        fix = "create or fix the object that it names"
        return Verdict("cant-start", pod.name, message, fix, "starting", stuck_after=KUBELET_SECONDS)
    if pod.stage == "unscheduled":
        return Verdict.from_cause(pod.cause, pod.name, "starting", stuck_after=SCHEDULER_SECONDS)
    return Verdict.from_cause(pod.cause, pod.name, "starting")


def _current_warning(group: GroupStatus, pod: Data) -> Data | None:
    """Returns a scheduled pod's last event if it is a warning. Only events tell that a mount or the network fails."""
    events = group.reader.pod_events(pod)
    if events and events[-1].get("type") == "Warning" and events[-1].get("reason") != "FailedScheduling":
        return events[-1]
    return None


def unready(group: GroupStatus) -> Verdict | None:
    """Reports a pod that isn't ready for any other reason, with the last failure of its probes."""
    pods = group.pods_at("unready", "failed", "crashed", "init-crashed", "init")
    if not pods:
        return None
    pod = pods[0]
    assert pod.data
    events = group.reader.pod_events(pod.data)
    probe_failures = [event.get("message", "") for event in events if event.get("reason") == "Unhealthy"]
    if containers := some_of(pod.unready_containers):
        message = f"{pod.name} isn't ready in its container {containers}"
    else:
        message = f"{pod.name} isn't ready, by its readiness gates"
    fix = f"if it isn't just loading, see `kubectl logs {pod.name} -n {group.namespace}` and its probe"
    return Verdict("unready", pod.name, message, fix, "starting", probe_failures[-1:])
