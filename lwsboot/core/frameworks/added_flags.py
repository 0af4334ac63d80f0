"""Gets the flags that lwsboot adds to the framework, and refuses a start in which one that it needs can't get there."""

import re

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import dotted
from lwsboot.core.frameworks.contract import Framework
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Fact
from lwsboot.core.model.roll_call import MissingFlag

MENTIONS_RAY = re.compile(r"(?<![a-z])ray(?![a-z])")


def deliver(setup: Setup, framework: Framework) -> None:
    """A command gets the flags inserted. A script finds them in LWSBOOT_ARGS, since lwsboot never edits one."""
    call, command = setup.call, setup.command
    is_in_command = bool(call and not call.in_script)
    if call and command and is_in_command:
        _check_version(setup, framework)
        end = command.index("--", call.arguments_at) if "--" in command[call.arguments_at :] else len(command)
        at = call.arguments_at if framework.command_line.is_launcher else end
        command[at:at] = setup.added
        setup.inserted += setup.added
    is_passed_on = setup.passes_flags_on(
        framework.command_line.syntax_of(call) if call else framework.command_line.syntax
    )
    is_taken = "LWSBOOT_ARGS" in setup.exports and not is_passed_on  # By another call.
    if setup.added and (setup.options.out or not is_in_command) and not is_taken:
        setup.exports["LWSBOOT_ARGS"] = Fact(" ".join(setup.added), setup.framework)
    if not command or is_in_command or (call and call.is_elsewhere) or setup.script_context.is_without_lwsboot:
        return
    if is_passed_on:
        _check_version(setup, framework)
    elif call:
        _check_call_without_them(setup, framework, call)
    elif setup.added:
        _warn(setup, f"lwsboot can't see the call of {setup.framework}, and so can't add its flags")


def _check_call_without_them(setup: Setup, framework: Framework, call: Call) -> None:
    lacks = [lack for lack in setup.missing_flags if _is_still_missing(setup, lack)]
    if not lacks:
        return
    missing = " or ".join(lack.flag for lack in lacks if lack.effect == lacks[0].effect)
    if call.repeated or setup.may_hide_flags or (framework.serves and may_have_started_ray(setup)):
        _warn(setup, f"lwsboot can't tell whether the script gives {call.program} {missing}")
        return
    _check_version(setup, framework)
    place = "among its flags" if framework.serves else "before its other arguments"
    setup.conflict(
        f"in the script, {call.program} gets no {missing}, so {lacks[0].effect}",
        f"lwsboot adds no flag inside a script. Give the call that spans the pods $LWSBOOT_ARGS, {place}.\n"
        f"That holds: {_shown_flags(setup)}\n"
        "Or put `lwsboot run --` in front of that call, and not in front of the whole script.",
        "flags-not-added",
    )


def may_have_started_ray(setup: Setup) -> bool:
    """Whether the script runs another that lwsboot can't read, or mentions Ray."""
    others = (call for call in setup.parsed_command.calls if not frameworks.launchers([call]))
    return bool(setup.unread_scripts) or any(MENTIONS_RAY.search(word) for call in others for word in call.words)


def _is_still_missing(setup: Setup, lack: MissingFlag) -> bool:
    if lack.is_in_the_way or lack.variable in setup.exports:
        return False
    return not lack.since or setup.version() >= lack.since


def _check_version(setup: Setup, framework: Framework) -> None:
    flags = [word for word in setup.added if word in framework.distribution.features]
    version = setup.version() if flags and not setup.script_context.is_without_lwsboot else ()
    for flag in flags:
        first, _, remedy = framework.distribution.features[flag]
        if version and version < first:
            cause = f"{setup.framework} {dotted(version)} needs to be told of its peers, but has no {flag}"
            raise Error(f"{cause}, which came with {dotted(first)}", remedy, "image-version")


def _warn(setup: Setup, message: str) -> None:
    if setup.added:
        setup.note(
            "warning", "flags-not-added", message, f"pass $LWSBOOT_ARGS to it, which holds: {_shown_flags(setup)}"
        )


def _shown_flags(setup: Setup) -> str:
    return placeholders.display(" ".join(setup.added))
