"""Tells the job's call from side steps. `run`, `plan` and `inject` all decide it here.

A script may call launchers several times. The job's call is the one that spans the group. The others, such as an
evaluation in one pod, are side steps, which lwsboot neither checks nor changes.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.command import flags
from lwsboot.core.model.command import LauncherCall


class Span(IntEnum):
    """Whether a call spans the group. The calls with the highest value are the job's."""

    ONE_POD = 0  # It says so itself.
    OUT_OF_REACH = 1  # It says nothing, and lwsboot has no way to tell it of the group.
    OPEN = 2  # It says nothing that can be seen, and lwsboot may be able to complete it.
    OTHER_SIZE = 3  # It is meant for several pods, but counts another number of them.
    GROUP = 4


class SortedCalls(NamedTuple):
    job: tuple[LauncherCall, ...] = ()
    side_steps: tuple[LauncherCall, ...] = ()


def span_of(launcher: LauncherCall, env: Mapping[str, str], size: int | None = None) -> Span:
    """Without the group's `size`, any count above one is taken for it."""
    name, call = launcher
    framework = frameworks.named(name)
    reach = framework.command_line.node_settings(call, {**env, **call.assigned})
    counts = [whole_number(part) for part in reach.nodes.split(":")]
    if not reach.nodes:
        if reach.has_rank or reach.names_a_peer or takes_lwsboots_flags(launcher):
            return Span.GROUP
        if reach.reads_variables or reach.may_hide_flags or not call.in_script:
            return Span.OPEN
        return Span.OUT_OF_REACH
    if None in counts:
        return Span.GROUP
    fewest, most = counts[0] or 0, counts[-1] or 0
    if most <= 1:
        return Span.OTHER_SIZE if size and (reach.names_a_peer or reach.has_rank) else Span.ONE_POD
    return Span.GROUP if size is None or fewest <= size <= most else Span.OTHER_SIZE


def takes_lwsboots_flags(launcher: LauncherCall) -> bool:
    name, call = launcher
    return flags.takes_lwsboots_flags(call.arguments, frameworks.named(name).command_line.syntax_of(call))


def choose(
    launchers: Sequence[LauncherCall],
    env: Mapping[str, str],
    size: int | None = None,
    in_some_pods: Collection[LauncherCall] = (),
    before_wired_program: Collection[LauncherCall] = (),
    beside_whole_job: Collection[LauncherCall] = (),
) -> SortedCalls:
    """If no call would span the group, those that come nearest count as the job's, so that the checks can say why.

    Other pods skip the calls `in_some_pods`. A wired program is one that joins its peers without a launcher, and
    a whole job is such a program with all its variables to itself.
    """
    job, side_steps = [], []
    candidates: list[tuple[Span, LauncherCall]] = []
    for span, launcher in zip(_spans(launchers, env, size), launchers, strict=True):
        is_outranked = span <= Span.OPEN and launcher in beside_whole_job
        if is_outranked or _is_surely_a_side_step(
            launcher, span, launcher in in_some_pods, launcher in before_wired_program
        ):
            side_steps.append(launcher)
        else:
            candidates.append((span, launcher))
    highest = max((span for span, _ in candidates), default=None)
    for span, launcher in candidates:
        if span == highest:
            job.append(launcher)
        else:
            side_steps.append(launcher)
    return SortedCalls(tuple(job), tuple(side_steps))


def _is_surely_a_side_step(launcher: LauncherCall, span: Span, is_in_some_pods: bool, precedes_the_job: bool) -> bool:
    framework = frameworks.named(launcher.framework)
    if span > Span.OPEN:
        return False
    if (
        is_in_some_pods and not framework.processes.workers_outlive_leader
    ):  # mpirun spans the group from the leader alone.
        return True
    is_a_helper = span == Span.ONE_POD or (span == Span.OUT_OF_REACH and launcher.call.in_background)
    return precedes_the_job and is_a_helper


def _spans(launchers: Sequence[LauncherCall], env: Mapping[str, str], size: int | None) -> list[Span]:
    """Ray and a server on it are one job. Beside a training launcher that spans the group, Ray is a side step.

    Ray's own flags can't decide that, since the head's call names no peer, and every pod must decide alike.
    """
    spans = [span_of(each, env, size) for each in launchers]
    if all(each.framework != "ray" for each in launchers):
        return spans
    spanning = (each.framework for at, each in enumerate(launchers) if spans[at] == Span.GROUP)
    trains = any(frameworks.named(name).command_line.is_launcher for name in spanning)
    for at, each in enumerate(launchers):
        if each.framework == "ray" and trains and not takes_lwsboots_flags(each):
            spans[at] = Span.ONE_POD
        elif each.framework == "ray" or (not trains and "ray" in frameworks.named(each.framework).inject.options_after):
            spans[at] = Span.GROUP
    return spans
