"""Follows `if`, `case`, `&&`, `||` and `!`. Where a condition can't be evaluated, both branches are followed."""

from lwsboot.core.shell import patterns, syntax
from lwsboot.core.shell.interpreter import Interpreter
from lwsboot.core.shell.state import ShellState, merged
from lwsboot.core.shell.syntax import Statement

# The path on which a statement has succeeded, and the one on which it has failed. None means that there is none.
SuccessAndFailure = tuple[ShellState | None, ShellState | None]

# Either exit status is normal for these. Other programs are expected to succeed.
_TEST_PROGRAMS = ("[", "test", "grep", "egrep", "cmp", "diff", "expr")


def follow_condition(
    interpreter: Interpreter, statement: Statement, state: ShellState | None, is_a_test: bool = False
) -> SuccessAndFailure:
    """Follows a statement whose exit status decides what runs next.

    With `is_a_test`, as after `if` or `while`, no program in it is expected to succeed.
    """
    if state is None:
        return None, None
    with interpreter.condition_context(in_condition=True):
        match statement:
            case syntax.Block((*earlier, last)):
                if earlier:
                    state = interpreter.follow(syntax.Block(tuple(earlier)), state)
                return follow_condition(interpreter, last, state, is_a_test)
            case syntax.AndOrList():
                return follow_and_or_list(interpreter, statement, state, is_a_test)
            case syntax.Negation(body):
                return _negate(follow_condition(interpreter, body, state, is_a_test))
        after = interpreter.follow(statement, state)
        return _split_by_status(interpreter, after, is_a_test or _is_a_test(statement))


def _negate(paths: SuccessAndFailure) -> SuccessAndFailure:
    failure, success = paths
    if success:
        success.status = 0
    if failure:
        failure.status = 1
    return success, failure


def _is_a_test(statement: Statement) -> bool:
    if isinstance(statement, syntax.Pipeline):
        return _is_a_test(statement.stages[-1])
    if isinstance(statement, syntax.SimpleCommand) and statement.words:
        program = statement.words[0]
        return isinstance(program, syntax.Word) and program.literal in _TEST_PROGRAMS
    return isinstance(statement, syntax.Condition | syntax.ArithmeticCommand)


def _split_by_status(interpreter: Interpreter, state: ShellState | None, is_a_test: bool) -> SuccessAndFailure:
    if state is None:
        return None, None
    if state.status == 0:
        return state, None
    if state.status is not None:
        return None, state
    success, failure = interpreter.fork_on_condition(state)
    success.status = 0
    if not is_a_test:
        success.assumptions = success.assumptions[:-1]  # Success is expected, so it counts as no assumption.
    return success, failure


def follow_and_or_list(
    interpreter: Interpreter, statement: syntax.AndOrList, state: ShellState, is_a_test: bool = False
) -> SuccessAndFailure:
    """Follows `first && second || third`, each command on the paths that reach it."""
    success, failure = follow_condition(interpreter, statement.first, state, is_a_test)
    for number, (operator, command) in enumerate(statement.rest, 1):
        if operator == "&&":
            start = success
            success = None
        else:
            start = failure
            failure = None

        followed_failure = interpreter.follows_failure
        interpreter.follows_failure = operator == "||"
        if number == len(statement.rest) and not interpreter.in_condition:
            # The last command is no condition, so `set -e` applies to it.
            after = interpreter.follow(command, start)
            new_success, new_failure = _split_by_status(interpreter, after, is_a_test=False)
        else:
            new_success, new_failure = follow_condition(interpreter, command, start, is_a_test)
        interpreter.follows_failure = followed_failure

        success = merged([success, new_success])
        failure = merged([failure, new_failure])
    return success, failure


def follow_if(interpreter: Interpreter, statement: syntax.IfStatement, state: ShellState) -> ShellState | None:
    """Follows each branch that may be taken, and merges the results."""
    results: list[ShellState | None] = []
    not_taken: ShellState | None = state
    for condition, body in statement.branches:
        taken, not_taken = follow_condition(interpreter, condition, not_taken, is_a_test=True)
        results.append(interpreter.follow(body, taken))
    results.append(interpreter.follow(statement.otherwise, not_taken))
    return merged(results)


def follow_case(interpreter: Interpreter, statement: syntax.CaseStatement, state: ShellState) -> ShellState | None:
    """Follows each clause that may match, up to the first that surely does, and merges the results."""
    subject = interpreter.expander(state).text_to_copy(statement.subject)
    results: list[ShellState | None] = []
    for clause_patterns, body in statement.clauses:
        expander = interpreter.expander(state)
        expanded_patterns = [tuple(expander.pieces(pattern)) for pattern in clause_patterns]
        matches = {state.symbols.derive(patterns.matches, subject, pattern) for pattern in expanded_patterns}
        if True in matches:
            results.append(interpreter.follow(body, state))
            return merged(results)
        if None in matches:
            taken, state = interpreter.fork_on_condition(state)
            results.append(interpreter.follow(body, taken))
    state.status = 0
    return merged([*results, state])
