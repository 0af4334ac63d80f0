"""`inject --simplify`: takes out what lwsboot makes needless, step by step.

A step is kept for a workload only if, by the plan of the result, each pod's final command means what it did.
"""

from collections.abc import Callable, Iterator, Sequence

from lwsboot.base.errors import Error
from lwsboot.inject.choosing import Report
from lwsboot.inject.findings import Key
from lwsboot.inject.manuscript import Manuscript
from lwsboot.inject.simplify import dns_loops, flags, ray_script, templates, variables
from lwsboot.inject.simplify.survey import Job, survey

Step = Callable[[Manuscript, Job], list[str]]  # It edits the drafts, and says what it has removed.
Proof = Callable[[Job, Job], bool]  # Whether the first, which is the result of a step, does what the second did.


def _steps() -> Iterator[tuple[Step, Proof]]:
    for step in (ray_script.remove, dns_loops.remove, *flags.steps()):
        yield step, Job.means_as
    for step in variables.steps():
        yield step, lambda after, before: after.means_as(before) and after.keeps_variables_of(before)
    yield templates.merge, Job.means_as


def simplified(text: str, file: str, only: Sequence[str], report: Report) -> str:
    manuscript = Manuscript(text, file)
    jobs = survey(manuscript, only)
    removed: dict[Key, list[str]] = {key: [] for key in jobs}
    for step, proof in _steps():
        tried = {key: what for key, job in jobs.items() if (what := step(manuscript, job))}
        while tried:
            result, after = _read_back(manuscript, only)
            proven = {key: what for key, what in tried.items() if key in after and proof(after[key], jobs[key])}
            if proven == tried:
                for key, what in proven.items():
                    removed[key] += what
                    after[key].freed = jobs[key].freed | jobs[key].about_to_free
                for key in after.keys() - proven.keys():
                    after[key].freed = jobs[key].freed
                for line in manuscript.copies_in_words:
                    report(line)
                manuscript, jobs = result, after
                break
            manuscript.start_over()
            tried = {key: step(manuscript, jobs[key]) for key in proven}
        for job in jobs.values():
            job.about_to_free.clear()
    for key, what in removed.items():
        listed = ", ".join(dict.fromkeys(what))
        report(f"removed from {key[1]}: {listed}" if what else f"found nothing to remove from {key[1]}")
    return manuscript.text


def _read_back(manuscript: Manuscript, only: Sequence[str]) -> tuple[Manuscript, dict[Key, Job]]:
    try:
        result = Manuscript(manuscript.result(), manuscript.file)
        return result, survey(result, only)
    except Error:
        return manuscript, {}
