"""A Flock, which keeps its pod template where no other kind does."""

from collections.abc import Iterator

from lwsboot.tools.manifest.admission.fields import COUNT, TEMPLATE
from lwsboot.tools.manifest.admission.schema import fields
from lwsboot.tools.manifest.kinds.contract import FakePod, Kind, Template, Workload


class Flock(Workload):
    makes_service = True

    def templates(self) -> list[Template]:
        return [Template("bird", self.spec["nest"]["bird"], self.name, path=("nest", "bird"))]

    def count(self) -> int:
        return self.spec["birds"].number(1)

    def pods(self) -> Iterator[FakePod]:
        for place in range(self.count()):
            env = {"FLOCK_PLACE": str(place), "FLOCK_BIRDS": str(self.count())}
            yield FakePod(f"bird{place}", f"bird{place}", self.name, self.templates()[0], self.name, {}, env_before=env)


KIND = Kind(
    "Flock",
    "toys.example/v1",
    Flock,
    fields({"birds": COUNT, "nest*": fields({"bird*": TEMPLATE})}),
    lambda sample: {"birds": sample.size, "nest": {"bird": sample.template()}},
    controller="flock",
)
