"""Seconds from a late peer's record to the release, against the loops that people write."""

import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.coredns import ZONE, CoreDns, coredns, headless_service, host, kubernetes_plugin, publish
from benchmarks.measure import LWSBOOT, Result, lws_env, usage
from tests.support import eventually

ROUNDS = 10
CROWD, CROWD_RUNS = 220, 5
# As JAX waits for its coordinator: pauses that start at 0.1 s and grow by half, each with up to 30% of jitter.
BACK_OFF = """
import random, socket, sys, time
pause = 0.1
while True:
    try:
        socket.gethostbyname(sys.argv[1])
        break
    except OSError:
        time.sleep(pause * random.uniform(0.7, 1.3))
        pause *= 1.5
"""
WAITERS = {
    "lwsboot": lambda leader: [LWSBOOT, "run", "--", "true"],
    "getent loop": lambda leader: ["sh", "-c", f"until getent hosts {leader}; do echo waiting for it; sleep 1; done"],
    "back-off": lambda leader: [sys.executable, "-c", BACK_OFF, leader],
    "--dns-probe off": lambda leader: [LWSBOOT, "run", "--dns-probe", "off", "--", "true"],
}


class Setup(NamedTuple):
    plugins: str
    stall: float = 0  # Seconds for which CoreDNS is stopped as the waiter starts.
    # The waiters start at a random moment within so many seconds, so that the peer is out of step with any poll or TTL.
    # It also keeps the waiters of different set-ups from competing for the cores as they start.
    jitter: float = 3


# The waiters are in the namespace `default` themselves, so only the API's name stands for those outside it.
_REFUSING_OTHER_NAMES = f"acl kubernetes.{ZONE} {{\n block\n}}"


def _cached(ttl: int = 30) -> str:
    return f"{kubernetes_plugin(ttl)}\ncache 30"


def _refusing(plugins: str) -> str:
    """Lets A and AAAA through, and refuses every other type."""
    return f"acl {{\n allow type A AAAA\n block\n}}\n{plugins}"


def by_dns_setup() -> Iterator[Result]:
    setups = {
        "`cache 30`": Setup(_cached()),
        "`cache 30`, stalled for 0.8 s": Setup(_cached(), stall=0.8),
        "TTL of 5 s": Setup(_cached(5)),
        "no cache": Setup(kubernetes_plugin(30)),
        "probe refused, no cache": Setup(_refusing(kubernetes_plugin(30))),
        "probe refused, `cache 30`": Setup(_refusing(_cached())),
        "NodeLocal DNSCache's settings": Setup(
            f"{kubernetes_plugin(30)}\ncache {{\n success 9984 30\n denial 9984 5\n}}"
        ),
        "`cache 30`, other names refused": Setup(f"{_REFUSING_OTHER_NAMES}\n{_cached()}"),
    }
    waiters = ("lwsboot", "getent loop", "back-off")
    rounds = [_one_round(setups, waiters, f"late{number}", late=6.5) for number in range(ROUNDS)]
    for setup in setups:
        times = {waiter: median(each[setup, waiter] for each in rounds) for waiter in waiters}
        ours, *others = times.values()
        yield Result(
            f"Release after the last peer, {setup}",
            f"{ours:.2f} s",
            ", ".join(f"{waiter}: {times[waiter]:.2f} s" for waiter in waiters[1:]),
            f"{min(others) / ours:.1f}x faster",
            min(others) / ours >= 50 if setup.startswith("`cache 30`") else ours <= min(others) + 0.2,
            (setup.replace("`", ""), times),
        )


def serve_stale() -> Iterator[Result]:
    """Late enough for each type of the probe to have an expired denial in the cache."""
    plugins = f"{kubernetes_plugin(30)}\ncache 3600 {{\n serve_stale 3600s\n}}"
    setups = {str(number): Setup(plugins, jitter=30) for number in range(ROUNDS)}
    waiters = ("lwsboot", "getent loop", "--dns-probe off")
    ends = _one_round(setups, waiters, "stale", late=340)
    times = {waiter: [ends[setup, waiter] for setup in setups] for waiter in waiters}
    ours, *others = (median(each) for each in times.values())
    spans = {waiter: f"{median(each):.2f} s ({min(each):.2f} to {max(each):.2f})" for waiter, each in times.items()}
    yield Result(
        "Release after the last peer, `serve_stale`, over five minutes late",
        spans["lwsboot"],
        ", ".join(f"{waiter}: {spans[waiter]}" for waiter in waiters[1:]),
        f"{min(others) / ours:.1f}x faster",
        max(times["lwsboot"]) <= min(others) + 0.2,
    )


@contextmanager
def _late_leader(name: str) -> Iterator[tuple[str, Callable[[], float]]]:
    """Its DNS name, and a function that publishes it and returns the time of its first answer."""
    leader = f"{host(name, 0)}.{name}.{ZONE}"
    with headless_service(name), coredns(kubernetes_plugin(30)) as witness, ThreadPoolExecutor(1) as pool:
        publish(name, range(1, 2))

        def appear() -> float:
            pool.submit(publish, name, range(1))
            eventually(lambda: witness.has(leader), pause=0.002)
            return time.monotonic()

        yield leader, appear


def _one_round(
    setups: dict[str, Setup], waiters: tuple[str, ...], name: str, late: float
) -> dict[tuple[str, str], float]:
    # The waiters of a set-up start together.
    delays = {title: random.uniform(0, setup.jitter) for title, setup in setups.items()}

    def wait(title: str, server: CoreDns, command: list[str]) -> float:
        time.sleep(delays[title])
        if stall := setups[title].stall:
            server.process.send_signal(signal.SIGSTOP)
            threading.Timer(stall, server.process.send_signal, [signal.SIGCONT]).start()
        usage(server.as_pod(host(name, 1), command), lws_env(1, 2, name))
        return time.monotonic()

    with ExitStack() as stack:
        leader, appear = stack.enter_context(_late_leader(name))
        servers = {
            (title, waiter): stack.enter_context(coredns(setup.plugins))
            for title, setup in setups.items()
            for waiter in waiters
        }
        pool = stack.enter_context(ThreadPoolExecutor(len(servers)))
        ends = {
            (title, waiter): pool.submit(wait, title, server, WAITERS[waiter](leader))
            for (title, waiter), server in servers.items()
        }
        time.sleep(late)
        appeared = appear()
        return {key: end.result() - appeared for key, end in ends.items()}


def crowd() -> Iterator[Result]:
    with ExitStack() as stack:
        for _ in range(2):
            stack.callback(stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"])).kill)
        runs = [
            [
                _last_of_a_crowd(waiter, f"crowd{number}-{place}")
                for place, waiter in enumerate(("lwsboot", "getent loop"))
            ]
            for number in range(CROWD_RUNS)
        ]
    ours, loop = zip(*runs, strict=True)
    yield Result(
        f"Release of the last of {CROWD} waiters, `cache 30`, beside two busy loops",
        ", ".join(f"{seconds:.2f}" for seconds in ours) + " s",
        f"getent loop: {median(loop):.2f} s",
        f"{median(loop) / median(ours):.1f}x faster",
        max(ours) <= 2,
    )


def _last_of_a_crowd(waiter: str, name: str) -> float:
    """All share one CoreDNS, so a single early look-up holds all back. The leader comes once all are waiting."""
    with _late_leader(name) as (leader, appear), coredns(_cached()) as server, tempfile.TemporaryDirectory() as folder:
        logs, processes = [Path(folder, str(rank)) for rank in range(1, CROWD + 1)], []
        for rank, log in enumerate(logs, 1):
            with log.open("w") as file:
                command = server.as_pod(host(name, rank), WAITERS[waiter](leader))
                processes.append(
                    subprocess.Popen(command, env=lws_env(rank, CROWD + 1, name), stdout=file, stderr=file)
                )
        eventually(lambda: all("waiting for" in log.read_text() for log in logs), 300, 0.5)
        appeared = appear()
        assert {process.wait() for process in processes} == {0}
        return time.monotonic() - appeared
