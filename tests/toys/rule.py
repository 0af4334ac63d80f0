"""A rule for one kind."""

from collections.abc import Iterator

from lwsboot.tools.manifest.kinds.flock import Flock

from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example


@rule("odd-flock", "error", Flock, "One bird has no mate", "An even number", Example("Flock", "spec.birds", 3, 2))
def odd_flock(flock: Flock, containers: Containers) -> Iterator[Problem]:
    if flock.count() % 2:
        yield Problem(flock.spec["birds"], f"one of the {flock.count()} birds has no mate", "Add a bird.")
