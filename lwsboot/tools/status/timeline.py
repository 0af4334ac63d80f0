"""Shows where the time of a start went: each pod's stages, the straggler, and how long the others idled."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.status.pod_status import PodStatus

# These stages lie between the times of `StageTimes`. Each has a symbol in the bars.
STAGE_SYMBOLS = {"scheduling": ".", "init": "i", "pulling": "p", "unready": "#"}
_ENDED = ("finished", "failed")
_MIN_STRAGGLER_SECONDS = 2  # The timestamps are whole seconds, so less means nothing.


class Timeline(NamedTuple):
    """The start of a group, from the creation of its first pod until the last one was ready, or until now."""

    began: float
    ended: float
    straggler: PodStatus | None = None  # The last pod to start its containers.
    delay: float = 0  # The seconds by which it is behind the pod before it.
    idle_accelerator_minutes: float = 0

    def stages(self, pod: PodStatus) -> dict[str, tuple[float, float]]:
        """Returns when each stage of this pod began and ended. Its current stage lasts until the timeline's end."""
        if not pod.data:
            return {}
        boundaries = [pod.times.created]
        for time in pod.times[1:]:
            if not time and pod.stage not in _ENDED:
                time = self.ended
            boundaries.append(max(time, boundaries[-1]))
        return dict(zip(STAGE_SYMBOLS, pairwise(boundaries), strict=True))

    def bar(self, pod: PodStatus, width: int) -> str:
        """Returns the pod's stages as a bar of this many characters, which spans the whole timeline."""
        seconds_per_column = max(self.ended - self.began, 1) / width
        stages = self.stages(pod)
        times = (self.began + (column + 0.5) * seconds_per_column for column in range(width))
        return "".join(_symbol_at(time, stages) for time in times)


def _symbol_at(time: float, stages: dict[str, tuple[float, float]]) -> str:
    for stage, (start, end) in stages.items():
        if start <= time < end:
            return STAGE_SYMBOLS[stage]
    return " "


def timeline_of(pods: Sequence[PodStatus], now: float) -> Timeline | None:
    """Returns the timeline of these pods' start.

    There is none before the first pod exists, nor once a container has restarted, since the API keeps only the times of
    the last start.
    """
    existing = [pod for pod in pods if pod.data]
    if not existing or any(_is_being_restarted(pod) for pod in existing):
        return None
    due = [pod for pod in pods if pod.data or pod.stage == "not-created"]
    began = min(pod.times.created for pod in existing)
    ended = max(_end_of_start(pod, now) for pod in due)
    straggler = max(due, key=lambda pod: pod.times.started or now)
    last_start = straggler.times.started or now
    idle_pods = [pod for pod in existing if _idled_until(pod, last_start)]
    delay = last_start - max((pod.times.started for pod in idle_pods), default=last_start)
    if delay < _MIN_STRAGGLER_SECONDS:
        return Timeline(began, ended)
    return Timeline(began, ended, straggler, delay, _idle_accelerator_minutes(idle_pods, last_start))


def _is_being_restarted(pod: PodStatus) -> bool:
    return pod.stage == "terminating" or (bool(pod.exits) and pod.stage != "failed")


def _end_of_start(pod: PodStatus, now: float) -> float:
    if pod.times.ready:
        return pod.times.ready
    if pod.stage in _ENDED:
        return max(pod.times)
    return now


def _idled_until(pod: PodStatus, last_start: float) -> bool:
    """Returns whether the pod waited for the straggler. One that had ended by then didn't."""
    if not 0 < pod.times.started < last_start:
        return False
    return pod.stage not in _ENDED or pod.last_change >= last_start


def _idle_accelerator_minutes(pods: Sequence[PodStatus], last_start: float) -> float:
    return sum(_accelerators(pod) * (last_start - pod.times.started) for pod in pods) / 60


def _accelerators(pod: PodStatus) -> int:
    return sum(map(accelerators, pod.expected.template.spec["containers"]))
