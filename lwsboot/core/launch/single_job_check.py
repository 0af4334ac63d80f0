"""Refuses a start in which the pods of a group would each run a job of their own."""

import re
from collections.abc import Sequence

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.frameworks import hand_wired
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.launch import job_call
from lwsboot.core.launch.job_call import Span
from lwsboot.core.model.group import UnknownPeers

_NAME_IT = (
    "Name it with --framework NAME: torch, lightning, tensorflow, jax, or another in `lwsboot run --help`.\n"
    "Give --framework none if the program finds its peers by itself, or if the pods work alone.\n"
)
_COMPUTE_NOTHING = ("sleep", "tail", "true")  # These keep a pod up, or make lwsboot a plain wait.


def check(setup: Setup, names: Sequence[str], command: Sequence[str] | None) -> None:
    """`names` are the pod's frameworks, and `command` is as it was before lwsboot expanded its references."""
    if peers := setup.group.unknown_peers:
        _check_needs_no_group(setup, peers, names, command)
    elif command and not names and setup.group.size > 1:
        _check_has_framework(setup, command)


def _check_has_framework(setup: Setup, command: Sequence[str]) -> None:
    """For a pod of a group, in whose command lwsboot has found no framework."""
    if _needs_no_framework(setup, command):
        return
    cause = "no framework recognised in the command, so nothing tells it of its peers, and each pod would run alone"
    if setup.script_context.is_without_lwsboot or setup.script_context.may_hide_wiring:
        setup.note("warning", "no-framework", cause, "name it with --framework or LWSBOOT_FRAMEWORK, or say `none`")
        return
    misspelt = "".join(f"{note.message}\n" for note in setup.group.notes if note.event == "unknown-option")
    raise Error(cause, misspelt + _NAME_IT + set_option("framework", "torch", "or none"), "no-framework")


def _needs_no_framework(setup: Setup, command: Sequence[str]) -> bool:
    calls, operator = setup.parsed_command.calls, setup.group.operator
    if "auto" not in setup.options.framework or (operator and operator.pods_may_be_independent):
        return True
    if any(call.program == "lwsboot" for call in calls):  # That call decides.
        return True
    if calls and calls[-1].program == "sshd":
        return True
    if calls and calls[-1].program in _COMPUTE_NOTHING and not any(map(hand_wired.may_be_the_job, calls)):
        return True
    return hand_wired.is_visibly_wired(setup, command)


def _check_needs_no_group(
    setup: Setup, peers: UnknownPeers, names: Sequence[str], command: Sequence[str] | None
) -> None:
    """For a pod that may have peers, though lwsboot can't work out its group.

    Its framework gets nothing from lwsboot, and so must have been told of its peers by someone else.
    """
    is_without_framework = not names and command and peers.is_certain and not _needs_no_framework(setup, command)
    would_run_alone = is_without_framework or not all(_can_do_without(setup, name, peers) for name in names)
    if (would_run_alone or _reads_identity(setup, command or ())) and not setup.script_context.may_hide_wiring:
        raise Error(peers.cause, peers.fix, peers.code)


def _can_do_without(setup: Setup, name: str, peers: UnknownPeers) -> bool:
    if frameworks.named(name).serves and not peers.is_certain:  # A replica that fits one pod is nothing unusual.
        return True
    if "ray" in frameworks.named(name).inject.options_after and any(
        each.framework == "ray" for each in setup.job_calls
    ):
        return True  # The script's own Ray tells it of its peers.
    calls = [each for each in setup.job_calls if each.framework == name]
    if not calls:
        return hand_wired.is_wired_for(name, setup.users_variables) and not setup.starts_ray
    wiring = next(each for each in setup.framework_configs if each.framework == name)
    counts = (claim.fact.value for claim in wiring.checked_settings if claim.subject == "node count")
    may_be_told_by_file = bool(wiring.unclear) or any(count != "1" for count in counts)
    for launcher in calls:
        span = job_call.span_of(launcher, setup.variables)
        is_meant_alone = span == Span.ONE_POD and not peers.is_certain
        is_told = span == Span.GROUP and not job_call.takes_lwsboots_flags(launcher)
        if not (is_told or is_meant_alone or may_be_told_by_file or name == "ray"):
            return False
    return True


def _reads_identity(setup: Setup, command: Sequence[str]) -> bool:
    scripts = {call.place.script for call in setup.parsed_command.calls if call.place}
    pattern = rf"\b({hand_wired.IDENTITY}|LWSBOOT_NUM_PODS|LWS_GROUP_SIZE)\b"
    return any(re.search(pattern, text) for text in (*command, *scripts, *setup.pod.env.values()))
