"""The lint's findings by workload, so that `inject` can compare a manifest before and after an edit."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from lwsboot.core import frameworks
from lwsboot.tools import lint
from lwsboot.tools.lint import container_probes
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.container import PlannedContainer
from lwsboot.tools.plan.workload_plan import PlannedWorkload

Key = tuple[str, str]
Faults = Mapping[Key, Mapping[str, str]]  # For each workload that has any, a message by its code.


def key_of(workload: Workload) -> Key:
    return workload.namespace, workload.title


def reported(
    admitted: AdmissionResult, planned: Iterable[PlannedWorkload], keys: Collection[Key]
) -> dict[Key, list[Finding]]:
    """Returns what `plan` reports for each of these workloads."""
    refusals = defaultdict(list)
    for source, refusal in admitted.refusals:
        refusals[id(source)].append((source, refusal))
    found = {}
    for each in planned:
        if key_of(each.workload) in keys:
            own = admitted._replace(refusals=refusals[id(each.workload.source)])
            found[key_of(each.workload)] = lint.findings(own, [each])
    return found


def first_added(before: Iterable[Finding], after: Iterable[Finding]) -> Finding | None:
    """Returns a finding that only the edit has caused. For a job that had an error, it returns None."""
    known = {(each.code, each.severity) for each in before}
    if any(severity == "error" for _, severity in known):
        return None
    return next((each for each in after if (each.code, each.severity) not in known), None)


def faults(planned: Iterable[PlannedWorkload]) -> Faults:
    """Returns what the rules find, also where an annotation tells `plan` to ignore it."""
    found: dict[Key, dict[str, str]] = {}
    for workload, containers, _ in planned:
        with suppress(FieldError):  # The lint reports it.
            for finding in (each for rule in lint.RULES.values() for each in rule.findings(workload, containers)):
                if finding.code != "probe-too-short" or any(map(_probes_an_early_port, containers)):
                    found.setdefault(key_of(workload), {}).setdefault(finding.code, finding.message)
    return found


def _probes_an_early_port(container: PlannedContainer) -> bool:
    """Any other probe fails until the peers are there, with the roll call or without."""
    port = container_probes.port_of(container.node["startupProbe"] or container.node["livenessProbe"], container.node)
    return any(port in each.ports.early for each in frameworks.every())
