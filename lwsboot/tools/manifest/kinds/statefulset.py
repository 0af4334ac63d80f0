"""The kind StatefulSet. LeaderWorkerSet builds on it."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from lwsboot.core.controllers.statefulset import POD_INDEX, POD_NAME
from lwsboot.core.controllers.unknown_controller import KUEUE_SIZE
from lwsboot.core.pod_causes import is_ready
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract.additions import ControllerAdditions
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.kind import Kind, KindNaming, Sample
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay, ExpectedPod, LiveWorkload
from lwsboot.tools.manifest.kinds.contract.pods import REVISION, FakePod, Template
from lwsboot.tools.manifest.kinds.contract.ranks import Ranks
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

LONGEST_NAME = 52  # Its pods get a label that holds its name and up to 11 more characters.


class StatefulSet(Workload):
    """A StatefulSet of Kubernetes, whose pods are one group."""

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.ranks = _Ranks(self)
        self.dns = _Dns(self)
        self.additions = _Additions(self)

    @property
    def first_ordinal(self) -> int:
        """The number at the end of the first pod's name."""
        return self.spec["ordinals"]["start"].number(0)

    def templates(self) -> list[Template]:
        return [Template("template", self.spec["template"], self.spec["serviceName"].text())]

    def count(self) -> int:
        return self.spec["replicas"].number(1)

    def pods(self) -> Iterator[FakePod]:
        (template,) = self.templates()
        first = self.first_ordinal
        annotations = {}
        if self.source.node["metadata"]["labels"]["kueue.x-k8s.io/queue-name"]:
            annotations[KUEUE_SIZE] = str(self.count())
        for ordinal in range(first, first + self.count()):
            name = f"{self.name}-{ordinal}"
            labels = pod_labels(self.name, ordinal)
            yield FakePod(name, name, template.subdomain, template, self.name, labels, annotations)


class _Ranks(Ranks):
    workload: StatefulSet

    def options_for(self, template: Template, scope: str) -> dict[str, str]:
        return {"size": str(max(self.workload.count(), 1)), "first-ordinal": str(self.workload.first_ordinal)}


class _Dns(Dns):
    subdomain_setting = "serviceName"

    def subdomain_field(self, template: Template) -> Node:
        return self.workload.spec["serviceName"]

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        spec["serviceName"] = self.new_subdomain
        return self.new_subdomain

    def service_selector(self, template: Template) -> dict[str, str]:
        return self.workload.spec["selector"]["matchLabels"].text_map() or super().service_selector(template)


class _Additions(ControllerAdditions):
    def volume_claims(self) -> Iterable[Node]:
        return self.workload.spec["volumeClaimTemplates"]


def pod_labels(set_name: str, ordinal: int) -> dict[str, str]:
    """Returns the labels that the controller gives one pod of a StatefulSet."""
    return {
        POD_NAME: f"{set_name}-{ordinal}",
        POD_INDEX: str(ordinal),
        "controller-revision-hash": f"{set_name}-{REVISION}",
    }


def _admission_errors(workload: StatefulSet) -> Iterator[Finding]:
    yield from check_pod_spec(workload.spec["template"]["spec"])
    yield from names.selector(workload.spec)
    name_field = workload.source.node["metadata"]["name"]
    yield from names.too_long(name_field, workload.name, LONGEST_NAME, "the StatefulSet's name")


def check_pod_spec(spec: Node) -> Iterator[Finding]:
    """Yields an error for each setting that other pods may have, but not those of a StatefulSet."""
    policy = spec["restartPolicy"]
    if policy.text("Always") != "Always":
        message = f"a StatefulSet's pods can't have restartPolicy {policy.text()}"
        yield error("restart-policy", policy, message, "Remove it.")
    if deadline := spec["activeDeadlineSeconds"]:
        yield error("invalid-pod", deadline, "a StatefulSet's pods can't have activeDeadlineSeconds", "Remove it.")


class LiveStatefulSet(LiveWorkload):
    """A StatefulSet in a cluster, which by default creates each pod only once the one before it is ready."""

    short_names = ("sts",)
    pod_label = POD_NAME

    @cached_property
    def _first_unready(self) -> ExpectedPod | None:
        ready_hosts = {host for host, pod in self.pods_with_hosts() if is_ready(pod)}
        return next((expected for expected in self.expected_pods() if expected.host not in ready_hosts), None)

    def creation_delay(self, expected: ExpectedPod) -> CreationDelay | None:
        unready = self._first_unready
        if self.spec.get("podManagementPolicy") == "Parallel" or not unready or unready.rank >= expected.rank:
            return None
        why = f"the StatefulSet creates it only once {unready.host} is ready"
        return CreationDelay(why, "set `podManagementPolicy: Parallel`", "ordered-ready", [unready.host])

    def revision(self, pod: Data) -> str | None:
        return labels_of(pod).get("controller-revision-hash", "").rpartition("-")[2] or None

    @property
    def wanted_revision(self) -> str | None:
        return self.status.get("updateRevision", "").rpartition("-")[2] or None

    def rollout_exemption(self, expected: ExpectedPod) -> str:
        strategy = self.spec.get("updateStrategy", {})
        partition = strategy.get("rollingUpdate", {}).get("partition", 0)
        if strategy.get("type") == "OnDelete":
            return "updateStrategy.type: OnDelete"
        if expected.rank < partition:
            return f"partition: {partition}"
        return ""


def _sample_spec(sample: Sample) -> Data:
    return {
        "replicas": sample.size,
        "serviceName": sample.name,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": sample.name}},
        "template": sample.template(),
    }


KIND = Kind(
    "StatefulSet",
    "apps/v1",
    StatefulSet,
    _sample_spec,
    controller="statefulset",
    admission_errors=_admission_errors,
    live=LiveStatefulSet,
    naming=KindNaming(is_in_other_groups=True),
)
