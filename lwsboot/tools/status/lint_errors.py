"""Checks for a group whose manifest has an error. Its pods may run, and still never form a job."""

from lwsboot.core import frameworks
from lwsboot.tools.lint import container_probes
from lwsboot.tools.manifest.containers import GATING_PROBES
from lwsboot.tools.status import rollouts
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.verdict import Verdict

# This is longer than lwsboot's own wait plus the 30 minutes after which a launcher gives up.
_LONGEST_RENDEZVOUS = 2 * 3600


def cannot_work(group: GroupStatus) -> Verdict | None:
    """Reports the lint's first error, unless the pods show that they work.

    The lint reads the newest template, so it says nothing about pods of an older one.
    """
    if _is_shown_to_work(group) or rollouts.outdated_pods(group):
        return None
    is_first_group = group.lint.first_host in group.by_host
    for finding, _ in group.lint.findings:
        if is_first_group and finding.code in group.lint.only_in_later_groups:
            continue
        if finding.severity == "error":
            message = f"{group.title} can't work: {finding.message} [{finding.code}]"
            return Verdict("cant-work", None, message, finding.fix.splitlines()[0], "stuck")
    return None


def _is_shown_to_work(group: GroupStatus) -> bool:
    """Readiness isn't enough: without a probe, a pod is also ready while it waits for a peer that never comes."""
    if not group.looks_healthy:
        return False
    has_run_for = group.now - max(pod.times.started for pod in group.pods)
    if group.lint.launchers_give_up and has_run_for > _LONGEST_RENDEZVOUS:
        return True
    return any(pod.stage == "finished" or _passes_a_workload_probe(pod) for pod in group.pods)


def _passes_a_workload_probe(pod: PodStatus) -> bool:
    """A probe counts only if it needs the workload. A rendezvous port doesn't, as it is open before the peers join."""
    if pod.stage != "running":
        return False
    early_ports = {port for framework in frameworks.every() for port in framework.ports.early}
    for container in pod.expected.template.spec["containers"]:
        if pod.main_containers and container["name"].text() not in pod.main_containers:
            continue
        for probe_type in GATING_PROBES:
            probe = container[probe_type]
            if not probe or container_probes.always_passes(probe):
                continue
            if container_probes.port_of(probe, container) not in early_ports:
                return True
    return False
