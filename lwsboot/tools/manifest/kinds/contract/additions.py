"""What a controller adds to a workload's pods, beyond the labels and variables that each `FakePod` lists."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from lwsboot.tools.manifest.kinds.contract.pods import PodGroup, Template
from lwsboot.tools.manifest.kinds.contract.topic import Topic
from lwsboot.tools.manifest.tree import Node


class ControllerAdditions(Topic):
    """The files, volumes and PodGroups that a controller adds, and what its variables tell. By default, nothing."""

    env_has_subdomain: ClassVar[bool] = False  # A variable holds the subdomain, so a hostNetwork pod knows it too.

    @property
    def env_has_identity(self) -> bool:
        """Whether the variables say all that lwsboot needs, so that a pod can do without the Downward API."""
        return False

    def mounted_files(self, template: Template, container: str) -> Mapping[str, str]:
        """Returns the text of each file that the controller mounts in this container, by its path."""
        return {}

    def volume_claims(self) -> Iterable[Node]:
        """Returns the templates of claims, each of which the controller adds to the pods as a volume."""
        return ()

    def volume_names(self, template: Template) -> Iterable[str]:
        """Returns the names of the other volumes that the controller adds, which a container may mount too."""
        return ()

    def shared_claims(self) -> Iterable[tuple[str, Node]]:
        """Returns the name and the spec of each claim that the controller makes once, for all of the pods."""
        return ()

    def claims_by_path(self) -> Mapping[str, str]:
        """Returns the name of each claim that the controller mounts in every container, by its path."""
        return {}

    def pod_groups(self) -> Iterable[PodGroup]:
        """Returns the PodGroups that the controller creates for Volcano's scheduler."""
        return ()
