"""A group whose manifest has an error. Its pods may run, and still never form a job."""

from lwsboot.core import frameworks
from lwsboot.tools.lint import container_probes
from lwsboot.tools.manifest.containers import GATING_PROBES
from lwsboot.tools.status import rollouts
from lwsboot.tools.status.group_status import GroupStatus, Verdict
from lwsboot.tools.status.pod_status import PodStatus

_LONGEST_RENDEZVOUS = 2 * 3600  # Past lwsboot's own wait, and the 30 minutes after which a launcher gives up.


def cannot_work(case: GroupStatus) -> Verdict | None:
    """The lint reads the newest template, so it says nothing about pods of an older one."""
    if _is_shown_to_work(case) or rollouts.outdated_rows(case):
        return None
    linted = case.linted
    for finding, _ in linted.findings:
        is_only_later = finding.code in linted.only_in_later_groups and linted.first_host in case.by_host
        if finding.severity == "error" and not is_only_later:
            message = f"{case.title} can't work: {finding.message} [{finding.code}]"
            return Verdict("cant-work", None, message, finding.fix.splitlines()[0], "stuck")
    return None


def _is_shown_to_work(case: GroupStatus) -> bool:
    """Without a probe, a pod is ready also while it waits for a peer that never comes."""
    if not case.looks_well:
        return False
    has_run_for = case.now - max(row.times.started for row in case.rows)
    if case.linted.launchers_give_up and has_run_for > _LONGEST_RENDEZVOUS:
        return True
    return any(row.stage == "finished" or _passes_a_probe(row) for row in case.rows)


def _passes_a_probe(row: PodStatus) -> bool:
    """Counts only one that needs the workload, and not a rendezvous port, which is open before the peers join."""
    early_ports = {port for each in frameworks.every() for port in each.ports.early}
    for container in row.seat.template.spec["containers"] if row.stage == "running" else ():
        if row.main_containers and container["name"].text() not in row.main_containers:
            continue
        for probe in filter(None, (container[kind] for kind in GATING_PROBES)):
            if (
                not container_probes.always_passes(probe)
                and container_probes.port_of(probe, container) not in early_ports
            ):
                return True
    return False
