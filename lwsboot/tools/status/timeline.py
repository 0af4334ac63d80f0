"""Where the time of a start went: each pod's stages, the straggler, and what the others' idling cost."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.status.pod_status import PodStatus

STAGES = {"scheduling": ".", "init": "i", "pulling": "p", "unready": "#"}  # Between the moments of a Row's times.
_OVER = ("finished", "failed")
_WORTH_NAMING = 2  # Seconds. The stamps are whole ones.


class Timeline(NamedTuple):
    began: float
    ended: float
    straggler: PodStatus | None  # The last to start its containers.
    delay: float  # Against the one before it.
    idle_accelerator_minutes: float

    def stages(self, row: PodStatus) -> dict[str, tuple[float, float]]:
        """Each one's beginning and end."""
        if not row.pod:
            return {}
        moments = [row.times.created]
        for moment in row.times[1:]:
            is_over = row.stage in _OVER
            moments.append(max(moment or (moments[-1] if is_over else self.ended), moments[-1]))
        return dict(zip(STAGES, pairwise(moments), strict=True))

    def bar(self, row: PodStatus, width: int) -> str:
        step, stages = max(self.ended - self.began, 1) / width, self.stages(row).items()
        moments = (self.began + (column + 0.5) * step for column in range(width))
        return "".join(next((STAGES[name] for name, (a, b) in stages if a <= at < b), " ") for at in moments)


def of(rows: Sequence[PodStatus], now: float) -> Timeline | None:
    """None before the first pod, and once a container has restarted: the API keeps only the last start's times."""
    made = [row for row in rows if row.pod]
    if not made or any(row.stage == "terminating" or (row.exits and row.stage != "failed") for row in made):
        return None
    due = [row for row in rows if row.pod or row.stage == "not-created"]
    began = min(row.times.created for row in made)
    ended = max(row.times.ready or (max(row.times) if row.stage in _OVER else now) for row in due)
    straggler = max(due, key=lambda row: row.times.started or now)
    last = straggler.times.started or now
    # One that had ended by then didn't wait for it.
    idled = [row for row in made if 0 < row.times.started < last and (row.stage not in _OVER or row.last_move >= last)]
    delay = last - max((row.times.started for row in idled), default=last)
    if delay < _WORTH_NAMING:
        return Timeline(began, ended, None, 0, 0)
    minutes = sum(_accelerators(row) * (last - row.times.started) for row in idled) / 60
    return Timeline(began, ended, straggler, delay, minutes)


def _accelerators(row: PodStatus) -> int:
    return sum(map(accelerators, row.seat.template.spec["containers"]))


def span(seconds: float) -> str:
    whole = max(round(seconds), 0)
    for size, unit, part, small in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size}{unit}" + (f"{rest}{small}" if rest else "")
    return f"{whole}s"
