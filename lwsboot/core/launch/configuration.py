"""Runs the `configure` of each framework that the user names, or that the command calls."""

from collections.abc import Callable, Sequence
from typing import get_args

from lwsboot.core import frameworks
from lwsboot.core.base.errors import ConflictCode, ConflictError
from lwsboot.core.framework_table import PROGRAMS
from lwsboot.core.launch.draft import CommandCalls, LaunchDraft
from lwsboot.core.model.command import Call, LauncherCall
from lwsboot.core.model.options import Options

NewDraft = Callable[[int, Options], LaunchDraft]  # Starts a draft for the pod of this rank.


def configure_or_accept_own_layout(draft: LaunchDraft, new_draft: NewDraft) -> tuple[LaunchDraft, tuple[str, ...]]:
    """Returns the filled draft, and the names of the frameworks.

    A script may contradict the group on purpose, by wiring its pods into whole jobs of its own. That is no error.
    """
    try:
        return draft, _configure(draft)
    except ConflictError as conflict:
        is_about_layout = conflict.event in ("conflict", "other-leader") and conflict.is_in_script
        if not (is_about_layout and _has_own_layout(draft, new_draft)):
            raise
    options = draft.inputs.options
    accepted = new_draft(draft.inputs.group.rank, options._replace(on_conflict="warn"))
    names = _configure(accepted)
    accepted.notes = [note for note in accepted.notes if note.event not in get_args(ConflictCode)]
    accepted.note("info", "own-layout", "the script wires the pods into jobs of its own; lwsboot leaves that as it is")
    accepted.inputs = accepted.inputs._replace(options=options)
    return accepted, names


def _has_own_layout(draft: LaunchDraft, new_draft: NewDraft) -> bool:
    from lwsboot.core.launch import other_pods

    def draft_of(rank: int) -> LaunchDraft:
        other = new_draft(rank, draft.inputs.options._replace(on_conflict="warn"))
        _configure(other)
        return other

    return other_pods.form_whole_jobs(draft.inputs.group, draft_of)


def _configure(draft: LaunchDraft) -> tuple[str, ...]:
    draft.calls = _find_calls(draft)
    names = _framework_names(draft)
    awaited_by_each = []
    for name in sorted(names, key=lambda name: frameworks.named(name).command_line.is_replaced):
        _configure_one(draft, name, [call for framework, call in draft.calls.job if framework == name])
        awaited_by_each.append(draft.peers.awaited)
    draft.peers.awaited = max(awaited_by_each, key=len, default=draft.peers.awaited)
    _follow_operator(draft, names)
    if draft.calls.side_steps and draft.inputs.group.size > 1:
        from lwsboot.core.launch import script_calls

        script_calls.note_side_steps(draft)
    return names


def _find_calls(draft: LaunchDraft) -> CommandCalls:
    """A launcher counts beside a named framework too: under `--framework torch` alone, torchrun would run alone."""
    inputs = draft.inputs
    if "none" in inputs.options.framework:
        return CommandCalls()
    parsed = inputs.parsed_command
    here = tuple(frameworks.each_launcher(parsed.calls))
    if parsed.calls and not parsed.problem and not any(call.in_script for call in parsed.calls):
        calls = CommandCalls(job=here)
    else:
        from lwsboot.core.launch import script_calls

        calls = script_calls.sort(draft, here)
    operator = inputs.group.operator
    if operator and operator.hostfile:  # The leader starts all processes over SSH, so no other launcher's flags fit.
        wanted = (*operator.frameworks, *inputs.options.framework)
        job = tuple(launcher for launcher in (*calls.job, *calls.side_steps) if launcher.framework in wanted)
        return calls._replace(job=job, side_steps=())
    return calls


def _framework_names(draft: LaunchDraft) -> tuple[str, ...]:
    chosen = draft.inputs.options.framework
    operator = draft.inputs.group.operator
    names = [launcher.framework for launcher in draft.calls.job]
    names += [name for name in chosen if name in PROGRAMS]
    if operator and not names and "auto" in chosen:
        return operator.frameworks
    return tuple(dict.fromkeys(names))


def _configure_one(draft: LaunchDraft, name: str, calls: Sequence[Call]) -> None:
    """Checks and completes each of the job's calls. What the last one says stands for the framework."""
    from lwsboot.core.frameworks import added_flags
    from lwsboot.core.frameworks.setup import Setup

    framework = frameworks.named(name)
    last_call = frameworks.last_of_each(LauncherCall(name, call) for call in calls).get(name)
    to_configure: list[Call | None] = list({call.words: call for call in calls}.values())
    if len(to_configure) <= 1 or draft.inputs.script_context.is_without_lwsboot:
        to_configure = [last_call]
    for call in to_configure:
        draft.peers.awaited = (draft.inputs.group.leader,)
        setup = Setup(draft, name, call)
        framework.configure(setup)
        added_flags.deliver(setup, framework)
    draft.framework_configs.append(setup.as_config(last_call))


def _follow_operator(draft: LaunchDraft, names: Sequence[str]) -> None:
    operator = draft.inputs.group.operator
    if not operator:
        return
    if operator.is_elastic:
        draft.peers.rejoining = "at any time"
    is_asked_for = draft.calls.job or any(name in draft.inputs.options.framework for name in names)
    if operator.pods_may_be_independent and not is_asked_for:
        draft.peers.awaited = ()
