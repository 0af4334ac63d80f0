"""Explains why one container has ended, and what to do about it."""

import re

from lwsboot.core.pod_causes import Cause
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import logs
from lwsboot.tools.status.container_exits import INIT_CONTAINER, KILLED_CODES
from lwsboot.tools.status.failures import ContainerFailure
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.objects import containers_of

_NO_DEVICE_MEMORY = re.compile(r"(?i)out of memory|OutOfMemoryError|RESOURCE_EXHAUSTED")
_FAILED_PROBE = re.compile(r"failed (\w+) probe")
_MAX_ERROR_CHARS = 200


def explain(failure: ContainerFailure, group: GroupStatus) -> Cause:
    """Returns the cause of the failure. Its message begins with the pod's name."""
    exit = failure.exit
    error = failure.errors.own_error
    container = next(container for container in containers_of(exit.pod) if container["name"] == exit.container)
    where = f"its {exit.role} {exit.container}"
    quote = ""
    if error:
        quote = f": {logs.shown(error, group.secrets)[:_MAX_ERROR_CHARS]}"

    if exit.is_out_of_memory:
        return _oom_killed(f"{failure.name} ran out of memory in {where}", container)
    if _NO_DEVICE_MEMORY.search(error):
        fix = "lower the batch size or the context length, or add devices"
        return Cause("out-of-memory", f"{failure.name} ran out of memory{quote}", fix)
    if not error and (probe := _probe_that_killed(exit.pod, container, group)):
        fix = "give the start more time, with a startupProbe whose failureThreshold covers it"
        return Cause("probe-killed", f"{failure.name} was killed because {where} failed its {probe} probe", fix)
    if not exit.code:
        fix = "keep it running, or use a Job for work that ends"
        return Cause("crash", f"{failure.name} is restarted because {where} ended", fix)
    message = f"{failure.name} failed with exit code {exit.code} in {where}{quote}"
    if exit.role == INIT_CONTAINER:
        return Cause("init-crash", message, _fix_for_crash(failure))
    return Cause("crash", message, _fix_for_crash(failure))


def _oom_killed(message: str, container: Data) -> Cause:
    limit = container.get("resources", {}).get("limits", {}).get("memory")
    if limit:
        return Cause("out-of-memory", f"{message} (limit {limit})", "raise `resources.limits.memory`, or use less")
    return Cause("out-of-memory", f"{message} (no limit)", "request the memory that it needs")


def _probe_that_killed(pod: Data, container: Data, group: GroupStatus) -> str:
    """Returns the type of the probe for which the kubelet has killed the container, or nothing."""
    if "livenessProbe" not in container and "startupProbe" not in container:
        return ""
    for event in group.reader.pod_events(pod):
        if event.get("reason") == "Killing" and (match := _FAILED_PROBE.search(event["message"])):
            return match[1]
    return ""


def _fix_for_crash(failure: ContainerFailure) -> str:
    exit = failure.exit
    if exit.state.get("reason") == "StartError":
        return "correct its command, or its image"
    if exit.code in KILLED_CODES and not failure.errors.own_error:
        return "find out who killed it; if it was for lack of memory, the node's log shows that"
    command = "kubectl logs"
    if exit.pod["spec"].get("restartPolicy") != "Never":
        command += " --previous"
    command += f" {failure.name} -c {exit.container} -n {exit.pod['metadata']['namespace']}"
    return f"fix the error in its log; `{command}` shows that log while the pod exists"
