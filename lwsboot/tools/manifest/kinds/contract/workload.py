"""The base class of every kind's workload."""

from collections.abc import Iterator

from lwsboot.tools.manifest.kinds.contract.additions import ControllerAdditions
from lwsboot.tools.manifest.kinds.contract.data import Path
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.editing import EditingRules
from lwsboot.tools.manifest.kinds.contract.pods import FakePod, Template
from lwsboot.tools.manifest.kinds.contract.ranks import Ranks
from lwsboot.tools.manifest.kinds.contract.restarts import Restarts
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import Node


class Workload:
    """The pods that a controller makes of one object. A new kind must give `templates`, `count` and `pods`."""

    def __init__(self, source: KubeObject, spec: Node | None = None) -> None:
        """Takes `spec` only where the workload's spec isn't the object's own."""
        self.source = source
        self.name = source.name
        self.namespace = source.namespace
        if spec is None:
            spec = source.node["spec"]
        self.spec = spec
        self.annotations = source.node["metadata"]["annotations"]

        # These say where the spec is written: in which object, and where in it.
        self.spec_source = source
        self.spec_path: Path = ("spec",)

        # Each of these has the default behaviour. A kind assigns its own subclass where its controller differs.
        self.ranks = Ranks(self)
        self.dns = Dns(self)
        self.restarts = Restarts(self)
        self.additions = ControllerAdditions(self)
        self.editing = EditingRules(self)

    def templates(self) -> list[Template]:
        """Returns the pod templates."""
        raise NotImplementedError

    def count(self) -> int:
        """Returns the number of pods, without making them."""
        raise NotImplementedError

    def pods(self) -> Iterator[FakePod]:
        """Yields the pods as the controller would create them, in the order of their ranks."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        """The kind and the name, for messages. A subclass is therefore named exactly like its kind."""
        return f"{type(self).__name__} {self.name}"

    def is_worth_planning(self, related: RelatedObjects) -> bool:
        """Returns whether `plan` and the lint should look at this workload. If not, its object is left out."""
        return not self.ranks.missing_setting()
