"""Follows a simple command: expands its words, and finds the function, builtin or program that they name."""

import re
from collections.abc import Sequence

from lwsboot.core.shell import assignments, builtins, nested_scripts, recording, syntax, values
from lwsboot.core.shell.expansion import Expander
from lwsboot.core.shell.interpreter import ExitPaths, Interpreter
from lwsboot.core.shell.state import ShellState, merged
from lwsboot.core.shell.values import HaltError

# `test` is left out, since it derives its result from its arguments.
_INSPECT_THEIR_ARGUMENTS = {
    *(builtins.BUILTINS.keys() - {"echo", "[", "test"}),
    *("time", "command", "builtin", "exit", "return", "break", "continue", "eval", ".", "source"),
}


def follow(interpreter: Interpreter, command: syntax.SimpleCommand, state: ShellState) -> ShellState | None:
    """Follows a command with its redirections and the assignments in front of it."""
    expander = interpreter.expander(state)
    if command.is_redirected:
        state.output = values.unknown()
    if command.here_document:
        interpreter.count_steps(len(command.here_document))
        recording.record_possible_calls(interpreter, command.here_document, state)
    if declaration := _declaration_name(command):
        assignments.declare(declaration, command.words[1:], expander, state)
        return state

    words, offsets = _expand_words(command, expander)
    if not words:
        assignments.assign_without_command(command, expander, state)
        return state

    words[0] = state.symbols.pin(words[0])
    previous_variables = assignments.assign_temporarily(command.assignments, expander, state)
    runs_shell_code = words[0] in interpreter.functions or words[0] in (".", "source", "eval")
    after = _follow_words(interpreter, words, offsets, state)
    if after is None:
        return None
    for name, variable in previous_variables.items():
        if variable is None:
            after.variables.pop(name, None)
        else:
            after.variables[name] = variable
        # Shell code may have set the variable permanently, and so may a builtin that names it.
        if runs_shell_code or (words[0] in builtins.BUILTINS and name in words):
            after.forget(name, values.NOT_FOLLOWED)
    return after


def _declaration_name(command: syntax.SimpleCommand) -> str | None:
    """Returns the command's name if it is written out as `export` or another declaration command."""
    if not command.words:
        return None
    first = command.words[0]
    if isinstance(first, syntax.Word) and first.literal in assignments.DECLARATION_COMMANDS:
        return first.literal
    return None


def _expand_words(command: syntax.SimpleCommand, expander: Expander) -> tuple[list[str], list[int]]:
    """Returns the expanded words, and for each of them the offset of the word that it came from."""
    words = []
    offsets = []
    for word in command.words:
        if isinstance(word, syntax.Word):
            for field in expander.fields_to_copy(word):
                words.append(field)
                offsets.append(word.offset)
    return words, offsets


def _follow_words(
    interpreter: Interpreter, words: Sequence[str], offsets: Sequence[int], state: ShellState
) -> ShellState | None:
    """Looks the first word up as the shell does: as a function, then as a builtin, then as a program."""
    words = _pin_inspected_words(interpreter, words, state)
    name = words[0]
    arguments = words[1:]
    if name in interpreter.functions:
        return _call_function(interpreter, name, arguments, state)
    if name in builtins.BUILTINS:
        recording.record_call(interpreter, words, offsets, state)
        state.status = builtins.BUILTINS[name](arguments, state)
        return state
    if name in assignments.DECLARATION_COMMANDS:
        state.forget_all(f"`{name}`")  # Its name wasn't written out, so its arguments weren't read as assignments.
        return state
    match words:
        case ["time" | "command" | "builtin", program, *_] if not program.startswith("-"):
            if name != "time" and program in interpreter.functions:
                raise HaltError("hides a program behind a function")
            if program == name:
                return state
            return _follow_words(interpreter, arguments, offsets[1:], state)
        case ["exit" | "return" | "break" | "continue", *_]:
            _jump(interpreter, name, arguments, state)
            return None
        case ["eval", _, *_]:
            return nested_scripts.follow_eval(interpreter, arguments, state)
        case ["." | "source", _, *_]:
            return nested_scripts.follow_source(interpreter, words, offsets, state)
        case ["exec", *_]:
            return _exec(interpreter, words, offsets, state)
    return nested_scripts.start_program(interpreter, words, offsets, state)


def _pin_inspected_words(interpreter: Interpreter, words: Sequence[str], state: ShellState) -> Sequence[str]:
    """Pins all words of a command that the shell carries out itself. Any other command only passes them on."""
    name = state.symbols.pin(words[0])
    is_inspected = name in _INSPECT_THEIR_ARGUMENTS and name not in interpreter.functions
    if is_inspected:
        return [state.symbols.pin(word) for word in words]
    return [name, *words[1:]]


def _call_function(
    interpreter: Interpreter, name: str, arguments: Sequence[str], state: ShellState
) -> ShellState | None:
    body = interpreter.functions[name]
    if body is None:
        raise HaltError(f"defines {name} in several ways")
    outer_exits = interpreter.exits
    outer_source = interpreter.source
    outer_arguments = state.arguments
    returned: list[ShellState] = []
    interpreter.exits = ExitPaths(outer_exits.exited, returned)
    interpreter.source = interpreter.function_sources[name]
    state.arguments = (outer_arguments[0], *arguments)
    state.shadowed = (*state.shadowed, {})

    at_end = interpreter.follow(body, state)
    after = merged([at_end, *returned])

    interpreter.exits = outer_exits
    interpreter.source = outer_source
    if after:
        after.variables |= after.shadowed[-1]
        after.shadowed = after.shadowed[:-1]
        after.arguments = outer_arguments
    return after


def _exec(
    interpreter: Interpreter, words: Sequence[str], offsets: Sequence[int], state: ShellState
) -> ShellState | None:
    if len(words) == 1:
        return state  # Without a program, `exec` only applies its redirections.
    after = nested_scripts.start_program(interpreter, words, offsets, state)
    if after:
        if after.assumptions:
            interpreter.may_be_unreached = True
        interpreter.exits.exited.append(after)
    return None


def _jump(interpreter: Interpreter, name: str, arguments: Sequence[str], state: ShellState) -> None:
    """Hands the path over to the loop, function or shell that `break`, `continue`, `return` or `exit` leaves."""
    if name in ("break", "continue"):
        _leave_loop(interpreter, name, arguments, state)
        return
    if arguments:
        state.status = _as_number(arguments[0])
        if state.status is not None:
            state.status %= 256
    if name == "exit":
        _exit(interpreter, state, has_argument=bool(arguments))
    elif interpreter.exits.returned is None:
        raise HaltError("uses `return` outside a function")
    else:
        interpreter.exits.returned.append(state)


def _leave_loop(interpreter: Interpreter, name: str, arguments: Sequence[str], state: ShellState) -> None:
    levels: int | None = 1
    if arguments:
        levels = _as_number(arguments[0])
    if not levels or not interpreter.exits.loops:
        raise HaltError(f"uses `{name}` in a way that isn't followed")
    loop = interpreter.exits.loops[-levels:][0]  # With too many levels, the shell takes the outermost loop.
    state.status = 0
    if name == "break":
        loop.at_break.append(state)
    else:
        loop.at_continue.append(state)


def _exit(interpreter: Interpreter, state: ShellState, has_argument: bool) -> None:
    # Without an argument, `exit` passes on the last command's status, which is a failure after `||`.
    may_pass_on_success = state.status is None and not has_argument and not interpreter.follows_failure
    may_succeed = state.status == 0 or may_pass_on_success
    if state.assumptions and may_succeed and not interpreter.is_captured:
        interpreter.may_be_unreached = True
    interpreter.exit(state)


def _as_number(word: str) -> int | None:
    if re.fullmatch("[0-9]{1,3}", word):
        return int(word)
    return None
