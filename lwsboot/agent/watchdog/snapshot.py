"""Reads the whole stacks of this container's ranks, for `lwsboot stacks`."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from lwsboot.agent import main_process
from lwsboot.agent.watchdog import processes, status_file
from lwsboot.agent.watchdog.processes import ProcessStat
from lwsboot.agent.watchdog.py_spy import NoStacksError, PySpy
from lwsboot.agent.watchdog.rank_finder import RankFinder
from lwsboot.core.base.secret_values import hide, secret_values
from lwsboot.core.watchdog import stacks
from lwsboot.core.watchdog.ranks import RankProcess
from lwsboot.core.watchdog.snapshots import MAX_FRAMES, RankSnapshot, as_document

_WATCHDOG_TIMEOUT = 20.0


def of_this_container(env: Mapping[str, str], pod_rank: int) -> dict[str, Any]:
    """Asks the watchdog, since under Yama only it may read stacks. Without one, this process tries by itself."""
    watchdog_pid = status_file.find_watchdog(env)
    if watchdog_pid and (document := status_file.ask_for_stacks(watchdog_pid, _WATCHDOG_TIMEOUT)):
        return {**document, "source": "watchdog"}
    return take(env, set(main_process.same_container()) - {os.getpid(), watchdog_pid}, pod_rank)


def take(env: Mapping[str, str], pids: Collection[int], pod_rank: int) -> dict[str, Any]:
    """Returns the ranks among these processes, as a value for `json.dumps`."""
    stats = {pid: stat for pid, stat in processes.all_processes().items() if pid in pids}
    py_spy = PySpy(env)
    secrets = secret_values(env)
    finder = RankFinder(pod_rank)
    snapshots = [_read(rank, stats[rank.pid], py_spy, secrets) for rank in finder.find(stats).ranks]
    parents = [each for each in snapshots if finder.note_stack(each.pid, each.stack)]
    if parents:
        snapshots = [_read(rank, stats[rank.pid], py_spy, secrets) for rank in finder.find(stats).ranks]
    return as_document(snapshots)


def _read(rank: RankProcess, stat: ProcessStat, py_spy: PySpy, secrets: set[str]) -> RankSnapshot:
    kernel_place = stacks.kernel_place(stat.state == "R", processes.wait_channel(rank.pid))
    snapshot = RankSnapshot(rank.name, rank.pid, stat.is_stopped, kernel_place)
    if not rank.is_python:
        return snapshot._replace(problem="it is no Python program")
    try:
        stack = py_spy.read(rank.pid).main[:MAX_FRAMES]
    except NoStacksError as error:
        return snapshot._replace(problem=str(error))
    masked = (frame._replace(function=hide(frame.function, secrets), path=hide(frame.path, secrets)) for frame in stack)
    return snapshot._replace(stack=tuple(masked))
