"""The roll call in real pods, under the real controllers."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.coredns import host
from benchmarks.measure import Result
from tests.e2e import incidents, quick_restarts
from tests.e2e.groups import assert_forms, uids
from tests.e2e.kube import Namespace, new_namespace, pod_spec
from tests.support import eventually
from tests.support.manifests import lws

SIZE = 16
BEGINS = {"lwsboot": f"of {SIZE}", "bare": "BEGINS", "c10d": "BEGINS"}
# In the pod, so that no time stamp has to travel. The stamp of the line that says "of 16" or BEGINS is time zero.
STAMPED = '"$@" 2>&1 | while read -r line; do echo "$EPOCHREALTIME $line"; done'


def _one_barrier(ns: Namespace, kind: str, port: int) -> float:
    """All but the last pod wait already."""
    with ExitStack() as stack:

        def start(rank: int) -> subprocess.Popen[str]:
            barrier = ["python", "/workloads/barrier.py", kind, f"t-0.t.{ns.name}.svc.cluster.local", rank, SIZE, port]
            ours = ["lwsboot", "run", "--roll-call=on", "--framework=torch", "--"]
            words = map(str, [*(ours if kind == "lwsboot" else barrier), "echo", "RUNS"])
            command = [
                "kubectl",
                "-n",
                ns.name,
                "exec",
                "-i",
                host("t", rank),
                "--",
                "bash",
                "-c",
                STAMPED,
                "-",
                *words,
            ]
            return stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )

        def stamp(process: subprocess.Popen[str], words: str) -> float:
            assert process.stdout
            return float(next(line for line in process.stdout if words in line and "execs" not in line).split()[0])

        waiting = [start(0)]
        stamp(waiting[0], BEGINS[kind])
        waiting += [start(rank) for rank in range(1, SIZE - 1)]
        for process in waiting[1:]:
            stamp(process, BEGINS[kind])
        time.sleep(3)
        began = stamp(last := start(SIZE - 1), BEGINS[kind])
        return max(stamp(process, " RUNS\n") for process in (*waiting, last)) - began


def against_other_barriers() -> Iterator[Result]:
    with new_namespace() as ns:
        ns.apply(lws("t", SIZE, pod_spec(["sleep", "infinity"], "lwsboot-pytorch:test", "torch")))
        eventually(lambda: sum(map(ns.is_ready, ns.pods())) == SIZE, 300, 2)
        runs = [[_one_barrier(ns, kind, 20000 + 10 * run + at) for at, kind in enumerate(BEGINS)] for run in range(5)]
    ours, bare, c10d = (median(column) for column in zip(*runs, strict=True))
    yield Result(
        f"The last of {SIZE} real pods checks in, until all have exec'd",
        f"{ours:.2f} s",
        f"bare sockets: {bare:.2f} s; c10d: {c10d:.2f} s",
        f"{ours - bare:.2f} s more; {c10d / ours:.1f}x faster",
        ours < c10d and ours <= bare + 0.3,
    )


def time_to_name() -> Iterator[Result]:
    for bring_about in (
        *(incidents.init_container_crashes, incidents.peer_crashes_first, incidents.other_image_and_env),
        *(incidents.other_port, incidents.no_route),
    ):
        with new_namespace() as ns:
            leader, words = bring_about(ns)
            seconds = incidents.logged_at(ns, leader, words) - incidents.last_pod_started_at(ns)
            ns.clear()
        yield Result(f"Named in the leader's log: {bring_about.__name__}", f"{seconds:.1f} s", "", "", seconds <= 5)


def resizing() -> Iterator[Result]:
    for kind in ("statefulset", "leaderworkerset"):
        times = []
        with new_namespace() as ns:
            for size in (2, 3, 2, 3):
                before, (objects, hosts) = uids(ns), incidents.sized(kind, size)
                ns.apply(*objects)
                assert_forms(ns, hosts, without=before)
                times.append(incidents.seconds_to_form(ns, hosts))
            ns.clear()
        yield Result(
            f"A {kind} grows from 2 to 3, twice: until the all-reduce",
            f"{times[1]:.1f} s and {times[3]:.1f} s",
            f"a first start of 2: {times[0]:.1f} s",
            "",
            max(times[1], times[3]) <= 10,
        )


def crashes() -> Iterator[Result]:
    with new_namespace() as ns, tempfile.TemporaryDirectory() as folder:
        starts = incidents.crash_again_and_again(ns, Path(folder), times=10)
        first, *later = (incidents.seconds_to_form(ns, hosts) for hosts in starts)
        ns.clear()
    yield Result(
        "Ten crashes in a row without the API: until the all-reduce",
        f"{median(later):.1f} s ({min(later):.1f} to {max(later):.1f})",
        f"the first start: {first:.1f} s",
        f"at most {max(later) - first:.1f} s more",
        max(later) <= first + 3,
    )


def restarts() -> Iterator[Result]:
    """Each way of finding a replaced leader, against the plain wait, which can only wait for the cache."""
    ways = {
        "the plain wait": ("off", "default", "cache30"),
        "the API": ("off", "lwsboot", "cache30"),
        "the roll call": ("on", "default", "cache30"),
        "the roll call, NodeLocal DNSCache's settings": ("on", "default", "nodelocal"),
    }
    times = {}
    for way, (roll_call, account, dns) in ways.items():
        subprocess.run([os.environ["E2E_CLUSTER_SCRIPT"], "dns", dns], check=True)
        with new_namespace() as ns:
            ns.grant_reads()
            times[way] = [start.seconds for start in quick_restarts.restart_again_and_again(ns, roll_call, account, 10)]
    subprocess.run([os.environ["E2E_CLUSTER_SCRIPT"], "dns", "cache30"], check=True)
    plain = times.pop("the plain wait")
    for way, seconds in times.items():
        yield Result(
            f"Ten quick restarts with {way}: until the worker runs",
            f"{median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})",
            f"the plain wait: {median(plain):.1f} s ({min(plain):.1f} to {max(plain):.1f})",
            f"{max(plain) / max(seconds):.1f}x faster at worst",
            max(seconds) <= 5,
        )
