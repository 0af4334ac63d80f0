"""Prints the ranks of each group by equal stacks. The rarest stack comes first, since that is usually the odd one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lwsboot.core.base.wording import counted, printable, shorten, some_of
from lwsboot.core.watchdog import stacks
from lwsboot.core.watchdog.snapshots import RankSnapshot
from lwsboot.core.watchdog.stacks import Frame
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.stacks.collection import GroupStacks
from lwsboot.tools.status import logs

_SOURCES = {"watchdog": "by the watchdog", "py-spy": "by py-spy", "/proc": "from /proc alone"}
_NAMED = 8


class _SameStack(NamedTuple):
    """The ranks that stand in one place, each with its pod's name."""

    example: RankSnapshot
    ranks: list[tuple[str, RankSnapshot]]

    @property
    def place(self) -> str:
        if self.example.stack:
            return stacks.place_of(self.example.stack)
        return self.example.kernel_place


def _by_stack(result: GroupStacks) -> list[_SameStack]:
    found = defaultdict(list)
    for pod in result.pods:
        for rank in pod.ranks:
            found[rank.is_stopped, rank.stack or (rank.kernel_place, rank.problem)].append((pod.name, rank))
    same_stacks = [_SameStack(ranks[0][1], ranks) for ranks in found.values()]
    return sorted(same_stacks, key=lambda same: (not same.example.is_stopped, len(same.ranks)))


def _title(result: GroupStacks) -> str:
    name = result.group.key[-1]
    if name and name != result.group.live.workload.name:
        return f"{result.group.title}, group {name}"
    return result.group.title


def as_text(results: Sequence[GroupStacks]) -> str:
    """Returns all groups. What a pod has sent is masked, and can't become a control code or a second line."""
    blocks = []
    for result in results:
        lines = [printable(logs.masked(line, result.group.secrets)) for line in _lines_of(result)]
        blocks.append("\n".join(lines) + "\n")
    return "\n".join(blocks)


def _lines_of(result: GroupStacks) -> list[str]:
    sources = Counter(pod.source for pod in result.pods if pod.ranks and pod.source)
    ways = [f"{counted(count, 'pod')} {_SOURCES[source]}" for source, count in sources.items()]
    lines = [f"{_title(result)}: read {', '.join(ways) or 'no rank'}"]
    for same in _by_stack(result):
        names = some_of([f"{shorten(rank.name, 60)} ({pod})" for pod, rank in same.ranks], limit=_NAMED)
        state = "stopped in" if same.example.is_stopped else "in"
        lines += ["", f"{counted(len(same.ranks), 'rank')} {state} {same.place}: {names}"]
        lines += [f"  {_frame_text(frame)}" for frame in same.example.stack]
        if same.example.problem:
            lines.append(f"  no stack: {same.example.problem}")
    pods_by_problem = defaultdict(list)
    for pod in result.pods:
        if pod.problem:
            pods_by_problem[pod.problem].append(pod.name)
    for problem, pods in pods_by_problem.items():
        lines += ["", f"not read: {some_of(pods, limit=_NAMED)}: {problem}"]
    return lines


def _frame_text(frame: Frame) -> str:
    return f"{shorten(frame.function)} ({stacks.short_path(frame.path)}:{frame.line})"


def as_json(results: Sequence[GroupStacks]) -> Data:
    """Returns the same as a value for `json.dumps`. docs/guides/watchdog.md lists the fields."""
    return {"version": 1, "groups": [_group_json(result) for result in results]}


def _group_json(result: GroupStacks) -> Data:
    kind, namespace, name, group_name = result.group.key
    secrets = result.group.secrets
    return {
        "kind": kind,
        "name": name,
        "namespace": namespace,
        "group": group_name,
        "pods": [
            {"name": pod.name, "source": pod.source, "problem": logs.masked(pod.problem, secrets) or None}
            for pod in result.pods
        ],
        "stacks": [_stack_json(same, secrets) for same in _by_stack(result)],
    }


def _stack_json(same: _SameStack, secrets: set[str]) -> Data:
    return {
        "place": logs.masked(same.place, secrets),
        "stopped": same.example.is_stopped,
        "ranks": [{"name": logs.masked(rank.name, secrets), "pod": pod, "pid": rank.pid} for pod, rank in same.ranks],
        "frames": [
            {
                "function": logs.masked(frame.function, secrets),
                "file": logs.masked(frame.path, secrets),
                "line": frame.line,
            }
            for frame in same.example.stack
        ],
        "problem": logs.masked(same.example.problem, secrets) or None,
    }
