"""Whatever the reader calls known is what bash passes."""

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
WORD, VARIABLE, CALL = "\x1f", "\x1e", "\x1d"
STUBS = {
    "launch": f"""{{ printf '%s{WORD}' "$@"; printf '{VARIABLE}%s' {" ".join(f'"${each}"' for each in WATCHED)}"""
    f"""; printf '{CALL}'; }} >>"$LOG\"""",
    "secret": 'printf "%s\\n" "${1:-$HIDDEN}"',
    "mystery": 'exit $(( ($(wc -c <"$LOG") + ${#HIDDEN}) % 2 ))',
}
UNKNOWN = r"\$(\([^()\s]+\)|\{[^\s]+?\}+)"


def run_for_real(script, files, hidden, folder):
    for name, text in {**STUBS, **files, "unseen.sh": "A=unseen; export B=unseen N=9", "log": ""}.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}" if name in STUBS else text, encoding="utf-8")
        (folder / name).chmod(0o755)
    env = {**ENV, "HIDDEN": hidden, "PATH": f"{folder}:/usr/bin:/bin", "LOG": str(folder / "log")}
    done = subprocess.run(
        ["bash", "-c", script, "sh", "one", "t w o"], cwd=folder, env=env, capture_output=True, timeout=60
    )
    records = (folder / "log").read_text(encoding="utf-8", errors="replace").split(CALL)[:-1]
    return [record.split(VARIABLE) for record in records], done


def as_pattern(text, any_text):
    pieces = re.split(UNKNOWN, text)
    return "".join(
        (any_text if piece[0] == "(" else ".*") if at % 2 else re.escape(piece) for at, piece in enumerate(pieces)
    )


def fits(call, record):
    words = (
        f"(?:{as_pattern(word, f'[^{WORD}]*')}{WORD})" + "?" * bool(re.fullmatch(r"(\$\{[^\s]+?\}+)+", word))
        for word in call.arguments
    )
    variables = (call.assigned.get(name, "$(any)" if call.unread else ENV.get(name, "")) for name in WATCHED)
    patterns = ["".join(words), *(as_pattern(each, ".*") for each in variables)]
    return all(re.fullmatch(pattern, text, re.DOTALL) for pattern, text in zip(patterns, record, strict=True))


def check(number, folder, counts):
    rng = random.Random(f"{SEED} {number}")
    writer = Writer(rng, with_unknowns=number % 2)
    script = writer.script()
    files = {f"/work/{name}": text for name, text in writer.files.items()}
    script_context = ScriptContext(ENV, lambda name: "unknown" if name == "HIDDEN" else "sure", files.get, "/work")
    reading = read(["bash", "-c", script, "sh", "one", "t w o"], script_context)
    calls = [call for call in reading.calls if call.program == "launch"]
    records, done = run_for_real(script, writer.files, rng.choice(HIDDEN_VALUES), folder)
    shown = f"script {number}:\n{script}\n{writer.files}\n{done.stderr}"
    counts["scripts"] += 1
    if reading.problem or re.search(rb"syntax error|bad substitution|expression <", done.stderr):
        return  # It has said that it can't follow; or the script is broken, and bash has skipped a part.
    counts["followed"] += 1
    for record in records:
        assert any(fits(call, record) for call in calls), f"{record} is none of {[each[:5] for each in calls]}\n{shown}"
    if not writer.with_unknowns and reading.status is not None:
        assert reading.status == done.returncode, shown
    for call in calls:
        counts.update("unknown" if re.search(UNKNOWN, word) else "known" for word in call.arguments[1:])
        if not call.repeated and done.returncode == 0 and not writer.with_unknowns and "set -e" not in shown:
            assert any(fits(call, record) for record in records), f"{call[:5]} never ran\n{shown}"


@pytest.mark.parametrize("batch", range(BATCHES))
def test_what_is_known_is_what_bash_passes(batch, tmp_path):
    counts = Counter()
    for number in range(batch * SCRIPTS, (batch + 1) * SCRIPTS):
        check(number, tmp_path, counts)
    print(dict(counts))
    # A reader that knows nothing would pass the rest.
    assert counts["followed"] > 0.8 * counts["scripts"]
    assert counts["known"] > 2 * counts["unknown"]
