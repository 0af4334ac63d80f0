"""Tells the job's call from side steps. `run`, `plan` and `inject` all decide it here.

A script may call launchers several times. The job's call is the one that spans the group. The others, such as an
evaluation in one pod, are side steps, which lwsboot neither checks nor changes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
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
    """A script's launchers, in two parts."""

    job: tuple[LauncherCall, ...] = ()
    side_steps: tuple[LauncherCall, ...] = ()


def choose(
    launchers: Sequence[LauncherCall],
    env: Mapping[str, str],
    size: int | None = None,
    in_some_pods: Collection[LauncherCall] = (),
    precedes_wired_program: Callable[[LauncherCall], bool] = lambda launcher: False,
    is_beside_whole_job: Callable[[LauncherCall], bool] = lambda launcher: False,
) -> SortedCalls:
    """Sorts the launchers. If none would span the group, the nearest count as the job's, so that the checks say why.

    Other pods skip the calls `in_some_pods`. A wired program is one that joins its peers without a launcher, and
    a whole job is such a program with all its variables to itself.
    """
    job = []
    side_steps = []
    candidates: list[tuple[Span, LauncherCall]] = []
    for span, launcher in zip(_spans(launchers, env, size), launchers, strict=True):
        is_outranked = span <= Span.OPEN and is_beside_whole_job(launcher)
        if is_outranked or _is_surely_a_side_step(launcher, span, in_some_pods, precedes_wired_program):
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


def span_of(launcher: LauncherCall, env: Mapping[str, str], size: int | None = None) -> Span:
    """Returns whether the call spans the group. Without the group's `size`, any count above one is taken for it."""
    name, call = launcher
    settings = frameworks.named(name).command_line.node_settings(call, {**env, **call.assigned})
    has_rank_or_peer = settings.has_rank or settings.names_a_peer
    if settings.nodes:
        return _span_by_node_count(settings.nodes, size, has_rank_or_peer)
    if has_rank_or_peer or takes_lwsboots_flags(launcher):
        return Span.GROUP
    if settings.reads_variables or settings.may_hide_flags or not call.in_script:
        return Span.OPEN
    return Span.OUT_OF_REACH


def takes_lwsboots_flags(launcher: LauncherCall) -> bool:
    """Returns whether a script passes $LWSBOOT_ARGS to this launcher."""
    name, call = launcher
    return flags.takes_lwsboots_flags(call.arguments, frameworks.named(name).command_line.syntax_of(call))


def _span_by_node_count(nodes: str, size: int | None, has_rank_or_peer: bool) -> Span:
    """`nodes` is a number, a range such as 2:4, or a shell variable."""
    counts = [whole_number(part) for part in nodes.split(":")]
    if None in counts:
        return Span.GROUP
    fewest = counts[0] or 0
    most = counts[-1] or 0
    if most <= 1 and not (size and has_rank_or_peer):
        return Span.ONE_POD
    if most > 1 and (size is None or fewest <= size <= most):
        return Span.GROUP
    return Span.OTHER_SIZE


def _is_surely_a_side_step(
    launcher: LauncherCall,
    span: Span,
    in_some_pods: Collection[LauncherCall],
    precedes_wired_program: Callable[[LauncherCall], bool],
) -> bool:
    if span > Span.OPEN:
        return False
    spans_from_leader_alone = frameworks.named(launcher.framework).processes.workers_outlive_leader  # As mpirun does.
    if launcher in in_some_pods and not spans_from_leader_alone:
        return True
    is_a_helper = span == Span.ONE_POD or (span == Span.OUT_OF_REACH and launcher.call.in_background)
    return is_a_helper and precedes_wired_program(launcher)


def _spans(launchers: Sequence[LauncherCall], env: Mapping[str, str], size: int | None) -> list[Span]:
    """Ray and a server on it are one job. Beside a training launcher that spans the group, Ray is a side step.

    Ray's own flags can't decide that, since the head's call names no peer, and every pod must decide alike.
    """
    spans = [span_of(launcher, env, size) for launcher in launchers]
    if all(name != "ray" for name, _ in launchers):
        return spans
    spanning = [name for (name, _), span in zip(launchers, spans, strict=True) if span == Span.GROUP]
    trains = any(frameworks.named(name).command_line.is_launcher for name in spanning)
    for index, launcher in enumerate(launchers):
        is_ray = launcher.framework == "ray"
        can_run_on_ray = "ray" in frameworks.named(launcher.framework).inject.options_after
        if is_ray and trains and not takes_lwsboots_flags(launcher):
            spans[index] = Span.ONE_POD
        elif is_ray or (can_run_on_ray and not trains):
            spans[index] = Span.GROUP
    return spans
