"""The calls that a script makes, with symbols, and how to put one pod's values into them."""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from itertools import accumulate
from typing import NamedTuple

from lwsboot.core.model.command import Call, ParsedCommand, ScriptPosition
from lwsboot.core.shell.symbols import SYMBOL

Values = dict[int, str]  # The value of each symbol, as `str.translate` takes them.


class _CallTemplate(NamedTuple):
    call: Call
    place: ScriptPosition
    has_symbols_in_words: bool


class CommandTemplate:
    """A ParsedCommand with symbols. It is filled in for every planned pod, so it keeps what they have in common."""

    def __init__(self, parsed: ParsedCommand) -> None:
        self._parsed = parsed
        self._calls: list[_CallTemplate] = []
        assigned: Mapping[str, str] = {}
        for call in parsed.calls:
            assert call.place
            if call.assigned != assigned:  # Most calls have the variables of the one before, and then share them.
                assigned = call.assigned
            has_symbols = not all(map(str.isascii, call.words))
            self._calls.append(_CallTemplate(call._replace(assigned=assigned), call.place, has_symbols))
        self._symbol_offsets = {script: [each.start() for each in SYMBOL.finditer(script)] for script in parsed.scripts}
        self._symbols_in_scripts = sorted({ord(each) for script in parsed.scripts for each in SYMBOL.findall(script)})
        self._offsets_by_lengths: dict[tuple[int, ...], list[tuple[int, ...]]] = {}

    def with_values(self, values: Values, only_programs: Collection[str] = ()) -> ParsedCommand:
        """Returns the command as it reads in a pod with these values, with the calls of all or only some programs."""
        filled = _FilledTexts(values)
        assigned_by_id: dict[int, Mapping[str, str]] = {}
        calls = []
        for (call, place, has_symbols), offsets in zip(self._calls, self._offsets(values), strict=True):
            if only_programs and call.program not in only_programs:
                continue
            if id(call.assigned) not in assigned_by_id:
                assigned_by_id[id(call.assigned)] = {name: filled[value] for name, value in call.assigned.items()}
            fields = list(call)
            if has_symbols:
                fields[_WORDS] = tuple(map(filled.__getitem__, call.words))
            fields[_ASSIGNED] = assigned_by_id[id(call.assigned)]
            fields[_PLACE] = ScriptPosition(filled[place.script], place.path, offsets)
            calls.append(Call._make(fields))  # This is three times faster than `_replace`.
        return self._parsed._replace(calls=tuple(calls))

    def _offsets(self, values: Values) -> list[tuple[int, ...]]:
        """Returns the offsets of each call's words. A value in a script moves the words that follow it."""
        lengths = tuple(len(values[symbol]) for symbol in self._symbols_in_scripts)
        if lengths not in self._offsets_by_lengths:
            self._offsets_by_lengths[lengths] = [self._moved(each.place, values) for each in self._calls]
        return self._offsets_by_lengths[lengths]

    def _moved(self, place: ScriptPosition, values: Values) -> tuple[int, ...]:
        symbol_offsets = self._symbol_offsets[place.script]
        shifts = [0, *accumulate(len(values[ord(place.script[offset])]) - 1 for offset in symbol_offsets)]
        return tuple(offset + shifts[bisect_left(symbol_offsets, offset)] for offset in place.offsets)


_WORDS, _ASSIGNED, _PLACE = map(Call._fields.index, ("words", "assigned", "place"))


class _FilledTexts(dict[str, str]):
    """Gives each text with the values in place of its symbols."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def __missing__(self, text: str) -> str:
        filled = text
        if not text.isascii():
            filled = SYMBOL.sub(lambda symbol: self._values[ord(symbol[0])], text)
        self[text] = filled
        return filled
