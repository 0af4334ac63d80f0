"""The entry that a kind has in the table of kinds."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from lwsboot.tools.manifest.admission.schema import Fields
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.live import LiveWorkload
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects


class Sample(NamedTuple):
    """What a small manifest is made from, for `local --size` and the examples of the lint's rules."""

    name: str
    size: int
    pod_spec: Data
    subgroup_size: int | None = None
    subgroup_policy: str | None = None

    def template(self, **spec_fields: object) -> Data:
        """Returns a pod template whose spec also has these fields."""
        return {"metadata": {"labels": {"app": self.name}}, "spec": {**self.pod_spec, **spec_fields}}


class KindNaming(NamedTuple):
    """How a kind is told apart from others, where its name isn't enough."""

    label: str = ""  # It replaces the name if an earlier kind in the table has the same one.
    in_messages: str = ""  # It replaces the name in a list of kinds, where the name alone would mislead.
    aliases: tuple[str, ...] = ()  # The names of other kinds that have the same fields.
    is_in_other_groups: bool = False  # Other API groups have a kind of this name. Otherwise another group is a mistake.
    other_versions: tuple[str, ...] = ()  # Other operators, or older ones, serve these. Any further one is a mistake.


class Expansion(NamedTuple):
    """How an object leads to workloads, where it isn't simply one."""

    # This is for an object that holds several workloads.
    split: Callable[[KubeObject], list[Workload]] | None = None

    # These are for an object whose pods are described in another object.
    combine: Callable[[KubeObject, RelatedObjects], list[Workload]] | None = None
    why_not_plannable: Callable[[KubeObject, RelatedObjects], str] = lambda source, related: ""
    wraps: str = ""  # The kind of the object that it makes, under its own name.


class Kind(NamedTuple):
    """A kind of workload. Only the first four fields are required."""

    name: str
    api_version: str
    workload: type[Workload]
    sample_spec: Callable[[Sample], Data]

    # A table of its fields, for a kind that `make fields` doesn't cover. Without either, no field is checked.
    spec_fields: Fields | None = None

    # These are for `local`.
    controller: str = ""  # Its value of `--controller`.
    has_subgroups: bool = False

    # These give what the cluster refuses by the kind's own rules. The rules for fields, names and pods apply to every
    # kind. The first is called with each instance of `workload`, and the second once for an object that holds several.
    admission_errors: Callable[[Any], Iterable[Finding]] = lambda workload: ()
    object_admission_errors: Callable[[KubeObject], Iterable[Finding]] = lambda source: ()
    # This one is for rules that need other objects too, such as a ConfigMap.
    errors_with_related: Callable[[Any, RelatedObjects], Iterable[Finding]] = lambda workload, related: ()

    live: type[LiveWorkload] = LiveWorkload
    naming: KindNaming = KindNaming()
    expansion: Expansion = Expansion()

    @property
    def label(self) -> str:
        """A name that no other kind has."""
        return self.naming.label or self.name

    @property
    def plural(self) -> str:
        """The name of its resource in the API."""
        return f"{self.name.lower()}s"

    @property
    def kubectl_name(self) -> str:
        """The word by which kubectl finds this kind, and no other."""
        if self.naming.label:
            return self.live.short_names[0]
        return self.name.lower()

    @property
    def api_group(self) -> str:
        """The API version without the version."""
        return self.api_version.partition("/")[0]

    @property
    def is_custom(self) -> bool:
        """Whether a CRD defines it."""
        return "." in self.api_group

    @property
    def has_own_pods(self) -> bool:
        """Whether pods in a cluster belong to it. The other kinds make objects of another kind."""
        return not self.expansion.split and not self.expansion.combine

    @property
    def is_runnable(self) -> bool:
        """Whether applying such an object starts pods. A training runtime only describes those of other objects."""
        return bool(self.expansion.wraps) or not self.expansion.combine

    def sample(self, sample: Sample) -> Data:
        """Returns a small, whole manifest of this kind."""
        return {
            "apiVersion": self.api_version,
            "kind": self.name,
            "metadata": {"name": sample.name},
            "spec": self.sample_spec(sample),
        }
