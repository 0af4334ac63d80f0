"""Objects -> the workloads whose pods can be planned, and what the cluster would refuse."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import kinds
from lwsboot.tools.manifest.admission import checks
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.skipped_objects import (
    BUILD_FIRST,
    RENDER_FIRST,
    SkippedObject,
    is_a_template,
    is_another_job,
)
from lwsboot.tools.manifest.tree import FieldError

Refusal = Finding | FieldError  # The second ended the reading of its object.


class AdmissionResult(NamedTuple):
    workloads: list[Workload]
    related: RelatedObjects
    refusals: list[tuple[KubeObject, Refusal]]
    skipped: list[SkippedObject]

    @property
    def files_with_workloads(self) -> set[str]:
        sources = [source for workload in self.workloads for source in (workload.source, workload.spec_source)]
        sources += (source for source, _ in self.refusals)
        return {source.node.file for source in sources} | {each.file for each in self.skipped if each.is_a_workload}


def admit(objects: Sequence[KubeObject], skipped: Sequence[SkippedObject] = ()) -> AdmissionResult:
    admitted, pods = AdmissionResult([], RelatedObjects(objects), [], list(skipped)), 0
    for source in objects:
        try:
            for outcome in _judge(source, admitted.related):
                if isinstance(outcome, Finding):
                    admitted.refusals.append((source, outcome))
                elif isinstance(outcome, SkippedObject):
                    admitted.skipped.append(outcome)
                else:
                    pods += outcome.count()
                    _check_total(pods, outcome)
                    admitted.workloads.append(outcome)
        except FieldError as error:
            admitted.refusals.append((source, error))
    return admitted


def _judge(source: KubeObject, related: RelatedObjects) -> Iterator[Finding | SkippedObject | Workload]:
    """One by one, so that what comes before a FieldError is kept."""
    title, place = f"{source.kind} {source.name}", (source.node.file, source.node.line)
    if (kind := kinds.kind_of(source)) and is_a_template(source):
        yield SkippedObject(title, RENDER_FIRST, *place)
        return
    if kind and (lack := kind.expansion.why_not_plannable(source, related)):
        yield from checks.check_object(source, kind)
        yield SkippedObject(title, lack, *place, is_a_workload=True)
        return
    workloads = kinds.expand(source, related)
    if not kind and is_another_job(source):
        groups = {each.api_group for each in kinds.KINDS if each.name == source.kind}
        origin = source.node["apiVersion"].text() if source.api_group in groups else source.api_group
        called = f"{source.kind} of {origin}" if groups else source.kind
        yield SkippedObject(title, f"{called} is not supported", *place)
    if not kind or not all(workload.is_worth_planning() for workload in workloads):
        return
    if checks.is_patch(source, workloads):
        yield SkippedObject(title, f"it has no pod template, so it is taken for a patch; {BUILD_FIRST}", *place)
        return
    yield from checks.check_object(source, kind)
    for workload in workloads:
        refusals = list(checks.check(workload, kind))
        yield from refusals
        if not any(each.code in checks.UNPLANNABLE for each in refusals):
            yield workload


def _check_total(total: int, workload: Workload) -> None:
    if total > limits.PLAN_PODS:
        node = workload.source.node
        raise Error(
            f"{node.place}: {workload.title} brings the plan to {total} pods; the limit is {limits.PLAN_PODS}",
            "Plan fewer files at once, or lower `replicas`: further groups only repeat the first.",
        )
