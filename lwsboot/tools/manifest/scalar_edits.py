"""Carries changes of a scalar's value over to its text, whichever way it is quoted or folded.

The characters of the value are matched up with those in the file. Blanks are skipped, since folding and indenting
change them.
"""

import re
from bisect import bisect_left

from lwsboot.tools.manifest.editable import EditedText, TextChange

_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*(?:\s|#.*\n)+)*")
_BLOCK_HEADER = re.compile(r"[|>].*\n")
_NEEDS_NO_ESCAPE = re.compile(r"[-\w /.=]*")
# Each of these matches one character of the value, as that style writes it.
_PLAIN = re.compile(r"\S")
_SINGLE_QUOTED = re.compile(r"''|\S")
_DOUBLE_QUOTED = re.compile(r"(?P<blank>\\[\stnrvfNLP_])|\\x..|\\u....|\\U........|\\.|\S")


def changes_in(text: str, start: int, end: int, new: EditedText) -> list[TextChange] | None:
    """Returns the changes to the file that give the scalar at text[start:end] its new value.

    Returns None if its characters can't be matched up with the value's, or if new text might need an escape.
    """
    file_spans = _character_spans(text, start, end)
    value_offsets = [match.start() for match in _PLAIN.finditer(new.before)]
    if len(file_spans) != len(value_offsets) or not value_offsets:
        return None

    changes = []
    for change in new.changes:
        file_start = _offset_in_file(change.start, value_offsets, file_spans)
        file_end = _offset_in_file(change.end, value_offsets, file_spans)
        if file_start is None or file_end is None or not _NEEDS_NO_ESCAPE.fullmatch(change.text):
            return None
        changes.append(TextChange(file_start, file_end, change.text))
    return changes


def _offset_in_file(offset: int, value_offsets: list[int], file_spans: list[tuple[int, int]]) -> int | None:
    """Returns where an offset in the value lies in the file, or None if only blanks are next to it."""
    index = bisect_left(value_offsets, offset)
    if index < len(value_offsets) and value_offsets[index] == offset:
        return file_spans[index][0]
    if index > 0 and value_offsets[index - 1] == offset - 1:
        return file_spans[index - 1][1]
    return None


def _character_spans(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Returns the span in the file of each character of the scalar that isn't a blank."""
    if prefix := _ANCHOR_AND_TAG.match(text, start, end):
        start = prefix.end()
    if header := _BLOCK_HEADER.match(text, start, end):
        characters = _PLAIN.finditer(text, header.end(), end)
    elif text[start] == "'":
        characters = _SINGLE_QUOTED.finditer(text, start + 1, end - 1)
    elif text[start] == '"':
        characters = _DOUBLE_QUOTED.finditer(text, start + 1, end - 1)
    else:
        characters = _PLAIN.finditer(text, start, end)
    return [character.span() for character in characters if character.lastgroup != "blank"]
