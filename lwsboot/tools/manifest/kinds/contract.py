"""What the rest of lwsboot may know of a kind of workload, from its manifest and from a cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from lwsboot.core.model.options import Options
from lwsboot.tools.manifest.admission.schema import Fields
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import Node

DOMAIN = "cluster.local"
REVISION = "xxxxxxxxxx"  # Stands for a hash that only the controller can work out.
UID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

Data = dict[str, Any]
Path = tuple[str | int, ...]  # Keys, and places in lists. A null in a list isn't counted.


class Template(NamedTuple):
    """A pod template, and what its controller does with it."""

    title: str
    node: Node
    subdomain: str
    batch: Node | None = None  # The Job's spec, for a Job's pods.
    jobs: int = 1
    path: Path = ("template",)  # From the workload's spec.
    replicas: int = 1  # Of a task.
    wired: str = ""  # The container to which an operator gives a framework's variables.
    is_wired_for: str = ""  # The only framework that reads them, if they hold no rank.
    only_lends_slots: bool = False  # To mpirun in another pod, so its pods do without lwsboot.

    @property
    def spec(self) -> Node:
        return self.node["spec"]

    @property
    def annotations(self) -> Node:
        return self.node["metadata"]["annotations"]

    def names_of(self, containers: str) -> list[str]:
        return [each["name"].text() for each in self.spec[containers]]

    @property
    def completions(self) -> int:
        return 1 if self.batch is None else self.batch["completions"].number(1)

    @property
    def has_own_restart_policy(self) -> bool:
        """Whether a main container overrides the pod's restartPolicy."""
        return any(each["restartPolicy"] for each in self.spec["containers"])


class FakePod(NamedTuple):
    name: str
    hostname: str
    subdomain: str
    template: Template
    group: str
    labels: Mapping[str, str]  # The controller's own.
    annotations: Mapping[str, str] = {}
    env_before: Mapping[str, str] = {}  # Placed ahead of the user's variables, and replacing them.
    env_after: Mapping[str, str] = {}  # Placed after them, unless the user has set them.
    env_by_container: Mapping[str, Mapping[str, str]] = {}  # Likewise, for single containers.
    api_name: str = ""  # Its metadata.name, where that isn't `name`.
    env_last: Mapping[str, Mapping[str, str]] = {}  # By container: placed after the user's, and replacing them.
    has_own_service: bool = False  # In place of a subdomain.

    def full_name(self, namespace: str) -> str:
        return ".".join(filter(None, (self.hostname, self.subdomain, namespace, "svc", DOMAIN)))

    def all_labels(self) -> dict[str, str]:
        return {**self.template.node["metadata"]["labels"].text_map(), **self.labels}


class PodGroup(NamedTuple):
    """Volcano's gang."""

    name: str
    min_member: int
    queue: str
    annotations: Mapping[str, str]


class Workload:
    """The pods that a controller makes of one object. A new kind must give the first three methods."""

    resource: ClassVar[str]  # Of the first release's kinds. Kind.plural has it for all.
    pods_end: ClassVar[bool] = False  # With success, as a Job's do. Otherwise any exit restarts them.
    makes_groups: ClassVar[bool] = False  # Its pods are meant to work together, in groups that are all alike.
    templates_form_one_job: ClassVar[bool] = True  # Under the default scope.
    makes_service: ClassVar[bool] = False
    tells_subdomain: ClassVar[bool] = False  # In a variable, so that a hostNetwork pod knows it too.
    subdomain_setting: ClassVar[str] = "subdomain"  # How the manifest gives its pods DNS names, if by a subdomain.
    how_to_publish: ClassVar[str] = "Set `publishNotReadyAddresses: true`."
    spec_path: Path = ("spec",)

    def __init__(self, source: KubeObject, spec: Node | None = None) -> None:
        self.source, self.name, self.namespace = source, source.name, source.namespace
        self.spec = source.node["spec"] if spec is None else spec
        self.spec_source = source  # In which `spec_path` starts.
        self.annotations = source.node["metadata"]["annotations"]

    def templates(self) -> list[Template]:
        raise NotImplementedError

    def count(self) -> int:
        """Of its pods, without making them."""
        raise NotImplementedError

    def pods(self) -> Iterator[FakePod]:
        raise NotImplementedError

    @property
    def title(self) -> str:
        return f"{type(self).__name__} {self.name}"

    @classmethod
    def pod_selector(cls) -> str:
        """For the pods of the whole kind, where kinds share Live.pod_label."""
        return ""

    # Ranks and groups.

    def needs_for_ranks(self) -> str:
        """A setting without which its pods have no ranks."""
        return ""

    def is_worth_planning(self) -> bool:
        return not self.needs_for_ranks()

    def facts(self, template: Template, scope: str) -> dict[str, str]:
        """The options that tell a pod what it can't see."""
        return {}

    def facts_beside(self, template: Template, options: Options) -> dict[str, str]:
        """Those that go with the options that a container has already."""
        return self.facts(template, options.scope)

    def tells_facts(self, template: Template, container: str) -> bool:
        """Whether the controller gives them to this container by itself."""
        return False

    def files(self, template: Template, container: str) -> Mapping[str, str]:
        """The text of each, by its path, that the controller mounts."""
        return {}

    @property
    def tells_identity(self) -> bool:
        """Whether its variables say all that lwsboot needs, so that a pod can do without the Downward API."""
        return False

    def spare_template(self) -> Template | None:
        """One whose pods would be made from the last template, if it weren't there."""
        return None

    def other_scopes(self) -> tuple[str, ...]:
        return ()

    def first_group_size(self) -> int:
        """How many of the first pods `local` runs."""
        return self.count()

    def pod_groups(self) -> Iterable[PodGroup]:
        return ()

    @property
    def restarts_in_place(self) -> bool:
        """Whether one failure restarts the containers of all pods, though each Job would retry alone."""
        return False

    def restarts_pods_alone(self, template: Template) -> bool:
        """Whether a pod that fails starts again while the others run on."""
        batch = template.batch
        if batch is None:
            return True
        if self.restarts_in_place:
            return False
        retries = batch["backoffLimitPerIndex"] or batch["backoffLimit"]
        ignores_failures = any(rule["action"].text() == "Ignore" for rule in batch["podFailurePolicy"]["rules"])
        return retries.number(6) > 0 or ignores_failures or template.has_own_restart_policy

    def asks_for_lone_restarts(self, template: Template) -> tuple[Node, str] | None:
        """The field by which the manifest chooses them where it needn't, and the cure."""
        batch = template.batch
        if batch is None or self.restarts_in_place or batch["podFailurePolicy"]:
            return None
        retries = batch["backoffLimitPerIndex"] or batch["backoffLimit"]
        fix = f"Set `{retries.key}: 0`; a JobSet's `failurePolicy.maxRestarts` restarts all pods together."
        return (retries, fix) if retries.number(0) else None

    # For `inject`.

    def overrides(self, template: Template, container: str) -> Path:
        """Where the object itself holds that container's command and env, if `spec_source` is another."""
        return ()

    def why_not_wrap(self, template: Template, container: str) -> str:
        return ""

    # Admission.

    def refusals(self) -> Iterable[Finding]:
        """By its own rules. Those for fields, names and pods apply to every kind."""
        return ()

    def volume_claims(self) -> Iterable[Node]:
        """The templates of claims, each of which the controller adds to the pods as a volume."""
        return ()

    # DNS names.

    @property
    def new_subdomain(self) -> str:
        """What `inject` calls a Service that it adds. No Service of the user's is likely to have that name."""
        return f"{self.name[:55].replace('.', '-')}-lwsboot"

    def pods_per_subdomain(self) -> int:
        return self.count()

    def subdomain_field(self, template: Template) -> Node:
        return template.spec["subdomain"]

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        """Edits the data of a workload that has none, and returns it."""
        pod_spec["subdomain"] = self.new_subdomain
        return self.new_subdomain

    def selector(self, template: Template) -> dict[str, str]:
        """For a Service that `inject` adds."""
        return template.node["metadata"]["labels"].text_map()

    def publishes_unready(self) -> Node | None:
        """The field that sets publishNotReadyAddresses on the controller's own Service. Without one, it is true."""
        return None


class ExpectedPod(NamedTuple):
    """A pod that should exist."""

    host: str
    group: str
    rank: int
    maker: str  # The name of the object that creates the pod.
    template: Template


class CreationDelay(NamedTuple):
    """Why the controller doesn't create a pod yet."""

    why: str
    fix: str
    finding: str  # The lint's code for when it never will.
    awaited: Sequence[str] = ()  # The hosts that must get on first. Without any, it is whichever of its siblings.
    until_done: bool = False  # They must end, not just be ready. Pods that take turns so are no fault by themselves.


class JobResult(NamedTuple):
    is_success: bool
    why: str


class LiveWorkload:
    """A workload in a cluster, for `status`. As it is, it suits a controller that owns its pods and starts them all."""

    short_names: ClassVar[tuple[str, ...]] = ()
    pod_label: ClassVar[str] = ""  # All its pods have it.
    label_is_name: ClassVar[bool] = False  # Its value names the object, and the parts have it too.
    part_kind: ClassVar[str] = ""  # Of the objects that it makes, and that make its pods.
    groups_fail_together: ClassVar[bool] = False
    suspension: ClassVar[tuple[str, ...]] = ("suspend",)  # Its field in the spec.

    def __init__(self, workload: Workload, data: Data, parts: Sequence[Data], pods: Sequence[Data]) -> None:
        self.workload, self.data, self.pods = workload, data, pods
        self.parts = {part["metadata"]["name"]: part for part in parts}
        self.spec, self.status = data.get("spec", {}), data.get("status", {})

    @classmethod
    def surmise(cls, name: str, parts: Sequence[Data], pods: Sequence[Data]) -> Data | None:
        """The spec and status that its parts show, for a user who may not read the object itself."""
        return None

    @classmethod
    def selector(cls, data: Data) -> str:
        """For the pods of one object."""
        if cls.label_is_name:
            return f"{cls.pod_label}={data['metadata']['name']}"
        labels = data["spec"].get("selector", {}).get("matchLabels", {})
        return ",".join(f"{key}={value}" for key, value in labels.items()) or cls.pod_label

    @property
    def is_listed(self) -> bool:
        """Also when the user names none."""
        return self.workload.count() > 1 and not self.workload.needs_for_ranks()

    def seats(self) -> Iterator[ExpectedPod]:
        ranks = Counter[str]()
        for pod in self.workload.pods():
            yield ExpectedPod(pod.hostname, pod.group, ranks[pod.group], self.maker_of(pod), pod.template)
            ranks[pod.group] += 1

    def maker_of(self, pod: FakePod) -> str:
        return self.workload.name

    def hosts(self) -> Iterable[tuple[str, Data]]:
        """Each pod with the host of its seat. Several may have tried one."""
        return ((pod["spec"].get("hostname") or pod["metadata"]["name"], pod) for pod in self.pods)

    @property
    def is_suspended(self) -> bool:
        return bool(data_at(self.spec, self.suspension))

    @property
    def pod_group(self) -> str:
        """The PodGroup that must get into its queue before any pod is created."""
        return ""

    @property
    def outcome(self) -> JobResult | None:
        """None while it may still run."""
        return outcome_of(self.data)

    def is_done(self, seat: ExpectedPod) -> bool:
        """Whether its pod has succeeded, though it may be gone."""
        return False

    def hold(self, seat: ExpectedPod) -> CreationDelay | None:
        """Of a seat without a pod."""
        return None

    def revision(self, pod: Data) -> str | None:
        return None

    @property
    def wanted_revision(self) -> str | None:
        return None

    def keeps_old(self, seat: ExpectedPod) -> str:
        """The setting by which a rollout leaves this pod as it is."""
        return ""

    def earlier_starts(self, pod: Data) -> int:
        """That the pod's own status doesn't count."""
        return 0

    def restart_in(self, event: Data) -> str | None:
        """If this event of the object tells of a restart: the host or the part that it blames."""
        return None


def labels_of(data: Data) -> Data:
    labels: Data = data["metadata"].get("labels", {})
    return labels


def outcome_of(data: Data) -> JobResult | None:
    for each in data.get("status", {}).get("conditions") or []:
        is_success = each["type"] in ("Complete", "Completed", "Succeeded", "SuccessCriteriaMet")
        if each["status"] == "True" and (is_success or each["type"] in ("Failed", "FailureTarget")):
            return JobResult(is_success, f"{each.get('reason')}: {each.get('message')}")
    return None


class Sample(NamedTuple):
    """What a small manifest is made from, for `local --size` and the rules' examples."""

    name: str
    size: int
    pod_spec: Data
    subgroup_size: int | None = None
    subgroup_policy: str | None = None

    def template(self, **more: object) -> Data:
        return {"metadata": {"labels": {"app": self.name}}, "spec": {**self.pod_spec, **more}}


class Kind(NamedTuple):
    name: str
    api_version: str
    workload: type[Workload]
    spec_fields: Fields
    sample_spec: Callable[[Sample], Data]
    controller: str = ""  # Its name for `local --controller`.
    called: str = ""  # In messages, where the name alone would mislead.
    has_subgroups: bool = False
    has_namesakes: bool = False  # In other API groups. Otherwise another group is a mistake.

    # For an object that holds several workloads.
    split: Callable[[KubeObject], list[Workload]] | None = None
    refusals: Callable[[KubeObject], Iterable[Finding]] = lambda source: ()

    live: type[LiveWorkload] = LiveWorkload

    own_name: str = ""  # For one whose namesake came first.
    other_names: tuple[str, ...] = ()  # Of kinds with the same fields.
    other_versions_differ: bool = False  # They are other kinds, and no mistake.

    # For an object whose pods are described in another one.
    combine: Callable[[KubeObject, RelatedObjects], list[Workload]] | None = None
    why_not_plannable: Callable[[KubeObject, RelatedObjects], str] = lambda source, related: ""
    wraps: str = ""  # The kind of the object that it makes, under its own name.

    @property
    def label(self) -> str:
        """No two kinds share it."""
        return self.own_name or self.name

    @property
    def plural(self) -> str:
        return f"{self.name.lower()}s"

    @property
    def word(self) -> str:
        """For kubectl."""
        return self.live.short_names[0] if self.own_name else self.name.lower()

    @property
    def has_own_pods(self) -> bool:
        """In a cluster. The others make objects of another kind."""
        return not self.split and not self.combine

    @property
    def api_group(self) -> str:
        return self.api_version.partition("/")[0]

    @property
    def is_custom(self) -> bool:
        """Whether a CRD defines it."""
        return "." in self.api_group

    def sample(self, sample: Sample) -> Data:
        metadata = {"name": sample.name}
        return {
            "apiVersion": self.api_version,
            "kind": self.name,
            "metadata": metadata,
            "spec": self.sample_spec(sample),
        }


def data_at(data: Any, path: Path) -> Data:
    """Follows a path through an object's plain data."""
    for step in path:
        if isinstance(step, str):
            data = data.get(step, {})
        else:
            data = ([each for each in data if each is not None] if None in data else data)[step]
    found: Data = data
    return found
