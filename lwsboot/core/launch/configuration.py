"""Group and command -> variables and flags: runs the module of each framework that is named or recognised."""

from collections.abc import Callable, Sequence
from typing import get_args

from lwsboot.core import frameworks
from lwsboot.core.base.errors import ConflictCode, ConflictError
from lwsboot.core.base.wording import some_of
from lwsboot.core.frameworks import added_flags
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.launch import job_call, other_pods, script_calls
from lwsboot.core.launch.job_call import SortedCalls, Span
from lwsboot.core.model.command import Call, LauncherCall
from lwsboot.core.model.options import Options


def configure_or_accept_own_layout(
    setup: Setup, new_setup: Callable[[int, Options], Setup]
) -> tuple[Setup, tuple[str, ...]]:
    """A script may contradict the group on purpose, by wiring its pods into whole jobs of its own. That works."""
    lenient = setup.options._replace(on_conflict="warn")

    def configured(rank: int) -> Setup:
        other = new_setup(rank, lenient)
        configure(other)
        return other

    try:
        return setup, configure(setup)
    except ConflictError as error:
        is_about_layout = error.event in ("conflict", "other-leader") and setup.call and setup.call.in_script
        if not (is_about_layout and other_pods.form_whole_jobs(setup.group, configured)):
            raise
    accepted = new_setup(setup.group.rank, lenient)
    names = configure(accepted)
    accepted.notes = [note for note in accepted.notes if note.event not in get_args(ConflictCode)]
    accepted.note("info", "own-layout", "the script wires the pods into jobs of its own; lwsboot leaves that as it is")
    accepted.options = setup.options
    return accepted, names


def configure(setup: Setup) -> tuple[str, ...]:
    """Returns the names of the frameworks."""
    setup.job_calls, setup.side_steps = _calls(setup)
    names = _names(setup)
    needs = []
    for name in sorted(names, key=lambda name: frameworks.named(name).command_line.is_replaced):
        _configure_one(setup, name, [call for framework, call in setup.job_calls if framework == name])
        needs.append(setup.needs)
    setup.needs = max(needs, key=len, default=setup.needs)
    _follow_operator(setup, names)
    if setup.group.size > 1:
        _name_side_steps(setup)
    return names


def _name_side_steps(setup: Setup) -> None:
    """A launcher that every pod calls may have been meant for the group, unless it says that it is for one pod."""
    for launcher in setup.side_steps:
        name, call = launcher
        says_so = job_call.span_of(launcher, setup.variables) == Span.ONE_POD and setup.job_calls
        if frameworks.named(name).command_line.is_launcher and not says_so and launcher not in setup.in_some_pods:
            message = f"the script also calls {call.program} without its peers, so each pod runs that step by itself"
            setup.note("warning", "side-step", message, "if that step is to span the pods, give it $LWSBOOT_ARGS")
            return
    if setup.side_steps:
        programs = some_of(list(dict.fromkeys(call.program for _, call in setup.side_steps)))
        setup.note("info", "side-step", f"the script also calls {programs} for one pod; lwsboot leaves that as it is")


def _calls(setup: Setup) -> SortedCalls:
    """Also beside a named framework: under `--framework torch` alone, torchrun would run each pod by itself."""
    chosen, operator = setup.options.framework, setup.group.operator
    if "none" in chosen:
        return SortedCalls()
    found = script_calls.find(setup)
    if operator and operator.hostfile:
        every = (*found.job, *found.side_steps)
        return SortedCalls(tuple(each for each in every if each.framework in (*operator.frameworks, *chosen)))
    return found


def _names(setup: Setup) -> tuple[str, ...]:
    chosen, operator = setup.options.framework, setup.group.operator
    names = [*(each.framework for each in setup.job_calls), *(name for name in chosen if name in frameworks.PROGRAMS)]
    if operator and not names and "auto" in chosen:
        return operator.frameworks
    return tuple(dict.fromkeys(names))


def _configure_one(setup: Setup, name: str, calls: Sequence[Call]) -> None:
    """Each of the job's calls is checked and completed. What the last one says stands for the framework."""
    framework = frameworks.named(name)
    last = frameworks.last_of_each(LauncherCall(name, call) for call in calls).get(name)
    distinct = list({call.words: call for call in calls}.values())
    is_one_by_one = len(distinct) > 1 and not setup.script_context.is_without_lwsboot
    for call in distinct if is_one_by_one else [last]:
        setup.begin(name, call)
        framework.configure(setup)
        if call and call.program in frameworks.LOOK_ALIKES:
            setup.keep_only_checks()
        added_flags.deliver(setup, framework)
    setup.end(last)


def _follow_operator(setup: Setup, names: Sequence[str]) -> None:
    operator = setup.group.operator
    if operator and operator.is_elastic:
        setup.rejoining = "at any time"
    is_asked_for = setup.job_calls or any(name in setup.options.framework for name in names)
    if operator and operator.pods_may_be_independent and not is_asked_for:
        setup.needs = ()
