"""One pod that doesn't get on: its node, its image, its volumes, its init containers, its probe or its end."""

from lwsboot.core.base.wording import counted, shorten, some_of
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import removals
from lwsboot.tools.status.blame import EVICTION_FIX
from lwsboot.tools.status.group_status import SCHEDULER_SECONDS, GroupStatus, Verdict
from lwsboot.tools.status.objects import seconds
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.timeline import span

_KUBELET_SECONDS = 60


def blocked(case: GroupStatus) -> Verdict | None:
    """A pod that won't get on by itself."""
    for stage in ("node-lost", "no-image", "cannot-start", "unschedulable"):
        if (rows := case.at(stage)) and (cause := rows[0].cause) and (pod := rows[0].pod):
            if stage == "unschedulable" and (case.at("terminating") or _room_is_coming(case, pod)):
                continue
            alike = f"; the same goes for {counted(len(rows) - 1, 'more pod')}" if rows[1:] else ""
            fix = cause.fix or "correct the pod's template, or create what it refers to"
            return Verdict.of(cause._replace(message=cause.message + alike, fix=fix), rows[0].name, "stuck")
    return None


def _room_is_coming(case: GroupStatus, pod: Data) -> bool:
    """By preemption, or from an autoscaler."""
    if pod["status"].get("nominatedNodeName"):
        return True
    reasons = ("TriggeredScaleUp", "Nominated", "NotTriggerScaleUp", "FailedScaleUp")
    said = [each["reason"] for each in case.reader.pod_events(pod) if each.get("reason") in reasons]
    return bool(said) and said[-1] in reasons[:2]


def evicted(case: GroupStatus) -> Verdict | None:
    for row in case.at("failed", "terminating"):
        assert row.pod
        if eviction := removals.eviction_of(row.pod):
            message = f"{row.name} was stopped on {row.node} ({eviction})"
            return Verdict("evicted", row.name, message, EVICTION_FIX, "failing")
    return None


def never_deleted(case: GroupStatus) -> Verdict | None:
    """A pod that has outlasted its grace period. Its controller makes no new one until it is gone."""
    for row in case.at("terminating"):
        assert row.pod
        metadata, namespace = row.pod["metadata"], case.live.workload.namespace
        if case.now - seconds(metadata["deletionTimestamp"]) < _KUBELET_SECONDS:
            continue
        message = f"{row.name} has been terminating for over {span(_KUBELET_SECONDS)}, and blocks the group's restart"
        fix = f"see whether the node {row.node} and its kubelet work"
        if finalizers := metadata.get("finalizers"):
            message += f": it is held by the finalizer {some_of(finalizers, limit=3)}"
            patch = f"""kubectl patch pod {row.name} -n {namespace} -p '{{"metadata": {{"finalizers": null}}}}'"""
            fix = f"check the controller that set it; if that is gone, remove it: {patch}"
        return Verdict("terminating", row.name, message, fix, "stuck")
    return None


def helper_runs_on(case: GroupStatus) -> Verdict | None:
    """A pod whose work is done, and which another container keeps from finishing."""
    for row in case.at("unready"):
        is_done = row.main_containers and row.main_containers <= set(row.finished_containers)
        if is_done and (helpers := row.running_containers):
            message = (
                f"{row.name} has finished in its container {some_of(sorted(row.main_containers))}, "
                f"but {some_of(helpers)} runs on, so the pod doesn't complete"
            )
            fix = f"make {helpers[-1]} end too, or make it a sidecar: an init container with `restartPolicy: Always`"
            return Verdict("helper-running", row.name, message, fix, "starting", patience=_KUBELET_SECONDS)
    return None


def helper_may_run_on(case: GroupStatus) -> Verdict | None:
    """Reports a pod with a finished container, where nothing shows which one does the work. It counts as running."""
    for row in case.at("running"):
        if row.finished_containers and not row.main_containers:
            running = some_of(row.running_containers)
            message = (
                f"{row.name} has finished in its container {some_of(row.finished_containers)}, and {running} runs on"
            )
            fix = f"if {running} is only a helper, make it a sidecar, or the pod never completes"
            return Verdict("helper-running", row.name, message, fix, "running")
    return None


def slow(case: GroupStatus) -> Verdict | None:
    """A pod that is on its way."""
    for row in case.at("terminating"):
        fix = "wait; if it stays, see its finalizers and its node"
        return Verdict("terminating", row.name, f"{row.name} is terminating", fix, "starting")
    for stage in ("gated", "unscheduled", "unschedulable", "restarting", "pulling", "init"):
        for row in case.at(stage):
            if stage != "init" or not case.waits:  # Then lwsboot may be the init container.
                return _on_its_way(case, row)
    return None


def _on_its_way(case: GroupStatus, row: PodStatus) -> Verdict:
    assert row.pod and row.cause
    namespace = case.live.workload.namespace
    if row.stage == "unschedulable":
        message = f"{row.cause.message}, but room is being made"
        return Verdict("unschedulable", row.name, message, "wait for the node", "starting")
    if row.stage == "init" and (running := row.running_containers):
        fix = f"see `kubectl logs {row.name} -c {running[-1]} -n {namespace}`"
        return Verdict("init", row.name, f"{row.name} runs its init container {running[-1]}", fix, "starting")
    # Only events tell that a mount or the network fails.
    for event in case.reader.pod_events(row.pod)[-1:] if row.node else ():
        if event.get("type") == "Warning" and event.get("reason") != "FailedScheduling":
            message = f"{row.name} can't start ({event.get('reason')}: {shorten(event.get('message', ''), 300)})"
            fix = "create or mend what it names"
            return Verdict("cant-start", row.name, message, fix, "starting", patience=_KUBELET_SECONDS)
    cause = row.cause._replace(fix=row.cause.fix.replace("describe pod", f"describe -n {namespace} pod"))
    return Verdict.of(cause, row.name, "starting", SCHEDULER_SECONDS if row.stage == "unscheduled" else None)


def unready(case: GroupStatus) -> Verdict | None:
    for row in case.at("unready", "failed", "crashed", "init-crashed", "init"):
        assert row.pod
        probes = [each for each in case.reader.pod_events(row.pod) if each.get("reason") == "Unhealthy"]
        what = some_of(row.unready_containers)
        message = f"{row.name} isn't ready" + (f" in its container {what}" if what else ", by its readiness gates")
        fix = f"if it isn't just loading, see `kubectl logs {row.name} -n {case.live.workload.namespace}` and its probe"
        return Verdict("unready", row.name, message, fix, "starting", [each.get("message", "") for each in probes[-1:]])
    return None
