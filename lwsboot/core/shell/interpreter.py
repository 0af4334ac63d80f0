"""Follows a script's statements. Where a condition can't be worked out, it follows both ways and keeps what they share.

A method that takes a State uses it up, and gives the one that follows: None if the script doesn't go on from there.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from lwsboot.core.base import limits
from lwsboot.core.shell import arithmetic, builtins, conditions, patterns, syntax, values
from lwsboot.core.shell.state import Doubt, ShellState, merged
from lwsboot.core.shell.syntax import Statement
from lwsboot.core.shell.values import HaltError, is_known, unknown
from lwsboot.core.shell.words import Expander

Ways = tuple[ShellState | None, ShellState | None]  # After success, and after failure.
_MOST_ROUNDS = 16  # Of a loop, one by one. A longer one is followed as if their number weren't known.
_ASKING = ("[", "test", "grep", "egrep", "cmp", "diff", "expr")  # Other programs are expected to succeed.


@dataclass
class Loop:
    broken: list[ShellState] = field(default_factory=list)
    continued: list[ShellState] = field(default_factory=list)


@dataclass
class ExitPaths:
    """Where the ways go that leave a shell, or the function that it is in."""

    exited: list[ShellState] = field(default_factory=list)
    returned: list[ShellState] | None = None
    loops: list[Loop] = field(default_factory=list)


class Interpreter:
    """Its subclass in `commands` runs the simple commands."""

    def __init__(self) -> None:
        self.scope = ExitPaths()
        self.functions: dict[str, Statement | None] = {}  # None for one whose body isn't known.
        self.settled: set[Doubt] = set()  # With the other answer, the script fails.
        self.is_astray = False  # It may have ended by now, or was misread.
        self.is_captured = self.is_piped = self.in_background = False
        self.problem = ""
        self.follows_failure = False  # After `||`.
        self.loop = 0  # The number of the outermost loop that is being followed.
        self._questions, self._loop_numbers = count(), count(1)
        self._depth = self._steps = self._tests = 0

    def command(self, command: syntax.SimpleCommand, state: ShellState) -> ShellState | None:
        raise NotImplementedError

    def recording(self) -> list[object]:
        """What `command` has recorded so far."""
        raise NotImplementedError

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.SCRIPT_STEPS:
            raise HaltError(f"takes more than {limits.SCRIPT_STEPS} steps to follow")

    def expander(self, state: ShellState) -> Expander:
        return Expander(state, self._output_of, self.spend)

    def run(self, statement: Statement, state: ShellState | None) -> ShellState | None:
        if state is None:
            return None
        self.spend(1 + len(state.variables) // 32)
        self._depth += 1
        if self._depth > 2 * limits.SCRIPT_DEPTH:  # A block and its statement are one level.
            raise HaltError(f"nests more than {limits.SCRIPT_DEPTH} levels deep")
        state = self._dispatch(statement, state)
        self._depth -= 1
        can_end_it = (
            syntax.SimpleCommand,
            syntax.Pipeline,
            syntax.Subshell,
            syntax.Condition,
            syntax.ArithmeticCommand,
        )
        if (
            state
            and state.status
            and state.options.get("errexit")
            and not self._tests
            and isinstance(statement, can_end_it)
        ):
            self.exit(state)
            return None
        return state

    def exit(self, state: ShellState) -> None:
        if state.doubts and state.status != 0:
            question, answer = state.doubts[-1]
            self.settled.add((question, not answer))
        self.scope.exited.append(state)

    def _dispatch(self, statement: Statement, state: ShellState) -> ShellState | None:
        match statement:
            case syntax.SimpleCommand():
                return self.command(statement, state)
            case syntax.Block(statements):
                current: ShellState | None = state
                state.status = state.status if statements else 0
                for each in statements:
                    current = self.run(each, current)
                return current
            case syntax.AndOrList():
                return merged(self._chain(statement, state))
            case syntax.Negation():
                return merged(self.ways(statement, state))
            case syntax.IfStatement():
                return self._if(statement, state)
            case syntax.CaseStatement():
                return self._case(statement, state)
            case syntax.ForLoop():
                with self._in_a_loop():
                    return self._for(statement, state)
            case syntax.WhileLoop():
                with self._in_a_loop():
                    return self._while(statement, state)
            case syntax.Pipeline(stages):
                return self._pipeline(stages, state)
            case syntax.Subshell(body, in_background):
                was_in_background, self.in_background = self.in_background, self.in_background or in_background
                after = self.apart(partial(self.run, body, state.fork()))
                self.in_background = was_in_background
                if after is None and not in_background:
                    return None
                state.status, state.output = 0 if in_background or not after else after.status, unknown("...")
            case syntax.FunctionDefinition(name, body):
                is_sure = not state.doubts or self.functions.get(name, body) == body
                self.functions[name], state.status = body if is_sure else None, 0
            case syntax.Condition(words):
                state.status = builtins.status_of(conditions.extended(words, self.expander(state), state))
            case syntax.ArithmeticCommand(expression):
                result = arithmetic.calculate(self.expander(state).text(expression), state)
                state.status = builtins.status_of(result != "0") if is_known(result) else None
            case syntax.Unreadable(commands):
                self.is_astray, self.problem = True, self.problem or "has syntax that isn't understood"
                state.forget_all("a line")
                for each in commands:
                    self.apart(partial(self.run, each, state.fork()))
                state.status, state.output = None, unknown("...")
                state.arguments = (unknown("0"), values.spread(unknown("@")))
        return state

    def apart(self, run: Callable[[], ShellState | None]) -> ShellState | None:
        """In a shell of its own. Gives that one's last state."""
        outer, functions, self.scope = self.scope, dict(self.functions), ExitPaths()
        self.scope.returned = None if outer.returned is None else self.scope.exited
        was_astray = self.is_astray
        ends = [run(), *self.scope.exited]
        self.scope, self.functions, self.is_astray = outer, functions, was_astray or bool(self.problem)
        for end in filter(None, ends):
            end.shadowed = ()
        return merged(ends)

    def _output_of(self, output: syntax.CommandSubstitution, state: ShellState) -> str:
        inner = state.fork()
        inner.output, inner.options["errexit"] = "", False
        was_captured, self.is_captured = self.is_captured, True
        after = self.apart(lambda: self.run(output.body, inner))
        self.is_captured, state.status = was_captured, after.status if after else None
        if after and values.label_in(after.output, "") != "...":
            return after.output.rstrip("\n")
        return state.unknown(output.label, "is a command's output")

    def _pipeline(self, stages: Sequence[Statement], state: ShellState) -> ShellState | None:
        ends, was_piped = [], self.is_piped
        for number, stage in enumerate(stages, 1):
            self.is_piped = was_piped or number < len(stages)
            ends.append(self.apart(partial(self.run, stage, state.fork())))
        statuses = [end.status if end else None for end in ends]
        last_failure = next((each for each in reversed(statuses) if each != 0), 0)
        fails_by_any = state.options.get("pipefail", False)
        is_clear = fails_by_any is not None or last_failure == statuses[-1]
        state.status = (last_failure if fails_by_any else statuses[-1]) if is_clear else None
        state.output = unknown("...")
        return state

    # Conditions.

    @contextmanager
    def testing(self, is_on: bool = True) -> Iterator[None]:
        """Here a failure doesn't end a script that has `set -e`."""
        before, self._tests = self._tests, is_on
        yield
        self._tests = before

    def ways(self, statement: Statement, state: ShellState | None, is_a_question: bool = False) -> Ways:
        if state is None:
            return None, None
        with self.testing():
            match statement:
                case syntax.Block((*earlier, last)):
                    state = self.run(syntax.Block(tuple(earlier)), state) if earlier else state
                    return self.ways(last, state, is_a_question)
                case syntax.AndOrList():
                    return self._chain(statement, state, is_a_question)
                case syntax.Negation(body):
                    failed, passed = self.ways(body, state, is_a_question)
                    for way, status in ((passed, 0), (failed, 1)):
                        if way:
                            way.status = status
                    return passed, failed
            return self._by_status(self.run(statement, state), is_a_question or _asks(statement))

    def _by_status(self, state: ShellState | None, is_a_question: bool) -> Ways:
        if state is None or state.status is not None:
            return (state, None) if state and state.status == 0 else (None, state)
        passed, failed = self._both(state)
        passed.status, passed.doubts = 0, passed.doubts if is_a_question else passed.doubts[:-1]
        return passed, failed

    def _both(self, state: ShellState) -> tuple[ShellState, ShellState]:
        question, other = next(self._questions), state.fork()
        state.doubts, other.doubts = (*state.doubts, (question, True)), (*state.doubts, (question, False))
        return state, other

    def _chain(self, chain: syntax.AndOrList, state: ShellState, is_a_question: bool = False) -> Ways:
        passed, failed = self.ways(chain.first, state, is_a_question)
        for at, (operator, link) in enumerate(chain.rest, 1):
            start = passed if operator == "&&" else failed
            before, self.follows_failure = self.follows_failure, operator == "||"
            if at == len(chain.rest) and not self._tests:
                more_passed, more_failed = self._by_status(self.run(link, start), is_a_question=False)
            else:
                more_passed, more_failed = self.ways(link, start, is_a_question)
            self.follows_failure = before
            passed = more_passed if operator == "&&" else merged([passed, more_passed])
            failed = merged([failed, more_failed]) if operator == "&&" else more_failed
        return passed, failed

    def _if(self, statement: syntax.IfStatement, state: ShellState) -> ShellState | None:
        ends: list[ShellState | None] = []
        rest: ShellState | None = state
        for condition, body in statement.branches:
            taken, rest = self.ways(condition, rest, is_a_question=True)
            ends.append(self.run(body, taken))
        return merged([*ends, self.run(statement.otherwise, rest)])

    def _case(self, statement: syntax.CaseStatement, state: ShellState) -> ShellState | None:
        subject = self.expander(state).text(statement.subject)
        ends: list[ShellState | None] = []
        for written, body in statement.arms:
            answers = {patterns.matches(subject, self.expander(state).pieces(each)) for each in written}
            if True in answers:
                return merged([*ends, self.run(body, state)])
            if None in answers:
                taken, state = self._both(state)
                ends.append(self.run(body, taken))
        state.status = 0
        return merged([*ends, state])

    # Loops.

    @contextmanager
    def _in_a_loop(self) -> Iterator[None]:
        outer = self.loop
        self.loop = outer or next(self._loop_numbers)
        yield
        self.loop = outer

    def _for(self, statement: syntax.ForLoop, state: ShellState) -> ShellState | None:
        items = [each for word in statement.words for each in self.expander(state).fields(word)]
        state.status = state.status if items else 0

        def round_with(item: str, start: ShellState | None, loop: Loop) -> ShellState | None:
            if start:
                start.assign(statement.name, item)
            return self._round(statement.body, start, loop)

        if len(items) <= _MOST_ROUNDS and not any(map(values.is_spread, items)):
            loop = Loop()
            current: ShellState | None = state
            for item in items:
                current = round_with(item, current, loop)
            return merged([current, *loop.broken])
        item = state.unknown(statement.name, "changes in a loop")
        may_be_empty = all(map(values.is_spread, items))

        def one_round(start: ShellState, loop: Loop) -> Ways:
            if may_be_empty:
                again, done = self._both(start)
                return round_with(item, again, loop), done
            after = round_with(item, start, loop)
            return after, after and after.fork()

        return self._repeat(state, one_round)

    def _while(self, statement: syntax.WhileLoop, state: ShellState) -> ShellState | None:
        def one_round(start: ShellState, loop: Loop) -> Ways:
            self.scope.loops.append(loop)
            again, done = self.ways(statement.condition, start, is_a_question=True)
            self.scope.loops.pop()
            if done:
                done.status = None
            return self.run(statement.step, self._round(statement.body, again, loop)), done

        ends: list[ShellState | None] = []
        for _ in range(_MOST_ROUNDS):
            loop, before = Loop(), state.fork()
            again, done = one_round(state, loop)
            ends += [done, *loop.broken]
            if again is None:
                return merged(ends)
            state = again
            if any(ends) or again.variables == before.variables:
                break
        return merged([*ends, self._repeat(state, one_round)])

    def _round(self, body: Statement, state: ShellState | None, loop: Loop) -> ShellState | None:
        self.scope.loops.append(loop)
        after = self.run(body, state)
        self.scope.loops.pop()
        ends, loop.continued = [after, *loop.continued], []
        return merged(ends)

    def _repeat(self, state: ShellState, one_round: Callable[[ShellState, Loop], Ways]) -> ShellState | None:
        """Any number of rounds: it forgets what one changes, until one changes nothing that is still known."""
        recorded = len(self.recording())
        while True:
            del self.recording()[recorded:]
            loop = Loop()
            again, done = one_round(state.fork(), loop)
            wider = merged([state.fork(), again])
            assert wider
            if wider.knowledge() == state.knowledge():
                return merged([done, *loop.broken])
            state = wider


def _asks(statement: Statement) -> bool:
    if isinstance(statement, syntax.Pipeline):
        return _asks(statement.stages[-1])
    if isinstance(statement, syntax.SimpleCommand):
        return any(isinstance(word, syntax.Word) and word.bare in _ASKING for word in statement.words[:1])
    return isinstance(statement, syntax.Condition | syntax.ArithmeticCommand)
