"""Gathers the launchers that a script calls, here and in the group's other pods, for `job_call.py` to choose from."""

from collections.abc import Sequence
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.wording import some_of
from lwsboot.core.command.calls import read, read_for_any_pod
from lwsboot.core.framework_table import PROGRAMS
from lwsboot.core.frameworks import hand_wired
from lwsboot.core.launch import job_call, other_pods
from lwsboot.core.launch.draft import CommandCalls, LaunchDraft, LaunchInputs
from lwsboot.core.launch.job_call import Span
from lwsboot.core.model.command import Call, LauncherCall, ParsedCommand


class _Comparison(NamedTuple):
    """How another pod's calls differ from this pod's."""

    elsewhere: Sequence[LauncherCall]  # The calls that only the other pod makes.
    in_some_pods: Sequence[LauncherCall] = ()  # The calls of either pod for which the other makes no call instead.
    unread_scripts: Sequence[Call] = ()  # The script files that the other pod runs.


def sort(draft: LaunchDraft, here: Sequence[LauncherCall]) -> CommandCalls:
    """Sorts the launchers into the job's calls and side steps. `here` has those that this pod calls.

    A framework that the script runs only in other pods is this pod's too: it may be an MPI or a Ray worker.
    """
    inputs = draft.inputs
    comparison = _compare_with_other_pod(draft, here)
    own_frameworks = {launcher.framework for launcher in here}
    borrowed = [launcher for launcher in comparison.elsewhere if launcher.framework not in own_frameworks]
    chosen = _choose(inputs, borrowed, here, comparison.in_some_pods)
    job = []
    for launcher in chosen.job:
        if launcher in borrowed:
            call = launcher.call._replace(repeated=True, is_elsewhere=not inputs.parsed_command.problem)
            launcher = launcher._replace(call=call)
        job.append(launcher)
    others_side_steps = [
        launcher
        for launcher in comparison.elsewhere
        if launcher in comparison.in_some_pods and launcher not in borrowed
    ]
    return CommandCalls(
        job=tuple(_sure_if_none_can_span(inputs, job)),
        side_steps=(*chosen.side_steps, *others_side_steps),
        in_some_pods=tuple(comparison.in_some_pods),
        unread_scripts=(*_unread_scripts(inputs.parsed_command), *comparison.unread_scripts),
    )


def note_side_steps(draft: LaunchDraft) -> None:
    """Tells the user of the side steps. It is a warning if one may have been meant for the whole group."""
    calls = draft.calls
    for launcher in calls.side_steps:
        name, call = launcher
        says_it_is_for_one_pod = job_call.span_of(launcher, draft.inputs.variables) == Span.ONE_POD and calls.job
        is_in_every_pod = launcher not in calls.in_some_pods
        if frameworks.named(name).command_line.is_launcher and is_in_every_pod and not says_it_is_for_one_pod:
            cause = f"the script also calls {call.program} without its peers, so each pod runs that step by itself"
            draft.note("warning", "side-step", cause, "if that step is to span the pods, give it $LWSBOOT_ARGS")
            return
    programs = some_of(list(dict.fromkeys(call.program for _, call in calls.side_steps)))
    draft.note("info", "side-step", f"the script also calls {programs} for one pod; lwsboot leaves that as it is")


def _choose(
    inputs: LaunchInputs,
    borrowed: Sequence[LauncherCall],
    here: Sequence[LauncherCall],
    in_some_pods: Sequence[LauncherCall],
) -> job_call.SortedCalls:
    all_calls = inputs.parsed_command.calls

    def precedes_wired_program(launcher: LauncherCall) -> bool:
        return launcher in here and hand_wired.precedes_wired_program(inputs, launcher.call)

    def is_beside_whole_job(launcher: LauncherCall) -> bool:
        return launcher in here and hand_wired.is_beside_whole_job(all_calls, launcher.call)

    size = None
    if not inputs.group.is_alone:
        size = inputs.group.size
    launchers = [*borrowed, *here]
    return job_call.choose(launchers, inputs.variables, size, in_some_pods, precedes_wired_program, is_beside_whole_job)


def _compare_with_other_pod(draft: LaunchDraft, here: Sequence[LauncherCall]) -> _Comparison:
    """Reads the script as the leader would; or, in the leader, as the first worker. Only a branch calls for that."""
    group = draft.inputs.group
    in_any_pod = _launchers_of_any_pod(draft)
    if group.size == 1 or not any(call.repeated for _, call in in_any_pod):
        return _Comparison(_not_among(here, in_any_pod))
    other_rank = 0 if group.rank else 1
    other_command = _read_as(other_rank, draft)
    own = list(frameworks.each_launcher(_read_as(group.rank, draft).calls))
    others = list(frameworks.each_launcher(other_command.calls))
    unread = _unread_scripts(other_command)
    if not here and not others:
        return _Comparison(in_any_pod, (), unread)
    has_unread_script = bool(unread or _unread_scripts(draft.inputs.parsed_command))
    if has_unread_script and not (own and others):  # That script may hold the call that seems to be missing.
        return _Comparison(_not_among(here, others), (), unread)
    skipped = {call.location for _, call in (*_skipped_by(others, own), *_skipped_by(own, others))}
    in_some_pods = [launcher for launcher in (*here, *others) if launcher.call.location in skipped]
    return _Comparison(_not_among(here, others), in_some_pods, unread)


def _launchers_of_any_pod(draft: LaunchDraft) -> list[LauncherCall]:
    """The script is read a second time only if its text may hold a launcher."""
    command = tuple(draft.command or ())
    signs = [".sh", "source ", ". "]
    for programs in PROGRAMS.values():
        signs += programs
    may_hold_one = any(sign in word for word in command for sign in signs)
    if not may_hold_one and not draft.inputs.parsed_command.files:
        return []
    context = draft.inputs.script_context._replace(only_programs=frameworks.LAUNCHER_PROGRAMS)
    return list(frameworks.each_launcher(read_for_any_pod(command, context).calls))


def _read_as(rank: int, draft: LaunchDraft) -> ParsedCommand:
    """A branch may go by a rank that lwsboot is about to export."""
    context = other_pods.script_context_of(rank, draft.inputs.group, draft.inputs.script_context)
    exported = dict.fromkeys(("PET_NODE_RANK", "NODE_RANK", "RANK"), str(rank))
    return read(draft.command or (), context._replace(env={**exported, **context.env}))


def _unread_scripts(parsed_command: ParsedCommand) -> list[Call]:
    """A sourced file is left out, since it only sets variables."""
    files = (call for call in parsed_command.calls if call.may_be_a_shell_script and not frameworks.launchers([call]))
    return [call for call in files if call.words[call.start] not in ("source", ".")]


def _not_among(known: Sequence[LauncherCall], launchers: Sequence[LauncherCall]) -> list[LauncherCall]:
    locations = {call.location for _, call in known}
    return [launcher for launcher in launchers if launcher.call.location not in locations]


def _skipped_by(others: Sequence[LauncherCall], own: Sequence[LauncherCall]) -> list[LauncherCall]:
    """Returns the calls in `own` for which the other pod makes no call instead, as it would in an `else` branch."""
    called_instead = {launcher.framework for launcher in _not_among(own, others)}
    return [launcher for launcher in _not_among(others, own) if launcher.framework not in called_instead]


def _sure_if_none_can_span(inputs: LaunchInputs, job: list[LauncherCall]) -> list[LauncherCall]:
    """A call in a branch is not checked. But if no call would span the group, it doesn't matter which branch runs."""
    if inputs.script_context.is_without_lwsboot or inputs.parsed_command.problem:
        return job
    for launcher in job:
        span = job_call.span_of(launcher, inputs.variables, inputs.group.size)
        if launcher.call.is_elsewhere or launcher.framework == "ray" or span in (Span.OPEN, Span.GROUP):
            return job
    return [launcher._replace(call=launcher.call._replace(repeated=False)) for launcher in job]
