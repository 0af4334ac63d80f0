"""Reads a framework's flags as its own argparse parser would."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lwsboot.core.model.pod import Fact

LWSBOOT_ARGS = "${LWSBOOT_ARGS}"  # As it stands in a call that passes lwsboot's flags on.


class FlagSyntax(NamedTuple):
    """The flags that lwsboot must know, each with its other spellings."""

    valued: Mapping[str, tuple[str, ...]]
    switches: Mapping[str, tuple[str, ...]] = {}
    ends_at_operand: bool = False  # What follows the script is the script's. Then `switches` must be complete.
    abbreviations: bool = True

    def flag_for(self, spelling: str) -> str | None:
        spelling = spelling.replace("_", "-")
        known = {name: flag for flag, others in {**self.valued, **self.switches}.items() for name in (flag, *others)}
        if spelling in known or not (self.abbreviations and spelling.startswith("--")):
            return known.get(spelling)
        matches = {flag for name, flag in known.items() if name.startswith(spelling)}
        return matches.pop() if len(matches) == 1 else None


def scan(arguments: Sequence[str], syntax: FlagSyntax) -> Iterator[tuple[str, Fact, slice]]:
    """Each known flag, its value, and the words that it takes up."""
    at = 0
    while at < len(arguments) and arguments[at] != "--":
        start, word = at, arguments[at]
        at += 1
        if not word.startswith("-"):
            if syntax.ends_at_operand and word != LWSBOOT_ARGS:
                return
            continue
        spelling, equals, value = word.partition("=")
        flag = syntax.flag_for(spelling)
        if flag in syntax.switches:
            value = "1"
        elif not equals and at < len(arguments) and (flag or (syntax.ends_at_operand and arguments[at][:2] != "--")):
            value = arguments[at]
            at += 1
        if flag:
            yield flag, Fact(value, spelling), slice(start, at)


def unclear(arguments: Sequence[str], syntax: FlagSyntax) -> str | None:
    """The first word that may be or hold flags that `scan` can't see."""
    known = {at for _, _, span in scan(arguments, syntax) for at in range(span.start, span.stop)}
    for at, (before, word) in enumerate(zip(("", *arguments), arguments, strict=False)):
        is_loose = "${" in word and "LWSBOOT_ARGS" not in word and not (word.startswith("-") and "=" in word)
        if at not in known and (is_loose or word.startswith(" -")):
            return word
        is_a_value = before.startswith("-") and "=" not in before and at - 1 not in known
        if (
            syntax.ends_at_operand
            and at not in known
            and not (word.startswith("-") or is_a_value or "LWSBOOT_ARGS" in word)
        ):
            break
    return None


def takes_lwsboots_flags(arguments: Sequence[str], syntax: FlagSyntax) -> bool:
    """Whether $LWSBOOT_ARGS stands among the program's own flags, and not among those of the script that it runs."""
    if LWSBOOT_ARGS not in arguments:
        return False
    at = arguments.index(LWSBOOT_ARGS)
    trial = syntax._replace(switches={**syntax.switches, "--lwsboot": ()})
    return "--lwsboot" in read((*arguments[:at], "--lwsboot"), trial) or unclear(arguments[:at], syntax) is not None


def read(arguments: Sequence[str], syntax: FlagSyntax) -> dict[str, Fact]:
    return {flag: fact for flag, fact, _ in scan(arguments, syntax)}
