"""Refuses a start in which the pods of a group would each run a job of their own."""

import re
from collections.abc import Sequence

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.frameworks import hand_wired
from lwsboot.core.launch.draft import LaunchDraft, LaunchInputs
from lwsboot.core.model.group import UnknownPeers

_NAME_IT = (
    "Name it with --framework NAME: torch, lightning, tensorflow, jax, or another in `lwsboot run --help`.\n"
    "Give --framework none if the program finds its peers by itself, or if the pods work alone.\n"
)
_COMPUTE_NOTHING = ("sleep", "tail", "true")  # These keep a pod up, or make lwsboot a plain wait.


def check(draft: LaunchDraft, framework_names: Sequence[str], command: Sequence[str] | None) -> None:
    """Raises Error if nothing tells this pod's workload of its peers. `command` has its references unexpanded."""
    group = draft.inputs.group
    if group.unknown_peers:
        _check_needs_no_group(draft, group.unknown_peers, framework_names, command)
    elif command and not framework_names and group.size > 1 and not _needs_no_framework(draft.inputs, command):
        _report_no_framework(draft)


def _report_no_framework(draft: LaunchDraft) -> None:
    context = draft.inputs.script_context
    cause = "no framework recognised in the command, so it isn't given its peers, and each pod would run alone"
    if context.is_without_lwsboot or context.may_hide_settings:
        draft.note("warning", "no-framework", cause, "name it with --framework or LWSBOOT_FRAMEWORK, or say `none`")
        return
    misspelt = "".join(f"{note.message}\n" for note in draft.inputs.group.notes if note.event == "unknown-option")
    raise Error(cause, misspelt + _NAME_IT + set_option("framework", "torch", "or none"), "no-framework")


def _needs_no_framework(inputs: LaunchInputs, command: Sequence[str]) -> bool:
    calls = inputs.parsed_command.calls
    operator = inputs.group.operator
    if "auto" not in inputs.options.framework or (operator and operator.pods_may_be_independent):
        return True
    if any(call.program == "lwsboot" for call in calls):  # That call decides.
        return True
    if calls and calls[-1].program == "sshd":
        return True
    if calls and calls[-1].program in _COMPUTE_NOTHING and not any(map(hand_wired.may_be_the_job, calls)):
        return True
    return hand_wired.is_visibly_wired(inputs, command)


def _check_needs_no_group(
    draft: LaunchDraft, peers: UnknownPeers, names: Sequence[str], command: Sequence[str] | None
) -> None:
    """Checks a pod that may have peers, though lwsboot can't work out its group.

    Its framework gets nothing from lwsboot, and so must have been told of its peers by someone else.
    """
    inputs = draft.inputs
    if names:
        would_run_alone = not all(_works_without_group(draft, name, peers) for name in names)
    else:
        would_run_alone = bool(command and peers.is_certain and not _needs_no_framework(inputs, command))
    if (would_run_alone or _reads_identity(inputs, command or ())) and not inputs.script_context.may_hide_settings:
        raise peers.as_error()


def _works_without_group(draft: LaunchDraft, name: str, peers: UnknownPeers) -> bool:
    framework = frameworks.named(name)
    if framework.serves and not peers.is_certain:  # A replica that fits one pod is nothing unusual.
        return True
    called_frameworks = {launcher.framework for launcher in draft.calls.job}
    if "ray" in called_frameworks and (name == "ray" or "ray" in framework.inject.options_after):
        return True  # The script's own Ray tells it of its peers.
    if name not in called_frameworks:
        return hand_wired.is_wired_for(name, draft.inputs.users_variables) and not draft.workload.needs_ray
    return _may_be_told_by_file(draft, name) or _each_call_is_complete(draft, name, peers)


def _may_be_told_by_file(draft: LaunchDraft, name: str) -> bool:
    config = next(config for config in draft.framework_configs if config.framework == name)
    counts = (setting.fact.value for setting in config.checked_settings if setting.subject == "node count")
    return bool(config.unclear) or any(count != "1" for count in counts)


def _each_call_is_complete(draft: LaunchDraft, name: str, peers: UnknownPeers) -> bool:
    from lwsboot.core.launch import job_call

    for launcher in draft.calls.job:
        if launcher.framework != name:
            continue
        span = job_call.span_of(launcher, draft.inputs.variables)
        is_meant_alone = span == job_call.Span.ONE_POD and not peers.is_certain
        is_told = span == job_call.Span.GROUP and not job_call.takes_lwsboots_flags(launcher)
        if not is_told and not is_meant_alone:
            return False
    return True


def _reads_identity(inputs: LaunchInputs, command: Sequence[str]) -> bool:
    pattern = rf"\b({hand_wired.IDENTITY}|LWSBOOT_NUM_PODS|LWS_GROUP_SIZE)\b"
    texts = (*command, *inputs.parsed_command.scripts, *inputs.pod.env.values())
    return any(re.search(pattern, text) for text in texts)
