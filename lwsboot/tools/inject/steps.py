"""The whole of `inject`: the edit, the simplification, and the check of what came of them."""

from collections.abc import Sequence
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.core.system import log
from lwsboot.tools import lint
from lwsboot.tools.inject import findings
from lwsboot.tools.inject.additions import DEFAULT_IMAGE
from lwsboot.tools.inject.injection import Injection
from lwsboot.tools.inject.simplify import simplified
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.workload_plan import PlannedWorkload


class InjectOptions(NamedTuple):
    image: str | None = None
    only: Sequence[str] = ()
    roll_call: bool = True
    in_image: bool = False
    simplify: bool = False


def inject(before: str, file: str, choices: InjectOptions) -> str:
    """Logs what it did. It raises rather than return what would let `kubectl apply` break a workload."""
    injection = Injection(before, file, choices.image, choices.only, choices.roll_call, choices.in_image)
    text = injection.run()
    _check(*injection.plan_of(text), injection.wrapped)
    if choices.simplify:
        text = simplified(text, file, choices.only, injection.reports.append)
    admitted, planned = injection.plan_of(text)
    for line in dict.fromkeys(injection.reports):
        log.info("inject", line)
    if not admitted.files_with_workloads:
        log.info("no-workload", f"{file} has no workload that has ranks")
    if not choices.image and text.count(DEFAULT_IMAGE) > before.count(DEFAULT_IMAGE):
        message = f"the image is {DEFAULT_IMAGE}, which no registry has; build it, and name it with --image"
        log.warning("inject", message)
    for finding in lint.findings(admitted, planned):
        message = f"{finding.file}:{finding.line}: {finding.message}. {finding.fix.splitlines()[0]}"
        log.warning("finding", message, code=finding.code)
    return text


def _check(admitted: AdmissionResult, planned: Sequence[PlannedWorkload], wrapped: set[findings.Key]) -> None:
    for container in (container for each in planned for container in each.containers):
        if container.mode and container.failure:
            pod, failure = container.failure
            raise Error(f"with lwsboot, {pod.name} would fail to start: {failure.cause}", failure.fix)
    for (_, title), found in findings.reported(admitted, planned, wrapped).items():
        if error := next((each for each in found if each.severity == "error"), None):
            raise Error(
                f"{title} can't work, even with lwsboot: {error.message} [{error.code}]",
                f"{error.fix}\nIf that is wrong, annotate it with `{lint.IGNORE_ANNOTATION}: {error.code}`.",
            )
