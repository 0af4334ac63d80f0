"""The flags that tell a launcher its rank, its size and its leader."""

from collections.abc import Callable, Iterator
from functools import partial

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.command import flags
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import removals
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands


def steps() -> Iterator[Callable[[ManifestEditor, JobCommands], list[str]]]:
    """One flag at a time, so that one which must stay doesn't keep the others."""
    supplied = {each.flag: each for framework in frameworks.every() for each in framework.inject.supplied_flags}
    for flag, each in supplied.items():
        yield partial(_remove, flag, False)
        if each.is_the_leader:
            yield partial(_remove, flag, True)


def _remove(flag: str, keeps_port: bool, editor: ManifestEditor, job: JobCommands) -> list[str]:
    """With `keeps_port`, the port in the flag's address becomes lwsboot's --port."""
    cuts, spellings = removals.PendingRemovals(), []
    for run in job.runs:
        if _hides_other_launchers(run):
            return []
        for name, call in run.launchers():
            framework = frameworks.named(name)
            is_supplied = any(each.flag == flag for each in framework.inject.supplied_flags)
            for found, fact, span in flags.scan(call.arguments, framework.command_line.syntax_of(call)):
                places = range(call.arguments_at + span.start, call.arguments_at + span.stop)
                if not (is_supplied and found == flag and (changes := removals.words(run, call, places))):
                    continue
                if keeps_port:
                    port = ":" in fact.value and whole_number(fact.value.rpartition(":")[2])
                    dashes = run.lwsboot and run.spot(run.lwsboot, run.dashes_at)
                    if not port or not dashes or run.launch.options.port:
                        return []
                    cuts.insert(run.container, dashes, f"--port={port}")
                cuts.add(run.container, changes)
                spellings.append(fact.source)
    return list(dict.fromkeys(spellings)) if cuts.apply(editor, job) else []


def _hides_other_launchers(run: ContainerCommand) -> bool:
    """In front of a whole script, variables replace the flags. A launcher in an unread script would get them too."""
    others = (call for call in run.launch.parsed_command.calls if call.in_script and not frameworks.launchers([call]))
    return any(call.may_be_a_shell_script and call.program not in (".", "source") for call in others)
