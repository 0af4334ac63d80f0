"""Job. JobSet builds on it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers.job import INDEX, INDEX_VARIABLE, NAME, OLD_NAME, too_few_at_once
from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.admission.fields import (
    BOOLEAN,
    COUNT,
    INT32,
    NUMBER,
    SELECTOR,
    TEMPLATE,
    TEXT,
    between,
    one_of,
)
from lwsboot.tools.manifest.admission.schema import ListOf, fields
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract import (
    UID,
    CreationDelay,
    Data,
    ExpectedPod,
    FakePod,
    Kind,
    LiveWorkload,
    Sample,
    Template,
    Workload,
    outcome_of,
)
from lwsboot.tools.manifest.tree import FieldError, Node

_MOST_INDEXED_AT_ONCE = 100_000
_UID_LABELS = ("batch.kubernetes.io/controller-uid", "controller-uid")


_FAILURE_RULE = fields(
    {
        "action*": one_of("FailJob FailIndex Ignore Count"),
        "onExitCodes": fields(
            {"containerName": TEXT, "operator*": one_of("In NotIn"), "values*": ListOf(NUMBER, fewest=1)}
        ),
        "onPodConditions": ListOf(fields({"type*": TEXT, "status": one_of("True False Unknown")})),
    }
)
SPEC = fields(
    {
        "template*": TEMPLATE,
        "selector": SELECTOR,
        "completions parallelism backoffLimit backoffLimitPerIndex maxFailedIndexes ttlSecondsAfterFinished": COUNT,
        "activeDeadlineSeconds": between(0, 2**63 - 1),
        "completionMode": one_of("Indexed NonIndexed"),
        "manualSelector suspend": BOOLEAN,
        "managedBy": TEXT,
        "podFailurePolicy": fields({"rules*": ListOf(_FAILURE_RULE, most=20)}),
        "podReplacementPolicy": one_of("Failed TerminatingOrFailed"),
        "successPolicy scheduling": None,
    }
)


class Job(Workload):
    resource = "jobs"
    pods_end = True

    @property
    def indexed(self) -> bool:
        return self.spec["completionMode"].text() == "Indexed"

    def templates(self) -> list[Template]:
        template = self.spec["template"]
        return [Template("template", template, template["spec"]["subdomain"].text(), self.spec)]

    def count(self) -> int:
        return self.templates()[0].completions

    def pods(self) -> Iterator[FakePod]:
        return make_pods(self.name, self.templates()[0], self.name, self.indexed, {}, {})

    def facts(self, template: Template, scope: str) -> dict[str, str]:
        return {"size": str(max(self.count(), 1))}

    def needs_for_ranks(self) -> str:
        return "" if self.indexed else "completionMode: Indexed"

    def is_worth_planning(self) -> bool:
        """One that isn't Indexed is of interest only if it asks for an index, which would fail."""
        if self.indexed:
            return True
        chosen = containers.worth_planning(self.templates()[0].spec)
        return any(containers.lwsboot_call(containers.argv(each)) or uses_index(each) for each in chosen)

    def refusals(self) -> Iterator[Finding]:
        yield from check(self.templates()[0], in_set=False)
        last_host = f"{self.name}-{self.count() - 1}"
        yield from names.too_long(self.source.node["metadata"]["name"], last_host, 63, "the hostname")

    def selector(self, template: Template) -> dict[str, str]:
        if self.spec["manualSelector"].is_true():  # Then the controller adds no label.
            return self.spec["selector"]["matchLabels"].text_map() or super().selector(template)
        return {OLD_NAME: self.name}


def own_labels(name: str) -> dict[str, str]:
    return {NAME: name, OLD_NAME: name, **dict.fromkeys(_UID_LABELS, UID)}


def generated_name(name: str, index: str = "") -> str:
    return (f"{name[: 56 - len(index)]}-{index}-" if index else f"{name}-"[:58]) + "xxxxx"


def make_pods(
    name: str, template: Template, group: str, indexed: bool, labels: Mapping[str, str], annotations: Mapping[str, str]
) -> Iterator[FakePod]:
    """A real pod's name ends in five random characters, so here it goes by its hostname."""
    assert template.batch is not None
    if not template.batch["manualSelector"].is_true():
        labels = {**own_labels(name), **labels}
    for index in map(str, range(template.completions)):
        own = {INDEX: index} if indexed else {}
        host = f"{name}-{index}"
        yield FakePod(
            host,
            host,
            template.subdomain,
            template,
            group,
            {**labels, **own},
            {**annotations, **own},
            env_after={INDEX_VARIABLE: index} if indexed else {},
            api_name=generated_name(name, index if indexed else ""),
        )


def uses_index(container: Node) -> bool:
    return any(INDEX_VARIABLE in word for word in containers.argv(container))


def check(template: Template, in_set: bool) -> Iterator[Finding]:
    """A JobSet's Jobs have other defaults."""
    batch = template.batch
    assert batch is not None
    parallelism = batch["parallelism"]
    indexed = batch["completionMode"].text("Indexed" if in_set else "") == "Indexed"
    if indexed and parallelism and not batch["completions"]:
        message = "an Indexed Job with parallelism but no completions is refused"
        yield error("job-completions", parallelism, message, f"Add `completions: {parallelism.number(1)}`.")
    if not indexed and any(map(uses_index, template.spec["containers"])):
        message = f"the command uses {INDEX_VARIABLE}, which only an Indexed Job sets"
        yield error("not-indexed", batch["completionMode"], message, "Set `completionMode: Indexed`.")
    if indexed:
        parallelism.bounded(1, 0, _MOST_INDEXED_AT_ONCE)
    if template.jobs * parallelism.number(1) > INT32:
        raise FieldError(parallelism, f"at most {INT32} over all replicas")

    policy = template.spec["restartPolicy"]
    restarts = policy.text("OnFailure" if in_set else "Always")
    if restarts == "Always":
        message = "a Job's pods can't restart Always, the default"
        yield error("restart-policy", policy, message, "Set `restartPolicy: Never` or OnFailure.")
    elif restarts != "Never" and batch["podFailurePolicy"]:
        remark = "" if policy else ", JobSet's default"
        message = f"podFailurePolicy is refused with `restartPolicy: OnFailure`{remark}"
        fix = "Set `restartPolicy: Never` in the pod's spec."
        yield error("restart-policy", batch["podFailurePolicy"], message, fix)

    if batch["manualSelector"].is_true():
        yield from names.selector(batch)
    elif batch["selector"]["matchLabels"].text_map().keys() - _UID_LABELS:
        fix = "Remove it, or set `manualSelector: true`."
        yield error("invalid-field", batch["selector"], "a Job makes its own selector", fix)
    yield from _failure_policy(template, batch, indexed)


def _refused(node: Node, message: str, fix: str) -> Finding:
    return error("failure-policy", node, message, fix)


def _failure_policy(template: Template, batch: Node, indexed: bool) -> Iterator[Finding]:
    per_index, most_failed = batch["backoffLimitPerIndex"], batch["maxFailedIndexes"]
    for node in filter(None, () if indexed else (per_index, batch["successPolicy"])):
        yield _refused(node, f"{node.key} needs an Indexed Job", "Set `completionMode: Indexed`.")
    if most_failed and (not per_index or most_failed.number(0) > template.completions):
        message = "maxFailedIndexes needs backoffLimitPerIndex, and can't be above completions"
        yield _refused(most_failed, message, "Add the one, or lower the other.")
    if batch["podFailurePolicy"] and batch["podReplacementPolicy"].text("Failed") != "Failed":
        yield _refused(
            batch["podReplacementPolicy"], "podFailurePolicy needs `podReplacementPolicy: Failed`", "Set that."
        )
    known = {each["name"].text() for each in (*template.spec["initContainers"], *template.spec["containers"])}
    for rule in batch["podFailurePolicy"]["rules"]:
        exits = rule["onExitCodes"]
        if bool(exits) == bool(rule["onPodConditions"]):
            yield _refused(rule, "a rule needs either onExitCodes or onPodConditions", "Keep exactly one.")
        if rule["action"].text() == "FailIndex" and not per_index:
            yield _refused(rule["action"], "FailIndex needs backoffLimitPerIndex", "Add that to the Job's spec.")
        if (name := exits["containerName"]) and name.text() not in known:
            yield _refused(name, f"there is no container {quoted(name.text())}", "Correct the name.")
        codes = [code for each in exits["values"] if isinstance(code := each.plain(), int)]
        if codes != sorted(set(codes)) or (0 in codes and exits["operator"].text() == "In"):
            yield _refused(
                exits["values"], "these exit codes are refused", "List them in rising order, and 0 not with In."
            )


class LiveJob(LiveWorkload):
    pod_label = INDEX

    def job_called(self, name: str) -> Data:
        return self.data

    def seats(self) -> Iterator[ExpectedPod]:
        """A Job without `completions` has a pod for each of its `parallelism`."""
        added = Counter[str]()
        for seat in super().seats():
            yield seat._replace(rank=seat.rank + added[seat.group])
            spec = self.job_called(seat.maker).get("spec", {})
            for index in range(
                1, 1 if "completions" in spec else min(spec.get("parallelism", 1), _MOST_INDEXED_AT_ONCE)
            ):
                added[seat.group] += 1
                yield seat._replace(host=f"{seat.maker}-{index}", rank=seat.rank + added[seat.group])

    def hosts(self) -> Iterator[tuple[str, Data]]:
        """Pods without an index take the seats in turn: first those that haven't failed."""
        by_job = defaultdict(list)
        for pod in self.pods:
            by_job[next((each["name"] for each in pod["metadata"].get("ownerReferences", [])), "")].append(pod)
        for name, pods in by_job.items():
            spec = self.job_called(name).get("spec", {})
            seats = spec.get("completions") or spec.get("parallelism") or 1
            pods.sort(key=lambda pod: (pod["status"].get("phase") == "Failed", pod["metadata"]["creationTimestamp"]))
            for turn, pod in enumerate(pods):
                yield f"{name}-{pod['metadata'].get('annotations', {}).get(INDEX, turn % seats)}", pod

    def is_done(self, seat: ExpectedPod) -> bool:
        job, index = self.job_called(seat.maker), int(seat.host.rpartition("-")[2])
        if (outcome := outcome_of(job)) and outcome.is_success:
            return True
        spans = (span.split("-") for span in job.get("status", {}).get("completedIndexes", "").split(",") if span)
        return any(int(span[0]) <= index <= int(span[-1]) for span in spans)

    def hold(self, seat: ExpectedPod) -> CreationDelay | None:
        job = self.job_called(seat.maker)
        spec = job.get("spec", {})
        if (cause := too_few_at_once(spec)) and job.get("status", {}).get("active", 0) >= spec.get("parallelism", 1):
            why, _, fix = cause.partition("; ")
            return CreationDelay(why, fix, "parallelism", until_done=True)
        return None


def sample_spec(sample: Sample) -> Data:
    template = sample.template(subdomain=sample.name, restartPolicy="Never")
    return {"completionMode": "Indexed", "completions": sample.size, "parallelism": sample.size, "template": template}


KIND = Kind("Job", "batch/v1", Job, SPEC, sample_spec, "job", called="Indexed Job", has_namesakes=True, live=LiveJob)
