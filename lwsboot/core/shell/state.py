"""What is known of a shell at one point of a script."""

import re
from collections.abc import Iterable, Mapping
from copy import copy
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.shell import values
from lwsboot.core.shell.values import HaltError, unknown

Value = str | tuple[str, ...] | None  # Text, an array, or unset.
Doubt = tuple[int, bool]  # A question that can't be answered here, and the answer that is taken.

_BASHS_OWN = re.compile(
    r"BASH\w*|COMP_\w*|HIST\w*|EPOCH\w*|S?RANDOM|SECONDS|LINENO|(OLD)?PWD|E?UID|PPID|GROUPS|SHLVL|SHELL(OPTS)?|PATH|PS4|_"
    r"|FUNCNAME|PIPESTATUS|DIRSTACK|OPT(ARG|IND|ERR)|(HOST|OS|MACH)TYPE|TERM"
)
# No sourced file is taken to change who the pod is.
_IDENTITY = re.compile(r"(LWS|LWSBOOT|JOBSET)_\w*|JOB_COMPLETION_INDEX|HOSTNAME")
DEFAULT_IFS = " \t\n"


class ShellVariable(NamedTuple):
    value: Value
    is_exported: bool | None = False  # None: perhaps.
    attribute: str = ""  # "readonly"; or "opaque", with which no value is known.


class ShellState:
    def __init__(self, script_context: ScriptContext, reasons: dict[str, str], arguments: tuple[str, ...]) -> None:
        self.script_context = script_context
        self.reasons = reasons  # Why each label of the script's own isn't known. All states share it.
        self.variables: dict[str, ShellVariable] = {}  # Those that differ from the container's.
        self.shadowed: tuple[dict[str, ShellVariable], ...] = ()  # By `local`, for each running function.
        self.arguments = arguments  # From $0.
        self.options: dict[str, bool | None] = {}
        self.directory = script_context.directory
        self.status: int | None = 0
        self.output = ""
        self.doubts: tuple[Doubt, ...] = ()
        self.unread = ""  # Code that has run here, and may have set any variable.

    def fork(self) -> "ShellState":
        twin = copy(self)
        twin.variables, twin.options = dict(self.variables), dict(self.options)
        twin.shadowed = tuple(map(dict, self.shadowed))
        return twin

    def unknown(self, label: str, reason: str) -> str:
        self.reasons.setdefault(label, reason)
        return unknown(label)

    def variable(self, name: str, has_default: bool = False) -> ShellVariable:
        """With `has_default`, the script itself expects that nothing may set it."""
        if name in self.variables:
            return self.variables[name]
        given = self.script_context.env.get(name)
        if name == "IFS":
            return ShellVariable(self._changed(name) if self.unread else DEFAULT_IFS)
        if self.unread and not (given and _IDENTITY.fullmatch(name)):
            return ShellVariable(self._changed(name), given is not None or None)
        if _BASHS_OWN.fullmatch(name):
            return ShellVariable(self.unknown(name, "is set by the shell"), given is not None or None)
        if given is not None:
            return ShellVariable(values.from_outside(given), True)
        if name == "HOSTNAME":
            return ShellVariable(self.script_context.hostname or unknown(name), None)
        absence = self.script_context.absence(name)
        is_unset = absence == "sure" or (absence == "likely" and has_default)
        return ShellVariable(None) if is_unset else ShellVariable(unknown(name), absence != "likely" and None)

    def _changed(self, name: str) -> str:
        return self.unknown(name, f"may be set by {self.unread}, which can't be read")

    def assign(self, name: str, value: Value, exports: bool = False) -> None:
        before = self.variable(name)
        if before.attribute == "readonly":
            raise HaltError(f"assigns to {name}, which is read-only")
        size = len(value) if isinstance(value, str) else sum(len(each) + 1 for each in value or ())
        if before.attribute or size > limits.STRING_BYTES or (_BASHS_OWN.fullmatch(name) and name != "BASH_REMATCH"):
            value = self.unknown(name, "is changed in a way that isn't followed")
        by_option = isinstance(value, str) and self.options.get("allexport", False)
        is_exported = True if exports or by_option else None if by_option is None else before.is_exported
        self.variables[name] = ShellVariable(value, is_exported, before.attribute)

    def forget(self, name: str, reason: str) -> None:
        self.assign(name, self.unknown(name, reason))

    def forget_all(self, unread: str) -> None:
        self.unread = self.unread or unread
        for name, variable in self.variables.items():
            if variable.attribute != "readonly":
                self.variables[name] = ShellVariable(
                    self._changed(name), variable.is_exported or None, variable.attribute
                )

    def exported(self) -> dict[str, str]:
        """What a program's env has other than the container's. An empty value stands for none."""
        found = {}
        for name, (value, is_exported, _) in self.variables.items():
            if is_exported is None and value is not None:
                found[name] = unknown(values.label_in(value if isinstance(value, str) else "", name))
            elif is_exported and isinstance(value, str):
                found[name] = value
            elif name in self.script_context.env:
                found[name] = ""
        return found

    def child(self, arguments: tuple[str, ...], assigned: Mapping[str, str]) -> "ShellState":
        """That of another shell, which this one starts."""
        state = ShellState(self.script_context, self.reasons, arguments)
        state.directory, state.doubts, state.unread = self.directory, self.doubts, self.unread
        for name, (value, is_exported, _) in self.variables.items():
            if is_exported is None:
                state.variables[name] = ShellVariable(unknown(name), None)
            elif name != "IFS":
                is_passed = is_exported and isinstance(value, str)
                state.variables[name] = ShellVariable(value, True) if is_passed else ShellVariable(None)
        state.variables |= {name: ShellVariable(value, True) for name, value in assigned.items() if name != "IFS"}
        return state

    def knowledge(self) -> object:
        """Equal for two states from which the script goes on alike."""
        return self.variables, self.arguments, self.options, self.directory, self.unread, self.status, self.output


def merged(states: Iterable[ShellState | None]) -> ShellState | None:
    """What holds whichever way was taken. It uses them up. None is a way that has ended."""
    going_on = [state for state in states if state]
    for other in going_on[1:]:
        _merge(going_on[0], other)
    return going_on[0] if going_on else None


def _merge(state: ShellState, other: ShellState) -> None:
    for name in state.variables.keys() | other.variables.keys():
        state.variables[name] = _either_variable(state, name, state.variable(name), other.variable(name))
    for ours, theirs in zip(state.shadowed, other.shadowed, strict=True):
        for name in ours.keys() | theirs.keys():
            ours[name] = _either_variable(
                state, name, *(each.get(name, ShellVariable(unknown(name), None)) for each in (ours, theirs))
            )
    for name in state.options.keys() | other.options.keys():
        if state.options.get(name, False) != other.options.get(name, False):
            state.options[name] = None
    state.arguments = _either_array(state.arguments, other.arguments, "@")
    state.directory = state.directory if state.directory == other.directory else None
    state.status = state.status if state.status == other.status else None
    state.output = state.output if state.output == other.output else unknown("...")
    state.doubts = tuple(each for each in state.doubts if each in other.doubts)
    state.unread = state.unread or other.unread


def _either_variable(state: ShellState, name: str, one: ShellVariable, other: ShellVariable) -> ShellVariable:
    if one == other:
        return one
    value = one.value
    if value != other.value:
        state.reasons.setdefault(name, "depends on a condition that can't be worked out")
        if isinstance(value, tuple) and isinstance(other.value, tuple):
            value = _either_array(value, other.value, name)
        elif isinstance(value, str) and isinstance(other.value, str):
            value = values.either(value, other.value, name)
        else:
            value = unknown(name)
    attribute = one.attribute if one.attribute == other.attribute else "opaque"
    return ShellVariable(value, one.is_exported if one.is_exported == other.is_exported else None, attribute)


def _either_array(one: tuple[str, ...], other: tuple[str, ...], label: str) -> tuple[str, ...]:
    if one == other:
        return one
    common = 0
    while one[common : common + 1] == other[common : common + 1] and not values.is_spread(one[common]):
        common += 1
    return (*one[:common], values.spread(unknown(label)))
