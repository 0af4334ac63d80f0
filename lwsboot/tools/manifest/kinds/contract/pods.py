"""Pod templates, and the pods that a controller would make of them."""

from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.tools.manifest.kinds.contract.data import Path
from lwsboot.tools.manifest.tree import Node

DOMAIN = "cluster.local"

# These stand for a hash and a UID that only the cluster can work out.
REVISION = "xxxxxxxxxx"
UID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"


class Template(NamedTuple):
    """A pod template, and what its controller does with it."""

    title: str
    node: Node
    subdomain: str
    batch: Node | None = None  # The Job's spec, if a Job makes the pods.
    jobs: int = 1  # How many Jobs are made from `batch`.
    path: Path = ("template",)  # It leads from the workload's spec to the template.
    replicas: int = 1  # How many pods it has, if it belongs to a task.
    configured_container: str = ""  # The container to which an operator gives a framework's variables.
    configured_only_for: str = ""  # The only framework that reads those variables, if they hold no rank.
    is_mpi_worker: bool = False  # Its pods only offer slots to mpirun in another pod, so they need no lwsboot.

    @property
    def spec(self) -> Node:
        """The pod's spec."""
        return self.node["spec"]

    @property
    def annotations(self) -> Node:
        """The annotations that the template gives its pods."""
        return self.node["metadata"]["annotations"]

    def names_of(self, list_key: str) -> list[str]:
        """Returns the names in one list of the pod's spec, such as "containers" or "initContainers"."""
        return [item["name"].text() for item in self.spec[list_key]]

    @property
    def completions(self) -> int:
        """The number of pods of each Job, or 1 if no Job makes the pods."""
        if self.batch is None:
            return 1
        return self.batch["completions"].number(1)

    @property
    def has_own_restart_policy(self) -> bool:
        """Whether a main container overrides the pod's restartPolicy."""
        return any(container["restartPolicy"] for container in self.spec["containers"])


class FakePod(NamedTuple):
    """A pod as its controller would create it: a template, and all that the controller adds."""

    name: str
    hostname: str
    subdomain: str
    template: Template
    group: str
    labels: Mapping[str, str]  # Only those that the controller adds.
    annotations: Mapping[str, str] = {}
    env_before: Mapping[str, str] = {}  # These come before the user's variables, and replace them.
    env_after: Mapping[str, str] = {}  # These come after the user's variables, unless the user has set them.
    env_by_container: Mapping[str, Mapping[str, str]] = {}  # These are like `env_after`, for single containers.
    api_name: str = ""  # Its metadata.name, where that isn't `name`.
    env_last: Mapping[str, Mapping[str, str]] = {}  # By container. These come after the user's, and replace them.
    has_own_service: bool = False  # A Service with the pod's name takes the place of a subdomain.

    def full_name(self, namespace: str) -> str:
        """Returns the pod's fully qualified DNS name."""
        parts = (self.hostname, self.subdomain, namespace, "svc", DOMAIN)
        return ".".join(part for part in parts if part)

    def all_labels(self) -> dict[str, str]:
        """Returns the template's labels together with the controller's, which win."""
        return {**self.template.node["metadata"]["labels"].text_map(), **self.labels}


class PodGroup(NamedTuple):
    """A gang of pods that Volcano schedules together."""

    name: str
    min_member: int
    queue: str
    annotations: Mapping[str, str]
