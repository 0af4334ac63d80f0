"""`inject --simplify`: takes out what lwsboot makes needless, step by step.

A step is kept for a workload only if, by the plan of the result, each pod's final command means what it did.
"""

from collections.abc import Callable, Iterator, Sequence

from lwsboot.core.base.errors import Error
from lwsboot.tools.inject.findings import Key
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.selection import Report
from lwsboot.tools.inject.simplify import dns_loops, flags, ray_script, templates, variables
from lwsboot.tools.inject.simplify.job_commands import JobCommands, survey

Step = Callable[[ManifestEditor, JobCommands], list[str]]  # It edits the drafts, and says what it has removed.
Proof = Callable[
    [JobCommands, JobCommands], bool
]  # Whether the first, which is the result of a step, does what the second did.


def _steps() -> Iterator[tuple[Step, Proof]]:
    for step in (ray_script.remove, dns_loops.remove, *flags.steps()):
        yield step, JobCommands.means_as
    for step in variables.steps():
        yield step, lambda after, before: after.means_as(before) and after.keeps_variables_of(before)
    yield templates.merge, JobCommands.means_as


def simplified(text: str, file: str, only: Sequence[str], report: Report) -> str:
    editor = ManifestEditor(text, file)
    jobs = survey(editor, only)
    removed: dict[Key, list[str]] = {key: [] for key in jobs}
    for step, proof in _steps():
        tried = {key: what for key, job in jobs.items() if (what := step(editor, job))}
        while tried:
            result, after = _read_back(editor, only)
            proven = {key: what for key, what in tried.items() if key in after and proof(after[key], jobs[key])}
            if proven == tried:
                for key, what in proven.items():
                    removed[key] += what
                    after[key].freed = jobs[key].freed | jobs[key].about_to_free
                for key in after.keys() - proven.keys():
                    after[key].freed = jobs[key].freed
                for line in editor.copies_in_words:
                    report(line)
                editor, jobs = result, after
                break
            editor.start_over()
            tried = {key: step(editor, jobs[key]) for key in proven}
        for job in jobs.values():
            job.about_to_free.clear()
    for key, what in removed.items():
        listed = ", ".join(dict.fromkeys(what))
        report(f"removed from {key[1]}: {listed}" if what else f"found nothing to remove from {key[1]}")
    return editor.text


def _read_back(editor: ManifestEditor, only: Sequence[str]) -> tuple[ManifestEditor, dict[Key, JobCommands]]:
    try:
        result = ManifestEditor(editor.result(), editor.file)
        return result, survey(result, only)
    except Error:
        return editor, {}
