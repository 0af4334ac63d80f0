"""The lint's findings by workload, so that `inject` can compare a manifest before and after an edit."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.tools import lint
from lwsboot.tools.lint import container_probes
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.container import PlannedContainer
from lwsboot.tools.plan.workload_plan import PlannedWorkload


class WorkloadKey(NamedTuple):
    """What identifies a workload both in a manifest and in its edited version."""

    namespace: str
    title: str


RuleMessages = Mapping[WorkloadKey, Mapping[str, str]]  # Each workload that has findings has a message for each code.


def key_of(workload: Workload) -> WorkloadKey:
    """Returns the key by which the workload is found again after an edit."""
    return WorkloadKey(workload.namespace, workload.title)


def reported(
    admitted: AdmissionResult, planned: Iterable[PlannedWorkload], keys: Collection[WorkloadKey]
) -> dict[WorkloadKey, list[Finding]]:
    """Returns what `plan` reports for each of the workloads with these keys."""
    refusals_by_source = defaultdict(list)
    for source, refusal in admitted.refusals:
        refusals_by_source[id(source)].append((source, refusal))
    by_workload = {}
    for plan in planned:
        key = key_of(plan.workload)
        if key in keys:
            its_admission = admitted._replace(refusals=refusals_by_source[id(plan.workload.source)])
            by_workload[key] = lint.findings(its_admission, [plan])
    return by_workload


def without_harmless(found: Iterable[Finding], planned: Iterable[PlannedWorkload]) -> list[Finding]:
    """Leaves out lwsboot's remark on a flag that the launcher ignores. It does so without lwsboot too."""
    notes = [note for plan in planned for container in plan.containers for note in container.notes.values()]
    harmless = {note.cause for note in notes if note.event == "rank-ignored"}
    return [finding for finding in found if finding.message not in harmless]


def summary_of_fix(finding: Finding) -> str:
    """Returns the fix without the YAML that may follow it."""
    first_line = finding.fix.splitlines()[0]
    if first_line.endswith(":"):
        return f"`lwsboot plan --explain {finding.code}` shows the fix."
    return first_line


def first_added(before: Iterable[Finding], after: Iterable[Finding]) -> Finding | None:
    """Returns a finding that only the edit has caused. For a job that had an error, it returns None."""
    known = {(finding.code, finding.severity) for finding in before}
    if any(severity == "error" for _, severity in known):
        return None
    for finding in after:
        if (finding.code, finding.severity) not in known:
            return finding
    return None


def rule_messages(planned: Iterable[PlannedWorkload]) -> RuleMessages:
    """Returns what the rules find, also where an annotation tells `plan` to ignore it."""
    messages: dict[WorkloadKey, dict[str, str]] = {}
    for workload, containers, _ in planned:
        with suppress(FieldError):  # The lint reports it.
            for finding in _relevant_findings(workload, containers):
                its_messages = messages.setdefault(key_of(workload), {})
                its_messages.setdefault(finding.code, finding.message)
    return messages


def _relevant_findings(workload: Workload, containers: Sequence[PlannedContainer]) -> Iterator[Finding]:
    for rule in lint.RULES.values():
        for finding in rule.findings(workload, containers):
            if finding.code != "probe-too-short" or any(map(_probes_an_early_port, containers)):
                yield finding


def _probes_an_early_port(container: PlannedContainer) -> bool:
    """Returns whether the probe goes to a port that a framework opens before its peers are there.

    Any other probe fails until the peers are there, with the roll call or without.
    """
    probe = container.node["startupProbe"] or container.node["livenessProbe"]
    port = container_probes.port_of(probe, container.node)
    return any(port in framework.ports.early for framework in frameworks.every())
