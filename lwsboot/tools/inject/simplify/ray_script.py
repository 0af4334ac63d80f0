"""Removes vLLM's multi-node-serving.sh. lwsboot can start the head, wait for the workers and join them by itself."""

from lwsboot.core import frameworks
from lwsboot.core.frameworks import ray_scripts
from lwsboot.core.frameworks.vllm.flags import EXECUTOR
from lwsboot.core.model.command import Call
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import removals
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands
from lwsboot.tools.inject.simplify.removals import PendingRemovals, SourceEdit
from lwsboot.tools.manifest.editable import TextChange


def remove(editor: ManifestEditor, job: JobCommands) -> list[str]:
    """Removes the script from every pod of the job, or from none. Returns its name in each."""
    pending = PendingRemovals()
    script_names = []
    for command in job.commands:
        launcher = next(command.launchers(), None)
        if launcher and launcher.framework == "ray":
            script_name = _remove_from_worker(pending, command, launcher.call)
        else:
            script_name = _remove_from_leader(pending, command)
        if not script_name:
            return []
        script_names.append(script_name)
    if not pending.apply(editor, job):
        return []
    return script_names


def _remove_from_leader(pending: PendingRemovals, command: ContainerCommand) -> str:
    """Records the removal of the script and of lwsboot's `--ray running`. Returns the script's name, if it can go."""
    lwsboot = command.lwsboot_call
    if not lwsboot or command.launch.group.rank:
        return ""
    head = _replaceable_head_call(command, lwsboot)
    option_indexes = range(lwsboot.arguments_at + 1, command.dashes_at)
    if not head or lwsboot.words[option_indexes.start : option_indexes.stop] != ("--ray", "running"):
        return ""
    head_removal = _removal_of_call(command, head)
    dashes = command.position_of(lwsboot, command.dashes_at)
    if not head_removal or not dashes:
        return ""
    option_removals = removals.of_words(command, lwsboot, option_indexes)
    if not option_removals:
        return ""
    pending.add(command.container, [head_removal, *option_removals])
    if not any(EXECUTOR in config.given for config in command.launch.framework_configs):
        pending.insert(command.container, dashes, "--framework", "ray")
    return head.program


def _replaceable_head_call(command: ContainerCommand, lwsboot: Call) -> Call | None:
    """Returns the call that starts the Ray head, if lwsboot would start the head in the same way and at that point."""
    all_calls = command.parsed_command.calls
    launchers = list(frameworks.each_launcher(all_calls))
    if len(launchers) != 1:
        return None
    head = launchers[0].call
    if not ray_scripts.only_leads(head, command.launch.group.size):
        return None
    calls_between = all_calls[all_calls.index(head) + 1 : all_calls.index(lwsboot)]
    if any(call.program != "echo" for call in calls_between):
        return None
    has_wrappers = head.start > 0
    if head.repeated or has_wrappers or head.assigned != lwsboot.assigned:
        return None
    return head


def _removal_of_call(command: ContainerCommand, call: Call) -> SourceEdit | None:
    first = command.position_of(call, 0)
    last = command.position_of(call, len(call.words) - 1)
    if not first or not last:
        return None
    script = first.text.value(command.container)
    end = removals.word_end(script, last.offset or 0)
    if change := removals.of_statement(script, first.offset or 0, end):
        return SourceEdit(first.text, change)
    return None


def _remove_from_worker(pending: PendingRemovals, command: ContainerCommand, call: Call) -> str:
    """Records the change to a bare `ray start`, which lwsboot completes. Returns the script's name, if it can go."""
    if not ray_scripts.only_joins(call) or not _is_run_directly(command, call):
        return ""
    positions = []
    for index in range(call.start, len(call.words)):
        position = command.position_of(call, index)
        if not position:
            return ""
        positions.append(position)
    first = positions[0]
    if first.offset is None:
        pending.add(command.container, [SourceEdit(position.text, None) for position in positions])
        pending.insert(command.container, first, "ray", "start")
    else:
        end = removals.word_end(first.text.value(command.container), positions[-1].offset or 0)
        pending.add(command.container, [SourceEdit(first.text, TextChange(first.offset, end, "ray start"))])
    return call.program


def _is_run_directly(command: ContainerCommand, launcher: Call) -> bool:
    """Returns whether lwsboot runs this one of its launchers itself, and not through a script."""
    return command.lwsboot_call is not None and launcher.words == command.lwsboot_call.words
