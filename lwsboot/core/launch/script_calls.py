"""Gathers the launchers that a pod's command calls, here and in the group's other pods, and sorts them."""

from collections.abc import Sequence
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.command.calls import read
from lwsboot.core.frameworks import hand_wired
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.launch import job_call, other_pods
from lwsboot.core.launch.job_call import SortedCalls, Span
from lwsboot.core.model.command import Call, LauncherCall, ParsedCommand


class CallComparison(NamedTuple):
    """This pod's calls beside another pod's."""

    elsewhere: list[LauncherCall]  # Those that only the other pod makes.
    in_some_pods: list[LauncherCall]  # Those of either pod for which the other makes no call instead.


def find(setup: Setup) -> SortedCalls:
    """A framework that the script runs only in other pods is this pod's too: it may be an MPI or a Ray worker."""
    reading = setup.parsed_command
    here = list(frameworks.each_launcher(reading.calls, with_look_alikes=setup.script_context.is_without_lwsboot))
    if reading.calls and not reading.problem and not any(call.in_script for call in reading.calls):
        return SortedCalls(tuple(here))
    setup.unread_scripts = _unread_scripts(reading)
    elsewhere, in_some_pods = _compare_with_other_pods(setup, here)
    setup.in_some_pods = in_some_pods
    own_frameworks = {each.framework for each in here}
    borrowed = [each for each in elsewhere if each.framework not in own_frameworks]
    chosen = job_call.choose(
        [*borrowed, *here],
        setup.variables,
        size=None if setup.group.is_alone else setup.group.size,
        in_some_pods=in_some_pods,
        before_wired_program=[each for each in here if hand_wired.precedes_wired_program(setup, each.call)],
        beside_whole_job=[each for each in here if hand_wired.is_beside_whole_job(reading.calls, each.call)],
    )
    job = [_as_elsewhere(setup, each) if each in borrowed else each for each in chosen.job]
    others_side_steps = [each for each in elsewhere if each in in_some_pods and each not in borrowed]
    return SortedCalls(tuple(_sure_if_none_can_span(setup, job)), (*chosen.side_steps, *others_side_steps))


def _compare_with_other_pods(setup: Setup, here: Sequence[LauncherCall]) -> CallComparison:
    """Reads the script as the leader would; or, in the leader, as the first worker. That is spared without a branch."""
    programs = (program for each in frameworks.PROGRAMS.values() for program in each)
    in_any_pod = list(frameworks.each_launcher(setup.calls_of_any_pod(programs)))
    group = setup.group
    if group.size == 1 or not any(call.repeated for _, call in in_any_pod):
        return CallComparison(_not_among(here, in_any_pod), [])
    own_reading, their_reading = (_reading_of(rank, setup) for rank in (group.rank, 0 if group.rank else 1))
    ours, theirs = (list(frameworks.each_launcher(each.calls)) for each in (own_reading, their_reading))
    setup.unread_scripts += _unread_scripts(their_reading)
    if not (here or theirs):
        return CallComparison(in_any_pod, [])
    if not (ours and theirs) and setup.unread_scripts:  # One of those may hold the call that seems to be missing.
        return CallComparison(_not_among(here, theirs), [])
    skipped = {call.location for _, call in (*_skipped_by(theirs, ours), *_skipped_by(ours, theirs))}
    in_some_pods = [each for each in (*here, *theirs) if each.call.location in skipped]
    return CallComparison(_not_among(here, theirs), in_some_pods)


def _reading_of(rank: int, setup: Setup) -> ParsedCommand:
    """A branch may go by a rank that lwsboot is about to export."""
    script_context = other_pods.script_context_of(rank, setup.group, setup.script_context)
    exported = dict.fromkeys(("PET_NODE_RANK", "NODE_RANK", "RANK"), str(rank))
    return read(setup.command or (), script_context._replace(env={**exported, **script_context.env}))


def _unread_scripts(reading: ParsedCommand) -> list[Call]:
    """A sourced file is left out, since it only sets variables."""
    files = (call for call in reading.calls if call.may_be_a_shell_script and not frameworks.launchers([call]))
    return [call for call in files if call.words[call.start] not in ("source", ".")]


def _not_among(known: Sequence[LauncherCall], found: Sequence[LauncherCall]) -> list[LauncherCall]:
    locations = {call.location for _, call in known}
    return [each for each in found if each.call.location not in locations]


def _skipped_by(others: Sequence[LauncherCall], own: Sequence[LauncherCall]) -> list[LauncherCall]:
    """Returns the calls in `own` for which the other pod makes no call instead, as it would in an `else` branch."""
    stand_ins = {each.framework for each in _not_among(own, others)}
    return [each for each in _not_among(others, own) if each.framework not in stand_ins]


def _as_elsewhere(setup: Setup, launcher: LauncherCall) -> LauncherCall:
    return launcher._replace(call=launcher.call._replace(repeated=True, is_elsewhere=not setup.parsed_command.problem))


def _sure_if_none_can_span(setup: Setup, job: list[LauncherCall]) -> list[LauncherCall]:
    """A call in a branch is not checked. But if no call would span the group, it doesn't matter which branch runs."""
    if (
        setup.script_context.is_without_lwsboot
        or setup.parsed_command.problem
        or any(call.is_elsewhere for _, call in job)
    ):
        return job
    spans = {job_call.span_of(each, setup.variables, setup.group.size) for each in job}
    if spans & {Span.OPEN, Span.GROUP} or any(each.framework == "ray" for each in job):
        return job
    return [each._replace(call=each.call._replace(repeated=False)) for each in job]
