"""Keeps track of which of the workload's processes are ranks. `core/watchdog/ranks.py` has the rules."""

from collections.abc import Mapping
from functools import cache

from lwsboot.agent.watchdog import processes, tcp
from lwsboot.agent.watchdog.processes import ProcessStat
from lwsboot.core.watchdog import ranks, stacks
from lwsboot.core.watchdog.ranks import FoundRanks, ProcessInfo
from lwsboot.core.watchdog.stacks import Stack


class RankFinder:
    """Reads a process's command line and env only when it is new, since a pod may have hundreds of processes."""

    def __init__(self, pod_rank: int, is_server: bool = False) -> None:
        self._pod_rank = pod_rank
        self._found = FoundRanks([], is_server)
        self._infos: dict[tuple[int, int, int, int, str], ProcessInfo] = {}
        self._children_of_parents: dict[int, set[int]] = {}

    def find(self, stats: Mapping[int, ProcessStat], read_again: bool = False) -> FoundRanks:
        """Returns the ranks among these processes. `read_again` notices a process that has changed its title."""
        infos = {}
        for stat in stats.values():
            key = (stat.pid, stat.parent, stat.started, stat.stack_address, stat.name)
            if read_again or key not in self._infos:
                infos[key] = processes.info_of(stat)
            else:
                infos[key] = self._infos[key]
        if read_again or infos.keys() != self._infos.keys():
            self._infos = infos
            # Once its children have ended, a parent may go on to train by itself.
            parents = [pid for pid, children in self._children_of_parents.items() if not children.isdisjoint(stats)]
            self._children_of_parents = {pid: self._children_of_parents[pid] for pid in parents}
            has_framework = cache(processes.has_framework)
            is_server = self._found.is_server
            self._found = ranks.find(list(infos.values()), self._pod_rank, is_server, parents, has_framework)
        return self._found

    def note_stack(self, pid: int, stack: Stack) -> bool:
        """Returns whether the stack shows that the process only waits for ranks. The next `find` then has those."""
        if not stacks.is_in_spawn_parent(stack) and (not stacks.waits_for_a_child(stack) or is_connected(pid)):
            return False
        infos = list(self._infos.values())
        known = {rank.pid for rank in self._found.ranks}
        instead = ranks.find(infos, self._pod_rank, spawn_parents=[pid, *self._children_of_parents]).ranks
        children = {rank.pid for rank in instead} - known
        if not children:
            return False
        self._children_of_parents[pid] = children
        self._infos = {}
        return True


def is_connected(pid: int) -> bool:
    """Returns whether the process has an established TCP connection, as every rank of a running job has."""
    sockets = processes.open_files([pid]).sockets
    return any(connection.inode in sockets for connection in tcp.connections())
