"""Reads the workload's processes from /proc. Any of them may end at any moment, which is never an error."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from lwsboot.agent.process_env import parse_environ
from lwsboot.core.base.encoding import decode
from lwsboot.core.watchdog.ranks import RANK_VARIABLES, ProcessInfo

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_ACCELERATORS = ("/dev/nvidia", "/dev/kfd", "/dev/accel", "/dev/vfio/", "/dev/neuron", "/dev/davinci")
_FRAMEWORK_LIBRARIES = (b"/libtorch", b"/jaxlib/", b"/libtensorflow")
_WORDS_KEPT = 8


class ProcessStat(NamedTuple):
    """The fields of /proc/PID/stat that the watchdog uses."""

    pid: int
    parent: int
    name: str
    state: str
    cpu_seconds: float  # With those of its children that have ended.
    started: int
    stack_address: int  # It changes at an exec.

    @property
    def is_stopped(self) -> bool:
        """Whether a signal or a debugger has stopped it."""
        return self.state in "Tt"


class IoCounters(NamedTuple):
    """The fields of /proc/PID/io, in their order there."""

    read: int
    written: int
    read_calls: int
    write_calls: int
    read_from_disk: int
    written_to_disk: int


class OpenFiles(NamedTuple):
    """What a process's descriptors show."""

    sockets: set[int]  # Their inodes.
    uses_accelerator: bool


def _read(pid: int, name: str, limit: int = 4096) -> bytes:
    """Returns nothing if the process has ended, or belongs to another user."""
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, limit)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def _stat_of(pid: int) -> ProcessStat | None:
    before, _, after = _read(pid, "stat").rpartition(b")")
    fields = after.split()
    if len(fields) < 26 or fields[0] in b"ZX":
        return None
    cpu_seconds = sum(map(int, fields[11:15])) / _TICKS_PER_SECOND
    name = decode(before.partition(b"(")[2])
    return ProcessStat(pid, int(fields[1]), name, fields[0].decode(), cpu_seconds, int(fields[19]), int(fields[25]))


def all_processes() -> dict[int, ProcessStat]:
    """Returns the living processes that /proc shows, by PID."""
    stats = (_stat_of(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return {stat.pid: stat for stat in stats if stat}


class ProcessTree:
    """Some processes, by their parents."""

    def __init__(self, stats: Mapping[int, ProcessStat]) -> None:
        self._stats = stats
        self._children = defaultdict(list)
        for stat in stats.values():
            self._children[stat.parent].append(stat.pid)

    def below(self, root: int, without: int = -1) -> dict[int, ProcessStat]:
        """Returns a process and its descendants, apart from `without` and its own."""
        found = {}
        pending = [root]
        while pending:
            pid = pending.pop()
            if pid in self._stats and pid != without and pid not in found:
                found[pid] = self._stats[pid]
                pending += self._children[pid]
        return dict(sorted(found.items()))


def info_of(stat: ProcessStat) -> ProcessInfo:
    """Returns what tells whether the process is a rank."""
    words = decode(_read(stat.pid, "cmdline")).split("\0")[:_WORDS_KEPT]
    program = words[0]
    with suppress(OSError):
        program = os.readlink(f"/proc/{stat.pid}/exe")
    rank_variables = {}
    with suppress(OSError), open(f"/proc/{stat.pid}/environ", "rb") as file:
        env = parse_environ(file.read())
        rank_variables = {name: env[name] for name in RANK_VARIABLES if name in env}
    is_python = os.path.basename(program).startswith(("python", "platform-python"))
    return ProcessInfo(stat.pid, stat.parent, is_python, words, rank_variables)


def has_framework(pid: int) -> bool:
    """Returns whether the process has loaded PyTorch, JAX or TensorFlow."""
    with suppress(OSError), open(f"/proc/{pid}/maps", "rb") as file:
        maps = file.read()
        return any(library in maps for library in _FRAMEWORK_LIBRARIES)
    return False


def voluntary_switches(pid: int) -> int | None:
    """Returns how often the main thread has blocked, or None if the kernel doesn't say."""
    _, _, rest = _read(pid, "status", 65536).partition(b"\nvoluntary_ctxt_switches:")
    if not rest:
        return None
    return int(rest.split()[0]) or None  # A sandbox such as gVisor always shows 0.


def io_counters(pid: int) -> IoCounters | None:
    """Returns how much the process has read and written, or None if the kernel doesn't say."""
    numbers = _read(pid, "io").split()[1::2]
    if len(numbers) < len(IoCounters._fields):
        return None
    return IoCounters(*map(int, numbers[: len(IoCounters._fields)]))


def wait_channel(pid: int) -> str:
    """Returns the kernel's function in which the main thread sleeps."""
    return decode(_read(pid, "wchan"))


def open_files(pids: Iterable[int]) -> OpenFiles:
    """Returns what the descriptors of these processes show together."""
    sockets = set()
    uses_accelerator = False
    for pid in pids:
        for target in _descriptor_targets(pid):
            if target.startswith("socket:["):
                sockets.add(int(target.removeprefix("socket:[").removesuffix("]")))
            uses_accelerator |= target.startswith(_ACCELERATORS)
    return OpenFiles(sockets, uses_accelerator)


def _descriptor_targets(pid: int) -> list[str]:
    targets = []
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                targets.append(os.readlink(f"/proc/{pid}/fd/{name}"))
    return targets


def waits_only_for(parent: int, child: int) -> bool:
    """Returns whether the parent waits for a child to end, and has only this one."""
    if wait_channel(parent) != "do_wait":
        return False
    listed = _read(parent, f"task/{parent}/children").split()  # Not every kernel has this shortcut.
    if any(int(pid) != child for pid in listed):
        return False
    return [stat.pid for stat in all_processes().values() if stat.parent == parent] == [child]
