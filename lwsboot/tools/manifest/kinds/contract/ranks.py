"""How a workload's pods get their ranks, and which groups they form."""

from collections.abc import Iterator
from typing import ClassVar

from lwsboot.core.model.options import Options
from lwsboot.tools.manifest.kinds.contract.pods import FakePod, Template
from lwsboot.tools.manifest.kinds.contract.topic import Topic


class Ranks(Topic):
    """The ranks and groups of a workload. By default, all pods are one group, and see all that they need."""

    makes_groups: ClassVar[bool] = False  # The pods are meant to work together, in groups that are all alike.
    templates_form_one_job: ClassVar[bool] = True  # Under the default scope, a group spans all templates.

    def missing_setting(self) -> str:
        """Returns a setting that the manifest lacks and without which the pods have no ranks, or nothing."""
        return ""

    def options_for(self, template: Template, scope: str) -> dict[str, str]:
        """Returns the options of lwsboot that tell a pod what it can't see by itself, such as its group's size."""
        return {}

    def options_beside(self, template: Template, options: Options) -> dict[str, str]:
        """Returns the options of `options_for`, in the form that suits those that a container has already."""
        return self.options_for(template, options.scope)

    def needs_no_options(self, template: Template, container: str) -> bool:
        """Returns whether the controller itself tells this container what those options would."""
        return False

    def other_scopes(self) -> tuple[str, ...]:
        """Returns the values of `--scope`, beside the default, that make sense for this workload."""
        return ()

    def first_group_size(self) -> int:
        """Returns how many of the first pods form a group. These are the pods that `local` runs."""
        return self.workload.count()

    def group_count(self) -> int:
        """Returns the number of groups that are all alike. It is above 1 only with `makes_groups`."""
        return 1

    def pods_of_group(self, number: int) -> Iterator[FakePod]:
        """Yields the pods of one of those groups."""
        return self.workload.pods()
