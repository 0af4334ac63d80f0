"""What Volcano's webhook refuses in a Job."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.tasks import check_lengths
from lwsboot.tools.manifest.kinds.volcano.plugins import KNOWN_PLUGINS
from lwsboot.tools.manifest.kinds.volcano.workload import VolcanoJob


def check(job: VolcanoJob) -> Iterator[Finding]:
    """Yields the errors of a Volcano Job."""
    yield from check_lengths(job)
    yield from _check_tasks(job)
    yield from _check_plugins(job)
    yield from _check_dependencies(job)


def _check_tasks(job: VolcanoJob) -> Iterator[Finding]:
    for name, task in job.tasks.items():
        yield from names.dns_label(task["name"], name, "the task's name", first_letter=False)
        if task["minAvailable"].number(0) > job.sizes[name]:
            yield error("gang-policy", task["minAvailable"], f"{name} has fewer replicas than this", "Lower it.")
    if job.spec["minAvailable"].number(0) > job.count():
        message = f"minAvailable is above the job's {job.count()} pods"
        yield error("gang-policy", job.spec["minAvailable"], message, "Lower it, or remove it.")


def _check_plugins(job: VolcanoJob) -> Iterator[Finding]:
    for name in job.plugins.flags:
        if name not in KNOWN_PLUGINS:
            message = f"Volcano has no plugin {quoted(name)}{did_you_mean(name[:40], KNOWN_PLUGINS)}"
            yield error("unknown-field", job.spec["plugins"][name], message, "Correct it, or remove it.")
    master = job.plugins.task_for("mpi", "master")
    if "mpi" in job.plugins and master not in job.tasks:
        message = f"the mpi plugin needs the task {quoted(master)}"
        yield error("unknown-job", job.spec["plugins"]["mpi"], message, "Name the task with --master=NAME.")


def _check_dependencies(job: VolcanoJob) -> Iterator[Finding]:
    fields = {}
    dependencies = {}
    for template in job.templates():
        fields[template.title], dependencies[template.title] = job.awaited_tasks(template)
    for task, awaited_tasks in dependencies.items():
        for name in awaited_tasks:
            if name not in dependencies:
                yield error("unknown-job", fields[task], f"there is no task {quoted(name)}", "Correct the name.")
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as cycle_error:
        cycle = cycle_error.args[1]
        yield error(
            "depends-on", fields[cycle[0]], "the tasks depend on each other in a circle", "Remove one dependsOn."
        )
