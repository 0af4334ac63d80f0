"""vLLM's multi-node-serving.sh: lwsboot can start the head, wait for the workers and join them by itself."""

from lwsboot.core import frameworks
from lwsboot.core.frameworks import ray_scripts
from lwsboot.core.frameworks.vllm.flags import EXECUTOR
from lwsboot.core.model.command import Call
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import removals
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands
from lwsboot.tools.manifest.editable import TextChange


def remove(editor: ManifestEditor, job: JobCommands) -> list[str]:
    cuts, names = removals.PendingRemovals(), []
    for run in job.runs:
        name, call = next(run.launchers(), ("", None))
        script = _from_worker(cuts, run, call) if name == "ray" and call else _from_leader(cuts, run)
        if not script:
            return []
        names.append(script)
    return names if cuts.apply(editor, job) else []


def _from_leader(cuts: removals.PendingRemovals, run: ContainerCommand) -> str:
    """Returns the script's name, if it can go."""
    lwsboot, heads = run.lwsboot, [call for _, call in frameworks.each_launcher(run.parsed_command.calls)]
    if (
        not lwsboot
        or run.launch.group.rank
        or len(heads) != 1
        or not ray_scripts.only_leads(heads[0], run.launch.group.size)
    ):
        return ""
    head, options = heads[0], range(lwsboot.arguments_at + 1, run.dashes_at)
    between = run.parsed_command.calls[
        run.parsed_command.calls.index(head) + 1 : run.parsed_command.calls.index(lwsboot)
    ]
    if lwsboot.words[options.start : options.stop] != ("--ray", "running") or any(
        each.program != "echo" for each in between
    ):
        return ""
    first, last, dashes = run.spot(head, 0), run.spot(head, len(head.words) - 1), run.spot(lwsboot, run.dashes_at)
    is_started_alike = not head.repeated and not head.start and head.assigned == lwsboot.assigned
    if not is_started_alike or not (first and last and dashes and (option := removals.words(run, lwsboot, options))):
        return ""
    script = first.text.value(run.container)
    if not (change := removals.statement(script, first.offset or 0, removals.word_end(script, last.offset or 0))):
        return ""
    cuts.add(run.container, [(first.text, change), *option])
    if not any(EXECUTOR in wiring.given for wiring in run.launch.framework_configs):
        cuts.insert(run.container, dashes, "--framework", "ray")
    return head.program


def _from_worker(cuts: removals.PendingRemovals, run: ContainerCommand, call: Call) -> str:
    """lwsboot completes a bare `ray start`."""
    spots = [run.spot(call, at) for at in range(call.start, len(call.words))]
    first, last = spots[0], spots[-1]
    if not ray_scripts.only_joins(call) or not (first and last and all(spots)) or call not in _run_directly(run):
        return ""
    if first.offset is None:
        cuts.add(run.container, [(each.text, None) for each in spots if each])
        cuts.insert(run.container, first, "ray", "start")
    else:
        end = removals.word_end(first.text.value(run.container), last.offset or 0)
        cuts.add(run.container, [(first.text, TextChange(first.offset, end, "ray start"))])
    return call.program


def _run_directly(run: ContainerCommand) -> list[Call]:
    return [call for _, call in run.launchers() if run.lwsboot and call.words == run.lwsboot.words]
