"""What JobSet's CRD and webhook refuse. Its feature gates are taken to be on."""

import re
from collections.abc import Iterator, Mapping

from lwsboot.core.base.limits import INT32
from lwsboot.core.base.wording import quoted
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.job.admission import check_job_spec
from lwsboot.tools.manifest.kinds.jobset.workload import JobSet, group_name, has_indexed_jobs
from lwsboot.tools.manifest.tree import FieldError, Node

_RULE_NAME = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]{0,126}[A-Za-z0-9_])?")


def check(jobset: JobSet) -> Iterator[Finding]:
    """Yields the errors of a JobSet, and of the Jobs that it would make."""
    for template in jobset.templates():
        yield from check_job_spec(template, default_mode="Indexed", default_restart_policy="OnFailure")

    spec = jobset.spec
    templates = {template.title: template for template in jobset.templates()}
    if not templates or len(templates) < len(jobset.templates()):
        raise FieldError(spec["replicatedJobs"], "a list of jobs with different names")
    if subdomain := spec["network"]["subdomain"]:
        yield from names.dns_label(subdomain, subdomain.text(), "the subdomain")
        yield from names.too_long(subdomain, subdomain.text(), 63, "the subdomain")
    _check_manager(spec["managedBy"])
    for replicated_job, template in zip(spec["replicatedJobs"], templates.values(), strict=True):
        yield from _check_names(jobset, replicated_job, template)
        if jobset.restarts.are_in_place:
            yield from _check_in_place_restart(replicated_job)
    yield from _check_start_order(spec)
    yield from _check_policies(spec, templates)
    yield from _check_volume_claims(jobset)
    if spec["coordinator"]:
        yield from _check_coordinator(jobset, templates)


def _check_manager(managed_by: Node) -> None:
    if managed_by and ("/" not in managed_by.text() or len(managed_by.text()) > 63):
        raise FieldError(managed_by, "a domain and a path, such as kueue.x-k8s.io/multikueue")


def _check_names(jobset: JobSet, replicated_job: Node, template: Template) -> Iterator[Finding]:
    name_field = replicated_job["name"]
    yield from names.dns_label(name_field, template.title, "the replicatedJob's name", first_letter=False)
    yield from names.dns_label(replicated_job["groupName"], group_name(replicated_job), "the group's name")
    yield from names.metadata(replicated_job["template"]["metadata"])

    last_job = f"{jobset.name}-{template.title}-{max(template.jobs - 1, 0)}"
    if not has_indexed_jobs(replicated_job):
        yield from names.too_long(name_field, last_job, 63, "the Job's name")
        return
    last_host = f"{last_job}-{max(template.completions - 1, 0)}"
    limit = 63
    if replicated_job["template"]["spec"]["completions"]:
        limit = 57  # Given completions, the webhook keeps room for the random end of a pod's name.
    yield from names.too_long(name_field, last_host, limit, "the hostname")


def _check_in_place_restart(replicated_job: Node) -> Iterator[Finding]:
    batch = replicated_job["template"]["spec"]
    missing = []
    if batch["backoffLimit"].number(0) != INT32:
        missing.append(f"`backoffLimit: {INT32}`")
    if batch["podReplacementPolicy"].text() != "Failed":
        missing.append("`podReplacementPolicy: Failed`")
    if batch["completions"].number(-1) != batch["parallelism"].number(-2):  # The defaults differ, as both must be set.
        missing.append("equal completions and parallelism")
    if missing:
        message = f"InPlaceRestart is refused unless {replicated_job['name'].text()} has {' and '.join(missing)}"
        yield error("failure-policy", batch, message, "Set that in the Job's spec, or remove restartStrategy.")


def _check_start_order(spec: Node) -> Iterator[Finding]:
    is_in_order = spec["startupPolicy"]["startupPolicyOrder"].text() == "InOrder"
    earlier_names: set[str] = set()
    for replicated_job in spec["replicatedJobs"]:
        depends_on = replicated_job["dependsOn"]
        needed_names = [dependency["name"].text() for dependency in depends_on]
        may_depend = bool(earlier_names) and not is_in_order
        is_valid = may_depend and len(needed_names) <= 5 and earlier_names.issuperset(needed_names)
        name = replicated_job["name"].text()
        if depends_on.value is not None and not is_valid:
            fix = "Name at most 5 replicatedJobs, all listed before this one, and don't combine it with InOrder."
            yield error("depends-on", depends_on, f"dependsOn of {name} is refused", fix)
        earlier_names.add(name)

    starts_in_turn = is_in_order or any(replicated_job["dependsOn"] for replicated_job in spec["replicatedJobs"])
    scheduling = spec["scheduling"]
    if starts_in_turn and scheduling.value is not None and not scheduling["replicatedJobs"]:
        message = "the whole JobSet can't be scheduled as one while its jobs start in turn"
        fix = "List them under scheduling.replicatedJobs, or remove the order."
        yield error("gang-policy", scheduling, message, fix)


def _check_policies(spec: Node, templates: Mapping[str, Template]) -> Iterator[Finding]:
    failure_rules = list(spec["failurePolicy"]["rules"])
    for policy in (spec["successPolicy"], *failure_rules):
        for target in policy["targetReplicatedJobs"]:
            if target.text() not in templates:
                message = f"there is no replicatedJob {quoted(target.text())}"
                yield error("unknown-job", target, message, "Correct the name.")

    taken_names = set()
    for rule in failure_rules:
        if not rule["name"]:
            continue
        name = rule["name"].text()
        if name in taken_names or not _RULE_NAME.fullmatch(name):
            fix = "Use a name of its own, of letters, digits and underscores: no dashes."
            yield error("failure-policy", rule["name"], f"{quoted(name)} can't be this rule's name", fix)
        taken_names.add(name)


def _check_volume_claims(jobset: JobSet) -> Iterator[Finding]:
    mounted_names: set[str] = set()
    taken_names: set[str] = set()
    for template in jobset.templates():
        for container in (*template.spec["initContainers"], *template.spec["containers"]):
            mounted_names.update(mount["name"].text() for mount in container["volumeMounts"])
        taken_names.update(template.names_of("volumes"))

    for claim in jobset.additions.volume_claims():
        name = claim["metadata"]["name"].text()
        problems = []
        if name not in mounted_names:
            problems.append("no container mounts it")
        if name in taken_names:
            problems.append("a volume or another claim has its name")
        if len(name + jobset.name) > 62:
            problems.append("its name and the JobSet's pass 62 characters together")
        if claim["metadata"]["namespace"]:
            problems.append("it names a namespace")
        for problem in problems:
            yield error("volume-claim", claim, f"the claim {quoted(name)} is refused: {problem}", "Change that.")
        taken_names.add(name)


def _check_coordinator(jobset: JobSet, templates: Mapping[str, Template]) -> Iterator[Finding]:
    coordinator = jobset.spec["coordinator"]
    template = templates.get(coordinator["replicatedJob"].text())
    if not template or not _has_indexed_pod(template, coordinator):
        fix = "Name an Indexed replicatedJob that has `completions`, and indices within it."
        yield error("coordinator", coordinator, "the coordinator is not a pod of this JobSet", fix)
    yield from names.too_long(coordinator, jobset.coordinator(), 63, "the coordinator's label")


def _has_indexed_pod(template: Template, coordinator: Node) -> bool:
    """Returns whether the template's Jobs are Indexed, and have a pod at the coordinator's two indices."""
    batch = template.batch
    is_indexed = bool(batch and batch["completions"] and batch["completionMode"].text() != "NonIndexed")
    has_job = coordinator["jobIndex"].number(0) < template.jobs
    has_pod = has_job and coordinator["podIndex"].number(0) < template.completions
    return is_indexed and has_pod
