"""The entry point of the reader, which turns a command that starts a script into the calls that the script makes."""

from lwsboot.core.base import limits
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.command.shell_scripts import shell_start
from lwsboot.core.model.command import Call, ParsedCommand
from lwsboot.core.shell import nested_scripts, recording, statements, values
from lwsboot.core.shell.interpreter import Interpreter
from lwsboot.core.shell.state import ShellState
from lwsboot.core.shell.symbols import NO_SYMBOLS, Symbols
from lwsboot.core.shell.values import HaltError


def read(call: Call, script_context: ScriptContext, symbols: Symbols = NO_SYMBOLS) -> ParsedCommand:
    """Follows the script that a call starts, and returns the calls in it.

    If the script can be followed only in part, the result's `problem` says why.
    """
    interpreter = Interpreter(statements.dispatch)
    reasons: dict[str, str] = {}
    status = None
    is_endless = False
    words = _mark_hidden_values(call)
    offsets = (0,) * len(words)
    try:
        final_state = nested_scripts.start_program(
            interpreter, words, offsets, ShellState(script_context, symbols, reasons, ("",))
        )
    except (HaltError, RecursionError) as halt:
        interpreter.problem = str(halt)
        if isinstance(halt, RecursionError):  # Statements and expansions are each within the limit, but not together.
            interpreter.problem = f"nests more than {limits.SCRIPT_DEPTH} levels deep"
        recording.record_remaining_commands(interpreter, ShellState(script_context, symbols, reasons, ("",)))
    else:
        if final_state:
            status = final_state.status
        else:
            is_endless = True
    calls = recording.final_calls(interpreter)
    return ParsedCommand(calls, reasons, interpreter.problem, status, is_endless, tuple(interpreter.files_read))


def _mark_hidden_values(call: Call) -> list[str]:
    """Returns the words with each $(NAME) made unknown, except in the script, where that is a command substitution."""
    shell = shell_start(call)
    words = []
    for word in call.words:
        if shell and word is shell.script:
            words.append(word)
        else:
            words.append(values.mark_hidden_values(word))
    return words
