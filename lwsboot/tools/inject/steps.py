"""The whole of `inject`: the edit, the check of its result, and the simplification."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import some_of
from lwsboot.core.options import resolve_options
from lwsboot.core.system import log
from lwsboot.tools import lint
from lwsboot.tools.inject import findings
from lwsboot.tools.inject.additions import MISSING_IMAGE
from lwsboot.tools.inject.findings import WorkloadKey
from lwsboot.tools.inject.injection import Injection
from lwsboot.tools.inject.simplify import simplified
from lwsboot.tools.manifest import loading, yaml_parser
from lwsboot.tools.manifest.placeholders import Filling
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.workload_plan import PlannedWorkload

_MISSING_IMAGE_FIX = (
    "Build the lwsboot image, push it to where your cluster pulls from, and name it with --image or "
    "LWSBOOT_IMAGE. If the pods' own images have lwsboot, give --in-image instead."
)


class InjectOptions(NamedTuple):
    """The user's choices, from the flags of `inject` or from the configuration of the KRM function."""

    image: str | None = None  # The init container copies lwsboot out of this image.
    only: Sequence[str] = ()  # Each is WORKLOAD or WORKLOAD/CONTAINER.
    roll_call: bool = True
    in_image: bool = False  # The workloads' own images have lwsboot on their PATH.
    simplify: bool = False
    watchdog: Mapping[str, str] = {}  # The options that turn it on and set it up. It is empty if it is to stay off.


def watchdog_options(switch: str | None, stall_after: str | None, port: str | None) -> dict[str, str]:
    """Returns the value for `InjectOptions.watchdog`. Raises Error for an invalid option."""
    texts = {"watchdog": switch, "stall-after": stall_after, "watchdog-port": port}
    options = resolve_options({name: text for name, text in texts.items() if text}, {}, {})
    if options.watchdog == "on":
        return {name: setting.text for name, setting in options.settings.items()}
    if stall_after or port:
        raise Error(
            "--stall-after and --watchdog-port have no effect without the watchdog",
            "Add --watchdog on, or `watchdog: true` in a function's spec.",
        )
    return {}


def inject(before: str, file: str, choices: InjectOptions, missing_image_fix: str = _MISSING_IMAGE_FIX) -> str:
    """Returns the manifest with lwsboot added, and logs what was done.

    Raises Error rather than return a manifest with which `kubectl apply` would break a workload. If an image is needed
    and none is given, the Error advises `missing_image_fix`, since each command has its own way to name one.
    """
    injection = Injection(
        before, file, choices.image, choices.only, choices.roll_call, choices.in_image, choices.watchdog
    )
    text = injection.run()
    admitted, planned = injection.plan_of(text)
    try:
        _check_pods_start(planned)
        _check_no_error_remains(admitted, planned, injection.wrapped)
    except Error:
        _check_has_no_placeholders(before, file)
        raise
    if choices.simplify:
        text = simplified(text, file, choices.only, injection.reports.append)
        admitted, planned = injection.plan_of(text)
    if not choices.image and MISSING_IMAGE in text:
        raise Error("the pods must copy lwsboot from its image, and no image is given", missing_image_fix)

    for line in dict.fromkeys(injection.reports):
        log.info("inject", line)
    if not admitted.files_with_workloads:
        log.info("no-workload", f"{file} has no workload that has ranks")
    for finding in lint.findings(admitted, planned):
        message = f"{finding.file}:{finding.line}: {finding.message}. {findings.summary_of_fix(finding)}"
        log.warning("finding", message, code=finding.code)
    return text


def _check_has_no_placeholders(text: str, file: str) -> None:
    """`plan` passes over placeholders. An edit can't, since their values may decide what to write."""
    placeholders = Filling(list(loading.objects(yaml_parser.parse(text, file)))).placeholders
    if placeholders:
        names = some_of([placeholder.text for placeholder in placeholders], limit=3)
        raise Error(f"{file} has placeholders: {names}", "Fill them in first, and give the result to `lwsboot inject`.")


def _check_pods_start(planned: Sequence[PlannedWorkload]) -> None:
    for workload in planned:
        for container in workload.containers:
            if container.mode and container.failure:
                pod, error = container.failure
                raise Error(f"with lwsboot, {pod.name} would fail to start: {error.cause}", error.fix)


def _check_no_error_remains(
    admitted: AdmissionResult, planned: Sequence[PlannedWorkload], wrapped: set[WorkloadKey]
) -> None:
    for workload, its_findings in findings.reported(admitted, planned, wrapped).items():
        for finding in its_findings:
            if finding.severity == "error":
                raise Error(
                    f"{workload.title} can't work, even with lwsboot: {finding.message} [{finding.code}]",
                    f"{finding.fix}\nIf that is wrong, annotate it with `{lint.IGNORE_ANNOTATION}: {finding.code}`.",
                )
