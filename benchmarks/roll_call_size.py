"""The roll call of a large group: its time, the leader's memory, and the load on DNS."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks import simulated_pods as simulation
from benchmarks.coredns import coredns
from benchmarks.forked_pods import address_of
from benchmarks.measure import LWSBOOT, Result, lws_env, peak_mib, usage
from lwsboot.agent import late_values
from lwsboot.agent.roll_call import check_in
from lwsboot.core.model.roll_call import DEFAULT_PORT
from tests.e2e.kube import WORKLOADS
from tests.support import eventually, lws_case, name_of, prepare, write_pod

SIZES = (1000, 10000)
WORKLOAD = ["vllm", "serve", "my-model", "-tp", "8", "--max-model-len", "32768", "--gpu-memory-utilization", "0.9"]
SETTINGS = {"NCCL_DEBUG": "WARN", "NCCL_IB_HCA": "mlx5", "VLLM_LOGGING_LEVEL": "INFO"}


@contextmanager
def _pods_addresses() -> Iterator[None]:
    """In the cluster's network namespace."""
    route = ["local", "10.99.0.0/16", "dev", "lo"]
    subprocess.run(["ip", "route", "replace", *route], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "route", "del", *route], check=True)


def _is_listening() -> bool:
    tables = Path("/proc/net/tcp").read_text() + Path("/proc/net/tcp6").read_text()
    return any(f":{DEFAULT_PORT:04X} " in line and line.split()[3] == "0A" for line in tables.splitlines())


def _meeting(leader: list[str], env: dict[str, str], greetings: list[bytes], go: bytes) -> tuple[float, float]:
    """Seconds, and the leader's MiB."""
    with ThreadPoolExecutor() as pool:
        mib = pool.submit(peak_mib, leader, env)
        eventually(_is_listening)
        return simulation.meet(greetings, go), mib.result()


def _trial(size: int, soft_limit: int, folder: Path) -> Callable[[], tuple[float, float, float]]:
    """Each call gives lwsboot's seconds and MiB, and the bare barrier's seconds."""
    folder.mkdir()
    (folder / "vllm").write_text("#!/bin/sh\n")
    (folder / "vllm").chmod(0o755)
    command = [*WORKLOAD, "-pp", str(size)]
    env, workers_env = (
        write_pod(folder / str(rank), lws_case(rank, size, address_of(rank)))
        | SETTINGS
        | {"PATH": f"{folder}:/usr/bin"}
        for rank in (0, 1)
    )
    launch = late_values.bind(prepare(workers_env, command, roll_call="on"), {name_of(0): address_of(0)})
    greetings = simulation.check_ins(check_in.build(launch, "", DEFAULT_PORT + 1, True), size)
    as_pod = f'mount --bind {folder}/0/etc/hosts /etc/hosts; ulimit -Sn {soft_limit}; exec "$@"'
    ours = ["unshare", "--mount", "sh", "-ec", as_pod, "sh"]
    ours += [LWSBOOT, "run", "--roll-call=on", "--timeout=60", "--", *command]
    bare = [sys.executable, *map(str, (WORKLOADS / "barrier.py", "bare", "", 0, size, DEFAULT_PORT, "true"))]
    return lambda: (*_meeting(ours, env, greetings, b'"Go"'), _meeting(bare, env, [b"here\n"] * (size - 1), b"go")[0])


def simulated_pods() -> Iterator[Result]:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with _pods_addresses(), tempfile.TemporaryDirectory() as folder:
        for soft_limit in (hard, 1024):
            trials = [_trial(size, soft_limit, Path(folder, f"{size}-{soft_limit}")) for size in SIZES]
            rounds = [[trial() for trial in trials] for _ in range(15)]  # In turn, since the machine's speed drifts.
            of_a_tenth = None
            for size, runs in zip(SIZES, zip(*rounds, strict=True), strict=True):
                seconds, mib, base = (median(column) for column in zip(*runs, strict=True))
                growth = seconds / (of_a_tenth or seconds)
                yield Result(
                    f"The roll call of {size:,} simulated pods, with a soft limit of {soft_limit:,} descriptors",
                    f"{seconds:.2f} s, {mib:.0f} MiB",
                    f"bare sockets: {base:.2f} s",
                    f"{seconds / base:.1f}x" + (f"; {growth:.1f}x that of a tenth" if of_a_tenth else ""),
                    seconds <= 5 * base and mib < 128 and growth <= 10,
                )
                of_a_tenth = seconds


def queries() -> Iterator[Result]:
    counts = []
    with _pods_addresses(), tempfile.TemporaryDirectory() as folder:
        zone = Path(folder, "zone")
        zone.write_text(
            "$ORIGIN cluster.local.\n$TTL 30\n@ SOA ns ns 1 30 30 30 30\nkubernetes.default.svc A 10.96.0.1\n"
            + "".join(f"{name_of(rank)}. A {address_of(rank)}\n" for rank in range(1000))
        )
        for size in (100, 1000):
            with coredns(f"file {zone}\ncache 30") as server:
                group = [sys.executable, "-m", "benchmarks.forked_pods", str(size), server.address, folder]
                usage(server.as_pod("node", group), {"PATH": lws_env(0, 1)["PATH"]})
                counts.append(server.queries())
    small, large = counts
    yield Result(
        "DNS queries of a whole group of 1,000 that connects only to its leader",
        f"{large:,}",
        f"a group of 100: {small:,}",
        f"{large / small:.1f}x",
        1000 <= large <= 12 * small,
    )
