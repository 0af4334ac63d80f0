"""CPU and memory: of a start, of a plan, and at the limits."""

import compileall
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from math import inf
from pathlib import Path
from statistics import median
from typing import NamedTuple

import yaml

from benchmarks.measure import LWSBOOT, Result, lws_env, peak_mib, usage
from benchmarks.plan_speed import script_of_100_lines
from tests.support import REPOSITORY, loaded_modules, lws_case, name_of, write_pod
from tests.support.manifests import container, jobset, lws, replicated, service, statefulset
from tests.support.servers import Dns, network

TORCHRUN = container("lwsboot", "run", "--", "torchrun", "x")


class Start(NamedTuple):
    """A command in a pod of two, with its targets. A start without a target is measured for the manual."""

    title: str
    line: str
    rank: int
    framework: str = "none"
    most_cpu: float = inf
    most_lines: float = inf


STARTS = (
    Start("", "run --wait none -- true", 1, most_cpu=5, most_lines=5000),
    Start(" with no framework named", "run --wait none -- true", 1, "auto", most_cpu=5, most_lines=5000),
    Start(" for torchrun", "run --wait none -- true", 1, "torchrun"),
    Start(" in the leader", "probe ready", 0, most_cpu=4),
    Start(" in the leader", "probe ready --serve-port 8000", 0, most_cpu=4),
    Start(" in a worker", "probe ready", 1, most_cpu=4),
)


def start_up() -> Iterator[Result]:
    compileall.compile_dir(REPOSITORY / "lwsboot", quiet=1)
    for start in STARTS:
        with tempfile.TemporaryDirectory() as root:
            pod = write_pod(Path(root), lws_case(start.rank, 2))
            env = lws_env(start.rank, 2) | pod | {"LWSBOOT_FRAMEWORK": start.framework}
            with network(Path(root)) as net, net.bind("127.0.0.1", 8000) as server:
                Dns(net).records[name_of(0)] = "192.0.2.10"
                server.listen(100)
                yield _measure_start(start, env, net.enter)


def _measure_start(start: Start, env: dict[str, str], enter: list[str]) -> Result:
    """Each command runs in the pod's network namespace. What it costs to enter that is subtracted."""
    commands = ([LWSBOOT, *start.line.split()], [sys.executable, "-c", "pass"], ["true"])
    runs = [[usage([*enter, *command], env).cpu for command in commands] for _ in range(41)]
    with_entry, base_with_entry, entry = (median(column) for column in zip(*runs, strict=True))
    cpu = with_entry - entry
    base = base_with_entry - entry
    mib = peak_mib([*enter, *commands[0]], env)
    lines = _lines_loaded(env, start.line, enter)
    return Result(
        f"`{start.line}`{start.title}",
        f"{cpu * 1000:.0f} ms, {mib:.0f} MiB, {lines} lines",
        f"`python -c pass`: {base * 1000:.0f} ms",
        f"{cpu / base:.1f}x the CPU",
        cpu / base <= start.most_cpu and lines <= start.most_lines and mib <= 24,
    )


def _lines_loaded(env: dict[str, str], line: str, enter: list[str]) -> int:
    names = [name for name in loaded_modules(env, *line.split(), prefix=enter) if name.startswith("lwsboot")]
    return sum(len(Path(find_spec(name).origin).read_text().splitlines()) for name in {*names, "lwsboot.__main__"})


def _tenfold(
    measure: str, small: list[str], large: list[str], envs: tuple[dict[str, str] | None, ...] = (None, None)
) -> Result:
    runs = [(usage(small, envs[0]).cpu, usage(large, envs[1]).cpu) for _ in range(3)]
    base, cpu = (median(column) for column in zip(*runs, strict=True))
    mib = peak_mib(large, envs[1])
    return Result(
        measure,
        f"{cpu:.2f} s, {mib:.0f} MiB",
        f"a tenth: {base:.2f} s",
        f"{cpu / base:.1f}x the CPU",
        cpu / base <= 12 and mib <= 300,
    )


def _plan(folder: str, text: str, *options: str) -> list[str]:
    path = Path(folder, f"{len(list(Path(folder).iterdir()))}.yaml")
    path.write_text(text)
    return [LWSBOOT, "plan", str(path), *options]


def _inject(plan: list[str]) -> list[str]:
    """Returns the command that injects the file of this `plan` command."""
    return [LWSBOOT, "inject", "--image=i", plan[2]]


def planning() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for shape, make in (
            ("one group", lambda pods: lws("a", pods, TORCHRUN)),
            ("groups of 8", lambda pods: lws("a", 8, TORCHRUN, replicas=pods // 8)),
            (
                "groups of 8 with a script of 100 lines",
                lambda pods: lws("a", 8, script_of_100_lines(), replicas=pods // 8),
            ),
        ):
            small, large = (_plan(folder, yaml.safe_dump(make(pods)), "-o", "json") for pods in (1000, 10000))
            yield _tenfold(f"`plan -o json`, 10,000 pods in {shape}", small, large)


def scaling() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        show = [LWSBOOT, "show", "-o", "json"]
        envs = tuple(write_pod(Path(folder, f"g{size}"), lws_case(1, size)) for size in (13107, 131072))
        yield _tenfold("`show`, a group of 131,072", show, show, envs)
        envs = tuple(
            write_pod(
                Path(folder, f"a{count}"), lws_case(1, 2), annotations={f"k{n}": 'a"\n' * 20 for n in range(count)}
            )
            for count in (3000, 30000)
        )
        yield _tenfold("`show`, 3 MiB of annotations", show, show, envs)
        pod = container("torchrun", "x")
        small, large = (
            _plan(
                folder,
                yaml.safe_dump_all(
                    each for n in range(count) for each in (service(f"s{n}"), statefulset(f"s{n}", 2, pod))
                ),
            )
            for count in (100, 1000)
        )
        yield _tenfold("`plan`, 2,000 objects", small, large)
        yield _tenfold("`inject`, 2,000 objects", _inject(small), _inject(large))
        small, large = (
            _plan(folder, yaml.safe_dump(jobset("s", *(replicated(f"j{n}", 1, 2, pod) for n in range(count)))))
            for count in (50, 500)
        )
        yield _tenfold("`inject`, 500 replicatedJobs", _inject(small), _inject(large))
        bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
        for what, command in (
            ("`--size 999999999999`", [*show, "--size", "999999999999"]),
            ("an alias bomb", _plan(folder, bomb)),
        ):
            seconds, mib = usage(command, expect=2).seconds, peak_mib(command, expect=2)
            yield Result(f"Refusing {what}", f"{seconds:.2f} s, {mib:.0f} MiB", "", "", seconds < 2 and mib < 256)
