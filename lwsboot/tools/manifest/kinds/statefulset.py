"""StatefulSet. LeaderWorkerSet builds on it."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from lwsboot.core.controllers.statefulset import POD_INDEX, POD_NAME
from lwsboot.core.controllers.unknown_controller import KUEUE_SIZE
from lwsboot.core.pod_causes import is_ready
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.admission.fields import CLAIMS, COUNT, NUMBER, RETENTION, SELECTOR, TEMPLATE, TEXT, one_of
from lwsboot.tools.manifest.admission.schema import fields
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract import (
    REVISION,
    CreationDelay,
    Data,
    ExpectedPod,
    FakePod,
    Kind,
    LiveWorkload,
    Sample,
    Template,
    Workload,
    labels_of,
)
from lwsboot.tools.manifest.tree import Node

LONGEST_NAME = 52  # Its pods get a label of its name and up to 11 more characters.


_SPEC = fields(
    {
        "template*": TEMPLATE,
        "selector": SELECTOR,
        "serviceName": TEXT,
        "replicas minReadySeconds": COUNT,
        "revisionHistoryLimit": NUMBER,
        "ordinals": fields({"start": COUNT}),
        "podManagementPolicy": one_of("OrderedReady Parallel"),
        "updateStrategy": fields({"type": TEXT, "rollingUpdate": None}),
        "volumeClaimTemplates": CLAIMS,
        "persistentVolumeClaimRetentionPolicy": RETENTION,
    }
)


class StatefulSet(Workload):
    resource = "statefulsets"
    subdomain_setting = "serviceName"

    def templates(self) -> list[Template]:
        return [Template("template", self.spec["template"], self.spec["serviceName"].text())]

    def count(self) -> int:
        return self.spec["replicas"].number(1)

    def pods(self) -> Iterator[FakePod]:
        (template,), first = self.templates(), self.spec["ordinals"]["start"].number(0)
        is_queued = self.source.node["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]
        size = {KUEUE_SIZE: str(self.count())} if is_queued else {}
        for ordinal in range(first, first + self.count()):
            name = f"{self.name}-{ordinal}"
            yield FakePod(name, name, template.subdomain, template, self.name, pod_labels(self.name, ordinal), size)

    def facts(self, template: Template, scope: str) -> dict[str, str]:
        return {"size": str(max(self.count(), 1)), "first-ordinal": str(self.spec["ordinals"]["start"].number(0))}

    def refusals(self) -> Iterator[Finding]:
        yield from check_pod_spec(self.spec["template"]["spec"])
        yield from names.selector(self.spec)
        yield from names.too_long(
            self.source.node["metadata"]["name"], self.name, LONGEST_NAME, "the StatefulSet's name"
        )

    def volume_claims(self) -> Iterable[Node]:
        return self.spec["volumeClaimTemplates"]

    def subdomain_field(self, template: Template) -> Node:
        return self.spec["serviceName"]

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        spec["serviceName"] = self.new_subdomain
        return self.new_subdomain

    def selector(self, template: Template) -> dict[str, str]:
        return self.spec["selector"]["matchLabels"].text_map() or super().selector(template)


def pod_labels(name: str, ordinal: int) -> dict[str, str]:
    return {
        POD_NAME: f"{name}-{ordinal}",
        POD_INDEX: str(ordinal),
        "controller-revision-hash": f"{name}-{REVISION}",
    }


def check_pod_spec(spec: Node) -> Iterator[Finding]:
    if (policy := spec["restartPolicy"]).text("Always") != "Always":
        message = f"a StatefulSet's pods can't have restartPolicy {policy.text()}"
        yield error("restart-policy", policy, message, "Remove it.")
    if deadline := spec["activeDeadlineSeconds"]:
        yield error("invalid-pod", deadline, "a StatefulSet's pods can't have activeDeadlineSeconds", "Remove it.")


class LiveStatefulSet(LiveWorkload):
    short_names = ("sts",)
    pod_label = POD_NAME

    @cached_property
    def _first_unready(self) -> ExpectedPod | None:
        ready = {host for host, pod in self.hosts() if is_ready(pod)}
        return next((seat for seat in self.seats() if seat.host not in ready), None)

    def hold(self, seat: ExpectedPod) -> CreationDelay | None:
        first = self._first_unready
        if self.spec.get("podManagementPolicy") == "Parallel" or not first or first.rank >= seat.rank:
            return None
        why = f"the StatefulSet creates it only once {first.host} is ready"
        return CreationDelay(why, "set `podManagementPolicy: Parallel`", "ordered-ready", [first.host])

    def revision(self, pod: Data) -> str | None:
        return labels_of(pod).get("controller-revision-hash", "").rpartition("-")[2] or None

    @property
    def wanted_revision(self) -> str | None:
        return self.status.get("updateRevision", "").rpartition("-")[2] or None

    def keeps_old(self, seat: ExpectedPod) -> str:
        strategy = self.spec.get("updateStrategy", {})
        partition = strategy.get("rollingUpdate", {}).get("partition", 0)
        if strategy.get("type") == "OnDelete":
            return "updateStrategy.type: OnDelete"
        return f"partition: {partition}" if seat.rank < partition else ""


def _sample_spec(sample: Sample) -> Data:
    return {
        "replicas": sample.size,
        "serviceName": sample.name,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": sample.name}},
        "template": sample.template(),
    }


KIND = Kind(
    "StatefulSet", "apps/v1", StatefulSet, _SPEC, _sample_spec, "statefulset", has_namesakes=True, live=LiveStatefulSet
)
