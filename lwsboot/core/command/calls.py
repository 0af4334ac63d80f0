"""Lists the programs that a command runs. The shell reader is loaded only for a command that has a script."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from lwsboot.core.command import programs
from lwsboot.core.command.script_context import NOTHING_KNOWN, ScriptContext
from lwsboot.core.model.command import Call, ParsedCommand, base_name


def read(command: Sequence[str], script_context: ScriptContext) -> ParsedCommand:
    """Returns the program that the command runs; or, for a script, each program in it."""
    call = programs.locate(command)
    if not call:
        return ParsedCommand(())
    if not call.may_be_a_shell_script:
        return ParsedCommand((call,))
    from lwsboot.core.command import shell_scripts

    shell = shell_scripts.shell_start(call)
    if not shell or shell_scripts.script_of(shell, script_context.directory, script_context.read_file) is None:
        return ParsedCommand((call,))
    if script_context.read_script:
        return script_context.read_script(call, script_context)
    from lwsboot.core.shell import reader

    return reader.read(call, script_context)


def read_for_any_pod(command: Sequence[str], script_context: ScriptContext = NOTHING_KNOWN) -> ParsedCommand:
    """Reads the command with no variable known, so that it takes every branch that some pod may take."""
    if script_context.read_script:
        context = ScriptContext(
            read_file=script_context.read_file,
            directory=script_context.directory,
            only_programs=script_context.only_programs,
            read_script=script_context.read_script,
        )
        return read(command, context)
    return _read_without_variables(tuple(command), script_context.read_file, script_context.directory)


@lru_cache(maxsize=64)
def _read_without_variables(
    command: tuple[str, ...], read_file: Callable[[str], str | None], directory: str | None
) -> ParsedCommand:
    return read(command, ScriptContext(read_file=read_file, directory=directory))


def calls(command: Sequence[str], depth: int = 0) -> Iterator[Call]:
    """Returns the calls that any pod may make, without those in $(...). A `depth` says that this is inside a script."""
    uncaptured = (call for call in read_for_any_pod(command).calls if not call.is_captured)
    if depth:
        return (call._replace(in_script=True) for call in uncaptured)
    return uncaptured


def defers_to_inner(workload: tuple[str, ...]) -> bool:
    """Returns whether the workload is another lwsboot, to which an outer one without flags leaves everything.

    Behind an image's ENTRYPOINT, `args: [lwsboot, run, --size, ...]` brings options that the outer call lacks.
    """
    return base_name(workload[0]) == "lwsboot" and workload[1:2] not in (("show",), ("probe",))
