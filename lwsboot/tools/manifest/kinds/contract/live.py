"""A workload as `status` finds it in a cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from lwsboot.tools.manifest.kinds.contract.data import Data, data_at, host_of
from lwsboot.tools.manifest.kinds.contract.pods import FakePod, Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload

_SUCCESS_CONDITIONS = ("Complete", "Completed", "Succeeded", "SuccessCriteriaMet")
_FAILURE_CONDITIONS = ("Failed", "FailureTarget")


class ExpectedPod(NamedTuple):
    """A pod that should exist."""

    host: str
    group: str
    rank: int
    creator: str  # The name of the object that creates the pod.
    template: Template


class CreationDelay(NamedTuple):
    """The reason why the controller doesn't create a pod yet."""

    why: str
    fix: str
    code: str  # The lint's code for the case that the controller never will.
    awaited: Sequence[str] = ()  # The hosts that must get ready first. If there are none, any of its siblings will do.
    until_done: bool = False  # They must end, not just be ready. Pods that take turns so are no fault by themselves.


class JobResult(NamedTuple):
    """How a job has ended."""

    is_success: bool
    why: str


class LiveWorkload:
    """A workload in a cluster. The defaults suit a controller that owns its pods and creates them all at once.

    Other controllers create objects of another kind, which then create the pods. Those are the workload's parts.
    """

    short_names: ClassVar[tuple[str, ...]] = ()  # What kubectl also calls the kind.
    pod_label: ClassVar[str] = ""  # A label that all pods of the kind have.
    label_is_name: ClassVar[bool] = False  # That label's value is the object's name, and the parts have it too.
    part_kind: ClassVar[str] = ""  # The kind of the parts.
    groups_fail_together: ClassVar[bool] = False
    suspend_path: ClassVar[tuple[str, ...]] = ("suspend",)  # It leads from the spec to the field that suspends it.

    def __init__(self, workload: Workload, data: Data, parts: Sequence[Data], pods: Sequence[Data]) -> None:
        self.workload = workload
        self.data = data
        self.pods = pods
        self.parts = {part["metadata"]["name"]: part for part in parts}
        self.spec = data.get("spec", {})
        self.status = data.get("status", {})

    # Finding it in the cluster.

    @classmethod
    def kind_selector(cls) -> str:
        """Returns a label selector for the pods of the whole kind."""
        return cls.pod_label

    @classmethod
    def selector(cls, data: Data) -> str:
        """Returns a label selector for the pods of one object."""
        if cls.label_is_name:
            return f"{cls.pod_label}={data['metadata']['name']}"
        labels = data["spec"].get("selector", {}).get("matchLabels", {})
        return ",".join(f"{key}={value}" for key, value in labels.items()) or cls.pod_label

    @classmethod
    def reconstruct(cls, name: str, parts: Sequence[Data], pods: Sequence[Data]) -> Data | None:
        """Returns the spec and status that the parts show, for a user who may not read the object itself."""
        return None

    @property
    def is_listed(self) -> bool:
        """Whether `status` shows it even when the user names no workload."""
        return self.workload.count() > 1 and not self.workload.ranks.missing_setting()

    # The pods that should exist.

    def expected_pods(self) -> Iterator[ExpectedPod]:
        """Yields the pods that should exist, in the order of their ranks within each group."""
        next_rank = Counter[str]()
        for pod in self.workload.pods():
            yield ExpectedPod(pod.hostname, pod.group, next_rank[pod.group], self.creator_of(pod), pod.template)
            next_rank[pod.group] += 1

    def creator_of(self, pod: FakePod) -> str:
        """Returns the name of the object that creates this pod: the workload, or one of its parts."""
        return self.workload.name

    def pods_with_hosts(self) -> Iterator[tuple[str, Data]]:
        """Yields each real pod after the host of the expected pod that it is. Several may be attempts at one host."""
        for pod in self.pods:
            yield host_of(pod), pod

    # The reasons for which a pod may be missing.

    @property
    def is_suspended(self) -> bool:
        """Whether the spec tells the controller to run no pods."""
        return bool(data_at(self.spec, self.suspend_path))

    @property
    def pod_group(self) -> str:
        """The name of a PodGroup that must get into its queue before any pod is created, or nothing."""
        return ""

    @property
    def outcome(self) -> JobResult | None:
        """How the job has ended, or None while it may still run."""
        return outcome_of(self.data)

    def is_done(self, expected: ExpectedPod) -> bool:
        """Returns whether this pod has succeeded, though it may be gone."""
        return False

    def creation_delay(self, expected: ExpectedPod) -> CreationDelay | None:
        """Returns why the controller hasn't created this missing pod yet, if it is waiting for something."""
        return None

    # Rollouts.

    def revision(self, pod: Data) -> str | None:
        """Returns the revision of the template from which the pod was made, if the kind has revisions."""
        return None

    @property
    def wanted_revision(self) -> str | None:
        """The revision that the controller is rolling out, or has rolled out."""
        return None

    def rollout_exemption(self, expected: ExpectedPod) -> str:
        """Returns the setting by which a rollout leaves this pod as it is, or nothing."""
        return ""

    # Restarts.

    def earlier_starts(self, pod: Data) -> int:
        """Returns the number of earlier starts that the pod's own status doesn't count."""
        return 0

    def blamed_for_restart(self, event: Data) -> str | None:
        """Returns the host or the part that this event of the object blames, if the event tells of a restart."""
        return None


def outcome_of(data: Data) -> JobResult | None:
    """Returns how a job has ended according to its conditions, or None if it hasn't."""
    for condition in data.get("status", {}).get("conditions") or []:
        is_success = condition["type"] in _SUCCESS_CONDITIONS
        if condition["status"] == "True" and (is_success or condition["type"] in _FAILURE_CONDITIONS):
            return JobResult(is_success, f"{condition.get('reason')}: {condition.get('message')}")
    return None
