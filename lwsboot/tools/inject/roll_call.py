"""Whether the roll call is shown to be safe for a job. Only then does `inject` turn it on.

The roll call is a barrier. It is safe if the framework needs all pods at once anyway, if every pod gets there without
help from a peer's workload, and if no pod ever comes to it a second time by itself.
"""

from collections.abc import Iterator, Sequence

from lwsboot.core import frameworks
from lwsboot.core.model.launch import Launch
from lwsboot.tools.inject.findings import Faults, Key
from lwsboot.tools.inject.selection import SelectedContainer
from lwsboot.tools.lint import TOPICS
from lwsboot.tools.manifest.containers import GATING_PROBES
from lwsboot.tools.plan.container import PlannedContainer

# Without the roll call the lint may only suspect these. With it they are sure to stall.
_STALLING = {"parallelism", "probe-too-short", *(rule.code for rule in TOPICS["readiness"])}


def why_not(job: Sequence[SelectedContainer]) -> str:
    """Returns the first reason for which the job's containers don't show it to be safe, or an empty text."""
    with_lwsboot = {each.container.template.title for each in job}
    for template in job[0].container.workload.templates():
        if template.is_mpi_worker and template.title not in with_lwsboot:
            return f"the pods of {template.title} only run sshd"
    return next((reason for each in job for reason in _reasons(each)), "")


def _reasons(chosen: SelectedContainer) -> Iterator[str]:
    container, placement = chosen.container, chosen.placement
    if any(launch.rejoining == "at any time" for launch in container.launches):
        yield "its framework takes pods as they come"
    if container.runs_jax or not all(map(_needs_all_pods, container.launches)):
        yield "nothing shows that its pods must all run at the same time"
    if container.workload.restarts.pod_restarts_alone(container.template):
        yield "a pod that fails is restarted alone, and would wait for peers that are past the roll call"
    if placement and placement.is_inside and placement.has_unknown_ranks:
        yield "only the pods can tell whether its script makes one job of them"
    step = chosen.earlier_container
    if not step and placement and placement.is_inside:
        step = placement.earlier_step
    if step:
        yield f"{step} comes first, and may wait for a peer that the roll call holds back"
    if _may_lack_a_name(container):
        yield f"the Service {container.template.subdomain} isn't in these files, and may hide pods that aren't ready"


def _needs_all_pods(launch: Launch) -> bool:
    """A pod that awaits no peer may meet the others outside the group, or not at all."""
    used = frameworks.of(launch)
    return bool(launch.awaited and used) and all(each.processes.need_every_pod for each in used)


def _may_lack_a_name(container: PlannedContainer) -> bool:
    workload, template = container.workload, container.template
    services = container.related.services(workload.namespace)
    if workload.dns.makes_service or not template.subdomain or template.subdomain in services:
        return False
    return any(each[probe] for each in template.spec["containers"] for probe in GATING_PROBES)


def obstacles(with_it: Faults, without: Faults) -> dict[Key, str]:
    """Returns, for each workload, the first finding that the roll call causes or makes certain."""
    found: dict[Key, str] = {}
    for key, messages in with_it.items():
        for code, message in messages.items():
            if code in _STALLING or code not in without.get(key, ()):
                found.setdefault(key, f"with it, {message}")
    return found
