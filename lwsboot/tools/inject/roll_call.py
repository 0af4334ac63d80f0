"""Whether the roll call is shown to be safe for a job. Only then does `inject` turn it on.

The roll call is a barrier. It is safe if the framework needs all pods at once anyway, if every pod gets there without
help from a peer's workload, and if no pod ever comes to it a second time by itself.
"""

from collections.abc import Sequence

from lwsboot.core import frameworks
from lwsboot.core.model.launch import Launch
from lwsboot.tools.inject.findings import RuleMessages, WorkloadKey
from lwsboot.tools.inject.selected_container import SelectedContainer
from lwsboot.tools.lint import TOPICS
from lwsboot.tools.manifest.containers import GATING_PROBES
from lwsboot.tools.plan.container import PlannedContainer

# Without the roll call the lint may only suspect these. With it they are sure to stall.
_STALLING_CODES = {"parallelism", "probe-too-short", *(rule.code for rule in TOPICS["readiness"])}


def why_unsafe(job: Sequence[SelectedContainer]) -> str:
    """Returns the first reason for which the job's containers don't show the roll call to be safe."""
    with_lwsboot = {choice.container.template.title for choice in job}
    for template in job[0].container.workload.templates():
        if template.is_mpi_worker and template.title not in with_lwsboot:
            return f"the pods of {template.title} only run sshd"
    for choice in job:
        if reason := _why_unsafe_in(choice):
            return reason
    return ""


def obstacles(with_roll_call: RuleMessages, without_roll_call: RuleMessages) -> dict[WorkloadKey, str]:
    """Returns, for each workload, the first finding that the roll call causes or makes certain."""
    reasons: dict[WorkloadKey, str] = {}
    for key, messages in with_roll_call.items():
        for code, message in messages.items():
            if code in _STALLING_CODES or code not in without_roll_call.get(key, ()):
                reasons.setdefault(key, f"with it, {message}")
    return reasons


def _why_unsafe_in(choice: SelectedContainer) -> str:
    container = choice.container
    if any(launch.rejoining == "at any time" for launch in container.launches):
        return "its framework lets pods join at any time"
    if container.runs_jax or not all(map(_needs_all_pods, container.launches)):
        return "nothing shows that its pods must all run at the same time"
    if container.workload.restarts.pod_restarts_alone(container.template):
        return "a pod that fails is restarted alone, and would wait for peers that are past the roll call"
    step = choice.earlier_container
    if choice.placement and choice.placement.is_inside:
        if choice.placement.has_unknown_ranks:
            return "only the pods can tell whether its script makes one job of them"
        step = step or choice.placement.earlier_step
    if step:
        return f"{step} comes first, and may wait for a peer that is still in the roll call"
    if _may_lack_a_name(container):
        return f"the Service {container.template.subdomain} isn't in these files, and may hide pods that aren't ready"
    return ""


def _needs_all_pods(launch: Launch) -> bool:
    """Returns whether the pod's frameworks need every pod at once.

    A pod that awaits no peer may meet the others outside the group, or not at all.
    """
    its_frameworks = frameworks.of(launch)
    if not launch.awaited or not its_frameworks:
        return False
    return all(framework.processes.need_every_pod for framework in its_frameworks)


def _may_lack_a_name(container: PlannedContainer) -> bool:
    """Returns whether a pod's DNS name may depend on a probe, through a Service that isn't in the files."""
    workload = container.workload
    template = container.template
    services = container.related.services(workload.namespace)
    if workload.dns.makes_service or not template.subdomain or template.subdomain in services:
        return False
    return any(node[probe] for node in template.spec["containers"] for probe in GATING_PROBES)
