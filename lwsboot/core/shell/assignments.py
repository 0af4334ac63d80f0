"""Follows variable assignments, and the declaration commands such as `export` and `local`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lwsboot.core.shell import values
from lwsboot.core.shell.expansion import Expander
from lwsboot.core.shell.state import ShellState, ShellVariable, Value
from lwsboot.core.shell.syntax import Assignment, CommandSubstitution, PlainText, SimpleCommand, Word
from lwsboot.core.shell.values import HaltError, unknown

DECLARATION_COMMANDS = ("export", "local", "declare", "typeset", "readonly")

_FUNCTION_OR_PRINT_FLAGS = frozenset("fFp")
_OPAQUE_FLAGS = frozenset("iAlu")  # These make an integer, an associative array, lower case and upper case.


class _Declared(NamedTuple):
    """One variable among the arguments of a declaration command."""

    name: str
    value: Value
    has_value: bool


def assign_without_command(command: SimpleCommand, expander: Expander, state: ShellState) -> None:
    """Follows a command that has only assignments, or whose words have expanded to nothing.

    Its exit status is that of its last command substitution, or 0 if it has none.
    """
    for assignment in command.assignments:
        state.assign(assignment.name, _new_value(assignment, expander, state))
    if command.words:
        state.status = None
    elif not any(map(_has_command_substitution, command.assignments)):
        state.status = 0


def assign_temporarily(
    assignments: Sequence[Assignment], expander: Expander, state: ShellState
) -> dict[str, ShellVariable | None]:
    """Exports the assignments in front of a command, and returns the variables as they were before.

    None stands for a variable that the script hadn't touched.
    """
    previous_variables: dict[str, ShellVariable | None] = {}
    for assignment in assignments:
        value = _new_value(assignment, expander, state)
        previous_variables.setdefault(assignment.name, state.variables.get(assignment.name))
        state.assign(assignment.name, value, exports=True)
    return previous_variables


def _new_value(assignment: Assignment, expander: Expander, state: ShellState) -> Value:
    """Returns the value that the variable has after the assignment."""
    if isinstance(assignment.value, list):
        return _new_array(assignment, assignment.value, expander, state)
    text = None
    if assignment.value is not None:
        text = expander.text_to_copy(assignment.value)
    previous = state.variable(assignment.name, has_default=True).value
    if text is None or isinstance(previous, tuple):  # Either way, one element of an array is set.
        return state.unknown(assignment.name, values.NOT_FOLLOWED)
    if assignment.appends and previous:
        return previous + text
    return text


def _new_array(assignment: Assignment, words: list[Word], expander: Expander, state: ShellState) -> tuple[str, ...]:
    elements: list[str] = []
    for word in words:
        elements += expander.fields_to_copy(word)
    previous = state.variable(assignment.name, has_default=True).value
    if any(map(_starts_with_subscript, words)):
        return (values.unknown_words(assignment.name),)
    if not assignment.appends or previous is None:
        return tuple(elements)
    if isinstance(previous, tuple):
        return (*previous, *elements)
    return (values.splittable(previous), *elements)


def _starts_with_subscript(word: Word) -> bool:
    first = word.parts[0]
    return isinstance(first, PlainText) and first.text.startswith("[")


def _has_command_substitution(assignment: Assignment) -> bool:
    words = assignment.value
    if words is None:
        return False
    if isinstance(words, Word):
        words = [words]
    return any(isinstance(part, CommandSubstitution) for word in words for part in word.parts)


def declare(command: str, arguments: Sequence[Word | Assignment], expander: Expander, state: ShellState) -> None:
    """Follows one of the DECLARATION_COMMANDS. Raises HaltError for a form that isn't supported."""
    flags, variables = _read_declaration(command, arguments, expander, state)
    state.status = 0
    if flags & _FUNCTION_OR_PRINT_FLAGS:
        return
    is_local = command in ("local", "declare", "typeset") and bool(state.shadowed)
    makes_a_nameref = "n" in flags and command != "export"
    if makes_a_nameref or "+" in flags or "g" in flags or (command == "local" and not is_local):
        raise HaltError(f"uses `{command}` in a way that isn't followed")
    for declared in variables:
        if not values.is_known(declared.name):
            state.forget_all(f"`{command}`")
        if declared.name.isidentifier() and declared.name.isascii():
            _declare_variable(declared, flags, is_local, state)
            _set_attributes(declared.name, command, flags, state)


def _read_declaration(
    command: str, arguments: Sequence[Word | Assignment], expander: Expander, state: ShellState
) -> tuple[set[str], list[_Declared]]:
    """Expands the arguments, and returns the flags and the variables among them. A leading `+` counts as a flag."""
    flags: set[str] = set()
    variables = []
    for argument in arguments:
        if isinstance(argument, Assignment):
            variables.append(_declared_by_assignment(command, argument, expander, state))
            continue
        for field in expander.fields(argument):
            if field.startswith(("-", "+")):
                flags.update(field.lstrip("-"))
            else:
                variables.append(_declared_by_field(field))
    return flags, variables


def _declared_by_assignment(command: str, assignment: Assignment, expander: Expander, state: ShellState) -> _Declared:
    name = assignment.name
    may_make_a_local = command != "export" and bool(state.shadowed) and name not in state.shadowed[-1]
    if assignment.appends and may_make_a_local:
        return _Declared(name, unknown(name), has_value=True)
    return _Declared(name, _new_value(assignment, expander, state), has_value=True)


def _declared_by_field(field: str) -> _Declared:
    """Reads an expanded argument. Unless it is a plain `name` or `name=text`, it may set any variable."""
    name, equals, value = field.partition("=")
    if values.is_splittable(field) or re.search(r"[+\[]", name) or value.startswith("("):
        name = unknown()
    return _Declared(name, value, has_value=bool(equals))


def _declare_variable(declared: _Declared, flags: set[str], is_local: bool, state: ShellState) -> None:
    name, value, has_value = declared
    outer = state.variable(name)
    if is_local and name not in state.shadowed[-1] and outer.attribute != "readonly":
        state.shadowed[-1][name] = outer
        if has_value or outer.is_exported is False:
            state.variables[name] = ShellVariable(None, outer.is_exported)
        else:
            # Until the local variable has a value, programs still get the outer one.
            state.variables[name] = ShellVariable(unknown(name), outer.is_exported)
    if flags & _OPAQUE_FLAGS:
        state.variables[name] = state.variable(name)._replace(attribute="opaque")
    if not has_value:
        return
    if "a" in flags and isinstance(value, str):
        state.forget(name, values.NOT_FOLLOWED)
    else:
        state.assign(name, value)


def _set_attributes(name: str, command: str, flags: set[str], state: ShellState) -> None:
    variable = state.variable(name)
    if command == "export" or "x" in flags:
        variable = variable._replace(is_exported="n" not in flags)
    if (command == "readonly" or "r" in flags) and not variable.attribute:
        variable = variable._replace(attribute="readonly")
    state.variables[name] = variable
