"""The programs that a command runs. The shell's reader is loaded only for a command that has a script."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from lwsboot.core.command import programs
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model.command import Call, ParsedCommand, base_name, is_python

__all__ = ["Call", "base_name", "calls", "defers_to_inner", "is_python", "read", "read_for_any_pod"]
_BLIND = ScriptContext()


def read(command: Sequence[str], script_context: ScriptContext) -> ParsedCommand:
    """The program that the command runs; or, for a script, each program in it."""
    if not (call := programs.locate(command)):
        return ParsedCommand(())
    shell = programs.shell_start(call)
    if not shell or programs.script_of(shell, script_context.directory, script_context.read_file) is None:
        return ParsedCommand((call,))
    from lwsboot.core.shell import commands

    return commands.read(call, script_context)


@lru_cache(maxsize=64)
def read_for_any_pod(
    command: tuple[str, ...], read_file: Callable[[str], str | None] = _BLIND.read_file, directory: str | None = None
) -> ParsedCommand:
    """With no variable known, so that it takes every branch that some pod may take."""
    return read(command, ScriptContext(read_file=read_file, directory=directory))


def calls(command: Sequence[str], depth: int = 0) -> Iterator[Call]:
    """Of `read_for_any_pod`, without those in $(...). With a `depth`, the command itself stands in a script."""
    found = (call for call in read_for_any_pod(tuple(command)).calls if not call.is_captured)
    return (call._replace(in_script=True) for call in found) if depth else found


def defers_to_inner(workload: tuple[str, ...]) -> bool:
    """Behind an image's ENTRYPOINT, `args: [lwsboot, run, --size, ...]` brings options that the outer call lacks."""
    return base_name(workload[0]) == "lwsboot" and workload[1:2] not in (("show",), ("probe",))
