"""Gathers the launchers that a pod's command calls, here and in the group's other pods, and sorts them."""

from collections.abc import Sequence

from lwsboot.derive import frameworks
from lwsboot.derive.command.calls import read
from lwsboot.derive.frameworks import job_call, other_pods, wired
from lwsboot.derive.frameworks.job_call import Calls, Span
from lwsboot.derive.frameworks.setup import Setup
from lwsboot.model.command import LauncherCall


def find(setup: Setup) -> Calls:
    """A framework that the script runs only in other pods is this pod's too: it may be an MPI or a Ray worker."""
    here = list(frameworks.each_launcher(setup.reading.calls, with_look_alikes=setup.sight.is_without_lwsboot))
    if not any(call.in_script for call in setup.reading.calls) and not setup.reading.problem and setup.reading.calls:
        return Calls(tuple(here))
    programs = (program for each in frameworks.PROGRAMS.values() for program in each)
    elsewhere = _not_among(here, list(frameworks.each_launcher(setup.calls_of_any_pod(programs))))
    if not here and not elsewhere:
        return Calls()
    has_wired_program = wired.has_wired_program(setup, {each.framework for each in (*here, *elsewhere)})
    in_some_pods: list[LauncherCall] = []
    if setup.group.size > 1 and (has_wired_program or len({call.location for _, call in (*here, *elsewhere)}) > 1):
        sight = other_pods.sight_of(0 if setup.group.rank else 1, setup.group, setup.sight)
        theirs = list(frameworks.each_launcher(read(setup.command or (), sight).calls))
        in_some_pods = [*_skipped_by(theirs, here), *_skipped_by(here, theirs)]
        if here or theirs:
            elsewhere = _not_among(here, theirs)

    own_frameworks = {each.framework for each in here}
    absent = [each for each in elsewhere if each.framework not in own_frameworks]
    size = None if setup.group.is_alone else setup.group.size
    chosen = job_call.choose([*absent, *here], setup.variables, size, in_some_pods, has_wired_program)
    side_steps = (*chosen.side_steps, *(each for each in elsewhere if each in in_some_pods and each not in absent))
    job = [_as_elsewhere(setup, each) if each in absent else each for each in chosen.job]
    return Calls(tuple(_sure_if_none_can_span(setup, job)), side_steps)


def _not_among(known: Sequence[LauncherCall], found: Sequence[LauncherCall]) -> list[LauncherCall]:
    locations = {call.location for _, call in known}
    return [each for each in found if each.call.location not in locations]


def _skipped_by(others: Sequence[LauncherCall], own: Sequence[LauncherCall]) -> list[LauncherCall]:
    """Returns the calls in `own` for which the other pod makes no call instead, as it would in an `else` branch."""
    stand_ins = {each.framework for each in _not_among(own, others)}
    return [each for each in _not_among(others, own) if each.framework not in stand_ins]


def _as_elsewhere(setup: Setup, launcher: LauncherCall) -> LauncherCall:
    return launcher._replace(call=launcher.call._replace(repeated=True, is_elsewhere=not setup.reading.problem))


def _sure_if_none_can_span(setup: Setup, job: list[LauncherCall]) -> list[LauncherCall]:
    """A call in a branch is not checked. But if no call would span the group, it doesn't matter which branch runs."""
    if setup.sight.is_without_lwsboot or setup.reading.problem or any(call.is_elsewhere for _, call in job):
        return job
    spans = {job_call.span_of(each, setup.variables, setup.group.size) for each in job}
    if spans & {Span.OPEN, Span.GROUP} or any(each.framework == "ray" for each in job):
        return job
    return [each._replace(call=each.call._replace(repeated=False)) for each in job]
