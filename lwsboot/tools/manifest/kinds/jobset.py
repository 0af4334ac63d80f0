"""JobSet, with the rules of its CRD and webhook. Its feature gates are taken to be on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers.job import OLD_NAME
from lwsboot.core.controllers.jobset import PREFIX
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.admission.fields import (
    BOOLEAN,
    CLAIMS,
    COUNT,
    INT32,
    METADATA,
    NUMBER,
    TEXT,
    TEXTS,
    between,
    by_name,
    one_of,
)
from lwsboot.tools.manifest.admission.schema import ListOf, fields
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds import job
from lwsboot.tools.manifest.kinds.contract import (
    UID,
    CreationDelay,
    Data,
    ExpectedPod,
    FakePod,
    Kind,
    Sample,
    Template,
    Workload,
    labels_of,
    outcome_of,
)
from lwsboot.tools.manifest.tree import FieldError, Node

EXCLUSIVE_JOBS = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
_RULE_NAME = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]{0,126}[A-Za-z0-9_])?")


_REPLICATED_JOB = fields(
    {
        "name* groupName": TEXT,
        "replicas": COUNT,
        "template*": fields({"metadata": METADATA, "spec": job.SPEC}),
        "dependsOn": by_name(fields({"name*": TEXT, "status*": one_of("Ready Complete")})),
    }
)
_FAILURE_RULE = fields(
    {
        "name": TEXT,
        "action*": one_of(
            "FailJobSet RestartJobSet RestartJobSetAndIgnoreMaxRestarts RestartJob RestartJobAndIgnoreMaxRestarts"
        ),
        "onJobFailureReasons": ListOf(
            one_of("BackoffLimitExceeded DeadlineExceeded FailedIndexes MaxFailedIndexesExceeded PodFailurePolicy")
        ),
        "onJobFailureMessagePatterns targetReplicatedJobs": TEXTS,
    }
)
SPEC = fields(
    {
        "replicatedJobs": by_name(_REPLICATED_JOB),
        "network": fields({"enableDNSHostnames publishNotReadyAddresses": BOOLEAN, "subdomain": TEXT}),
        "coordinator": fields({"replicatedJob*": TEXT, "jobIndex podIndex": COUNT}),
        "startupPolicy": fields({"startupPolicyOrder*": one_of("AnyOrder InOrder")}),
        "successPolicy": fields({"operator*": one_of("All Any"), "targetReplicatedJobs": TEXTS}),
        "failurePolicy": fields(
            {
                "maxRestarts": NUMBER,
                "restartStrategy": one_of("Recreate BlockingRecreate InPlaceRestart"),
                "rules": ListOf(_FAILURE_RULE),
            }
        ),
        "volumeClaimPolicies": ListOf(
            fields({"templates": CLAIMS, "retentionPolicy": fields({"whenDeleted": one_of("Delete Retain")})}), most=50
        ),
        "suspend": BOOLEAN,
        "managedBy": TEXT,
        "ttlSecondsAfterFinished": COUNT,
        "activeDeadlineSeconds": between(1, 2**63 - 1),
        "scheduling": None,
    }
)


class JobSet(Workload):
    resource = "jobsets"
    pods_end = True
    makes_service = True
    templates_form_one_job = False
    subdomain_setting = "network.enableDNSHostnames: true"

    def templates(self) -> list[Template]:
        return self._templates

    @cached_property
    def _templates(self) -> list[Template]:
        return self.make_templates()

    def make_templates(self) -> list[Template]:
        network = self.spec["network"]
        subdomain = network["subdomain"].text(self.name) if network["enableDNSHostnames"].is_true(True) else ""
        templates = []
        for place, each in enumerate(self.spec["replicatedJobs"]):
            batch = each["template"]["spec"]
            own = subdomain or batch["template"]["spec"]["subdomain"].text()
            jobs, path = each["replicas"].number(1), ("replicatedJobs", place, "template", "spec", "template")
            templates.append(Template(each["name"].text(), batch["template"], own, batch, jobs, path))
        return templates

    def count(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        return sum(template.jobs * max(template.completions, 1) for template in self.templates())

    def other_scopes(self) -> tuple[str, ...]:
        return "job", "jobset"

    @property
    def restarts_in_place(self) -> bool:
        return self.spec["failurePolicy"]["restartStrategy"].text() == "InPlaceRestart"

    def restarts_pods_alone(self, template: Template) -> bool:
        actions = {rule["action"].text() for rule in self.spec["failurePolicy"]["rules"]}
        restarts_one_job = bool(actions & {"RestartJob", "RestartJobAndIgnoreMaxRestarts"})
        has_other_jobs = template.jobs > 1 or len(self.templates()) > 1
        return (restarts_one_job and has_other_jobs) or super().restarts_pods_alone(template)

    def coordinator(self) -> str:
        chosen = self.spec["coordinator"]
        indices = f"{chosen['jobIndex'].number(0)}-{chosen['podIndex'].number(0)}"
        subdomain = self.spec["network"]["subdomain"].text(self.name)
        return f"{self.name}-{chosen['replicatedJob'].text()}-{indices}.{subdomain}" if chosen else ""

    def pods(self) -> Iterator[FakePod]:
        jobs = list(zip(self.spec["replicatedJobs"], self.templates(), strict=True))
        in_group: Counter[str] = Counter()
        for each, template in jobs:
            in_group[each["groupName"].text("default")] += template.jobs
        shared = {
            "jobset-name": self.name,
            "jobset-uid": UID,
            "global-replicas": in_group.total(),
            "restart-attempt": 0,
        }
        if coordinator := self.coordinator():
            shared["coordinator"] = coordinator
        made, made_in_group = 0, Counter[str]()
        for each, template in jobs:
            group, placement = each["groupName"].text("default"), self._placement(each)
            indexed = each["template"]["spec"]["completionMode"].text("Indexed") == "Indexed"
            for index in range(template.jobs):
                name = f"{self.name}-{template.title}-{index}"
                values = {
                    **shared,
                    "replicatedjob-name": template.title,
                    "replicatedjob-replicas": template.jobs,
                    "job-index": index,
                    "job-global-index": made,
                    "job-key": names.hashed(self.namespace, name),
                    "group-name": group,
                    "group-replicas": in_group[group],
                    "job-group-index": made_in_group[group],
                }
                metadata = {PREFIX + key: str(value) for key, value in values.items()}
                labels = metadata | ({} if _BY_NODE_SELECTOR in placement else _priority(template))
                yield from job.make_pods(name, template, template.title, indexed, labels, metadata | placement)
                made += 1
                made_in_group[group] += 1

    def _placement(self, replicated_job: Node) -> dict[str, str]:
        """The annotations for exclusive placement that reach the pods, from the set or from the Job."""
        found: dict[str, str] = {}
        for annotations in (self.annotations, replicated_job["template"]["metadata"]["annotations"]):
            if EXCLUSIVE_JOBS in (given := annotations.text_map()):
                found |= {key: given[key] for key in (EXCLUSIVE_JOBS, _BY_NODE_SELECTOR) if key in given}
        return found

    def facts(self, template: Template, scope: str) -> dict[str, str]:
        if scope == "jobset":
            return {"jobs": ",".join(f"{each.title}={each.jobs}x{each.completions}" for each in self.templates())}
        return {"size": str(max(template.completions * (1 if scope == "job" else template.jobs), 1))}

    def refusals(self) -> Iterator[Finding]:
        for template in self.templates():
            yield from job.check(template, in_set=True)
        yield from _check(self)

    def volume_claims(self) -> Iterable[Node]:
        return [claim for policy in self.spec["volumeClaimPolicies"] for claim in policy["templates"]]

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        spec["network"]["enableDNSHostnames"] = True
        return self.spec["network"]["subdomain"].text(self.name)

    def publishes_unready(self) -> Node:
        return self.spec["network"]["publishNotReadyAddresses"]


def _priority(template: Template) -> dict[str, str]:
    """Only the cluster knows the value of a priority class."""
    return {PREFIX + "priority": "$(priority)" if template.spec["priorityClassName"] else "0"}


def _check(jobset: JobSet) -> Iterator[Finding]:
    spec, templates = jobset.spec, {template.title: template for template in jobset.templates()}
    if not templates or len(templates) < len(jobset.templates()):
        raise FieldError(spec["replicatedJobs"], "a list of jobs with different names")
    if subdomain := spec["network"]["subdomain"]:
        yield from names.dns_label(subdomain, subdomain.text(), "the subdomain")
        yield from names.too_long(subdomain, subdomain.text(), 63, "the subdomain")
    if (manager := spec["managedBy"]) and not ("/" in manager.text() and len(manager.text()) <= 63):
        raise FieldError(manager, "a domain and a path, such as kueue.x-k8s.io/multikueue")
    for entry, template in zip(spec["replicatedJobs"], templates.values(), strict=True):
        yield from _names(jobset, entry, template)
        if jobset.restarts_in_place:
            yield from _in_place(entry)
    yield from _start_order(spec)
    yield from _policies(spec, templates)
    yield from _volume_claims(jobset)
    if spec["coordinator"]:
        yield from _coordinator(jobset, templates)


def _names(jobset: JobSet, entry: Node, template: Template) -> Iterator[Finding]:
    yield from names.dns_label(entry["name"], template.title, "the replicatedJob's name", first_letter=False)
    yield from names.dns_label(entry["groupName"], entry["groupName"].text("default"), "the group's name")
    yield from names.metadata(entry["template"]["metadata"])
    batch, last_job = entry["template"]["spec"], f"{jobset.name}-{template.title}-{max(template.jobs - 1, 0)}"
    if batch["completionMode"].text("Indexed") != "Indexed":
        yield from names.too_long(entry["name"], last_job, 63, "the Job's name")
    else:  # Given completions, the webhook keeps room for the random end of a pod's name.
        host = f"{last_job}-{max(template.completions - 1, 0)}"
        yield from names.too_long(entry["name"], host, 57 if batch["completions"] else 63, "the hostname")


def _in_place(entry: Node) -> Iterator[Finding]:
    batch = entry["template"]["spec"]
    needs = {
        f"`backoffLimit: {INT32}`": batch["backoffLimit"].number(0) == INT32,
        "`podReplacementPolicy: Failed`": batch["podReplacementPolicy"].text() == "Failed",
        "equal completions and parallelism": batch["completions"].number(-1) == batch["parallelism"].number(-2),
    }
    if lacking := [what for what, is_met in needs.items() if not is_met]:
        message = f"InPlaceRestart is refused unless {entry['name'].text()} has {' and '.join(lacking)}"
        yield error("failure-policy", batch, message, "Set that in the Job's spec, or remove restartStrategy.")


def _start_order(spec: Node) -> Iterator[Finding]:
    in_order = spec["startupPolicy"]["startupPolicyOrder"].text() == "InOrder"
    earlier: set[str] = set()
    for entry in spec["replicatedJobs"]:
        needs = [each["name"].text() for each in entry["dependsOn"]]
        is_first = not earlier
        if entry["dependsOn"].value is not None and (
            is_first or in_order or len(needs) > 5 or not earlier.issuperset(needs)
        ):
            fix = "Name at most 5 replicatedJobs, all listed before this one, and don't combine it with InOrder."
            yield error("depends-on", entry["dependsOn"], f"dependsOn of {entry['name'].text()} is refused", fix)
        earlier.add(entry["name"].text())
    ordered = in_order or any(entry["dependsOn"] for entry in spec["replicatedJobs"])
    if ordered and spec["scheduling"].value is not None and not spec["scheduling"]["replicatedJobs"]:
        message = "the whole JobSet can't be scheduled as one while its jobs start in turn"
        yield error(
            "gang-policy",
            spec["scheduling"],
            message,
            "List them under scheduling.replicatedJobs, or remove the order.",
        )


def _policies(spec: Node, templates: dict[str, Template]) -> Iterator[Finding]:
    rules = list(spec["failurePolicy"]["rules"])
    for policy in (spec["successPolicy"], *rules):
        for target in policy["targetReplicatedJobs"]:
            if target.text() not in templates:
                message = f"there is no replicatedJob {quoted(target.text())}"
                yield error("unknown-job", target, message, "Correct the name.")
    taken = set()
    for name in filter(None, (rule["name"] for rule in rules)):
        if name.text() in taken or not _RULE_NAME.fullmatch(name.text()):
            fix = "Use a name of its own, of letters, digits and underscores: no dashes."
            yield error("failure-policy", name, f"{quoted(name.text())} can't be this rule's name", fix)
        taken.add(name.text())


def _volume_claims(jobset: JobSet) -> Iterator[Finding]:
    specs = [template.spec for template in jobset.templates()]
    containers = [each for spec in specs for each in (*spec["initContainers"], *spec["containers"])]
    mounted = {mount["name"].text() for each in containers for mount in each["volumeMounts"]}
    taken = {volume["name"].text() for spec in specs for volume in spec["volumes"]}
    for claim in jobset.volume_claims():
        name = claim["metadata"]["name"].text()
        problems = {
            "no container mounts it": name not in mounted,
            "a volume or another claim has its name": name in taken,
            "its name and the JobSet's pass 62 characters together": len(name + jobset.name) > 62,
            "it names a namespace": bool(claim["metadata"]["namespace"]),
        }
        for problem in (problem for problem, holds in problems.items() if holds):
            yield error("volume-claim", claim, f"the claim {quoted(name)} is refused: {problem}", "Change that.")
        taken.add(name)


def _coordinator(jobset: JobSet, templates: dict[str, Template]) -> Iterator[Finding]:
    chosen = jobset.spec["coordinator"]
    home = templates.get(chosen["replicatedJob"].text())
    indexed = home and home.batch and home.batch["completions"] and home.batch["completionMode"].text() != "NonIndexed"
    exists = home and chosen["jobIndex"].number(0) < home.jobs and chosen["podIndex"].number(0) < home.completions
    if not (indexed and exists):
        fix = "Name an Indexed replicatedJob that has `completions`, and indices within it."
        yield error("coordinator", chosen, "the coordinator is no pod of this JobSet", fix)
    yield from names.too_long(chosen, jobset.coordinator(), 63, "the coordinator's label")


class LiveJobSet(job.LiveJob):
    short_names = ("js",)
    pod_label, label_is_name, part_kind = PREFIX + "jobset-name", True, "Job"
    groups_fail_together = True

    @classmethod
    def surmise(cls, name: str, parts: Sequence[Data], pods: Sequence[Data]) -> Data:
        entries = {}
        for part in sorted(parts, key=lambda part: whole_number(_label(part, "job-global-index")) or 0):
            title, replicas = _label(part, "replicatedjob-name"), _label(part, "replicatedjob-replicas")
            entries[title] = {"name": title, "replicas": whole_number(replicas), "template": {"spec": part["spec"]}}
        ended = [(outcome.is_success, part) for part in parts if (outcome := outcome_of(part))]
        failed = [part for is_success, part in ended if not is_success]
        decisive = failed or (parts if len(ended) == len(parts) else [])
        spec = {"replicatedJobs": [*entries.values()], "suspend": all(part["spec"].get("suspend") for part in parts)}
        return {"spec": spec, "status": {"conditions": decisive[0]["status"]["conditions"] if decisive else []}}

    @property
    def is_listed(self) -> bool:
        return True

    def maker_of(self, pod: FakePod) -> str:
        return pod.labels.get(OLD_NAME) or pod.hostname.rpartition("-")[0]

    def job_called(self, name: str) -> Data:
        return self.parts.get(name, {})

    def hold(self, seat: ExpectedPod) -> CreationDelay | None:
        return super().hold(seat) if seat.maker in self.parts else self._start_order.get(seat.group)

    @cached_property
    def _start_order(self) -> dict[str, CreationDelay]:
        """By replicatedJob."""
        hosts: dict[str, list[str]] = {}
        for seat in self.seats():
            hosts.setdefault(seat.group, []).append(seat.host)
        in_order = self.spec.get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
        entries, holds = self.spec["replicatedJobs"], {}
        for place, entry in enumerate(entries):
            needs = {each["name"]: each["status"] for each in entry.get("dependsOn", [])}
            needs |= {each["name"]: "Ready" for each in entries[:place] if in_order}
            if needs:
                holds[entry["name"]] = CreationDelay(
                    "its Job starts only once " + " and ".join(f"{name} is {state}" for name, state in needs.items()),
                    "remove dependsOn or InOrder between jobs that must meet",
                    "start-order",
                    [host for name in needs for host in hosts.get(name, [])],
                    until_done="Complete" in needs.values(),
                )
        return holds

    def earlier_starts(self, pod: Data) -> int:
        return whole_number(_label(pod, "restart-attempt")) or 0

    def restart_in(self, event: Data) -> str | None:
        blamed = re.search(r"first failed job: ([-\w.]+)", event.get("message", ""))
        return blamed[1] if blamed and event.get("reason", "").startswith("RestartJob") else None


def _label(data: Data, name: str) -> str:
    return str(labels_of(data).get(PREFIX + name, ""))


def _sample_spec(sample: Sample) -> Data:
    return {"replicatedJobs": [{"name": "worker", "template": {"spec": job.sample_spec(sample)}}]}


KIND = Kind("JobSet", "jobset.x-k8s.io/v1alpha2", JobSet, SPEC, _sample_spec, "jobset", live=LiveJobSet)
