"""Scripts that spoil their launcher's flags, or hide its failure."""

from collections.abc import Iterator
from itertools import dropwhile

from lwsboot.core import frameworks
from lwsboot.core.base.wording import quoted
from lwsboot.core.command.calls import read
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan import invocation
from lwsboot.tools.plan.container import PlannedContainer

_TRAIN = "lwsboot run --size 2 -- torchrun"
_ASKING = ("grep", "egrep", "cmp", "diff", "expr", "kill", "ps", "pgrep")
_IDLE = ("wait", "echo", "sleep", "tail")


@rule(
    "broken-line",
    "error",
    Workload,
    "A backslash is lost, is followed by a blank, or stands in a folded scalar, so a launcher's flags go astray",
    "`|` for the script, and `\\` last on each line",
    Example(
        "LeaderWorkerSet",
        "container.command",
        ["sh", "-c", f"{_TRAIN} \\ --max-restarts 0 train.py"],
        ["sh", "-c", f"{_TRAIN} \\\n  --max-restarts 0 train.py"],
    ),
)
def broken_line(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in (each for each in containers if each.meets_peers):
        calls = [call for call in container.parsed_command.calls if call.in_script and not call.is_captured]
        for call, following in zip(calls, [*calls[1:], None], strict=False):
            if call.program == "lwsboot" or frameworks.launchers([call]):
                yield from _spoilt(container, call, following)


def _spoilt(container: PlannedContainer, call: Call, following: Call | None) -> Iterator[Problem]:
    script, _, offsets = call.place or ("", "", ())
    escaped = (word for word, at in zip(call.words, offsets, strict=False) if script.startswith(("\\ ", "\\\t"), at))
    if word := next(escaped, None):
        shown = quoted(word.partition("=")[0] if word[1:2] == "-" else word[0] + "..." * bool(word[1:]))  # Not a value.
        yield Problem(
            positions.of(container, word, call),
            f"a backslash before a blank continues no line, so {call.program} gets the argument {shown}",
            "Write the script with `|`, since `>` and plain text fold its lines; and leave no blank after a backslash.",
        )
    elif following and following.words[0].startswith("--"):
        flag = following.words[0].partition("=")[0]
        message = f"the line before {flag} doesn't end in a backslash, so {call.program} never gets the rest"
        yield Problem(
            positions.of(container, flag, following), message, "Add the backslash, with no comment in between."
        )


@rule(
    "swallowed-failure",
    "warning",
    Workload,
    "When its launcher fails, a Job's script exits with 0; or any script runs on for ever",
    "Exit when it fails, and `set -o pipefail` for a pipe",
    Example(
        "Job",
        "container.command",
        ["bash", "-c", f"{_TRAIN} train.py | tee train.log"],
        ["bash", "-c", f"set -o pipefail; {_TRAIN} train.py | tee train.log"],
    ),
)
def swallowed_failure(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in (each for each in containers if each.meets_peers):
        for pod, launch in container.samples:
            if (call := _job_in_script(container, launch)) and (outcome := _if_it_fails(container, pod, launch, call)):
                message = f"if {call.program} fails, the script {outcome}"
                yield Problem(positions.of(container, call=call), message, _cure(call))
                break


def _cure(call: Call) -> str:
    ending = (
        "keep `PID=$!`, and go on with `wait $PID || exit`" if call.in_background else "end its line with `|| exit`"
    )
    if call.is_piped:
        return f"Put `set -o pipefail` first, which needs bash and not sh; and {ending}."
    return f"{ending[0].upper()}{ending[1:]}, in place of any other `||`."


def _job_in_script(container: PlannedContainer, launch: Launch) -> Call | None:
    if container.lwsboot_call and container.lwsboot_call.in_script:
        return container.lwsboot_call if container.mode == "run" else None
    calls = (each.call for each in launch.framework_configs if frameworks.named(each.framework).processes.are_the_job)
    return next((call for call in calls if call and call.in_script and not call.is_elsewhere), None)


def _has_a_client(launch: Launch, call: Call) -> bool:
    """A server in the background is there for what follows it, and that fails without it."""
    later = list(dropwhile(lambda each: not each.in_background, launch.parsed_command.calls))
    serves = call.in_background and any(each.serves for each in frameworks.of(launch))
    return serves and any(not each.in_background and each.program not in _IDLE for each in later)


def _if_it_fails(container: PlannedContainer, pod: FakePod, launch: Launch, failing: Call) -> str:
    is_inside = container.mode and failing is not container.lwsboot_call
    env = launch.environment() if is_inside else launch.pod.env
    words = (launch.command or ()) if is_inside else invocation.expanded(container.node, env)

    def status_of(call: Call, of_others: int | None) -> int | None:
        is_it = call.program == failing.program and (call.program == "lwsboot" or frameworks.launchers([call]))
        return 1 if is_it else None if call.program in _ASKING else of_others

    script_context = container.script_context(pod, env)
    is_watched = container.node["livenessProbe"] or container.node["startupProbe"]
    if not is_watched and read(words, script_context._replace(status_of=lambda call: status_of(call, None))).is_endless:
        return "runs on for ever, so the pod holds its accelerators and never exits"
    if not container.workload.restarts.pods_end or _has_a_client(launch, failing):
        return ""
    hopeful = read(words, script_context._replace(status_of=lambda call: status_of(call, 0)))
    has_failed = any(status_of(call, None) for call in hopeful.calls)
    return "still exits with 0, so the pod counts as a success" if has_failed and hopeful.status == 0 else ""
