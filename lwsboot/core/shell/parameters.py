"""The steps of parameter expansion that need no further words expanded. `expansion` puts them together."""

from collections.abc import Sequence

from lwsboot.core.shell import values
from lwsboot.core.shell.state import ShellState, Value
from lwsboot.core.shell.values import is_known, is_splittable, unknown

SPECIAL_PARAMETERS = ("@", "*", "#", "?", "-", "$", "!")


def special_value(name: str, state: ShellState) -> Value:
    """Returns the value of one of the SPECIAL_PARAMETERS."""
    if name in ("@", "*"):
        return state.arguments[1:]
    if name == "#":
        if any(map(is_splittable, state.arguments)):
            return unknown("@")
        return str(len(state.arguments) - 1)
    if name == "?" and state.status is not None:
        return str(state.status)
    return unknown(name)


def as_array(value: Value) -> tuple[str, ...]:
    """Returns a value's elements. Text is one element, but unknown text might have been an array of any length."""
    if value is None:
        return ()
    if isinstance(value, str):
        return (values.splittable(value),)
    return value


def element_at(elements: tuple[str, ...], index: int) -> str | None:
    """Returns one element of an array. It is unknown if any element up to it may be several, or none."""
    for element in elements[: index + 1]:
        if is_splittable(element):
            return unknown(values.label_in(element))
    if index < len(elements):
        return elements[index]
    return None


def join(elements: tuple[str, ...]) -> str:
    """Joins the elements with blanks, as "$*" does. No blank is put beside one that may be no word at all."""
    text = ""
    for at, element in enumerate(elements):
        if at > 0 and not _may_be_no_word(elements[at - 1]) and not _may_be_no_word(element):
            text += " "
        text += element
    return values.unsplittable(text)


def _may_be_no_word(element: str) -> bool:
    return is_splittable(element) and not values.known_part(element)


def is_known_ascii(text: str) -> bool:
    """Returns whether the text's characters can be counted. Outside ASCII, that depends on the locale."""
    return is_known(text) and text.isascii()


def length(name: str, value: Value) -> str:
    """Returns ${#name}, which counts the elements of an array and the characters of text."""
    if value is None:
        return "0"
    if isinstance(value, tuple) and any(map(is_splittable, value)):
        return unknown(name)
    if isinstance(value, str) and not is_known_ascii(value):
        return unknown(name)
    return str(len(value))


def substring(text: str, offset_and_length: Sequence[str]) -> str | None:
    """Returns ${name:offset} or ${name:offset:length}, or None if the result isn't known."""
    if not all(map(is_known, offset_and_length)):
        return None
    offset = int(offset_and_length[0])
    if -offset > len(text):
        return None
    rest = text[offset:]
    if len(offset_and_length) == 1:
        return rest
    wanted_length = int(offset_and_length[1])
    if wanted_length < 0:
        return None
    return rest[:wanted_length]
