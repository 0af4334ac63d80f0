"""The lines of lwsboot's log that `lwsboot status` reads. The writer and the reader both use these definitions.

To reword a line, change its first spelling and keep the names of its fields. Leave `earlier` as it is: it has the
spelling of release 5a433e7, which `status` still meets in running pods. A start that doesn't wait doesn't load this
module, so the little that such a start writes is in `log_format.py`.
"""

import re
from functools import cached_property

from lwsboot.core import log_format

_FIELD = re.compile(r"\{(\w+)(?::([^}]*))?\}")


class LineTemplate:
    """One line, or one part of a line, as a template for `str.format`.

    A field with a format spec matches a number, and any other field matches any text. Every spelling of a line must
    have the fields that `status` reads from it.
    """

    def __init__(self, spelling: str, earlier: tuple[str, ...] = ()) -> None:
        self._spelling = spelling
        self._earlier = earlier

    def format(self, **values: object) -> str:
        """Returns the line in its current spelling."""
        return self._spelling.format(**values)

    def match(self, text: str) -> dict[str, str] | None:
        """Returns the fields if the whole text is this line in any of its spellings, and None otherwise."""
        for pattern in self._patterns:
            if match := pattern.fullmatch(text):
                return match.groupdict()
        return None

    def search(self, text: str) -> dict[str, str] | None:
        """Returns the fields if the text contains any spelling. A text field at the end takes all that follows."""
        for pattern in self._patterns:
            if match := pattern.search(text):
                return match.groupdict()
        return None

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        """They are compiled on first use, since a pod only writes."""
        return [_compile(spelling) for spelling in (self._spelling, *self._earlier)]


def _compile(spelling: str) -> re.Pattern[str]:
    pattern = ""
    position = 0
    for field in _FIELD.finditer(spelling):
        name, format_spec = field.groups()
        literal = spelling[position : field.start()]
        position = field.end()
        if format_spec == "d":
            pattern += f"{re.escape(literal)}(?P<{name}>[0-9]+)"
        elif format_spec:
            pattern += f"{re.escape(literal)}(?P<{name}>[0-9][-+.e0-9]*)"
        elif position < len(spelling):
            pattern += f"{re.escape(literal)}(?P<{name}>.*?)"
        elif literal.endswith(" "):  # If the last field is empty, the space before it has been stripped.
            pattern += f"{re.escape(literal[:-1])}(?: |$)(?P<{name}>.*)"
        else:
            pattern += f"{re.escape(literal)}(?P<{name}>.*)"
    return re.compile(pattern + re.escape(spelling[position:]))


# A wait goes on. `summary` is a WAITING or a ROLL_CALL.
PROGRESS = LineTemplate(
    "{summary}; {seconds:.0f}s so far",
    earlier=("{summary}; {seconds:.0f}s so far",),
)
# `what` begins with the names of the awaited pods, if there are any, separated by commas.
WAITING = LineTemplate(
    "waiting for {what}",
    earlier=("waiting for {what}",),
)
# `state` is a PODS_PRESENT. A PODS_MISSING and a conflict may follow.
ROLL_CALL = LineTemplate(
    "roll call: {state}",
    earlier=("roll call: {state}",),
)
PODS_PRESENT = LineTemplate(
    "{here:d} of {size:d} {verb} here",
    earlier=("{here:d} of {size:d} {verb} here",),
)
PODS_MISSING = LineTemplate(
    "; missing: {names}",
    earlier=("; missing: {names}",),
)

# The roll call has found a conflict. `status` blames the target of an UNREACHABLE, and otherwise the first pod named.
START_BLOCKED = LineTemplate(
    "{conflict}; startup is blocked. {fix}",
    earlier=("{conflict}; the group holds. {fix}",),
)
UNREACHABLE = LineTemplate(
    "{source} can't connect to {target} at {address}: {reason}",
    earlier=("{source} can't connect to {target} at {address}: {reason}",),
)
# This takes the place of START_BLOCKED under `--on-conflict warn`, and must not match it.
CONFLICT_IGNORED = LineTemplate("{conflict}; going on, as --on-conflict says. {fix}")

# A wait has ended.
WAITED = LineTemplate(
    "waited {seconds:.1f}s for {what}",
    earlier=("waited {seconds:.1f}s for {what}",),
)
EXEC = LineTemplate(
    log_format.EXEC_START + "{command}",
    earlier=("running {command}",),
)
WAIT_TIMED_OUT = LineTemplate(
    "timed out after {seconds:g}s waiting for {what}",
    earlier=("timed out after {seconds:g}s waiting for {what}",),
)
ROLL_CALL_TIMED_OUT = LineTemplate(
    "timed out after {seconds:g}s in the roll call: {state}",
    earlier=("timed out after {seconds:g}s in the roll call: {state}",),
)

# The watchdog's verdict. The first pod that `finding` names is the one that the others wait for.
STALL = LineTemplate("no progress for {duration}: {finding}")
STILL_STALLED = LineTemplate("still {verdict}")
RESUMED = LineTemplate("the job moves again, after {duration}")
