"""Gets the flags that lwsboot adds to the framework, and refuses a start in which one that it needs can't get there."""

import re

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import dotted
from lwsboot.core.frameworks.contract import Framework
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import Call
from lwsboot.core.model.framework_config import MissingFlag
from lwsboot.core.model.pod import Fact

MENTIONS_RAY = re.compile(r"(?<![a-z])ray(?![a-z])")
_INSTALLERS = ("pip", "pip3", "uv", "conda", "source", ".")  # After one of these, another version may run.


def deliver(setup: Setup, framework: Framework) -> None:
    """Inserts the flags into a plain command. A script finds them in LWSBOOT_ARGS, since lwsboot never edits one."""
    call = setup.call
    is_in_command = bool(call and not call.in_script)
    if call and is_in_command:
        _insert(setup, framework, call)
    syntax = framework.command_line.syntax_of(call) if call else framework.command_line.syntax
    is_passed_on = setup.flags.are_passed_on(syntax)
    if setup.options.out or not is_in_command:
        _export(setup, is_passed_on)
    runs_elsewhere = bool(call and call.is_elsewhere)
    if not setup.draft.command or is_in_command or runs_elsewhere or setup.script_context.is_without_lwsboot:
        return
    if is_passed_on:
        _check_version(setup, framework)
    elif call:
        _check_call_without_them(setup, framework, call)
    else:
        _warn(setup, f"lwsboot can't see the call of {setup.framework}, and so can't add its flags")


def may_have_started_ray(setup: Setup) -> bool:
    """Returns whether the script runs another script that lwsboot can't read, or mentions Ray."""
    if setup.draft.calls.unread_scripts:
        return True
    for call in setup.draft.inputs.parsed_command.calls:
        if not frameworks.launchers([call]) and any(MENTIONS_RAY.search(word) for word in call.words):
            return True
    return False


def _insert(setup: Setup, framework: Framework, call: Call) -> None:
    command = setup.draft.command
    if not command:
        return
    _check_version(setup, framework)
    if framework.command_line.takes_flags_last:
        index = len(command)
    elif framework.command_line.is_launcher:
        index = call.arguments_at
    elif "--" in command[call.arguments_at :]:
        index = command.index("--", call.arguments_at)
    else:
        index = len(command)
    command[index:index] = setup.flags.added
    setup.draft.inserted += setup.flags.added


def _export(setup: Setup, is_passed_on: bool) -> None:
    is_taken_by_other_call = "LWSBOOT_ARGS" in setup.draft.exports and not is_passed_on
    if setup.flags.added and not is_taken_by_other_call:
        setup.draft.exports["LWSBOOT_ARGS"] = Fact(" ".join(setup.flags.added), setup.framework)


def _check_call_without_them(setup: Setup, framework: Framework, call: Call) -> None:
    still_missing = [missing for missing in setup.flags.missing if _is_still_missing(setup, missing)]
    if not still_missing:
        return
    effect = still_missing[0].effect
    names = " or ".join(missing.flag for missing in still_missing if missing.effect == effect)
    if call.repeated or setup.given.may_hide_flags or (framework.serves and may_have_started_ray(setup)):
        _warn(setup, f"lwsboot can't tell whether the script gives {call.program} {names}")
        return
    _check_version(setup, framework)
    place = "before its other arguments"
    if framework.serves:
        place = "among its flags"
    elif framework.command_line.takes_flags_last:
        place = "after its other arguments"
    setup.check.conflict(
        f"in the script, {call.program} gets no {names}, so {effect}",
        f"lwsboot adds no flag inside a script. Give the call that spans the pods $LWSBOOT_ARGS, {place}.\n"
        f"It contains: {_shown_flags(setup)}\n"
        "Or put `lwsboot run --` in front of that call, and not in front of the whole script.",
        "flags-not-added",
    )


def _is_still_missing(setup: Setup, missing: MissingFlag) -> bool:
    if missing.is_in_the_way or missing.variable in setup.draft.exports:
        return False
    return not missing.since or version_of(setup) >= missing.since


def version_of(setup: Setup) -> tuple[int, ...]:
    """Returns the framework's version, or nothing where it is unknown or the script may change it."""
    calls = setup.draft.inputs.parsed_command.calls
    may_change = any(call.program in _INSTALLERS or "install" in call.words for call in calls)
    if not setup.call or may_change or "PATH" in setup.call.assigned:
        return ()
    return setup.script_context.version_of(setup.call, setup.framework)


def _check_version(setup: Setup, framework: Framework) -> None:
    features = framework.distribution.features
    flags = [word for word in setup.flags.added if word in features]
    if not flags or setup.script_context.is_without_lwsboot:
        return
    version = version_of(setup)
    for flag in flags:
        first, _, remedy = features[flag]
        if version and version < first:
            cause = f"{setup.framework} {dotted(version)} needs the flags that name its peers, but has no {flag}"
            raise Error(f"{cause}, which came with {dotted(first)}", remedy, "image-version", setting=setup.framework)


def _warn(setup: Setup, cause: str) -> None:
    if setup.flags.added:
        fix = f"pass $LWSBOOT_ARGS to it, which contains: {_shown_flags(setup)}"
        setup.draft.note("warning", "flags-not-added", cause, fix)


def _shown_flags(setup: Setup) -> str:
    return placeholders.display(" ".join(setup.flags.added))
