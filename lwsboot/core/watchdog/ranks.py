"""Picks a job's ranks from a container's processes. Launchers, data loaders and other helpers are no ranks."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from lwsboot.core.base.parsing import whole_number

_GLOBAL_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK")
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "LOCAL_RANK")
RANK_VARIABLES = (*_GLOBAL_RANKS, *_LOCAL_RANKS)  # No other variable of a workload is ever kept.

_LAUNCHER = re.compile(
    r"torchrun|torch\.distributed\.(run|launch)|accelerate([-_]launch|\.commands\.launch)?|deepspeed(\.launcher\..*)?"
    r"|composer|llamafactory-cli|lmf|swift|megatron|axolotl|tune|ray|pip3?|lwsboot(-start\.py)?"
)
_SERVER_PROCESS = re.compile(r"(VLLM|sglang)::[-\w]{1,40}")
_SERVER_WORKER = re.compile(r"VLLM::Worker.*|sglang::scheduler.*")
_SERVER_ENGINE = re.compile(r"VLLM::EngineCore.*")
_RAY_WORKER = re.compile(r"ray::RayWorker[A-Za-z]{0,20}")


class ProcessInfo(NamedTuple):
    """One process, as /proc shows it."""

    pid: int
    parent: int
    is_python: bool
    words: Sequence[str]  # The command line. It may hold secrets, and is never shown.
    rank_variables: Mapping[str, str]


class RankProcess(NamedTuple):
    """A process that takes part in the job's collectives, or that drives a server."""

    pid: int
    name: str  # Such as "rank 17" or "VLLM::Worker_TP1".
    is_engine: bool = False  # It hands a server's requests to the workers, and is no rank itself.
    is_launched: bool = False  # A launcher or lwsboot has given it a rank, so it surely belongs to a job.
    uses_mpi: bool = False
    is_python: bool = True


class FoundRanks(NamedTuple):
    """The processes to follow in one container."""

    ranks: list[RankProcess]
    is_server: bool = False


def find(
    processes: Sequence[ProcessInfo],
    pod_rank: int,
    is_server: bool = False,
    spawn_parents: Collection[int] = (),
    has_framework: Callable[[int], bool] = lambda _pid: False,
) -> FoundRanks:
    """Returns the ranks.

    `spawn_parents` are processes whose stacks have shown that they only start ranks. `has_framework` says whether a
    process has loaded PyTorch, JAX or TensorFlow. It is asked only where the env doesn't tell two processes apart.
    """
    if is_server:
        return FoundRanks(_server_processes(processes), is_server=True)
    if ranks := _launched_ranks(processes, spawn_parents, has_framework):
        return FoundRanks(ranks)
    if _runs_ray(processes):
        return FoundRanks([])
    if workers := _server_processes(processes):  # A script that lwsboot couldn't read has started the server.
        return FoundRanks(workers, is_server=True)
    return FoundRanks(_main_programs(processes, pod_rank, spawn_parents, has_framework))


def _server_processes(processes: Sequence[ProcessInfo]) -> list[RankProcess]:
    """Returns the workers and engines of vLLM and SGLang, which both name their processes."""
    found = []
    for process in processes:
        title = "".join(process.words[:1]).strip()
        if worker := _RAY_WORKER.match(title):
            found.append(RankProcess(process.pid, f"{worker[0]} (process {process.pid})"))
        elif not _SERVER_PROCESS.fullmatch(title):
            continue
        elif _SERVER_WORKER.fullmatch(title):
            found.append(RankProcess(process.pid, title))
        elif _SERVER_ENGINE.fullmatch(title):
            found.append(RankProcess(process.pid, title, is_engine=True))
    return found


def _launched_ranks(
    processes: Sequence[ProcessInfo], spawn_parents: Collection[int], has_framework: Callable[[int], bool]
) -> list[RankProcess]:
    """Returns the processes that have a rank in their env. A rank's children inherit that, and are left out."""
    by_pid = {process.pid: process for process in processes}
    candidates = {
        process.pid: process
        for process in processes
        if process.rank_variables and _may_be_a_rank(process) and process.pid not in spawn_parents
    }
    topmost = []
    for process in candidates.values():
        ancestors = [candidates[pid] for pid in _ancestors(process, by_pid) if pid in candidates]
        if not any(ancestor.rank_variables == process.rank_variables for ancestor in ancestors):
            topmost.append(process)
    topmost = _without_helpers(topmost, has_framework)
    if any(_number(process, _LOCAL_RANKS) is not None for process in topmost):
        topmost = _with_local_ranks(topmost, by_pid)
    names = [_name_of(process) for process in topmost]
    ranks = []
    for process, name in zip(topmost, names, strict=True):
        if names.count(name) > 1:
            name = f"process {process.pid}"
        rank = RankProcess(process.pid, name, is_launched=True)
        ranks.append(rank._replace(uses_mpi=_uses_mpi(process), is_python=process.is_python))
    return ranks


def _without_helpers(processes: Sequence[ProcessInfo], has_framework: Callable[[int], bool]) -> list[ProcessInfo]:
    """A script may start an uploader or an exporter beside the trainer. That inherits the same rank."""
    kept = []
    for process in processes:
        alike = [other for other in processes if other.rank_variables == process.rank_variables]
        if len(alike) == 1 or has_framework(process.pid) or not any(has_framework(other.pid) for other in alike):
            kept.append(process)
    return kept


def _with_local_ranks(topmost: Sequence[ProcessInfo], by_pid: Mapping[int, ProcessInfo]) -> list[ProcessInfo]:
    """Lightning's first rank starts the others, and sets its own LOCAL_RANK too late for /proc to show it."""
    ranks = [process for process in topmost if _number(process, _LOCAL_RANKS) is not None]
    parent = by_pid.get(ranks[0].parent)
    lacks_first = all(_number(process, _LOCAL_RANKS) != 0 for process in ranks)
    if lacks_first and parent and parent.is_python and not _is_launcher(parent) and parent not in ranks:
        return [parent._replace(rank_variables={"LOCAL_RANK": "0"}), *ranks]
    return ranks


def _main_programs(
    processes: Sequence[ProcessInfo],
    pod_rank: int,
    spawn_parents: Collection[int],
    has_framework: Callable[[int], bool],
) -> list[RankProcess]:
    """Returns the outermost Python programs, for a job whose env shows no ranks, such as one of JAX or TensorFlow."""
    by_pid = {process.pid: process for process in processes}
    programs = {
        process.pid
        for process in processes
        if process.is_python and _may_be_a_rank(process) and process.pid not in spawn_parents
    }
    topmost = [by_pid[pid] for pid in sorted(programs) if programs.isdisjoint(_ancestors(by_pid[pid], by_pid))]
    topmost = _without_helpers(topmost, has_framework)
    if len(topmost) == 1:
        return [RankProcess(topmost[0].pid, f"rank {pod_rank}")]
    return [RankProcess(process.pid, f"process {process.pid}") for process in topmost]


def _runs_ray(processes: Sequence[ProcessInfo]) -> bool:
    """Returns whether Ray runs here. Its tasks come and go, and their ranks can't be seen from outside."""
    return any(posixpath.basename(word) == "raylet" for process in processes for word in process.words[:1])


def _may_be_a_rank(process: ProcessInfo) -> bool:
    if process.is_python:
        is_helper = any("multiprocessing.resource_tracker" in word for word in process.words)
        return not is_helper and not _is_launcher(process)
    return _uses_mpi(process) and not posixpath.basename("".join(process.words[:1])).endswith("sh")


def _is_launcher(process: ProcessInfo) -> bool:
    operands = [word for word in process.words[1:] if not word.startswith("-")]
    return bool(operands and _LAUNCHER.fullmatch(posixpath.basename(operands[0])))


def _uses_mpi(process: ProcessInfo) -> bool:
    return "OMPI_COMM_WORLD_RANK" in process.rank_variables or "PMI_RANK" in process.rank_variables


def _ancestors(process: ProcessInfo, by_pid: Mapping[int, ProcessInfo]) -> Iterator[int]:
    for _ in by_pid:  # The list wasn't read at one instant, so with reused PIDs it could hold a cycle.
        if process.parent not in by_pid:
            return
        process = by_pid[process.parent]
        yield process.pid


def _number(process: ProcessInfo, names: Sequence[str]) -> int | None:
    for name in names:
        number = whole_number(process.rank_variables.get(name, ""))
        if number is not None:
            return number
    return None


def _name_of(process: ProcessInfo) -> str:
    rank = _number(process, _GLOBAL_RANKS)
    if rank is not None:
        return f"rank {rank}"
    local_rank = _number(process, _LOCAL_RANKS)
    if local_rank is not None:
        return f"local rank {local_rank}"
    return f"process {process.pid}"
