"""Reads a framework's flags as its own argparse parser would."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lwsboot.core.model.pod import Fact

LWSBOOT_ARGS = "${LWSBOOT_ARGS}"  # This is the word in a parsed call that passes lwsboot's flags on.


class FlagSyntax(NamedTuple):
    """The flags that lwsboot must know, each with its other spellings."""

    valued: Mapping[str, tuple[str, ...]]
    switches: Mapping[str, tuple[str, ...]] = {}
    ends_at_operand: bool = False  # What follows the script is the script's. Then `switches` must be complete.
    abbreviations: bool = True
    ends_at_dashes: bool = True  # What follows `--` is no flag.
    may_name_peers: bool = True  # If no flag can, it doesn't matter what a shell variable holds.

    def flag_for(self, spelling: str) -> str | None:
        """Returns the flag that this spelling stands for, or None if it is unknown or ambiguous."""
        spelling = spelling.replace("_", "-")
        if spelling in self.valued or spelling in self.switches:
            return spelling
        flag_by_spelling = {}
        for flag, other_spellings in {**self.valued, **self.switches}.items():
            for name in (flag, *other_spellings):
                flag_by_spelling[name] = flag
        may_be_abbreviated = self.abbreviations and spelling.startswith("--")
        if spelling in flag_by_spelling or not may_be_abbreviated:
            return flag_by_spelling.get(spelling)
        matches = {flag for name, flag in flag_by_spelling.items() if name.startswith(spelling)}
        if len(matches) == 1:
            return matches.pop()
        return None


def read(arguments: Sequence[str], syntax: FlagSyntax) -> dict[str, Fact]:
    """Returns the value of each known flag. The source of a value is the flag as the user spelt it."""
    return {flag: fact for flag, fact, _ in scan(arguments, syntax)}


def scan(arguments: Sequence[str], syntax: FlagSyntax) -> Iterator[tuple[str, Fact, slice]]:
    """Yields each known flag with its value, and the words that it takes up."""
    index = 0
    while index < len(arguments):
        start = index
        word = arguments[index]
        index += 1
        if word == "--":
            if syntax.ends_at_dashes:
                return
            continue
        if not word.startswith("-"):
            if syntax.ends_at_operand and word != LWSBOOT_ARGS:
                return
            continue
        spelling, equals, value = word.partition("=")
        flag = syntax.flag_for(spelling)
        if flag in syntax.switches:
            value = "1"
        elif not equals and index < len(arguments):
            # Where all switches are known, an unknown flag must take a value.
            unknown_flag_takes_it = syntax.ends_at_operand and not arguments[index].startswith("--")
            if flag or unknown_flag_takes_it:
                value = arguments[index]
                index += 1
        if flag:
            yield flag, Fact(value, spelling), slice(start, index)


def unclear(arguments: Sequence[str], syntax: FlagSyntax) -> str | None:
    """Returns the first word that may be or hold flags that `scan` can't see."""
    if not syntax.may_name_peers:
        return None
    scanned: set[int] = set()
    for _, _, span in scan(arguments, syntax):
        scanned.update(range(span.start, span.stop))
    for index, (previous, word) in enumerate(zip(("", *arguments), arguments, strict=False)):
        if index in scanned:
            continue
        if _may_hold_flags(word):
            return word
        is_a_value = previous.startswith("-") and "=" not in previous and index - 1 not in scanned
        is_an_operand = not (word.startswith("-") or is_a_value or "LWSBOOT_ARGS" in word)
        if syntax.ends_at_operand and is_an_operand:
            break
    return None


def _may_hold_flags(word: str) -> bool:
    is_a_flag_with_value = word.startswith("-") and "=" in word
    is_a_config_file = word.endswith((".yaml", ".yml"))
    is_unknown = "${" in word and "LWSBOOT_ARGS" not in word and not is_a_flag_with_value and not is_a_config_file
    return is_unknown or word.startswith(" -")


def takes_lwsboots_flags(arguments: Sequence[str], syntax: FlagSyntax) -> bool:
    """Returns whether $LWSBOOT_ARGS stands among the program's own flags, and not among those of its script."""
    if LWSBOOT_ARGS not in arguments:
        return False
    before = arguments[: arguments.index(LWSBOOT_ARGS)]
    # A made-up switch in its place shows whether the program would still be reading flags there.
    with_marker = syntax._replace(switches={**syntax.switches, "--lwsboot": ()})
    return "--lwsboot" in read((*before, "--lwsboot"), with_marker) or unclear(before, syntax) is not None
