"""Follows a script into other scripts: those of `eval`, of `source`, and of the shells that it starts."""

import re
from collections.abc import Sequence

from lwsboot.core.command.shell_scripts import ScriptSource, ShellStart, file_at, never_ends, script_of, shell_start
from lwsboot.core.model.command import Call
from lwsboot.core.shell import builtins, output, parser, recording, values
from lwsboot.core.shell.interpreter import ExitPaths, Interpreter
from lwsboot.core.shell.state import ShellState, merged

_CHARACTERS_PER_STEP = 64  # Parsing counts towards the limit on steps.

# These are assumed to set nothing that a launcher reads. \0conda\0 is conda's unknown output; see values.py.
_HARMLESS_CODE = re.compile(
    r"(.*/)?(activate|conda\.sh|set_nccl_env\.sh|nccl-env-profile\.sh|\.bashrc)|\0(conda|micromamba)\0"
)


def follow_eval(interpreter: Interpreter, arguments: Sequence[str], state: ShellState) -> ShellState | None:
    """Follows what is known of the arguments as a script. An unknown part of them may set any variable."""
    text = " ".join(arguments)
    after: ShellState | None = state
    if _has_known_code(text):
        after = _follow_script(interpreter, ScriptSource(_as_script(text)), state)
    if after and not values.is_known(text) and not _HARMLESS_CODE.fullmatch(values.unsplittable(text)):
        after.forget_all("`eval`")
        after.status = None
    return after


def follow_source(
    interpreter: Interpreter, words: Sequence[str], offsets: Sequence[int], state: ShellState
) -> ShellState | None:
    """Follows `source FILE ARGUMENTS`. A file that can't be read is recorded as a call, and may set any variable."""
    path = words[1]
    source = file_at(path, state.directory, state.script_context.read_file)
    if source:
        return _follow_sourced_file(interpreter, source, tuple(words[2:]), state)
    recording.record_call(interpreter, words, offsets, state)
    if not _HARMLESS_CODE.fullmatch(path):
        state.forget_all(values.for_display(path))
    state.status = None
    state.output = values.unknown()
    return state


def _follow_sourced_file(
    interpreter: Interpreter, source: ScriptSource, arguments: tuple[str, ...], state: ShellState
) -> ShellState | None:
    outer_exits = interpreter.exits
    outer_arguments = state.arguments
    returned: list[ShellState] = []
    interpreter.exits = ExitPaths(outer_exits.exited, returned, outer_exits.loops)
    if arguments:
        state.arguments = (outer_arguments[0], *arguments)

    at_end = _follow_script(interpreter, source, state)
    after = merged([at_end, *returned])

    interpreter.exits = outer_exits
    if after and arguments:
        if after.arguments[1:] == arguments:
            after.arguments = outer_arguments
        else:
            # Bash may keep the positional parameters that the file has set.
            after.arguments = (outer_arguments[0], values.unknown_words("@"))
    return after


def start_program(
    interpreter: Interpreter, words: Sequence[str], offsets: Sequence[int], state: ShellState
) -> ShellState | None:
    """Follows the program's script if it is a shell whose script can be read, and otherwise records the call."""
    call = recording.locate(words, state)
    if call and (shell := shell_start(call)):
        if shell.kind != "inline":
            shell = shell._replace(script=state.symbols.pin(shell.script))
        source = script_of(shell, state.directory, state.script_context.read_file)
        if source and _has_known_code(source.text):
            return _follow_child_shell(interpreter, call, shell, source, state)

    recorded = recording.record_call(interpreter, words, offsets, state)
    printed = output.of_program(words, state)
    if printed is not None:
        output.write_line(state, printed)
        state.status = 0
    else:
        state.output = values.unknown()
        state.status = None
        if recorded and state.script_context.status_of:
            state.status = state.script_context.status_of(recorded)
    if recorded and never_ends(recorded):
        return None
    return state


def _follow_child_shell(
    interpreter: Interpreter, call: Call, shell: ShellStart, source: ScriptSource, state: ShellState
) -> ShellState | None:
    source = source._replace(text=state.symbols.for_parser(_as_script(source.text)))
    child = state.child(shell.arguments, call.assigned)
    if shell.changes_env:
        child.forget_all(call.words[0])
    if shell.kind == "executed" and source.text.startswith("#!"):
        shebang = source.text.partition("\n")[0]
        builtins.set_options(shebang.split()[1:], child)
    builtins.set_options(shell.options, child)

    def follow_child() -> ShellState | None:
        # Unlike a subshell, a new shell inherits no functions, and stands in no function or condition.
        interpreter.functions = {}
        interpreter.exits.returned = None
        with interpreter.condition_context(in_condition=False):
            return _follow_script(interpreter, source, child)

    after = interpreter.in_separate_shell(follow_child)
    if after is None:
        return None
    if after.options.get("trap", False) is False:  # None means that a trap may be set.
        state.status = after.status
    else:
        state.status = None  # A trap may change the exit status.
    state.output = values.unknown()
    return state


def _follow_script(interpreter: Interpreter, source: ScriptSource, state: ShellState) -> ShellState | None:
    interpreter.count_steps(len(source.text) // _CHARACTERS_PER_STEP)
    if source.path:
        interpreter.files_read[source.path] = None
    outer_source = interpreter.source
    interpreter.source = source
    interpreter.open_scripts.append(source)
    after = interpreter.follow(parser.parse(source.text), state)
    # After a HaltError the script stays open, so that `recording` can search the rest of it.
    interpreter.open_scripts.pop()
    interpreter.source = outer_source
    return after


def _has_known_code(text: str) -> bool:
    return bool(values.known_part(text).strip())


def _as_script(text: str) -> str:
    """Turns each unknown part into a command substitution, which is unknown too."""
    return re.sub(r"\0\*?([^\0]*)\0", _as_substitution, text)


def _as_substitution(unknown_part: re.Match[str]) -> str:
    label = unknown_part[1]
    if label.isidentifier():
        return f"$({label})"
    return "$(_)"
