"""A Flock, which keeps its pod template where no other kind does."""

from collections.abc import Iterator

from lwsboot.tools.manifest.admission import field_types
from lwsboot.tools.manifest.admission.schema import Scalar, fields
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.kind import Kind
from lwsboot.tools.manifest.kinds.contract.pods import FakePod, Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject


class Flock(Workload):
    """A number of birds, all made from one template."""

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.dns = _Dns(self)

    def templates(self) -> list[Template]:
        return [Template("bird", self.spec["nest"]["bird"], self.name, path=("nest", "bird"))]

    def count(self) -> int:
        return self.spec["birds"].number(1)

    def pods(self) -> Iterator[FakePod]:
        for place in range(self.count()):
            name = f"bird{place}"
            env = {"FLOCK_PLACE": str(place), "FLOCK_BIRDS": str(self.count())}
            yield FakePod(name, name, self.name, self.templates()[0], self.name, labels={}, env_before=env)


class _Dns(Dns):
    makes_service = True


KIND = Kind(
    "Flock",
    "toys.example/v1",
    Flock,
    lambda sample: {"birds": sample.size, "nest": {"bird": sample.template()}},
    spec_fields=fields({"birds": Scalar("number"), "nest*": fields({"bird*": field_types.named("PodTemplateSpec")})}),
    controller="flock",
)
