"""Runs random scripts in bash, and checks that all that the reader claims to know is what bash really passes."""

import os
import random
import re
import subprocess
from collections import Counter

import pytest

from lwsboot.core.command.calls import read
from lwsboot.core.command.script_context import ScriptContext
from tests.core.shell.scripts import ENV, HIDDEN_VALUES, WATCHED, Writer

SEED = os.environ.get("SCRIPTS_SEED", "0")
SCRIPTS = int(os.environ.get("SCRIPTS", "150"))
BATCHES = 4
ARGUMENTS = ["sh", "one", "t w o"]  # These become $0, $1 and $2.

# These separators structure the log that `launch` writes.
END_OF_WORD = "\x1f"
BEFORE_VARIABLE = "\x1e"
END_OF_CALL = "\x1d"
WATCHED_VALUES = " ".join(f'"${name}"' for name in WATCHED)
STUBS = {
    "launch": f"""{{ printf '%s{END_OF_WORD}' "$@"; printf '{BEFORE_VARIABLE}%s' {WATCHED_VALUES}"""
    f"""; printf '{END_OF_CALL}'; }} >>"$LOG\"""",
    "secret": 'printf "%s\\n" "${1:-$HIDDEN}"',
    "mystery": 'exit $(( ($(wc -c <"$LOG") + ${#HIDDEN}) % 2 ))',
}
UNKNOWN = r"\$(\([^()\s]+\)|\{[^\s]+?\}+)"


def run_in_bash(script, files, hidden, folder):
    """Returns the records that `launch` has written, and the finished process.

    A record has all the arguments as one text, and then the value of each watched variable.
    """
    stubs = {name: f"#!/bin/sh\n{text}" for name, text in STUBS.items()}
    for name, text in {**stubs, **files, "unseen.sh": "A=unseen; export B=unseen N=9", "log": ""}.items():
        (folder / name).write_text(text, encoding="utf-8")
        (folder / name).chmod(0o755)
    env = {**ENV, "HIDDEN": hidden, "PATH": f"{folder}:/usr/bin:/bin", "LOG": str(folder / "log")}
    process = subprocess.run(["bash", "-c", script, *ARGUMENTS], cwd=folder, env=env, capture_output=True, timeout=60)
    records = (folder / "log").read_text(encoding="utf-8", errors="replace").split(END_OF_CALL)[:-1]
    return [record.split(BEFORE_VARIABLE) for record in records], process


def read_without_running(script, files):
    """Returns what the reader makes of the script, when it knows every variable but $HIDDEN."""

    def absence(name):
        if name == "HIDDEN":
            return "unknown"
        return "sure"

    files_by_path = {f"/work/{name}": text for name, text in files.items()}
    return read(["bash", "-c", script, *ARGUMENTS], ScriptContext(ENV, absence, files_by_path.get, "/work"))


def as_regex(text, unknown_text):
    """Returns a regular expression in which $(NAME) becomes `unknown_text`, and ${NAME} matches anything."""
    regex = ""
    for at, piece in enumerate(re.split(UNKNOWN, text)):
        if at % 2 == 0:
            regex += re.escape(piece)
        elif piece.startswith("("):
            regex += unknown_text
        else:
            regex += ".*"
    return regex


def argument_regex(word):
    """Returns a regular expression for one argument in a record. One that is only ${NAME} may be missing."""
    regex = f"(?:{as_regex(word, f'[^{END_OF_WORD}]*')}{END_OF_WORD})"
    if re.fullmatch(r"(\$\{[^\s]+?\}+)+", word):
        return regex + "?"
    return regex


def expected_value(call, name):
    """Returns the value that the reader says a variable has in this call."""
    if name in call.assigned:
        return call.assigned[name]
    if call.unread:
        return "$(any)"
    return ENV.get(name, "")


def matches(call, record):
    """Returns whether what bash has passed agrees with all that the reader knows of a call."""
    regexes = ["".join(map(argument_regex, call.arguments))]
    regexes += [as_regex(expected_value(call, name), ".*") for name in WATCHED]
    return all(re.fullmatch(regex, text, re.DOTALL) for regex, text in zip(regexes, record, strict=True))


def count_arguments(calls, counts):
    """Counts the known and the unknown arguments, apart from the number that each call starts with."""
    for call in calls:
        for word in call.arguments[1:]:
            if re.search(UNKNOWN, word):
                counts["unknown"] += 1
            else:
                counts["known"] += 1


def check(number, folder, counts):
    """Compares the reader with bash on one random script, and adds to the counts."""
    rng = random.Random(f"{SEED} {number}")
    writer = Writer(rng, with_unknowns=number % 2)
    script = writer.script()
    parsed = read_without_running(script, writer.files)
    records, process = run_in_bash(script, writer.files, rng.choice(HIDDEN_VALUES), folder)
    counts["scripts"] += 1
    if parsed.problem or re.search(rb"syntax error|bad substitution|expression <", process.stderr):
        return  # The reader has said that it can't follow the script, or that is broken and bash has skipped a part.
    counts["followed"] += 1
    calls = [call for call in parsed.calls if call.program == "launch"]
    count_arguments(calls, counts)

    details = f"script {number}:\n{script}\n{writer.files}\n{process.stderr}"
    for record in records:
        is_expected = any(matches(call, record) for call in calls)
        assert is_expected, f"{record} is none of {[call[:5] for call in calls]}\n{details}"
    if writer.with_unknowns:
        return
    if parsed.status is not None:
        assert parsed.status == process.returncode, details
    if process.returncode == 0 and "set -e" not in details:
        assert_certain_calls_ran(calls, records, details)


def assert_certain_calls_ran(calls, records, details):
    """Checks that bash has made each call that the reader is sure of."""
    for call in calls:
        if not call.repeated:
            assert any(matches(call, record) for record in records), f"{call[:5]} never ran\n{details}"


@pytest.mark.parametrize("batch", range(BATCHES))
def test_what_is_known_is_what_bash_passes(batch, tmp_path):
    counts = Counter()
    for number in range(batch * SCRIPTS, (batch + 1) * SCRIPTS):
        check(number, tmp_path, counts)
    print(dict(counts))
    # A reader that knows nothing would pass the rest.
    assert counts["followed"] > 0.8 * counts["scripts"]
    assert counts["known"] > 2 * counts["unknown"]
