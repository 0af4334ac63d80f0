"""What the API server refuses in a Job."""

from collections.abc import Iterator

from lwsboot.core.base.limits import INT32
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers.job import INDEX_VARIABLE
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.job.workload import (
    MAX_INDEXED_PARALLELISM,
    UID_LABELS,
    Job,
    script_with_index,
    uses_index,
)
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError, Node


def check(job: Job) -> Iterator[Finding]:
    """Yields the errors of a Job that stands by itself."""
    yield from check_job_spec(job.templates()[0], default_mode="NonIndexed", default_restart_policy="Always")
    last_host = f"{job.name}-{job.count() - 1}"
    yield from names.too_long(job.source.node["metadata"]["name"], last_host, 63, "the hostname")


def check_job_spec(template: Template, default_mode: str, default_restart_policy: str) -> Iterator[Finding]:
    """Yields the errors in the Job spec around a template. The Jobs of a JobSet have other defaults than a lone Job."""
    batch = template.batch
    assert batch is not None
    is_indexed = batch["completionMode"].text(default_mode) == "Indexed"
    yield from _check_completions(template, batch, is_indexed)
    yield from _check_restart_policy(template, batch, default_restart_policy)
    yield from _check_selector(batch)
    yield from _check_failure_limits(template, batch, is_indexed)
    yield from _check_failure_policy(template, batch)


def _check_completions(template: Template, batch: Node, is_indexed: bool) -> Iterator[Finding]:
    parallelism = batch["parallelism"]
    if is_indexed:
        if parallelism and not batch["completions"]:
            message = "an Indexed Job with parallelism but no completions is refused"
            yield error("job-completions", parallelism, message, f"Add `completions: {parallelism.number(1)}`.")
        parallelism.bounded(1, 0, MAX_INDEXED_PARALLELISM)
    elif any(map(uses_index, template.spec["containers"])):
        message = f"the command uses {INDEX_VARIABLE}, which only an Indexed Job sets"
        yield error("not-indexed", batch["completionMode"], message, "Set `completionMode: Indexed`.")
    if template.jobs * parallelism.number(1) > INT32:
        raise FieldError(parallelism, f"at most {INT32} over all replicas")


def _check_restart_policy(template: Template, batch: Node, default: str) -> Iterator[Finding]:
    field = template.spec["restartPolicy"]
    policy = field.text(default)
    if policy == "Always":
        message = "a Job's pods can't restart Always, the default"
        yield error("restart-policy", field, message, "Set `restartPolicy: Never` or OnFailure.")
    elif policy != "Never" and batch["podFailurePolicy"]:
        message = "podFailurePolicy is refused with `restartPolicy: OnFailure`"
        if not field:
            message += ", JobSet's default"
        fix = "Set `restartPolicy: Never` in the pod's spec."
        yield error("restart-policy", batch["podFailurePolicy"], message, fix)


def _check_selector(batch: Node) -> Iterator[Finding]:
    if batch["manualSelector"].is_true():
        yield from names.selector(batch)
    elif batch["selector"]["matchLabels"].text_map().keys() - UID_LABELS:
        fix = "Remove it, or set `manualSelector: true`."
        yield error("invalid-field", batch["selector"], "a Job makes its own selector", fix)


def _check_failure_limits(template: Template, batch: Node, is_indexed: bool) -> Iterator[Finding]:
    limit_per_index = batch["backoffLimitPerIndex"]
    for field in (limit_per_index, batch["successPolicy"]):
        if field and not is_indexed:
            yield _policy_error(field, f"{field.key} needs an Indexed Job", "Set `completionMode: Indexed`.")
    max_failed = batch["maxFailedIndexes"]
    if max_failed and (not limit_per_index or max_failed.number(0) > template.completions):
        message = "maxFailedIndexes needs backoffLimitPerIndex, and can't be above completions"
        yield _policy_error(max_failed, message, "Add the one, or lower the other.")


def _check_failure_policy(template: Template, batch: Node) -> Iterator[Finding]:
    replacement = batch["podReplacementPolicy"]
    if batch["podFailurePolicy"] and replacement.text("Failed") != "Failed":
        yield _policy_error(replacement, "podFailurePolicy needs `podReplacementPolicy: Failed`", "Set that.")
    all_containers = (*template.spec["initContainers"], *template.spec["containers"])
    container_names = {container["name"].text() for container in all_containers}
    for rule in batch["podFailurePolicy"]["rules"]:
        on_exit_codes = rule["onExitCodes"]
        if bool(on_exit_codes) == bool(rule["onPodConditions"]):
            yield _policy_error(rule, "a rule needs either onExitCodes or onPodConditions", "Keep exactly one.")
        if rule["action"].text() == "FailIndex" and not batch["backoffLimitPerIndex"]:
            yield _policy_error(rule["action"], "FailIndex needs backoffLimitPerIndex", "Add that to the Job's spec.")
        yield from _check_exit_codes(on_exit_codes, container_names)


def _check_exit_codes(on_exit_codes: Node, container_names: set[str]) -> Iterator[Finding]:
    name = on_exit_codes["containerName"]
    if name and name.text() not in container_names:
        yield _policy_error(name, f"there is no container {quoted(name.text())}", "Correct the name.")
    values = [value.plain() for value in on_exit_codes["values"]]
    codes = [value for value in values if isinstance(value, int)]
    if codes != sorted(set(codes)) or (0 in codes and on_exit_codes["operator"].text() == "In"):
        fix = "List them in rising order, and 0 not with In."
        yield _policy_error(on_exit_codes["values"], "these exit codes are refused", fix)


def _policy_error(node: Node, message: str, fix: str) -> Finding:
    return error("failure-policy", node, message, fix)


def check_scripts(workload: Workload, related: RelatedObjects) -> Iterator[Finding]:
    """Yields an error for each Job that isn't Indexed, though its script in a ConfigMap needs the index."""
    for template in workload.templates():
        if template.batch is None:
            continue
        mode = template.batch["completionMode"]
        is_indexed = mode.text() == "Indexed" or (not mode and not workload.ranks.missing_setting())
        if not is_indexed and (script := script_with_index(template, related, workload.namespace)):
            message = f"{script.key} uses {INDEX_VARIABLE}, which only an Indexed Job sets"
            yield error("not-indexed", mode, message, "Set `completionMode: Indexed`.")
