"""Follows a script for one pod, and notes what the result depends on, so that other pods can share it.

The pod's own values, such as its rank, go through the script as the symbols of `core/shell/symbols.py`. Each test and
each calculation with them is a step of the trace. Another pod only has to repeat those steps.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model.command import Call
from lwsboot.core.shell import reader
from lwsboot.core.shell.symbols import FIRST_SYMBOL, SYMBOL, SYMBOL_COUNT, Symbols
from lwsboot.core.shell.values import HaltError
from lwsboot.tools.plan.call_templates import CommandTemplate, Values

T = TypeVar("T")

_PLAIN_VALUE = re.compile(r"(?!.*(--|\.\.))(?=.*[0-9])[A-Za-z0-9][-A-Za-z0-9_.:/]{0,300}")
# In these places, a value would be part of a name, a range, a redirection or a here-document's delimiter.
_SYMBOL_IN_SYNTAX = re.compile(
    r"([$\\#!{]|\.\.|<<-? *['\"]?|\b(for|function) +)\w{0,64}S|S\w{0,64}(\+?=|[\[<>]|\.\.| *\()".replace(
        "S", SYMBOL.pattern
    )
)


@lru_cache(maxsize=4096)
def can_be_a_symbol(value: str) -> bool:
    """Returns whether the shell treats this value as it treats any plain word."""
    return _PLAIN_VALUE.fullmatch(value) is not None


class Step(NamedTuple):
    """A call of a pure function, with symbols in its arguments."""

    function: Callable[..., object]
    arguments: tuple[Any, ...]
    symbol: int  # The code of the symbol that stands for the result, or 0 if there is none.
    result: object  # Without a symbol, every pod that shares the trace must get this result.

    def arguments_with(self, values: Values) -> list[object]:
        """Returns the arguments with a pod's values in place of the symbols."""
        return [each.translate(values) if type(each) is str else each for each in self.arguments]

    def accepts(self, result: object, values: Values) -> bool:
        """Returns whether a pod with this result takes the same path, and gives the symbol its value."""
        if not self.symbol:
            return result == self.result
        if not isinstance(result, str) or not can_be_a_symbol(result):
            return False
        values[self.symbol] = result
        return True


@dataclass(frozen=True, eq=False)
class Trace:
    """The way of one pod through a script. Pods that go the same way share one object, which equals only itself."""

    look_ups: tuple[Step, ...]  # These read the script's context, which their function takes first.
    steps: tuple[Step, ...]
    result: CommandTemplate

    def inputs_of(self, written_values: Sequence[str], context: ScriptContext) -> Values | None:
        """Returns a pod's values in the command and in the context, or None if the context differs in more."""
        values = dict(enumerate(written_values, FIRST_SYMBOL))
        for look_up in self.look_ups:
            if not look_up.accepts(look_up.function(context, *look_up.arguments), values):
                return None
        return values

    def repeat(self, inputs: Values) -> Values | None:
        """Returns the values of all symbols for a pod, or None if it takes another way through the script."""
        values = dict(inputs)
        for step in self.steps:
            result = _call_or_fail(step.function, step.arguments_with(values))
            if not step.accepts(result, values):
                return None
        return values


def _call_or_fail(function: Callable[..., object], arguments: Sequence[object]) -> object:
    """A step that halts the script, such as a division by zero, gives a result that no trace has."""
    try:
        return function(*arguments)
    except HaltError as halt:
        return halt


def record(call: Call, written_values: Sequence[str], context: ScriptContext) -> Trace | None:
    """Follows the script that the call starts. Its words have the first symbols, which stand for `written_values`.

    Returns None if the result can't be shared, as when the script can be followed only in part.
    """
    recorder = _Recorder(written_values, context)
    result = reader.read(call, recorder.observed_context(), recorder)
    has_stray_symbol = any(map(SYMBOL.search, (*result.reasons, *result.files)))
    if result.problem or has_stray_symbol or recorder.has_met_private_text:
        return None
    return Trace(tuple(recorder.look_ups), tuple(recorder.steps), CommandTemplate(result))


class _Recorder(Symbols):
    def __init__(self, written_values: Sequence[str], context: ScriptContext) -> None:
        self.look_ups: list[Step] = []
        self.steps: list[Step] = []
        self.has_met_private_text = False  # A variable or a file has characters that look like symbols.
        self._context = context
        self._values: Values = dict(enumerate(written_values, FIRST_SYMBOL))
        self._answers: dict[Hashable, Any] = {}

    def observed_context(self) -> ScriptContext:
        """Returns a context that notes what the reader takes from it."""
        status_of = None
        if self.look_up(_assumes_statuses):
            status_of = self._status_of
        return ScriptContext(
            status_of=status_of,
            env=_ObservedEnv(self),
            absence=lambda name: self.look_up(_absence, name),
            read_file=lambda path: self.look_up(_file, path),
            directory=self.look_up(_directory),
            hostname=self.look_up(_hostname),
        )

    def _status_of(self, call: Call) -> int | None:
        words = tuple(map(self.peek, call.words))
        return self.look_up(_status, words, call.start, call.arguments_at, call.program, call.is_captured)

    def look_up(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Returns something from the context. A variable's value and the hostname may become symbols."""
        key = (function, arguments)
        if key not in self._answers:
            result = function(self._context, *arguments)
            if any(isinstance(text, str) and SYMBOL.search(text) for text in (result, *arguments)):
                self.has_met_private_text = True
            may_be_a_symbol = function in (_variable, _hostname)
            self._answers[key] = self._add(self.look_ups, Step(function, arguments, 0, result), may_be_a_symbol)
        answer: T = self._answers[key]
        return answer

    def peek(self, text: str) -> str:
        if text.isascii():
            return text
        return text.translate(self._values)

    def pin(self, text: str) -> str:
        if text.isascii():
            return text
        for symbol in SYMBOL.findall(text):
            self._ask(str, (symbol,), may_be_a_symbol=False)
        return self.peek(text)

    def derive(self, function: Callable[..., T], *arguments: Hashable) -> T:
        if all(each.isascii() for each in arguments if isinstance(each, str)):
            return function(*arguments)
        return self._ask(function, arguments, may_be_a_symbol=True)

    def for_parser(self, script: str) -> str:
        for symbol in SYMBOL.finditer(script):
            if _SYMBOL_IN_SYNTAX.search(script, max(symbol.start() - 80, 0), symbol.end() + 80):
                return self.pin(script)
        return script

    def _ask(self, function: Callable[..., T], arguments: tuple[Hashable, ...], may_be_a_symbol: bool) -> T:
        key = (function, arguments)
        if key not in self._answers:
            step = Step(function, arguments, 0, None)
            step = step._replace(result=function(*step.arguments_with(self._values)))
            self._answers[key] = self._add(self.steps, step, may_be_a_symbol)
        answer: T = self._answers[key]
        return answer

    def _add(self, steps: list[Step], step: Step, may_be_a_symbol: bool) -> object:
        """Adds the step, and returns its result or a new symbol for that."""
        has_room = len(self._values) < SYMBOL_COUNT
        if may_be_a_symbol and has_room and isinstance(step.result, str) and can_be_a_symbol(step.result):
            symbol = FIRST_SYMBOL + len(self._values)
            self._values[symbol] = step.result
            steps.append(step._replace(symbol=symbol, result=None))
            return chr(symbol)
        steps.append(step)
        return step.result


class _ObservedEnv(Mapping[str, str]):
    """The container's variables. The reader asks for single names, and never lists them."""

    def __init__(self, recorder: _Recorder) -> None:
        self._recorder = recorder

    def __getitem__(self, name: str) -> str:
        value = self._recorder.look_up(_variable, name)
        if value is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        raise TypeError("a trace can't depend on the whole env")

    def __len__(self) -> int:
        raise TypeError("a trace can't depend on the whole env")


def _variable(context: ScriptContext, name: str) -> str | None:
    return context.env.get(name)


def _absence(context: ScriptContext, name: str) -> Any:
    return context.absence(name)


def _file(context: ScriptContext, path: str) -> str | None:
    return context.read_file(path)


def _assumes_statuses(context: ScriptContext) -> bool:
    return context.status_of is not None


def _status(
    context: ScriptContext, words: tuple[str, ...], start: int, arguments_at: int, program: str, is_captured: bool
) -> int | None:
    assert context.status_of
    return context.status_of(Call(words, start, arguments_at, program, in_script=True, is_captured=is_captured))


def _directory(context: ScriptContext) -> str | None:
    return context.directory


def _hostname(context: ScriptContext) -> str | None:
    return context.hostname
