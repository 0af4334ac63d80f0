"""Runs a script's simple commands: assignments, functions, other scripts, and the programs, which it only notes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.command import programs
from lwsboot.core.command.programs import ScriptSource
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model.command import Call, ParsedCommand, ScriptPosition
from lwsboot.core.shell import builtins, parser, syntax, unparsed_text, values
from lwsboot.core.shell.interpreter import ExitPaths, Interpreter
from lwsboot.core.shell.state import Doubt, ShellState, ShellVariable, Value, merged
from lwsboot.core.shell.values import HaltError, is_known, unknown
from lwsboot.core.shell.words import Expander

# These set paths and NCCL's tuning, and nothing that a launcher is told.
_HARMLESS = re.compile(
    r"(.*/)?(activate|conda\.sh|set_nccl_env\.sh|nccl-env-profile\.sh|\.bashrc)|\0(conda|micromamba)\0"
)
_MOST_SALVAGED = 4  # Scripts within each other.


class _Noted(NamedTuple):
    call: Call
    doubts: tuple[Doubt, ...] | None  # None where more is in doubt.


def read(call: Call, script_context: ScriptContext) -> ParsedCommand:
    """Of a call that starts a shell or a script."""
    runner = _Runner()
    reasons: dict[str, str] = {}
    status: int | None = None
    try:
        shell = programs.shell_start(call)
        words = [word if shell and word is shell.script else values.from_outside(word) for word in call.words]
        end = runner.start(words, ShellState(script_context, reasons, ("",)), {}, (0,) * len(words))
        status = end.status if end else None
        is_endless = end is None
    except HaltError as halt:
        runner.problem, is_endless = str(halt), False
        runner.note_the_rest(ShellState(script_context, reasons, ("",)))
    found = tuple(
        each._replace(repeated=doubts is None or not runner.settled.issuperset(doubts)) for each, doubts in runner.noted
    )
    return ParsedCommand(found, reasons, runner.problem, status, is_endless, tuple(runner.files))


class _Runner(Interpreter):
    def __init__(self) -> None:
        super().__init__()
        self.noted: list[_Noted] = []
        self.files: dict[str, None] = {}
        self._source = ScriptSource("")
        self._defined_in: dict[str, ScriptSource] = {}
        self._open: list[ScriptSource] = []  # The scripts that are being followed.

    def recording(self) -> list[Any]:
        return self.noted

    def note_the_rest(self, state: ShellState) -> None:
        """After a halt. Without its launcher's variables, each pod would run alone."""
        seen = {(place.script, place.offsets[0]) for call, _ in self.noted if (place := call.place)}
        self.is_captured = self.is_piped = self.in_background = False
        for source in list(dict.fromkeys(reversed(self._open)))[:_MOST_SALVAGED]:
            self._source, text = source, source.text
            found = unparsed_text.in_text(text[: limits.SCRIPT_CHARACTERS])
            self._suspect([each for each in found if each.words and (text, _offsets(each)[0]) not in seen], state)

    def _suspect(self, commands: Sequence[syntax.SimpleCommand], state: ShellState) -> None:
        """Notes salvaged commands as calls that may be made."""
        blank, was_astray, self.is_astray = ShellState(state.script_context, state.reasons, ("",)), self.is_astray, True
        blank.unread = "a line"
        for command in commands:
            parts = (word.parts[0] for word in command.words if isinstance(word, syntax.Word))
            words = [
                each.text if isinstance(each, syntax.PlainText) else values.spread(unknown("...")) for each in parts
            ]
            self._note(words, _offsets(command), blank)
        self.is_astray = was_astray

    def run(self, statement: syntax.Statement, state: ShellState | None) -> ShellState | None:
        if state and isinstance(statement, syntax.FunctionDefinition):
            self._defined_in[statement.name] = self._source
        return super().run(statement, state)

    def command(self, command: syntax.SimpleCommand, state: ShellState) -> ShellState | None:
        expander, first = self.expander(state), command.words[0] if command.words else None
        if command.is_redirected:
            state.output = unknown("...")
        if command.document:
            self.spend(len(command.document))
            self._suspect(command.document, state)
        if isinstance(first, syntax.Word) and first.bare in builtins.DECLARATIONS:
            return self._declare(first.bare, command.words[1:], state)
        placed = [
            (field, word.offset)
            for word in command.words
            if isinstance(word, syntax.Word)
            for field in expander.fields(word)
        ]
        if not placed:
            is_substituted = any(map(_has_output, command.assignments)) or bool(command.words)
            for assignment in command.assignments:
                state.assign(assignment.name, _assigned(assignment, expander, state))
            state.status = state.status if is_substituted and not command.words else None if is_substituted else 0
            return state
        before: dict[str, ShellVariable | None] = {}  # None for one that the script hasn't touched.
        for assignment in command.assignments:
            value = _assigned(assignment, expander, state)
            before.setdefault(assignment.name, state.variables.get(assignment.name))
            state.assign(assignment.name, value, exports=True)
        words, offsets = zip(*placed, strict=True)
        is_a_program = words[0] not in self.functions and words[0] not in (".", "source", "eval")
        after = self._simple(words, offsets, state)
        for name, variable in before.items() if after else ():
            assert after
            if variable is None:
                after.variables.pop(name, None)
            else:
                after.variables[name] = variable
            if not is_a_program or (words[0] in builtins.BUILTINS and name in words):
                after.forget(name, "is changed in a way that isn't followed")
        return after

    def _declare(self, name: str, words: Sequence[syntax.Word | syntax.Assignment], state: ShellState) -> ShellState:
        expander, flags = self.expander(state), ""
        items: list[builtins.Declared] = []
        for word in words:
            if isinstance(word, syntax.Assignment):
                is_fresh = word.appends and name != "export" and state.shadowed and word.name not in state.shadowed[-1]
                items.append((word.name, unknown(word.name) if is_fresh else _assigned(word, expander, state), True))
                continue
            for field in expander.fields(word):
                if field[:1] in ("-", "+"):
                    flags += field.lstrip("-")
                else:
                    target, equals, value = field.partition("=")
                    is_plain = not values.is_spread(field) and not re.search(r"[+\[]", target) and value[:1] != "("
                    items.append((target if is_plain else unknown("..."), value, bool(equals)))
        builtins.declare(name, flags, items, state)
        state.status = 0
        return state

    def _simple(self, words: Sequence[str], offsets: Sequence[int], state: ShellState) -> ShellState | None:
        name, arguments = words[0], words[1:]
        if name in self.functions:
            return self._function(name, arguments, state)
        if name in ("time", "command", "builtin") and arguments and not arguments[0].startswith("-"):
            if name != "time" and arguments[0] in self.functions:
                raise HaltError("hides a program behind a function")
            return self._simple(arguments, offsets[1:], state) if arguments[0] != name else state
        if name in builtins.BUILTINS:
            self._note(words, offsets, state)
            state.status = builtins.BUILTINS[name](arguments, state)
            return state
        if name in builtins.DECLARATIONS:
            state.forget_all(f"`{name}`")
            return state
        if name in ("exit", "return", "break", "continue"):
            self._leave(name, arguments, state)
            return None
        if name in (".", "source", "eval") and arguments:
            return self._include(words, offsets, state)
        if name == "exec" and not arguments:
            return state
        after = self.start(words, state, {}, offsets)
        if after and name == "exec":
            self.is_astray |= bool(after.doubts)
            self.scope.exited.append(after)
            return None
        return after

    def _function(self, name: str, arguments: Sequence[str], state: ShellState) -> ShellState | None:
        if (body := self.functions[name]) is None:
            raise HaltError(f"defines {name} in several ways")
        outer, source, own = self.scope, self._source, state.arguments
        self.scope, self._source = ExitPaths(outer.exited, []), self._defined_in[name]
        state.arguments, state.shadowed = (own[0], *arguments), (*state.shadowed, {})
        after = merged([self.run(body, state), *(self.scope.returned or ())])
        self.scope, self._source = outer, source
        if after:
            after.variables |= after.shadowed[-1]
            after.arguments, after.shadowed = own, after.shadowed[:-1]
        return after

    def _leave(self, name: str, arguments: Sequence[str], state: ShellState) -> None:
        number = int(arguments[0]) if arguments and re.fullmatch("[0-9]{1,3}", arguments[0]) else None
        if name in ("break", "continue"):
            levels = number if arguments else 1
            if not levels or not self.scope.loops:
                raise HaltError(f"uses `{name}` in a way that isn't followed")
            loop, state.status = self.scope.loops[-levels:][0], 0
            return (loop.broken if name == "break" else loop.continued).append(state)
        state.status = (number and number % 256) if arguments else state.status
        if name == "exit":
            passes_on_success = state.status is None and not arguments and not self.follows_failure
            may_succeed = state.status == 0 or passes_on_success
            self.is_astray |= bool(state.doubts) and may_succeed and not self.is_captured
            return self.exit(state)
        if self.scope.returned is None:
            raise HaltError("uses `return` outside a function")
        return self.scope.returned.append(state)

    def _include(self, words: Sequence[str], offsets: Sequence[int], state: ShellState) -> ShellState | None:
        if words[0] == "eval":
            text = " ".join(words[1:])
            after = self._script(ScriptSource(_as_script(text)), state) if values.known_part(text).strip() else state
            if after and not is_known(text) and not _HARMLESS.fullmatch(values.unspread(text)):
                after.forget_all("`eval`")
                after.status = None
            return after
        if not (source := programs.file_at(words[1], state.directory, state.script_context.read_file)):
            self._note(words, offsets, state)
            if not _HARMLESS.fullmatch(words[1]):
                state.forget_all(values.shown(words[1]))
            state.status, state.output = None, unknown("...")
            return state
        outer, own = self.scope, state.arguments
        self.scope = ExitPaths(outer.exited, [], outer.loops)
        state.arguments = (own[0], *words[2:]) if words[2:] else own
        after = merged([self._script(source, state), *(self.scope.returned or ())])
        self.scope = outer
        if after and words[2:]:
            after.arguments = own if after.arguments[1:] == tuple(words[2:]) else (own[0], values.spread(unknown("@")))
        return after

    def _script(self, source: ScriptSource, state: ShellState) -> ShellState | None:
        self.spend(len(source.text) // 64)
        if source.path:
            self.files[source.path] = None
        outer, self._source = self._source, source
        self._open.append(source)
        after = self.run(parser.parse(source.text), state)
        self._open.pop()
        self._source = outer
        return after

    def start(
        self, words: Sequence[str], state: ShellState, assigned: Mapping[str, str], offsets: Sequence[int]
    ) -> ShellState | None:
        """A program. If it is a shell, its script is followed too."""
        call = programs.locate(words)
        shell = call and programs.shell_start(call)
        source = shell and programs.script_of(shell, state.directory, state.script_context.read_file)
        if not (call and shell and source and values.known_part(source.text).strip()):
            noted = self._note(words, offsets, state)
            state.status = 0 if builtins.note_output(words, state) else noted and state.script_context.status_of(noted)
            return None if noted and programs.never_ends(noted) else state
        source, inner = source._replace(text=_as_script(source.text)), state.child(shell.arguments, call.assigned)
        if shell.changes_env:
            inner.forget_all(call.words[0])
        if shell.kind == "executed" and source.text.startswith("#!"):
            builtins.set_options(source.text.partition("\n")[0].split()[1:], inner)
        builtins.set_options(shell.options, inner)

        def follow() -> ShellState | None:
            self.functions, self.scope.returned = {}, None
            with self.testing(is_on=False):
                return self._script(source, inner)

        after = self.apart(follow)
        if after is None:
            return None
        state.status, state.output = (
            None if after.options.get("trap", False) is not False else after.status,
            unknown("..."),
        )
        return state

    def _note(self, words: Sequence[str], offsets: Sequence[int], state: ShellState) -> Call | None:
        if not (call := programs.locate(tuple(map(values.shown, words)))):
            return None
        exported = {name: values.shown(value) for name, value in state.exported().items()}
        call = call._replace(
            assigned={**exported, **call.assigned},
            in_script=True,
            place=ScriptPosition(self._source.text, self._source.path, tuple(offsets)),
            unread=state.unread or ("`env`" if programs.changes_env(call) else ""),
            is_captured=self.is_captured,
            is_piped=self.is_piped,
            in_background=self.in_background,
            loop=self.loop,
            directory=state.directory,
        )
        self.noted.append(_Noted(call, None if self.is_astray else state.doubts))
        return call


def _offsets(command: syntax.SimpleCommand) -> list[int]:
    return [word.offset for word in command.words if isinstance(word, syntax.Word)]


def _assigned(assignment: syntax.Assignment, expander: Expander, state: ShellState) -> Value:
    name, written, appends = assignment
    if isinstance(written, list):
        is_keyed = any(
            isinstance(word.parts[0], syntax.PlainText) and word.parts[0].text[:1] == "[" for word in written
        )
        items = tuple(field for word in written for field in expander.fields(word))
        before = state.variable(name, has_default=True).value
        start = (
            () if not appends or before is None else before if isinstance(before, tuple) else (values.spread(before),)
        )
        return (values.spread(unknown(name)),) if is_keyed else (*start, *items)
    text = written and expander.text(written)
    before = state.variable(name, has_default=True).value
    if text is None or isinstance(before, tuple):  # That sets one element.
        return state.unknown(name, "is changed in a way that isn't followed")
    return (before or "") + text if appends else text


def _has_output(assignment: syntax.Assignment) -> bool:
    words = assignment.value if isinstance(assignment.value, list) else [assignment.value] if assignment.value else []
    return any(isinstance(part, syntax.CommandSubstitution) for word in words for part in word.parts)


def _as_script(text: str) -> str:
    """An unknown part becomes a substitution, which is unknown too."""
    return re.sub(r"\0\*?([^\0]*)\0", lambda match: f"$({match[1] if match[1].isidentifier() else '_'})", text)
