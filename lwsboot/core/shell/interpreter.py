"""What all paths through a script share, and the basic operations for following a statement.

Throughout this package, a function that follows a statement takes over the state that it is given, and returns the
state after the statement. It returns None if the path doesn't go on from there, as after `exit`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.command.shell_scripts import ScriptSource
from lwsboot.core.model.command import Call
from lwsboot.core.shell import syntax, values
from lwsboot.core.shell.expansion import Expander
from lwsboot.core.shell.state import AssumedResult, ShellState, merged
from lwsboot.core.shell.syntax import Statement
from lwsboot.core.shell.values import HaltError

# Under `set -e`, the shell exits if one of these fails.
_SUBJECT_TO_ERREXIT = (
    syntax.SimpleCommand,
    syntax.Pipeline,
    syntax.Subshell,
    syntax.Condition,
    syntax.ArithmeticCommand,
)


class RecordedCall(NamedTuple):
    """A call that the script makes if the assumptions are right."""

    call: Call
    assumptions: tuple[AssumedResult, ...] | None  # None means that it may not be made even then.


@dataclass
class LoopExits:
    """The paths that have left a loop's body by `break` or `continue`."""

    at_break: list[ShellState] = field(default_factory=list)
    at_continue: list[ShellState] = field(default_factory=list)


@dataclass
class ExitPaths:
    """The paths that have left the current shell, function and loops early."""

    exited: list[ShellState] = field(default_factory=list)
    returned: list[ShellState] | None = None  # It is None where `return` isn't allowed.
    loops: list[LoopExits] = field(default_factory=list)  # The innermost loop comes last.


class Interpreter:
    """The progress through one command's script, and through the scripts that it starts.

    `dispatch` follows one statement of any kind. It is passed in because its module imports this one.
    """

    def __init__(self, dispatch: Callable[["Interpreter", Statement, ShellState], ShellState | None]) -> None:
        self._dispatch = dispatch

        # These are the results.
        self.calls: list[RecordedCall] = []
        self.files_read: dict[str, None] = {}  # This is an ordered set.
        self.problem = ""
        self.safe_assumptions: set[AssumedResult] = set()  # If one of these is wrong, the script fails.

        # These describe the shell that is being followed.
        self.exits = ExitPaths()
        self.functions: dict[str, Statement | None] = {}  # None stands for a body that isn't known.
        self.function_sources: dict[str, ScriptSource] = {}
        self.open_scripts: list[ScriptSource] = []  # The innermost script comes last.

        # These describe where the current statement stands.
        self.source = ScriptSource("")
        self.may_be_unreached = False  # The script may have ended before it, or was misread.
        self.is_captured = False
        self.is_piped = False
        self.in_background = False
        self.in_condition = False
        self.follows_failure = False  # It comes after `||`.
        self.outermost_loop = 0

        self._condition_numbers = count()
        self._loop_numbers = count(1)
        self._depth = 0
        self._steps = 0

    def count_steps(self, steps: int) -> None:
        """Adds to the work that was done for this script. Raises HaltError once that passes the limit."""
        self._steps += steps
        if self._steps > limits.SCRIPT_STEPS:
            raise HaltError(f"takes more than {limits.SCRIPT_STEPS} steps to follow")

    def expander(self, state: ShellState) -> Expander:
        """Returns an expander for the words on this path."""
        return Expander(state, self._substitute_command, self.count_steps)

    def follow(self, statement: Statement, state: ShellState | None) -> ShellState | None:
        """Follows one statement, and ends the path if the statement fails under `set -e`."""
        if state is None:
            return None
        self.count_steps(1 + len(state.variables) // 32)
        self._depth += 1
        if self._depth > 2 * limits.SCRIPT_DEPTH:  # A block and its statement are one level.
            raise HaltError(f"nests more than {limits.SCRIPT_DEPTH} levels deep")
        after = self._dispatch(self, statement, state)
        self._depth -= 1
        if after is None or not after.status:
            return after
        if after.options.get("errexit") and not self.in_condition and isinstance(statement, _SUBJECT_TO_ERREXIT):
            self.exit(after)
            return None
        return after

    def exit(self, state: ShellState) -> None:
        """Ends a path. Unless it ends in success, the opposite of its last assumption is safe from then on."""
        if state.assumptions and state.status != 0:
            last = state.assumptions[-1]
            self.safe_assumptions.add(AssumedResult(last.condition, not last.is_true))
        self.exits.exited.append(state)

    def fork_on_condition(self, state: ShellState) -> tuple[ShellState, ShellState]:
        """Returns a path that assumes that an unknown condition is true, and one that assumes that it is false."""
        condition = next(self._condition_numbers)
        other = state.fork()
        state.assumptions += (AssumedResult(condition, True),)
        other.assumptions += (AssumedResult(condition, False),)
        return state, other

    def follow_in_subshell(self, statement: Statement, state: ShellState) -> ShellState | None:
        """Follows a statement in a copy of the shell, and returns the copy's last state. `state` is left as it is."""
        return self.in_separate_shell(partial(self.follow, statement, state.fork()))

    def in_separate_shell(self, follow: Callable[[], ShellState | None]) -> ShellState | None:
        """Calls `follow` so that its exits and functions stay in a shell of its own. Returns that one's last state."""
        outer_exits = self.exits
        outer_functions = dict(self.functions)
        outer_may_be_unreached = self.may_be_unreached
        self.exits = ExitPaths()
        if outer_exits.returned is not None:
            self.exits.returned = self.exits.exited  # In a subshell, `return` ends only the subshell.

        final_states = [follow(), *self.exits.exited]

        self.exits = outer_exits
        self.functions = outer_functions
        self.may_be_unreached = outer_may_be_unreached or bool(self.problem)
        for state in final_states:
            if state:
                state.shadowed = ()  # The paths may have ended in different functions.
        return merged(final_states)

    def _substitute_command(self, substitution: syntax.CommandSubstitution, state: ShellState) -> str:
        """Returns the output of a command substitution, and gives the state its exit status."""
        subshell = state.fork()
        subshell.output = ""
        subshell.options["errexit"] = False
        was_captured = self.is_captured
        self.is_captured = True
        after = self.in_separate_shell(partial(self.follow, substitution.body, subshell))
        self.is_captured = was_captured

        state.status = None
        if after:
            state.status = after.status
            if values.label_in(after.output, default="") != values.NO_LABEL:
                return after.output.rstrip("\n")
        return state.unknown(substitution.label, "is a command's output")

    # These two restore nothing after a HaltError, which ends the whole script.

    @contextmanager
    def condition_context(self, in_condition: bool) -> Iterator[None]:
        """Sets whether the statements are part of a condition, where a failure doesn't trigger `set -e`."""
        was_in_condition = self.in_condition
        self.in_condition = in_condition
        yield
        self.in_condition = was_in_condition

    @contextmanager
    def loop_context(self) -> Iterator[None]:
        """Gives a loop its number, unless it stands in another loop."""
        enclosing_loop = self.outermost_loop
        if not enclosing_loop:
            self.outermost_loop = next(self._loop_numbers)
        yield
        self.outermost_loop = enclosing_loop
