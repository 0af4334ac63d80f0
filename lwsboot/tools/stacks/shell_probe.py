"""The script that `stacks` runs in a container, and the reader of what it prints where there is no lwsboot."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lwsboot.core.watchdog import ranks, snapshots, stacks
from lwsboot.core.watchdog.ranks import RANK_VARIABLES, ProcessInfo, RankProcess
from lwsboot.core.watchdog.snapshots import MAX_FRAMES, RankSnapshot
from lwsboot.core.watchdog.stacks import ProcessStacks

# It tries each lwsboot that it is given. An old one fails, and prints nothing to stdout.
# Otherwise it prints the processes of this container. Of their env, only the rank variables leave the pod.
# Of their command lines, only the program and a Python's script or module do, which tell a launcher from a rank.
_SCRIPT = r"""
pod_rank=$1; shift
for program; do "$program" %(command)s "$pod_rank" 2>/dev/null && exit; done
py_spy=$(command -v py-spy || command -v /opt/lwsboot/runtime/bin/py-spy)
echo "@py-spy $py_spy"
own_mounts=$(readlink /proc/self/ns/mnt)
for folder in /proc/[0-9]*; do
  [ "$(readlink "$folder/ns/mnt")" = "$own_mounts" ] || continue
  read -r stat <"$folder/stat" || continue
  set -- ${stat##*) }
  program=$(readlink "$folder/exe")
  echo "@process ${folder#/proc/} $2 $1 -$(cat "$folder/wchan") ${program##*/}"
  case ${program##*/} in python*) count=2 ;; *) count=1 ;; esac
  tr '\0\n' '\n ' <"$folder/cmdline" | grep -v '^-' | head -n $count |
    grep -oE '^[-[:alnum:]_./:]+ *$|multiprocessing.resource_tracker' | sed 's/^/@word /'
  tr '\0\n' '\n ' <"$folder/environ" | grep -E '^(%(variables)s)=[0-9]+$' | sed 's/^/@variable /'
  case $py_spy:${program##*/} in /*:python*)
    echo "@dump $(for try in 1 2 3; do
      "$py_spy" dump --nonblocking --json --pid "${folder#/proc/}" && break; done | tr '\n' ' ')"
  esac
done 2>/dev/null
exit 0
""" % {"command": snapshots.COMMAND, "variables": "|".join(RANK_VARIABLES)}  # noqa: UP031

_PROCESS = re.compile(r"(\d{1,9}) (\d{1,9}) (\S) -(\S*) (.*)")
_NO_PY_SPY = "the image has no py-spy"
_DENIED = "py-spy may not read it; that needs the watchdog, the capability SYS_PTRACE, or a node without Yama"


class _Process(NamedTuple):
    info: ProcessInfo
    state: str
    wait_channel: str
    stacks: ProcessStacks | None


def command(pod_rank: int, lwsboot_programs: list[str]) -> list[str]:
    """Returns the command to run in the container."""
    return ["sh", "-c", _SCRIPT, "sh", str(pod_rank), *lwsboot_programs]


def ranks_in(output: str, pod_rank: int) -> list[RankSnapshot]:
    """Reads what the script prints in a container without lwsboot."""
    problem = _DENIED if output.startswith("@py-spy /") else _NO_PY_SPY
    by_pid = {process.info.pid: process for process in _processes_in(output)}
    spawn_parents = [pid for pid, each in by_pid.items() if each.stacks and stacks.is_in_spawn_parent(each.stacks.main)]
    found = ranks.find([process.info for process in by_pid.values()], pod_rank, spawn_parents=spawn_parents)
    return [_snapshot(rank, by_pid[rank.pid], problem) for rank in found.ranks]


def _processes_in(output: str) -> Iterator[_Process]:
    for block in output.split("\n@process ")[1:]:
        first_line, *lines = block.split("\n")
        match = _PROCESS.fullmatch(first_line)
        if not match or match[3] == "Z":
            continue
        words = []
        variables = {}
        read = None
        for line in lines:
            tag, _, text = line.partition(" ")
            if tag == "@word":
                words.append(text)
            elif tag == "@variable":
                name, _, value = text.partition("=")
                variables[name] = value
            elif tag == "@dump":
                read = stacks.parse_dump(text)
        info = ProcessInfo(int(match[1]), int(match[2]), match[5].startswith("python"), words, variables)
        yield _Process(info, match[3], match[4], read)


def _snapshot(rank: RankProcess, process: _Process, problem: str) -> RankSnapshot:
    kernel_place = stacks.kernel_place(process.state == "R", process.wait_channel)
    snapshot = RankSnapshot(rank.name, rank.pid, process.state in "Tt", kernel_place)
    if process.stacks:
        return snapshot._replace(stack=process.stacks.main[:MAX_FRAMES])
    if not rank.is_python:
        return snapshot._replace(problem="it is no Python program")
    return snapshot._replace(problem=problem)
