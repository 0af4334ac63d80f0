"""`stacks`, with its commands run here in place of a pod. tests/e2e/test_watchdog.py has the real connection."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from lwsboot.core.watchdog.snapshots import RankSnapshot, as_document
from lwsboot.core.watchdog.stacks import Frame
from lwsboot.tools.stacks import collection, output, pod_exec, shell_probe
from lwsboot.tools.stacks.pod_exec import ExecError, ExecResult
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.connection import connect
from lwsboot.tools.status.discovery import Query
from tests.support import unshare

WAITS = (Frame("all_reduce", "/lib/python3.11/site-packages/torch/distributed/distributed_c10d.py", 9),)
MAIN = Frame("main", "/code/train.py", 88)


def collect(cluster, monkeypatch, answers):
    def run(_connection, pod, _container, command):
        answer = answers[pod["metadata"]["name"]]
        if isinstance(answer, Exception):
            raise answer
        return answer(command) if callable(answer) else ExecResult(answer, "")

    monkeypatch.setattr(pod_exec, "run", run)
    return collection.collect(
        ApiClient(partial(connect, str(cluster.kubeconfig), None)), Query(None, "t", "team"), None
    )


def snapshot(rank, *stack):
    return json.dumps({**as_document([RankSnapshot(f"rank {rank}", 7, False, "", stack)]), "source": "watchdog"})


def test_equal_stacks_are_shown_together_and_the_rarest_first(cluster, monkeypatch):
    cluster.group(5, env=[{"name": "MY_TOKEN", "value": "planted-secret"}])
    without_shell = {"sh": ExecResult("", "no sh"), "/lwsboot/bin/lwsboot": ExecResult(snapshot(1, *WAITS, MAIN), "")}
    answers = {
        "t-0": snapshot(0, *WAITS, MAIN),
        "t-1": lambda command: without_shell[command[0]],
        "t-2": snapshot(2, Frame("load\x1b[2J", "/planted-secret/data.py", 41), MAIN),
        "t-3": ExecError("it took over 60 s"),
        "t-4": "[1]",
    }
    results = collect(cluster, monkeypatch, answers)
    assert output.as_text(results).splitlines() == [
        "StatefulSet t: read 3 pods by the watchdog",
        "",
        r"1 rank in load\x1b[2J (data.py:41): rank 2 (t-2)",
        r"  load\x1b[2J (/***/data.py:41)",
        "  main (/code/train.py:88)",
        "",
        "2 ranks in all_reduce (train.py:88): rank 0 (t-0), rank 1 (t-1)",
        "  all_reduce (torch/distributed/distributed_c10d.py:9)",
        "  main (/code/train.py:88)",
        "",
        "not read: t-3: it took over 60 s",
        "",
        "not read: t-4: its answer can't be read",
    ]
    (group,) = output.as_json(results)["groups"]
    assert [len(stack["ranks"]) for stack in group["stacks"]] == [1, 2] and "planted" not in json.dumps(group)


@pytest.mark.parametrize("has_py_spy", [True, False])
def test_the_script_reads_a_container_without_lwsboot(tmp_path, has_py_spy):
    rank = "import time\ndef load_batch():\n  print(flush=True); time.sleep(99)\nload_batch()"
    script = 'mkfifo up; RANK=3 MY_TOKEN=planted "$0" -c "$1" --token planted >up & read ready <up; shift; "$@"; true'
    path = f"/usr/bin:/bin:{Path(sys.executable).parent if has_py_spy else '/none'}"
    probe = shell_probe.command(0, ["/no/lwsboot"])
    command = [*unshare("--pid", "--fork", "--mount-proc"), "sh", "-c", script, sys.executable, rank, *probe]
    printed = subprocess.run(
        command, env={"PATH": path}, cwd=tmp_path, capture_output=True, text=True, timeout=90
    ).stdout
    (found,) = shell_probe.ranks_in(printed, 0)
    assert found.name == "rank 3" and "planted" not in printed
    if has_py_spy:
        assert found.stack[0].function == "load_batch" or "may not read it" in found.problem  # The latter under Yama.
    else:
        assert (found.stack, found.problem) == ((), "the image has no py-spy")
