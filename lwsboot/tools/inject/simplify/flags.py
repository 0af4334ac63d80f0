"""Removes the flags that tell a launcher its rank, its size and its leader."""

from collections.abc import Iterator
from functools import partial

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.command import flags
from lwsboot.core.frameworks.contract import SuppliedFlag
from lwsboot.core.model.pod import Fact
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import removals
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands, Step
from lwsboot.tools.inject.simplify.removals import PendingRemovals, SourceEdit


def steps() -> Iterator[Step]:
    """Yields steps for one flag at a time, so that one which must stay doesn't keep the others."""
    supplied_flags: dict[str, SuppliedFlag] = {}
    for framework in frameworks.every():
        for supplied in framework.inject.supplied_flags:
            supplied_flags[supplied.flag] = supplied
    for flag, supplied in supplied_flags.items():
        yield partial(_remove, flag=flag, keeps_port=False)
        if supplied.is_the_leader:
            yield partial(_remove, flag=flag, keeps_port=True)


def _remove(editor: ManifestEditor, job: JobCommands, *, flag: str, keeps_port: bool) -> list[str]:
    """Removes the flag, and returns its spellings. With `keeps_port`, its address's port becomes lwsboot's --port."""
    pending = PendingRemovals()
    spellings = []
    for command in job.commands:
        if _may_hide_a_launcher(command) or _has_unread_config_file(command):
            return []
        for fact, flag_removals in _removable_uses(command, flag):
            if keeps_port and not _give_port_to_lwsboot(pending, command, fact.value):
                return []
            pending.add(command.container, flag_removals)
            spellings.append(fact.source)
    if not pending.apply(editor, job):
        return []
    return list(dict.fromkeys(spellings))


def _removable_uses(command: ContainerCommand, flag: str) -> Iterator[tuple[Fact, list[SourceEdit]]]:
    """Yields the value and the removals for each use of the flag that is written out, and that lwsboot can supply."""
    for name, call in command.launchers():
        framework = frameworks.named(name)
        if not any(supplied.flag == flag for supplied in framework.inject.supplied_flags):
            continue
        for given_flag, fact, span in flags.scan(call.arguments, framework.command_line.syntax_of(call)):
            if given_flag != flag:
                continue
            indexes = range(call.arguments_at + span.start, call.arguments_at + span.stop)
            if flag_removals := removals.of_words(command, call, indexes):
                yield fact, flag_removals


def _give_port_to_lwsboot(pending: PendingRemovals, command: ContainerCommand, address: str) -> bool:
    """Adds --port with the address's port to the call of lwsboot. Returns whether that is possible."""
    if ":" not in address or not command.lwsboot_call:
        return False
    port = whole_number(address.rpartition(":")[2])
    dashes = command.position_of(command.lwsboot_call, command.dashes_at)
    if not port or not dashes or command.launch.options.port:
        return False
    pending.insert(command.container, dashes, f"--port={port}")
    return True


def _has_unread_config_file(command: ContainerCommand) -> bool:
    """A flag may overrule an outdated value in such a file, which would count again without the flag."""
    return any(config.unclear and "$" not in config.unclear for config in command.launch.framework_configs)


def _may_hide_a_launcher(command: ContainerCommand) -> bool:
    """Returns whether a script that lwsboot runs calls another, which it can't read.

    In front of a whole script, variables replace the flags. A launcher in an unread script would get them too.
    """
    for call in command.launch.parsed_command.calls:
        if not call.in_script or frameworks.launchers([call]):
            continue
        if call.may_be_a_shell_script and call.program not in (".", "source"):
            return True
    return False
