"""Records the calls that a script makes, and works out which of them it surely makes."""

from collections.abc import Sequence

from lwsboot.core.base import limits
from lwsboot.core.command import programs
from lwsboot.core.command.shell_scripts import changes_env
from lwsboot.core.model.command import Call, ScriptPosition
from lwsboot.core.shell import syntax, unparsed_text, values
from lwsboot.core.shell.interpreter import Interpreter, RecordedCall
from lwsboot.core.shell.state import ShellState

_MAX_SEARCHED_SCRIPTS = 4  # After a halt, only this many of the nested scripts are searched, from the innermost on.


def locate(words: Sequence[str], state: ShellState) -> Call | None:
    """Returns the call that the words make. Only its arguments may have symbols."""
    if all(map(str.isascii, words)):
        return programs.locate(words)
    call = programs.locate([state.symbols.peek(word) for word in words])
    arguments_at = len(words)
    if call:
        arguments_at = call.arguments_at
    pinned = [state.symbols.pin(word) for word in words[:arguments_at]]
    return call and call._replace(words=(*pinned, *words[arguments_at:]))


def record_call(
    interpreter: Interpreter, words: Sequence[str], offsets: Sequence[int], state: ShellState
) -> Call | None:
    """Records a call with its variables and its place in the script. Returns None if the words name no program."""
    call = locate(tuple(map(values.for_display, words)), state)
    if not call:
        return None
    exported = {name: values.for_display(value) for name, value in state.exported().items()}
    unread_code = state.unread_code
    if not unread_code and changes_env(call):
        unread_code = "`env`"
    call = call._replace(
        assigned={**exported, **call.assigned},
        in_script=True,
        place=ScriptPosition(interpreter.source.text, interpreter.source.path, tuple(offsets)),
        unread=unread_code,
        is_captured=interpreter.is_captured,
        is_piped=interpreter.is_piped,
        in_background=interpreter.in_background,
        loop=interpreter.outermost_loop,
        directory=state.directory,
    )
    if interpreter.may_be_unreached:
        interpreter.calls.append(RecordedCall(call, None))
    else:
        interpreter.calls.append(RecordedCall(call, state.assumptions))
    return call


def record_possible_calls(
    interpreter: Interpreter, commands: Sequence[syntax.SimpleCommand], state: ShellState
) -> None:
    """Records commands from `unparsed_text` as calls that may be made, with no variable known."""
    blank_state = ShellState(state.script_context, state.symbols, state.reasons, ("",))
    blank_state.unread_code = "a line"
    outer_may_be_unreached = interpreter.may_be_unreached
    interpreter.may_be_unreached = True
    for command in commands:
        words = [_text_or_unknown(word) for word in command.words if isinstance(word, syntax.Word)]
        record_call(interpreter, words, _offsets(command), blank_state)
    interpreter.may_be_unreached = outer_may_be_unreached


def record_remaining_commands(interpreter: Interpreter, state: ShellState) -> None:
    """Records the commands that weren't reached before a HaltError, as calls that may be made.

    A launcher among them must still get its variables. Without them, each pod would run alone.
    """
    recorded_locations = {recorded.call.location for recorded in interpreter.calls}
    interpreter.is_captured = False
    interpreter.is_piped = False
    interpreter.in_background = False
    innermost_first = list(dict.fromkeys(reversed(interpreter.open_scripts)))
    for source in innermost_first[:_MAX_SEARCHED_SCRIPTS]:
        interpreter.source = source
        remaining = []
        for command in unparsed_text.commands_in_text(source.text[: limits.SCRIPT_CHARACTERS]):
            if command.words and (source.text, _offsets(command)[0]) not in recorded_locations:
                remaining.append(command)
        record_possible_calls(interpreter, remaining, state)


def final_calls(interpreter: Interpreter) -> tuple[Call, ...]:
    """Returns the recorded calls, with `repeated` set on those that a successful run of the script may skip."""
    calls = []
    for call, assumptions in interpreter.calls:
        is_certain = assumptions is not None and interpreter.safe_assumptions.issuperset(assumptions)
        calls.append(call._replace(repeated=not is_certain))
    return tuple(calls)


def _text_or_unknown(word: syntax.Word) -> str:
    part = word.parts[0]
    if isinstance(part, syntax.PlainText):
        return part.text
    return values.unknown_words(values.NO_LABEL)


def _offsets(command: syntax.SimpleCommand) -> list[int]:
    return [word.offset for word in command.words if isinstance(word, syntax.Word)]
