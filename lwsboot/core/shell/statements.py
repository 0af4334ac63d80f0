"""Follows a statement of any kind. The kinds that need more than a few lines have modules of their own."""

from collections.abc import Sequence

from lwsboot.core.shell import arithmetic, branches, conditions, loops, simple_commands, syntax
from lwsboot.core.shell.interpreter import Interpreter
from lwsboot.core.shell.state import ShellState, merged
from lwsboot.core.shell.syntax import Statement
from lwsboot.core.shell.values import unknown, unknown_words


def dispatch(interpreter: Interpreter, statement: Statement, state: ShellState) -> ShellState | None:
    """Follows a statement according to its kind. Use `Interpreter.follow`, which adds the limits and `set -e`."""
    match statement:
        case syntax.SimpleCommand():
            return simple_commands.follow(interpreter, statement, state)
        case syntax.Block():
            return _follow_block(interpreter, statement, state)
        case syntax.AndOrList():
            return merged(branches.follow_and_or_list(interpreter, statement, state))
        case syntax.Negation():
            return merged(branches.follow_condition(interpreter, statement, state))
        case syntax.IfStatement():
            return branches.follow_if(interpreter, statement, state)
        case syntax.CaseStatement():
            return branches.follow_case(interpreter, statement, state)
        case syntax.ForLoop():
            with interpreter.loop_context():
                return loops.follow_for(interpreter, statement, state)
        case syntax.WhileLoop():
            with interpreter.loop_context():
                return loops.follow_while(interpreter, statement, state)
        case syntax.Subshell():
            return _follow_subshell(interpreter, statement, state)
        case syntax.Pipeline():
            _follow_pipeline(interpreter, statement, state)
        case syntax.FunctionDefinition():
            _define_function(interpreter, statement, state)
        case syntax.Condition(words):
            result = conditions.extended_test(words, interpreter.expander(state), state)
            state.status = conditions.exit_status(result)
        case syntax.ArithmeticCommand(expression):
            number = arithmetic.evaluate(interpreter.expander(state).text_to_copy(expression), state)
            state.status = state.symbols.derive(arithmetic.exit_status, number)
        case syntax.Unreadable():
            _follow_unreadable(interpreter, statement, state)
    return state


def _follow_block(interpreter: Interpreter, block: syntax.Block, state: ShellState) -> ShellState | None:
    if not block.statements:
        state.status = 0
    current: ShellState | None = state
    for statement in block.statements:
        current = interpreter.follow(statement, current)
    return current


def _follow_subshell(interpreter: Interpreter, subshell: syntax.Subshell, state: ShellState) -> ShellState | None:
    was_in_background = interpreter.in_background
    interpreter.in_background = was_in_background or subshell.in_background
    after = interpreter.follow_in_subshell(subshell.body, state)
    interpreter.in_background = was_in_background

    if subshell.in_background:
        state.status = 0
    elif after:
        state.status = after.status
    else:
        return None  # The shell waits for a subshell that never ends.
    state.output = unknown()
    return state


def _follow_pipeline(interpreter: Interpreter, pipeline: syntax.Pipeline, state: ShellState) -> None:
    was_piped = interpreter.is_piped
    statuses: list[int | None] = []
    for number, stage in enumerate(pipeline.stages, 1):
        interpreter.is_piped = was_piped or number < len(pipeline.stages)  # The last stage restores it.
        after = interpreter.follow_in_subshell(stage, state)
        if after:
            statuses.append(after.status)
        else:
            statuses.append(None)
    state.status = _pipeline_status(statuses, pipefail=state.options.get("pipefail", False))
    state.output = unknown()


def _pipeline_status(statuses: Sequence[int | None], pipefail: bool | None) -> int | None:
    without_pipefail = statuses[-1]
    with_pipefail = next((status for status in reversed(statuses) if status != 0), 0)
    if pipefail:
        return with_pipefail
    if pipefail is None and with_pipefail != without_pipefail:
        return None
    return without_pipefail


def _define_function(interpreter: Interpreter, definition: syntax.FunctionDefinition, state: ShellState) -> None:
    """Defines a function. All paths share the functions, so one that only some paths redefine becomes unknown."""
    name = definition.name
    interpreter.function_sources[name] = interpreter.source
    if state.assumptions and interpreter.functions.get(name, definition.body) != definition.body:
        interpreter.functions[name] = None
    else:
        interpreter.functions[name] = definition.body
    state.status = 0


def _follow_unreadable(interpreter: Interpreter, statement: syntax.Unreadable, state: ShellState) -> None:
    """Records the commands that can be recognised in the statement, and forgets all that it may have changed."""
    interpreter.may_be_unreached = True
    if not interpreter.problem:
        interpreter.problem = "has syntax that isn't understood"
    state.forget_all("a line")
    for command in statement.commands:
        interpreter.follow_in_subshell(command, state)
    state.status = None
    state.output = unknown()
    state.arguments = (unknown("0"), unknown_words("@"))
