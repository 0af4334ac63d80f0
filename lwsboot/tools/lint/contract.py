"""What a lint rule consists of. The rest of lwsboot knows the rules only through these types."""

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
    """What a rule's check has found at one place in a manifest. The rule makes a Finding of it."""

    node: Node
    message: str
    fix: str
    is_certain: bool = True  # If not, it is a warning, whatever the rule's severity.


Check = Callable[[W, Containers], Iterable[Problem]]


@dataclass(frozen=True)
class Rule(Generic[W]):
    """One check of a workload, with the texts and the example that `plan --explain` shows for it."""

    code: str  # Users silence the rule by this, so it never changes.
    severity: Severity
    applies_to: type[W]
    explanation: str
    remedy: str
    example: Example
    check: Check[W]

    @property
    def kinds(self) -> list[str]:
        """The labels of the kinds of workload that the rule applies to."""
        return [kind.label for kind in KINDS if issubclass(kind.workload, self.applies_to)]

    def findings(self, workload: Workload, containers: Containers) -> Iterator[Finding]:
        """Yields a finding for each problem in the workload, if it is of a kind that the rule applies to."""
        if not isinstance(workload, self.applies_to):
            return
        for problem in self.check(workload, containers):
            is_error = self.severity == "error" and problem.is_certain
            yield finding(self.code, is_error, problem.node, problem.message, problem.fix)


def rule(
    code: str, severity: Severity, applies_to: type[W], explanation: str, remedy: str, example: Example
) -> Callable[[Check[W]], Rule[W]]:
    """Returns a decorator that turns a check into a Rule."""
    return lambda check: Rule(code, severity, applies_to, explanation, remedy, example, check)
