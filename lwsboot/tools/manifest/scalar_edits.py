"""Carries changes of a scalar's value over to its text, whichever way it is quoted or folded."""

import re
from bisect import bisect_left

from lwsboot.tools.manifest.editable import EditedText, TextChange

_PROPERTIES = re.compile(r"(?:[&!]\S*(?:\s|#.*\n)+)*")
_BLOCK_HEADER = re.compile(r"[|>].*\n")
# What one character of the value is written as. Blanks are skipped, since folding and indenting change them.
_PLAIN = re.compile(r"\S")
_SINGLE_QUOTED = re.compile(r"''|\S")
_DOUBLE_QUOTED = re.compile(r"(?P<blank>\\[\stnrvfNLP_])|\\x..|\\u....|\\U........|\\.|\S")


def changes_in(text: str, start: int, end: int, new: EditedText) -> list[TextChange] | None:
    """For the scalar at text[start:end]. None if its characters can't be matched up with the value's."""
    spans = _spans(text, start, end)
    places = [match.start() for match in _PLAIN.finditer(new.before)]
    if len(spans) != len(places) or not places:
        return None

    def written_at(offset: int) -> int | None:
        index = bisect_left(places, offset)
        if index < len(places) and places[index] == offset:
            return spans[index][0]
        return spans[index - 1][1] if index and places[index - 1] == offset - 1 else None

    changes = []
    for change in new.changes:
        first, last = written_at(change.start), written_at(change.end)
        if first is None or last is None or not re.fullmatch(r"[-\w /.=]*", change.text):
            return None
        changes.append(TextChange(first, last, change.text))
    return changes


def _spans(text: str, start: int, end: int) -> list[tuple[int, int]]:
    properties = _PROPERTIES.match(text, start, end)
    start, pattern = properties.end() if properties else start, _PLAIN
    if header := _BLOCK_HEADER.match(text, start, end):
        start = header.end()
    elif text[start] in "'\"":
        start, end, pattern = start + 1, end - 1, _SINGLE_QUOTED if text[start] == "'" else _DOUBLE_QUOTED
    return [match.span() for match in pattern.finditer(text, start, end) if not match.lastgroup]
