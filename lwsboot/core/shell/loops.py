"""Follows `for` and `while` loops.

A short loop is unrolled, which means that its iterations are followed one by one. Any other loop is followed until
one more iteration changes nothing that is known.
"""

from collections.abc import Callable
from functools import partial

from lwsboot.core.shell import branches, syntax, values
from lwsboot.core.shell.interpreter import Interpreter, LoopExits
from lwsboot.core.shell.state import ShellState, merged

# The path that goes on to another iteration, and the one on which the loop is done. None means that there is none.
_AgainAndDone = tuple[ShellState | None, ShellState | None]

_MAX_UNROLLED = 16  # A longer loop is followed as if the number of its iterations weren't known.


def follow_for(interpreter: Interpreter, loop: syntax.ForLoop, state: ShellState) -> ShellState | None:
    """Follows a `for` loop. Its variable is known only if the loop can be unrolled."""
    expander = interpreter.expander(state)
    items: list[str] = []
    for word in loop.words:
        items += expander.fields(word)
    if not items:
        state.status = 0
    if len(items) <= _MAX_UNROLLED and not any(map(values.is_splittable, items)):
        return _unroll_for(interpreter, loop, items, state)

    any_item = state.unknown(loop.name, "changes in a loop")
    may_be_empty = all(map(values.is_splittable, items))

    def iterate(start: ShellState, exits: LoopExits) -> _AgainAndDone:
        done = None
        if may_be_empty:
            start, done = interpreter.fork_on_condition(start)
        start.assign(loop.name, any_item)
        again = _follow_body(interpreter, loop.body, start, exits)
        if again and not may_be_empty:
            done = again.fork()
        return again, done

    return _iterate_until_stable(interpreter, state, iterate)


def _unroll_for(
    interpreter: Interpreter, loop: syntax.ForLoop, items: list[str], state: ShellState | None
) -> ShellState | None:
    exits = LoopExits()
    for item in items:
        if state is None:
            break
        state.assign(loop.name, item)
        state = _follow_body(interpreter, loop.body, state, exits)
    return merged([state, *exits.at_break])


def follow_while(interpreter: Interpreter, loop: syntax.WhileLoop, state: ShellState) -> ShellState | None:
    """Follows a `while` loop. It is unrolled as long as it surely goes on, and each iteration changes a variable."""
    results: list[ShellState | None] = []
    for _ in range(_MAX_UNROLLED):
        exits = LoopExits()
        variables_before = dict(state.variables)
        again, done = _iterate_while(interpreter, loop, state, exits)
        results += [done, *exits.at_break]
        if again is None:
            return merged(results)
        state = again
        may_have_ended = any(results)
        if may_have_ended or state.variables == variables_before:
            break
    results.append(_iterate_until_stable(interpreter, state, partial(_iterate_while, interpreter, loop)))
    return merged(results)


def _iterate_while(
    interpreter: Interpreter, loop: syntax.WhileLoop, state: ShellState, exits: LoopExits
) -> _AgainAndDone:
    interpreter.exits.loops.append(exits)  # The condition may hold `break` and `continue` too.
    entered, done = branches.follow_condition(interpreter, loop.condition, state, is_a_test=True)
    interpreter.exits.loops.pop()
    if done:
        done.status = None
    after_body = _follow_body(interpreter, loop.body, entered, exits)
    return interpreter.follow(loop.step, after_body), done


def _follow_body(
    interpreter: Interpreter, body: syntax.Statement, state: ShellState | None, exits: LoopExits
) -> ShellState | None:
    """Follows the body once, and merges the path that reaches its end with those that reach a `continue`."""
    interpreter.exits.loops.append(exits)
    after = interpreter.follow(body, state)
    interpreter.exits.loops.pop()
    results = [after, *exits.at_continue]
    exits.at_continue = []
    return merged(results)


def _iterate_until_stable(
    interpreter: Interpreter, state: ShellState, iterate: Callable[[ShellState, LoopExits], _AgainAndDone]
) -> ShellState | None:
    """Returns the state after any number of iterations.

    It forgets what an iteration changes, and repeats that until an iteration changes nothing that is still known. Only
    the calls of that last iteration are kept, since they stand for those of all the others.
    """
    calls_before = len(interpreter.calls)
    while True:
        del interpreter.calls[calls_before:]
        exits = LoopExits()
        again, done = iterate(state.fork(), exits)
        widened = merged([state.fork(), again])
        assert widened
        if widened.comparison_key() == state.comparison_key():
            return merged([done, *exits.at_break])
        state = widened
