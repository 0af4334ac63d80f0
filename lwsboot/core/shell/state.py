"""What is known of a shell at one point of one path through a script, and how two paths are merged."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.shell import values
from lwsboot.core.shell.symbols import NO_SYMBOLS, Symbols
from lwsboot.core.shell.values import HaltError, unknown

Value = str | tuple[str, ...] | None  # A value is text, an array, or unset.
DEFAULT_IFS = " \t\n"

_SET_BY_BASH = re.compile(
    r"BASH\w*|COMP_\w*|HIST\w*|EPOCH\w*|S?RANDOM|SECONDS|LINENO|(OLD)?PWD|E?UID|PPID|GROUPS|SHLVL|SHELL(OPTS)?|PATH|PS4|_"
    r"|FUNCNAME|PIPESTATUS|DIRSTACK|OPT(ARG|IND|ERR)|(HOST|OS|MACH)TYPE|TERM"
)
# A sourced file is assumed never to change these.
_POD_IDENTITY = re.compile(r"(LWS|LWSBOOT|JOBSET)_\w*|JOB_COMPLETION_INDEX|HOSTNAME")


class AssumedResult(NamedTuple):
    """The result that a path assumes for a condition that can't be evaluated."""

    condition: int  # Such conditions are numbered as they are met.
    is_true: bool


class ShellVariable(NamedTuple):
    """A variable's value and attributes."""

    value: Value
    is_exported: bool | None = False  # None means that it may be.
    attribute: Literal["", "readonly", "opaque"] = ""  # No value that is assigned to an opaque variable is known.


class ShellState:
    """The variables, options and exit status of a shell, on one path through a script."""

    def __init__(
        self, script_context: ScriptContext, symbols: Symbols, reasons: dict[str, str], arguments: tuple[str, ...]
    ) -> None:
        self.script_context = script_context
        self.symbols = symbols
        self.reasons = reasons  # Why each label is unknown, where the script is the cause. All states share it.
        self.variables: dict[str, ShellVariable] = {}  # Only those that differ from the container's.
        self.shadowed: tuple[dict[str, ShellVariable], ...] = ()  # What `local` hides, for each running function.
        self.arguments = arguments  # $0 and the positional parameters.
        self.options: dict[str, bool | None] = {}
        self.directory = script_context.directory
        self.status: int | None = 0
        self.output = ""  # What has been printed, which a command substitution needs.
        self.assumptions: tuple[AssumedResult, ...] = ()
        self.unread_code = ""  # Names code that has run on this path, and may have set any variable.

    def fork(self) -> "ShellState":
        """Returns a copy that can be changed without affecting this state."""
        forked = object.__new__(ShellState)  # This is five times faster than `copy`.
        forked.__dict__.update(self.__dict__)
        forked.variables = dict(self.variables)
        forked.options = dict(self.options)
        forked.shadowed = tuple(map(dict, self.shadowed))
        return forked

    def unknown(self, label: str, reason: str) -> str:
        """Returns unknown text, and records why it is unknown. The first reason for a label is kept."""
        self.reasons.setdefault(label, reason)
        return unknown(label)

    def variable(self, name: str, has_default: bool = False) -> ShellVariable:
        """Returns a variable as the script has set it, or else as the shell has inherited it.

        With `has_default`, the script itself expects that the variable may be unset.
        """
        if name in self.variables:
            return self.variables[name]
        if name == "IFS":  # A shell doesn't inherit it.
            if self.unread_code:
                return ShellVariable(self._set_by_unread_code(name))
            return ShellVariable(DEFAULT_IFS)

        inherited = self.script_context.env.get(name)
        is_exported = None
        if inherited is not None:
            is_exported = True
        if self.unread_code and not (inherited and _POD_IDENTITY.fullmatch(name)):
            return ShellVariable(self._set_by_unread_code(name), is_exported)
        if _SET_BY_BASH.fullmatch(name):
            return ShellVariable(self.unknown(name, "is set by the shell"), is_exported)
        if inherited is not None:
            return ShellVariable(values.mark_hidden_values(inherited), is_exported)
        return self._absent_variable(name, has_default)

    def _absent_variable(self, name: str, has_default: bool) -> ShellVariable:
        """Returns a variable that is not in the container's environment, as far as that can be seen."""
        if name == "HOSTNAME":
            return ShellVariable(self.script_context.hostname or unknown(name), is_exported=None)
        absence = self.script_context.absence(name)
        if absence == "sure" or (absence == "likely" and has_default):
            return ShellVariable(None)
        if absence == "likely":
            return ShellVariable(unknown(name), is_exported=False)
        return ShellVariable(unknown(name), is_exported=None)

    def _set_by_unread_code(self, name: str) -> str:
        return self.unknown(name, f"may be set by {self.unread_code}, which can't be read")

    def assign(self, name: str, value: Value, exports: bool = False) -> None:
        """Sets a variable, and exports it if `exports` or `set -a` says so. Raises HaltError if it is read-only."""
        previous = self.variable(name)
        if previous.attribute == "readonly":
            raise HaltError(f"assigns to {name}, which is read-only")
        is_set_by_bash = _SET_BY_BASH.fullmatch(name) and name != "BASH_REMATCH"
        if previous.attribute == "opaque" or is_set_by_bash or _size_of(value) > limits.STRING_BYTES:
            value = self.unknown(name, values.NOT_FOLLOWED)

        is_exported = previous.is_exported
        allexport = self.options.get("allexport", False)
        if exports:
            is_exported = True
        elif isinstance(value, str) and allexport is not False:
            is_exported = allexport
        self.variables[name] = ShellVariable(value, is_exported, previous.attribute)

    def forget(self, name: str, reason: str) -> None:
        """Makes a variable's value unknown."""
        self.assign(name, self.unknown(name, reason))

    def forget_all(self, unread_code: str) -> None:
        """Makes all variables unknown but the read-only ones, because code has run that can't be read."""
        if not self.unread_code:
            self.unread_code = unread_code
        for name, variable in self.variables.items():
            if variable.attribute == "readonly":
                continue
            is_exported = variable.is_exported
            if not is_exported:
                is_exported = None  # That code may have exported it.
            self.variables[name] = ShellVariable(self._set_by_unread_code(name), is_exported, variable.attribute)

    def exported(self) -> dict[str, str]:
        """Returns how a program's environment differs from the container's. An empty value stands for none."""
        changes = {}
        for name, (value, is_exported, _) in self.variables.items():
            if is_exported is None and isinstance(value, str):
                changes[name] = unknown(values.label_in(value, default=name))
            elif is_exported is None and isinstance(value, tuple):
                changes[name] = unknown(name)
            elif is_exported and isinstance(value, str):
                changes[name] = value
            elif name in self.script_context.env:
                changes[name] = ""
        return changes

    def child(self, arguments: tuple[str, ...], assigned: Mapping[str, str]) -> "ShellState":
        """Returns the state of a new shell that this one starts, with `assigned` added to its environment."""
        child = ShellState(self.script_context, self.symbols, self.reasons, arguments)
        child.directory = self.directory
        child.assumptions = self.assumptions
        child.unread_code = self.unread_code
        for name, (value, is_exported, _) in self.variables.items():
            if is_exported is None:
                child.variables[name] = ShellVariable(unknown(name), is_exported=None)
            elif name == "IFS":
                continue
            elif is_exported and isinstance(value, str):
                child.variables[name] = ShellVariable(value, is_exported=True)
            else:
                child.variables[name] = ShellVariable(None)
        for name, value in assigned.items():
            if name != "IFS":
                child.variables[name] = ShellVariable(value, is_exported=True)
        return child

    def comparison_key(self) -> object:
        """Returns a value that is equal for two states from which the script goes on in the same way."""
        return self.variables, self.arguments, self.options, self.directory, self.unread_code, self.status, self.output


def _size_of(value: Value) -> int:
    if value is None:
        return 0
    if isinstance(value, str):
        return len(value)
    return sum(len(element) + 1 for element in value)


def merged(states: Iterable[ShellState | None]) -> ShellState | None:
    """Returns what is true whichever of these paths was taken. The states must not be used afterwards.

    None stands for a path that has ended, and is returned if all have.
    """
    live_states = [state for state in states if state]
    if not live_states:
        return None
    result = live_states[0]
    for other in live_states[1:]:
        _merge_all_variables(result, other)
        _merge_other_fields(result, other)
    return result


def _merge_all_variables(state: ShellState, other: ShellState) -> None:
    for name in state.variables.keys() | other.variables.keys():
        state.variables[name] = _merge_variable(state, name, state.variable(name), other.variable(name))
    for frame, other_frame in zip(state.shadowed, other.shadowed, strict=True):
        for name in frame.keys() | other_frame.keys():
            missing = ShellVariable(unknown(name), is_exported=None)
            frame[name] = _merge_variable(state, name, frame.get(name, missing), other_frame.get(name, missing))


def _merge_other_fields(state: ShellState, other: ShellState) -> None:
    for name in state.options.keys() | other.options.keys():
        if state.options.get(name, False) != other.options.get(name, False):
            state.options[name] = None
    if state.arguments != other.arguments:
        state.arguments = _merge_arrays(*_pin_differences(state, state.arguments, other.arguments), "@")
    if state.directory != other.directory:
        state.directory = None
    if state.status != other.status:
        state.status = None
    if state.output != other.output:
        state.output = unknown()
    state.assumptions = tuple(assumption for assumption in state.assumptions if assumption in other.assumptions)
    state.unread_code = state.unread_code or other.unread_code


def _merge_variable(state: ShellState, name: str, one: ShellVariable, other: ShellVariable) -> ShellVariable:
    if one == other:
        return one
    if one.value and other.value and one.value != other.value:
        value, other_value = _pin_differences(state, one.value, other.value)
        one = one._replace(value=value)
        other = other._replace(value=other_value)
    value, is_exported, attribute = one
    if value != other.value:
        state.reasons.setdefault(name, "depends on a condition that can't be worked out")
        value = _merge_values(value, other.value, name)
    if is_exported != other.is_exported:
        is_exported = None
    if attribute != other.attribute:
        attribute = "opaque"
    return ShellVariable(value, is_exported, attribute)


def _pin_differences(state: ShellState, one: Any, other: Any) -> tuple[Any, Any]:
    """Pins two texts, or two arrays, from where they seem to differ, if the symbols there hide that they don't."""
    if state.symbols is NO_SYMBOLS or type(one) is not type(other):
        return one, other
    shared = values.shared_length(one, other)
    if shared in (len(one), len(other)):
        return one, other
    pin = state.symbols.pin
    if isinstance(one, str) and state.symbols.derive(_start_alike, one[shared:], other[shared:]):
        return one[:shared] + pin(one[shared:]), other[:shared] + pin(other[shared:])
    if isinstance(one, tuple) and state.symbols.derive(_start_alike, one[shared], other[shared]):
        return (*one[:shared], *map(pin, one[shared:])), (*other[:shared], *map(pin, other[shared:]))
    return one, other


def _start_alike(one: str, other: str) -> bool:
    return one.partition(" ")[0] == other.partition(" ")[0]


def _merge_values(one: Value, other: Value, label: str) -> Value:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return _merge_arrays(one, other, label)
    if isinstance(one, str) and isinstance(other, str):
        return values.merge(one, other, label)
    return unknown(label)


def _merge_arrays(one: tuple[str, ...], other: tuple[str, ...], label: str) -> tuple[str, ...]:
    """Returns the elements that both arrays start with, followed by unknown ones if the arrays differ."""
    if one == other:
        return one
    shared = []
    for element, other_element in zip(one, other, strict=False):
        if element != other_element or values.is_splittable(element):
            break
        shared.append(element)
    return (*shared, values.unknown_words(label))
