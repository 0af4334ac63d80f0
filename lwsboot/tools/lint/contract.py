"""What the rest of lwsboot may know of a rule of the lint."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from lwsboot.tools.lint.examples import Example
from lwsboot.tools.manifest.findings import Finding, finding
from lwsboot.tools.manifest.kinds import KINDS
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

W = TypeVar("W", bound=Workload)
Severity = Literal["error", "warning"]
Containers = Sequence[PlannedContainer]


class Problem(NamedTuple):
    node: Node
    message: str
    fix: str
    is_certain: bool = True  # Else it is a warning, whatever the rule's severity.


Check = Callable[[W, Containers], Iterable[Problem]]


@dataclass(frozen=True)
class Rule(Generic[W]):
    code: str  # Users silence it by this, so it never changes.
    severity: Severity
    applies_to: type[W]
    explanation: str
    remedy: str
    example: Example
    check: Check[W]

    @property
    def kinds(self) -> list[str]:
        return [kind.label for kind in KINDS if issubclass(kind.workload, self.applies_to)]

    def findings(self, workload: Workload, containers: Containers) -> Iterator[Finding]:
        if isinstance(workload, self.applies_to):
            for node, message, fix, is_certain in self.check(workload, containers):
                yield finding(self.code, self.severity == "error" and is_certain, node, message, fix)


def rule(
    code: str, severity: Severity, applies_to: type[W], explanation: str, remedy: str, example: Example
) -> Callable[[Check[W]], Rule[W]]:
    """Makes a Rule of the check below it."""
    return lambda check: Rule(code, severity, applies_to, explanation, remedy, example, check)
