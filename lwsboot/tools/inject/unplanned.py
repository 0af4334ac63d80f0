"""The objects of a manifest that can't be planned, and that therefore get no lwsboot."""

from collections.abc import Sequence

from lwsboot.core.base.errors import Error
from lwsboot.tools.inject import selection
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.selected_container import Report
from lwsboot.tools.manifest import kinds
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import AdmissionResult


def report_or_raise(editor: ManifestEditor, only: Sequence[str], report: Report) -> None:
    """Reports what can't be planned. Raises an error only for a fault in a workload that was to be changed."""
    for skipped in editor.admitted.skipped:
        report(f"left {skipped.what} as it is: {skipped.reason}")
    _check_refusals(editor.admitted, only)
    for source in editor.objects:
        kind = kinds.kind_of(source)
        if not kind or kind.expansion.combine:
            continue
        for workload in kinds.expand(source):
            if setting := workload.ranks.missing_setting():
                report(f"left {workload.title} as it is: it needs `{setting}` to have ranks")


def _check_refusals(admitted: AdmissionResult, only: Sequence[str]) -> None:
    """Raises the first refusal that keeps a workload from being changed."""
    planned_sources = {id(workload.source) for workload in admitted.workloads}
    for source, refusal in admitted.refusals:
        prevents_planning = id(source) not in planned_sources or isinstance(refusal, FieldError)
        if not prevents_planning or not _was_to_be_changed(source, admitted.related, only):
            continue
        if isinstance(refusal, FieldError):
            raise refusal
        if not source.name:
            raise FieldError(source.node["metadata"]["name"], "the workload's name")
        raise Error(f"{refusal.file}:{refusal.line}: {refusal.message}", refusal.fix)


def _was_to_be_changed(source: KubeObject, related: RelatedObjects, only: Sequence[str]) -> bool:
    if only:
        return any(name.partition("/")[0] == source.name for name in only)
    for workload in kinds.expand(source, related):
        if workload.ranks.missing_setting():
            continue
        if any(
            container.mode or container.launchers or container.is_wired
            for container in selection.candidates(workload, related)
        ):
            return True
    return False
