"""The whole stacks of one pod's ranks, as the pod prints them for `lwsboot stacks`. The keys must not change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lwsboot.core.watchdog.stacks import Frame, Stack

COMMAND = "watchdog-snapshot"
VERSION = 1
MAX_FRAMES = 200


class RankSnapshot(NamedTuple):
    """One rank at one moment."""

    name: str
    pid: int
    is_stopped: bool
    kernel_place: str
    stack: Stack = ()
    problem: str = ""  # Why it has no stack.


def as_document(ranks: Sequence[RankSnapshot]) -> dict[str, Any]:
    """Returns the ranks as a value for `json.dumps`."""
    return {"lwsboot_snapshot": VERSION, "source": "py-spy", "ranks": [rank._asdict() for rank in ranks]}


def ranks_in(document: Any) -> list[RankSnapshot]:
    """Reads such a value. Raises ValueError if it is anything else."""
    try:
        return [_rank_of(entry) for entry in document["ranks"]]
    except (LookupError, TypeError, OverflowError) as error:
        raise ValueError from error


def _rank_of(entry: Any) -> RankSnapshot:
    stack = tuple(Frame(str(function), str(path), int(line)) for function, path, line in entry["stack"][:MAX_FRAMES])
    is_stopped = bool(entry["is_stopped"])
    kernel_place = str(entry["kernel_place"])
    return RankSnapshot(str(entry["name"]), int(entry["pid"]), is_stopped, kernel_place, stack, str(entry["problem"]))
