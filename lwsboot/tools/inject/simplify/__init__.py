"""`inject --simplify`: takes out what lwsboot makes needless, step by step.

A step is kept for a workload only if, by the plan of the result, each pod's final command means what it did.
`_steps` lists the steps in their order. `job_commands` is what they read, and `removals` is how they edit a command.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.tools.inject.findings import WorkloadKey
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.selected_container import Report
from lwsboot.tools.inject.simplify import dns_loops, flags, job_commands, ray_script, templates, variables
from lwsboot.tools.inject.simplify.job_commands import JobCommands, Step

_Check = Callable[[JobCommands, JobCommands], bool]  # It returns whether a job after a step does what it did before.
_Removed = dict[WorkloadKey, list[str]]  # This says in words what has been taken out of each workload.


class _Version(NamedTuple):
    """The manifest between two steps."""

    editor: ManifestEditor
    jobs: dict[WorkloadKey, JobCommands]


def simplified(text: str, file: str, only: Sequence[str], report: Report) -> str:
    """Returns an injected manifest without what lwsboot makes needless, and reports what each workload has lost."""
    version = _read(text, file, only)
    removed: _Removed = {key: [] for key in version.jobs}
    for step, check in _steps():
        version, removed_by_step = _apply(step, check, version, only, report)
        for key, descriptions in removed_by_step.items():
            removed[key] += descriptions
        for job in version.jobs.values():
            job.about_to_free.clear()
    for workload, descriptions in removed.items():
        if descriptions:
            report(f"removed from {workload.title}: {', '.join(dict.fromkeys(descriptions))}")
        else:
            report(f"found nothing to remove from {workload.title}")
    return version.editor.text


def _steps() -> Iterator[tuple[Step, _Check]]:
    for step in (ray_script.remove, dns_loops.remove, *flags.steps()):
        yield step, JobCommands.means_the_same_as
    for step in variables.steps():
        yield step, _has_same_meaning_and_variables
    yield templates.merge, JobCommands.means_the_same_as


def _has_same_meaning_and_variables(after: JobCommands, before: JobCommands) -> bool:
    return after.means_the_same_as(before) and after.keeps_variables_of(before)


def _apply(
    step: Step, check: _Check, before: _Version, only: Sequence[str], report: Report
) -> tuple[_Version, _Removed]:
    """Applies the step to each workload that passes the check with it. Returns the result, and what was removed."""
    editor = before.editor
    attempted: _Removed = {}
    for key, job in before.jobs.items():
        if descriptions := step(editor, job):
            attempted[key] = descriptions
    while attempted:
        after = _read_result(editor, only)
        passed = [key for key in attempted if key in after.jobs and check(after.jobs[key], before.jobs[key])]
        if len(passed) == len(attempted):
            _carry_over_freed_variables(before, after, attempted)
            for line in editor.describe_copies():
                report(line)
            return after, attempted
        editor.start_over()
        attempted = {key: step(editor, before.jobs[key]) for key in passed}
    return before, {}


def _carry_over_freed_variables(before: _Version, after: _Version, removed: _Removed) -> None:
    for key, job in after.jobs.items():
        job.freed = before.jobs[key].freed
        if key in removed:
            job.freed = job.freed | before.jobs[key].about_to_free


def _read(text: str, file: str, only: Sequence[str]) -> _Version:
    editor = ManifestEditor(text, file)
    return _Version(editor, job_commands.read_jobs(editor, only))


def _read_result(editor: ManifestEditor, only: Sequence[str]) -> _Version:
    """Returns the edited manifest. If that can't be written or read, it has no jobs, so none passes the check."""
    try:
        return _read(editor.result(), editor.file, only)
    except Error:
        return _Version(editor, {})
