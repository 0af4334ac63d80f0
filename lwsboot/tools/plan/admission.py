"""Sorts the objects of a manifest into workloads to plan, objects that the cluster would refuse, and skipped ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import kinds
from lwsboot.tools.manifest.admission import checks, kind_names
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.placeholders import Filling, Placeholder
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.skipped_objects import (
    BUILD_FIRST,
    RENDER_FIRST,
    SkippedObject,
    is_a_template,
    is_another_job,
)
from lwsboot.tools.manifest.tree import FieldError

Refusal = Finding | FieldError  # After a FieldError, the rest of its object wasn't read.


class AdmissionResult(NamedTuple):
    """The workloads whose pods can be planned, and what was refused or skipped."""

    workloads: list[Workload]
    related: RelatedObjects
    refusals: list[tuple[KubeObject, Refusal]]
    skipped: list[SkippedObject]
    placeholders: Sequence[Placeholder] = ()
    with_other_stand_ins: "AdmissionResult | None" = None  # It has the workloads of `files_with_two_stand_ins`.

    @property
    def files_with_two_stand_ins(self) -> set[str]:
        """The files in which a placeholder stands for a number or a choice."""
        return {placeholder.node.file for placeholder in self.placeholders if placeholder.other_stand_in}

    @property
    def files_with_workloads(self) -> set[str]:
        """The names of the files that hold a workload, even one that was refused or skipped."""
        files = set()
        for workload in self.workloads:
            files |= _files_of(workload)
        files.update(source.node.file for source, _ in self.refusals)
        files.update(skipped.file for skipped in self.skipped if skipped.is_a_workload)
        return files


def admit_with_placeholders(objects: Sequence[KubeObject], skipped: Sequence[SkippedObject] = ()) -> AdmissionResult:
    """Does what `admit` does, after it has filled any placeholders with stand-ins."""
    filling = Filling(objects)
    result = admit(filling.objects(), skipped)._replace(placeholders=filling.placeholders)
    if files := result.files_with_two_stand_ins:
        other = admit(filling.objects(with_other_stand_ins=True))
        workloads = [workload for workload in other.workloads if _files_of(workload) & files]
        return result._replace(with_other_stand_ins=other._replace(workloads=workloads))
    return result


def _files_of(workload: Workload) -> set[str]:
    return {workload.source.node.file, workload.spec_source.node.file}


def admit(objects: Sequence[KubeObject], skipped: Sequence[SkippedObject] = ()) -> AdmissionResult:
    """Checks each object as the cluster would. Raises Error if the workloads have too many pods to plan."""
    result = AdmissionResult(workloads=[], related=RelatedObjects(objects), refusals=[], skipped=list(skipped))
    pod_count = 0
    for source in objects:
        try:
            for outcome in _admit_object(source, result.related):
                if isinstance(outcome, Finding):
                    result.refusals.append((source, outcome))
                elif isinstance(outcome, SkippedObject):
                    result.skipped.append(outcome)
                else:
                    pod_count += outcome.count()
                    _check_pod_count(pod_count, outcome)
                    result.workloads.append(outcome)
        except FieldError as error:
            result.refusals.append((source, error))
    return result


def _admit_object(source: KubeObject, related: RelatedObjects) -> Iterator[Finding | SkippedObject | Workload]:
    """Yields the outcomes one by one, so that those which come before a FieldError are kept."""
    title = f"{source.kind} {source.name}"
    place = (source.node.file, source.node.line)
    kind = kinds.kind_of(source)
    if kind and is_a_template(source):
        yield SkippedObject(title, RENDER_FIRST, *place)
        return
    if kind and (reason := kind.expansion.why_not_plannable(source, related)):
        yield from checks.check_object(source, kind)
        yield SkippedObject(title, reason, *place, is_a_workload=True)
        return

    workloads = kinds.expand(source, related)
    if not kind:
        kind_names.check_unknown_kind(source)
        if is_another_job(source):
            yield SkippedObject(title, f"{_describe_unknown_kind(source)} is not supported", *place)
        return
    if not all(workload.is_worth_planning(related) for workload in workloads):
        kind_names.check_version(source, kind)
        return
    if checks.is_patch(source, workloads):
        yield SkippedObject(title, f"it has no pod template, so it is treated as a patch; {BUILD_FIRST}", *place)
        return

    yield from checks.check_object(source, kind)
    for workload in workloads:
        refusals = [*checks.check_workload(workload, kind), *kind.errors_with_related(workload, related)]
        yield from refusals
        if not any(refusal.code in checks.UNPLANNABLE for refusal in refusals):
            yield workload


def _describe_unknown_kind(source: KubeObject) -> str:
    """Returns the object's kind, with what tells it apart from a supported kind of the same name."""
    supported_groups = {kind.api_group for kind in kinds.KINDS if kind.name == source.kind}
    if not supported_groups:
        return source.kind
    if source.api_group in supported_groups:
        return f"{source.kind} of {source.node['apiVersion'].text()}"
    return f"{source.kind} of {source.api_group}"


def _check_pod_count(total: int, workload: Workload) -> None:
    if total > limits.PLAN_PODS:
        node = workload.source.node
        raise Error(
            f"{node.place}: {workload.title} brings the plan to {total} pods; the limit is {limits.PLAN_PODS}",
            "Plan fewer files at once, or lower `replicas`.",
        )
