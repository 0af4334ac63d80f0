"""A script that is followed once for many pods gives each pod what following it anew would give."""

import os
import random
import re

import pytest

from lwsboot.core.command.calls import read
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import kubelet
from lwsboot.tools.plan.shared_scripts import SharedReader
from tests.core.shell.scripts import ENV, Writer

SCRIPTS = int(os.environ.get("SCRIPTS", "150"))
RANKS = (1, 2, 0, 3, 10, 7, 517, 1)


def read_in_each_pod(script, files=None, ranks=RANKS):
    """Checks the result for each rank, and returns how many pods had to follow the script."""
    written = ["bash", "-c", script, "sh", "$(RANK)", "t w o"]
    reader, reads = SharedReader(written), []
    paths = {f"/work/{name}": text for name, text in (files or {}).items()}
    for rank in ranks:
        env = {**ENV, "RANK": str(rank), "HOST": f"llm-0-{rank}.llm.ml"}
        words = [kubelet.expand(word, env, Node(None, "", 0)) for word in written]
        context = ScriptContext(env, lambda name: "unknown" if name == "HIDDEN" else "sure", paths.get, "/work")
        context = context._replace(hostname=f"llm-{rank}")
        with reader.noting_reads_in(reads):
            assert read(words, context._replace(read_script=reader.read)) == read(words, context), (rank, script)
    traces = [each.trace for each in reads]
    return len({id(trace) for trace in traces if trace}) + traces.count(None)


@pytest.mark.parametrize("batch", range(4))
def test_random_scripts(batch):
    shared = 0
    for number in range(SCRIPTS // 4):
        rng = random.Random(f"{batch} {number}")
        writer = Writer(rng, with_unknowns=number % 2)
        # The kubelet writes the rank into any place where a number stands, and the host where its variable does.
        script = re.sub(r"\b[0-9]\b", lambda digit, rng=rng: rng.choice(["$(RANK)", *[digit[0]] * 6]), writer.script())
        shared += read_in_each_pod(script.replace("$HOST", "$(HOST)"), writer.files) < len(set(RANKS))
    assert shared > SCRIPTS // 40  # Most of these scripts do too much with the rank to be shared.


@pytest.mark.parametrize(
    ("script", "ways"),
    [
        ("launch --rank $(RANK) --leader $(HOST):29500 $1", 1),
        ('R=$((RANK + 1)); export A="$R"; launch $R', 1),
        ("launch ${HOSTNAME##*-} $(hostname -s) ${#HOST}", 1),
        ("if [ $RANK = 0 ]; then launch a; else launch b $RANK; fi", 2),
        ("if [[ $(RANK) -eq 517 ]]; then launch a; fi", 2),
        ("if (( $(RANK) % 2 )); then launch a; fi", 2),
        ("case $HOST in *-517.*) launch a;; esac", 2),
        ('launch $((8 / (RANK - 517) + 9)); bash -c "launch $RANK"', 2),
        ('f() { launch "$@"; }; A=(--rank $RANK); if mystery; then A+=(-v); fi; f "${A[@]}"', 1),
        ("V_1=a; launch $V_$(RANK)", 7),
        ("V_$(RANK)=a; launch $V_1", 7),
        ("for n in {1..$(RANK)}; do launch $n; done", 7),
        ("if mystery; then A=$RANK; else A=1; fi; launch $A", 2),
        ("launch '\ue000' $(RANK)", 8),
    ],
)
def test_how_many_pods_follow_the_script(script, ways):
    assert read_in_each_pod(script) == ways
