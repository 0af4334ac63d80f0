"""Runs the lint rules on a plan, and collects their findings. Each module in the table has one topic's rules."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any

from lwsboot.core.base.errors import Error
from lwsboot.core.base.secret_values import hide, secret_values
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.system import log
from lwsboot.tools.lint.contract import Rule
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan.admission import AdmissionResult, Refusal
from lwsboot.tools.plan.workload_plan import PlannedWorkload, plan_all

# The rules run in this order, and docs/reference/plan.md lists them in it.
_TABLE = (
    "admission",
    "readiness",
    "dns_names",
    "long_waits",
    "roll_call",
    "watchdog",
    "operators",
    "mpi_slots",
    "placement",
    "tpus",
    "startup",
    "sizes",
    "missing_flags",
    "consistency",
    "scripts",
    "serving",
    "metadata",
    "variables",
    "variable_names",
    "network",
    "after_start",
    "endings",
    "storage",
)
IGNORE_ANNOTATION = "lint.lwsboot/ignore"


def _rules_in(topic: str) -> list[Rule[Any]]:
    """Returns the rules of a module, in the order of their definitions."""
    module = import_module(f"{__name__}.{topic}")
    return [value for value in vars(module).values() if isinstance(value, Rule)]


TOPICS = {topic: _rules_in(topic) for topic in _TABLE}
RULES = {rule.code: rule for rules in TOPICS.values() for rule in rules}


def check_codes(codes: Iterable[str]) -> None:
    """Raises Error if one of the codes belongs to no rule."""
    for code in codes:
        if code not in RULES:
            cause = f"there is no finding {quoted(code)}{did_you_mean(code, RULES)}"
            raise Error(cause, "A finding shows its code in [brackets].")


def warn_of_unknown_codes(objects: Iterable[KubeObject]) -> None:
    """Logs one warning for each unknown code in the annotations. It is not an error, as a later release may add it."""
    for code in dict.fromkeys(code for source in objects for code in _ignored_by_annotation(source)):
        if code and code not in RULES:
            message = f"{IGNORE_ANNOTATION} names the unknown code {quoted(code)}{did_you_mean(code[:40], RULES)}"
            log.warning("unknown-code", message)


def findings(
    admitted: AdmissionResult, planned: Iterable[PlannedWorkload], ignored: Collection[str] = ()
) -> list[Finding]:
    """Returns the findings of admission and of the rules, each once, sorted by file and line.

    Secrets in them are hidden. A code is left out if it is in `ignored`, or in its object's annotation.
    """
    plans = list(planned)
    candidates = _refusals_and_findings(admitted, plans)
    if admitted.with_other_stand_ins:
        candidates = _independent_of_stand_ins(candidates, admitted, admitted.with_other_stand_ins)

    launch_secrets = _launch_secrets(plans)
    secrets: dict[KubeObject, set[str]] = {}  # They are searched for only in the objects that have a finding.
    patched_places = {(item.file, item.line) for item in admitted.skipped if item.is_patched}
    distinct: dict[Finding, None] = {}  # This is an ordered set.
    for source, finding in _reportable(candidates, ignored):
        if (source.node.file, source.node.line) in patched_places and finding.severity == "error":
            finding = finding._replace(severity="warning", message=f"unless a patch changes it: {finding.message}")
        if source not in secrets:
            secrets[source] = {*_secrets_in(source.node), *launch_secrets[source]}
        distinct[_without_secrets(finding, secrets[source])] = None
    return sorted(distinct, key=lambda finding: (finding.file, finding.line, finding.code))


def _refusals_and_findings(
    admitted: AdmissionResult, plans: Iterable[PlannedWorkload]
) -> list[tuple[KubeObject, Refusal]]:
    results = list(admitted.refusals)
    for plan in plans:
        results.extend((plan.workload.source, result) for result in _run_rules(plan))
    return results


def _independent_of_stand_ins(
    candidates: Iterable[tuple[KubeObject, Refusal]], admitted: AdmissionResult, other: AdmissionResult
) -> list[tuple[KubeObject, Refusal]]:
    """Where a placeholder hides a number or a choice, only what is found with either of two stand-ins counts."""
    files = admitted.files_with_two_stand_ins
    in_other = {_identity(result) for _, result in _refusals_and_findings(other, plan_all(other))}
    return [
        (source, result)
        for source, result in candidates
        if _identity(result) in in_other or files.isdisjoint((source.node.file, _identity(result)[0]))
    ]


def _identity(result: Refusal) -> tuple[str, int, str]:
    if isinstance(result, FieldError):
        return result.node.file, result.node.line, result.cause
    return result.file, result.line, result.message


def _run_rules(plan: PlannedWorkload) -> Sequence[Finding | FieldError]:
    """Returns the findings of all rules. If a field is malformed, it returns only the error about that."""
    if plan.wrong_field:
        return [plan.wrong_field]
    results: list[Finding] = []
    try:
        for rule in RULES.values():
            results.extend(rule.findings(plan.workload, plan.containers))
    except FieldError as field_error:
        return [field_error]
    return results


def _reportable(
    candidates: Iterable[tuple[KubeObject, Refusal]], ignored: Collection[str]
) -> Iterator[tuple[KubeObject, Finding]]:
    """Yields the findings that aren't ignored, each with its object.

    A FieldError becomes an `invalid-field` finding, unless its line has one already.
    """
    reported_places = set()
    for source, candidate in candidates:
        if isinstance(candidate, FieldError):
            if ("invalid-field", candidate.node.file, candidate.node.line) in reported_places:
                continue
            finding = error("invalid-field", candidate.node, candidate.cause, candidate.fix)
        else:
            finding = candidate
        assert finding.code in RULES, finding.code
        if finding.code not in ignored and finding.code not in _ignored_by_annotation(source):
            reported_places.add((finding.code, finding.file, finding.line))
            yield source, finding


def _ignored_by_annotation(source: KubeObject) -> list[str]:
    try:
        codes = source.node["metadata"]["annotations"][IGNORE_ANNOTATION].text()
    except FieldError:
        return []
    return [code.strip() for code in codes.split(",")]


def _launch_secrets(plans: Iterable[PlannedWorkload]) -> dict[KubeObject, set[str]]:
    """Returns the secrets in the scripts and in the planned pods of each object. Any other object has an empty set."""
    secrets: dict[KubeObject, set[str]] = defaultdict(set)
    for plan in plans:
        source = plan.workload.source
        for container in plan.containers:
            secrets[source] |= container.parsed_command.secrets
            for launch in container.launches:
                secrets[source] |= launch.secrets
    return secrets


def _secrets_in(node: Node) -> Iterator[str]:
    """Yields the values of secret-looking variables, wherever they stand in an object that may be malformed."""
    children: Iterable[Node] = ()
    if isinstance(node.value, list):
        children = node.value
    elif isinstance(node.value, dict):
        children = node.value.values()
        name = node["name"].value
        value = node["value"].value
        if isinstance(name, str) and isinstance(value, str):
            yield from secret_values({name: value})
    for child in children:
        yield from _secrets_in(child)


def _without_secrets(finding: Finding, secrets: set[str]) -> Finding:
    return finding._replace(message=hide(finding.message, secrets), fix=hide(finding.fix, secrets))
