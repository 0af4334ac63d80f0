"""The findings of a plan. Each module of the table holds the rules of one topic."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from importlib import import_module
from typing import Any

from lwsboot.core.base.errors import Error
from lwsboot.core.base.secret_values import hide, secret_values
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.tools.lint.contract import Rule
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.workload_plan import PlannedWorkload

_TABLE = (
    "admission",
    "readiness",
    "dns_names",
    "long_waits",
    "roll_call",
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
    "network",
    "after_start",
)
IGNORE_ANNOTATION = "lint.lwsboot/ignore"


def _rules_in(topic: str) -> list[Rule[Any]]:
    return [each for each in vars(import_module(f"{__name__}.{topic}")).values() if isinstance(each, Rule)]


TOPICS = {topic: _rules_in(topic) for topic in _TABLE}
RULES = {rule.code: rule for rules in TOPICS.values() for rule in rules}


def check_codes(codes: Iterable[str]) -> None:
    for code in codes:
        if code not in RULES:
            cause = f"there is no finding {quoted(code)}{did_you_mean(code, RULES)}"
            raise Error(cause, "A finding shows its code in [brackets].")


def findings(
    admitted: AdmissionResult, planned: Iterable[PlannedWorkload], ignored: Collection[str] = ()
) -> list[Finding]:
    """Each once, in the order of the files."""
    planned = list(planned)
    found = [*admitted.refusals, *((each.workload.source, one) for each in planned for one in _judge(each))]
    kept: dict[Finding, None] = {}
    places = set()
    secrets: dict[KubeObject, set[str]] = {}
    in_scripts: dict[KubeObject, set[str]] = defaultdict(set)
    for workload, containers, _ in planned:
        in_scripts[workload.source].update(*(launch.secrets for each in containers for launch in each.launches))
        in_scripts[workload.source].update(*(each.parsed_command.secrets for each in containers))
    patched = {(each.file, each.line) for each in admitted.skipped if each.is_patched}
    for source, each in found:
        if isinstance(each, FieldError):
            if ("invalid-field", each.node.file, each.node.line) in places:
                continue
            each = error("invalid-field", each.node, each.cause, each.fix)
        assert each.code in RULES, each.code
        if (source.node.file, source.node.line) in patched and each.severity == "error":
            each = each._replace(severity="warning", message=f"unless a patch changes it: {each.message}")
        if each.code not in ignored and each.code not in _ignored_by_annotation(source):
            if source not in secrets:
                secrets[source] = {*_secrets_in(source.node), *in_scripts[source]}
            kept[each._replace(message=hide(each.message, secrets[source]), fix=hide(each.fix, secrets[source]))] = None
            places.add((each.code, each.file, each.line))
    return sorted(kept, key=lambda each: (each.file, each.line, each.code))


def _judge(planned: PlannedWorkload) -> list[Finding] | list[FieldError]:
    if planned.wrong_field:
        return [planned.wrong_field]
    try:
        return [each for rule in RULES.values() for each in rule.findings(planned.workload, planned.containers)]
    except FieldError as wrong:
        return [wrong]


def _secrets_in(node: Node) -> Iterator[str]:
    """The values of secret-looking variables, wherever they stand in an object that may be malformed."""
    children: Iterable[Node] = node.value if isinstance(node.value, list) else ()
    if isinstance(node.value, dict):
        children, name, value = node.value.values(), node["name"].value, node["value"].value
        if isinstance(name, str) and isinstance(value, str):
            yield from secret_values({name: value})
    for child in children:
        yield from _secrets_in(child)


def _ignored_by_annotation(source: KubeObject) -> list[str]:
    try:
        return [code.strip() for code in source.node["metadata"]["annotations"][IGNORE_ANNOTATION].text().split(",")]
    except FieldError:
        return []
