"""What the watchdog costs a job, and how soon its verdict comes."""

import os
import resource
import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import psutil

from benchmarks.measure import LWSBOOT, Result
from lwsboot.agent.watchdog.messages import CODEC, Join, PodSummary, Reporting, ReportReply
from lwsboot.core.model.options import WATCHDOG_PORT
from lwsboot.core.watchdog.reports import LONG_AGO, PodReport, RankReport
from tests.e2e import test_watchdog as cases
from tests.e2e.hosts import venv_env
from tests.e2e.kube import WORKLOADS, new_namespace
from tests.support import eventually, lws_case, name_of, running, write_pod

COUNTS_STEPS = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
batch, began = torch.randn(256, 256), time.monotonic()
for step in range(6000):
    model(batch).sum().backward()
print("RATE", 6000 / (time.monotonic() - began))
dist.barrier()
dist.destroy_process_group()  # Without this, gloo's threads may abort the process as Python ends.
"""


@contextmanager
def _process_tree(command: list[str], env: dict[str, str]) -> Iterator[subprocess.Popen[str]]:
    with running(command, env=env, start_new_session=True) as process:
        try:
            yield process
        finally:
            # torchrun's ranks have sessions of their own, so a signal to the process group would miss them.
            parent = psutil.Process(process.pid)
            for each in (parent, *parent.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    each.kill()


def _watchdog_of(process: subprocess.Popen[str]) -> psutil.Process:
    def find() -> list[psutil.Process]:
        return [child for child in psutil.Process(process.pid).children() if child.cmdline()[-1:] == ["watchdog"]]

    return eventually(find)[0]


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])  # With that of py-spy.


def cost() -> Iterator[Result]:
    """The leader's watchdog in a pod of 8 real ranks, with the default period. A rank that spins costs the most."""
    with tempfile.TemporaryDirectory() as folder:
        order = Path(folder, "order")
        env = {**venv_env("torch"), **write_pod(Path(folder), lws_case(0, 1, "127.0.0.1"))}
        job = ["torchrun", "--standalone", "--nproc-per-node=8", WORKLOADS / "ddp.py", order]
        with _process_tree([LWSBOOT, "run", "--watchdog=on", "--", *job], env) as process:
            assert "TRAINING" in process.stdout.readline()
            watchdog = _watchdog_of(process)
            for state in ("train", "hang"):
                before, began = _cpu_seconds(watchdog), time.monotonic()
                time.sleep(120)
                percent = 100 * (_cpu_seconds(watchdog) - before) / (time.monotonic() - began)
                peak = int(Path(f"/proc/{watchdog.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
                measure = f"The watchdog, while 8 ranks {state}"
                yield Result(measure, f"{percent:.2f}% of a core, {peak:.0f} MiB", "", "", percent < 0.5 and peak < 30)
                order.write_text("7 spin")


def throughput() -> Iterator[Result]:
    """Two pods on two cores, so all that the watchdogs take is the job's loss."""
    rates: dict[str, list[float]] = {"off": [], "on": []}
    for switch in ("off", "on", "on", "off") * 3:
        command = [LWSBOOT, "local", "--size=2", "--framework=torch", f"--watchdog={switch}", "--", "python", "-c"]
        done = subprocess.run([*command, COUNTS_STEPS], env=venv_env("torch"), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        rates[switch].append(float(done.stdout.split("RATE")[1].split()[0]))
    on, off = statistics.median(rates["on"]), statistics.median(rates["off"])
    spread = max(rates["off"]) - min(rates["off"])
    baseline = f"without it: {off:.0f} ({min(rates['off']):.0f} to {max(rates['off']):.0f})"
    yield Result("Steps each second, with the watchdog", f"{on:.0f}", baseline, f"{on / off:.3f}x", off - on <= spread)


def time_to_verdict() -> Iterator[Result]:
    """On the real cluster. The time starts just before the fault is ordered, so it errs high."""
    faults = [getattr(fault, "values", fault)[:2] for fault in cases.FAULTS]
    for rank, behaviour in [*faults, (2, "lose its network"), (0, "lose its network")]:
        with new_namespace() as ns:
            cases.train(ns)
            began = time.time()
            if behaviour == "lose its network":
                with cases.without_network(ns, cases.HOSTS[rank]):
                    cases.one_verdict_in_each_log(ns, cases.HOSTS[rank])
            else:
                cases.order(ns, rank, behaviour)
                cases.one_verdict_in_each_log(ns, cases.HOSTS[rank])
            stamps = [cases.events(ns, host, "stall")[0]["time"] for host in cases.HOSTS]
            late = datetime.fromisoformat(max(stamps).replace("Z", "+00:00")).timestamp() - began - cases.PERIOD
            measure = f"Rank {rank} is told to {behaviour.replace('_', ' ')}: the last log has the verdict"
            yield Result(measure, f"{late:.1f} s after the period", "", "", late <= 10)


def _report_of(rank: int, size: int) -> bytes:
    ranks = [
        RankReport(f"rank {8 * rank + n}", 100 + n, "backward (train.py:88)", "collective", True) for n in range(8)
    ]
    if rank == size // 2:
        ranks[1] = ranks[1]._replace(place="load_batch (data.py:41)", waiting="idle")
    report = PodReport(ranks, [], [], [f"10.{rank >> 8}.{rank & 255}.1"], [], LONG_AGO, {}, False, False, 0)
    return CODEC.encode(Reporting(1)) + CODEC.encode(ReportReply(1, report))


def simulated_pods(size: int = 10_000) -> Iterator[Result]:
    """A real leader. The workers are sockets of this process, with 8 ranks each, whose periods all end at once."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    reports = {rank: _report_of(rank, size) for rank in range(1, size)}
    with tempfile.TemporaryDirectory() as folder, selectors.DefaultSelector() as selector:
        env = {"PATH": os.environ["PATH"], **write_pod(Path(folder), lws_case(0, size, "127.0.0.1"))}
        command = [LWSBOOT, "run", "--watchdog=on", "--framework=none", "--wait=none", "--", "sleep", "999"]
        with _process_tree(command, env) as leader:
            watchdog = _watchdog_of(leader)
            eventually(lambda: any(each.laddr[1:2] == (WATCHDOG_PORT,) for each in watchdog.net_connections()))
            connections = {}
            for rank in reports:
                connections[rank] = socket.create_connection((f"127.1.{rank >> 8}.{rank & 255}", WATCHDOG_PORT))
                connections[rank].sendall(CODEC.encode(Join(str(rank), rank, name_of(0))))
            for rank, connection in connections.items():
                assert b"Welcome" in connection.recv(4096)
                connection.sendall(CODEC.encode(PodSummary(8, 0, 0, 0, False, False)))
                selector.register(connection, selectors.EVENT_READ, rank)
            time.sleep(2)
            began = time.monotonic()
            waiting = CODEC.encode(PodSummary(8, 8, 0, 0, False, False))
            for connection in connections.values():
                connection.sendall(waiting)
            while selector.get_map():
                ready = selector.select(60)
                assert ready, leader.log()
                for key, _ in ready:
                    heard = connections[key.data].recv(4096)
                    if b"StallFound" in heard:
                        selector.unregister(key.fileobj)
                    elif b"ReportRequest" in heard:
                        connections[key.data].sendall(reports[key.data])
            seconds = time.monotonic() - began
            lines = eventually(lambda: leader.log().partition("no progress")[2]).splitlines()
            assert f"rank {8 * (size // 2) + 1} (llm-0-{size // 2}) is in load_batch" in lines[0], lines
            mib = watchdog.memory_info().rss / 2**20
            for connection in connections.values():
                connection.close()
    ours = f"{seconds:.1f} s, {len(lines)} line, {mib:.0f} MiB"
    yield Result(
        f"From the period's end until {size:,} pods have the verdict", ours, "", "", seconds <= 5 and len(lines) <= 10
    )
