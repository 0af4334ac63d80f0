"""Rules for scripts that lose their launcher's flags, or hide its failure."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import dropwhile

from lwsboot.core import frameworks
from lwsboot.core.base.wording import quoted
from lwsboot.core.command.calls import read
from lwsboot.core.model.command import Call, ParsedCommand
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan import invocation
from lwsboot.tools.plan.container import PlannedContainer

_TRAIN = "lwsboot run --size 2 -- torchrun"
# A script uses the exit status of these programs as an answer, so they can't be assumed to succeed.
_QUERYING_PROGRAMS = ("grep", "egrep", "cmp", "diff", "expr", "kill", "ps", "pgrep")
_IDLE_PROGRAMS = ("wait", "echo", "sleep", "tail")  # None of these is a server's client.


@rule(
    "broken-line",
    "error",
    Workload,
    "A command that spans several lines of a script loses some of its flags. A backslash is missing or is followed by "
    "a space, or YAML has folded the lines into one",
    "Write the script as a literal YAML block, not a folded one, and make `\\` the last character of each continued "
    "line",
    Example(
        "LeaderWorkerSet",
        "container.command",
        ["sh", "-c", f"{_TRAIN} \\ --max-restarts 0 train.py"],
        ["sh", "-c", f"{_TRAIN} \\\n  --max-restarts 0 train.py"],
    ),
)
def broken_line(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a call of a launcher or of lwsboot in a script, whose lines aren't joined as the user meant."""
    for container in containers:
        if not container.meets_peers:
            continue
        calls = [call for call in container.parsed_command.calls if call.in_script and not call.is_captured]
        for call, next_call in zip(calls, [*calls[1:], None], strict=False):
            if _is_launcher_or_lwsboot(call):
                yield from _broken_continuation(container, call, next_call)


def _is_launcher_or_lwsboot(call: Call) -> bool:
    return call.program == "lwsboot" or bool(frameworks.launchers([call]))


def _broken_continuation(container: PlannedContainer, call: Call, next_call: Call | None) -> Iterator[Problem]:
    """Reports a backslash before a blank in the call, or else a missing backslash at its end."""
    if word := _word_with_escaped_blank(call):
        shown = quoted(_without_value(word))
        yield Problem(
            positions.of(container, word, call),
            f"a backslash before a blank continues no line, so {call.program} gets the argument {shown}",
            "Write the script with `|`, since `>` and plain text fold its lines; and leave no blank after a backslash.",
        )
    elif next_call and next_call.words[0].startswith("--"):
        flag = next_call.words[0].partition("=")[0]
        yield Problem(
            positions.of(container, flag, next_call),
            f"the line before {flag} doesn't end in a backslash, so {call.program} never gets the rest",
            "Add the backslash, with no comment in between.",
        )


def _word_with_escaped_blank(call: Call) -> str:
    """Returns the call's first word that begins with a backslash and a blank in the script. It may be empty."""
    if not call.place:
        return ""
    for word, offset in zip(call.words, call.place.offsets, strict=False):
        if call.place.script.startswith(("\\ ", "\\\t"), offset):
            return word
    return ""


def _without_value(word: str) -> str:
    """Returns what a message may show of a word that begins with a blank: a flag's name, but never a value."""
    blank = word[0]
    rest = word[1:]
    if rest.startswith("-"):
        return word.partition("=")[0]
    if rest:
        return f"{blank}..."
    return blank


@rule(
    "swallowed-failure",
    "warning",
    Workload,
    "If the launcher fails, the script keeps running for ever, or a Job's script still exits with 0. Kubernetes then "
    "doesn't see the failure",
    "Make the script exit with the launcher's exit code. If the launcher's output goes to a pipe, also use `set -o "
    "pipefail`",
    Example(
        "Job",
        "container.command",
        ["bash", "-c", f"{_TRAIN} train.py | tee train.log"],
        ["bash", "-c", f"set -o pipefail; {_TRAIN} train.py | tee train.log"],
    ),
)
def swallowed_failure(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a script that exits with 0, or never exits, when the job's call in it fails."""
    for container in containers:
        if not container.meets_peers:
            continue
        for pod, launch in container.samples:
            call = _job_call_in_script(container, launch) or _start_of_ray(container, launch)
            if call and (outcome := _outcome_of_failure(container, pod, launch, call)):
                message = f"if {call.program} fails, the script {outcome}"
                yield Problem(positions.of(container, call=call), message, _fix_for_swallowed_failure(call))
                break


def _fix_for_swallowed_failure(call: Call) -> str:
    if call.in_background:
        advice = "keep `PID=$!`, and go on with `wait $PID || exit`"
    else:
        advice = "end its line with `|| exit`"
    if call.is_piped:
        return f"Put `set -o pipefail` first, which needs bash and not sh; and {advice}."
    return f"{advice[0].upper()}{advice[1:]}, in place of any other `||`."


def _job_call_in_script(container: PlannedContainer, launch: Launch) -> Call | None:
    """Returns the script's call that lasts as long as the job does in this pod: `lwsboot run`, or a launcher."""
    if container.lwsboot_call and container.lwsboot_call.in_script:
        if container.mode == "run":
            return container.lwsboot_call
        return None
    for config in launch.framework_configs:
        call = config.call
        is_the_job = frameworks.named(config.framework).processes.are_the_job
        if is_the_job and call and call.in_script and not call.is_elsewhere:
            return call
    return None


def _start_of_ray(container: PlannedContainer, launch: Launch) -> Call | None:
    """Returns the script's `ray start`, if it leaves the work to Ray. After a failure the pod then joins nothing."""
    call = frameworks.launchers(launch.parsed_command.calls).get("ray")
    if call and call.in_script and not call.loop and not container.lwsboot_call:
        return call
    return None


def _outcome_of_failure(container: PlannedContainer, pod: FakePod, launch: Launch, failing: Call) -> str:
    """Returns the harm that the script does if this call fails, in words that follow "the script". It may be empty."""
    words, env = _script_command(container, launch, failing)
    script_context = container.script_context(pod, env)

    def read_with_failure(status_of_others: int | None) -> ParsedCommand:
        status_of = partial(_status, failing=failing, status_of_others=status_of_others)
        return read(words, script_context._replace(status_of=status_of, only_programs=[failing.program]))

    is_probed = container.node["livenessProbe"] or container.node["startupProbe"]
    if not is_probed and read_with_failure(status_of_others=None).is_endless:
        return "keeps running for ever, so the pod holds its accelerators and never exits"
    if (
        not container.workload.restarts.pods_end
        or failing.program == "ray"
        or _is_a_server_with_a_client(launch, failing)
    ):
        return ""
    best_case = read_with_failure(status_of_others=0)
    reaches_the_failure = any(_calls_same_launcher(call, failing) for call in best_case.calls)
    if reaches_the_failure and best_case.status == 0:
        return "still exits with 0, so the pod counts as a success"
    return ""


def _script_command(container: PlannedContainer, launch: Launch, call: Call) -> tuple[Sequence[str], Mapping[str, str]]:
    """Returns the command that runs the script with this call in it, and that command's env."""
    lwsboot_starts_the_script = container.mode and call is not container.lwsboot_call
    if lwsboot_starts_the_script:
        return launch.command or (), launch.environment()
    return invocation.expanded(container.node, launch.pod.env), launch.pod.env


def _status(call: Call, failing: Call, status_of_others: int | None) -> int | None:
    """Returns the exit status to assume for a call while `failing` fails. None stands for an unknown status."""
    if _calls_same_launcher(call, failing):
        return 1
    if call.program in _QUERYING_PROGRAMS:
        return None
    return status_of_others


def _calls_same_launcher(call: Call, job_call: Call) -> bool:
    return call.program == job_call.program and _is_launcher_or_lwsboot(call)


def _is_a_server_with_a_client(launch: Launch, call: Call) -> bool:
    """Returns whether the call starts a server in the background for a later program, which fails without it."""
    if not call.in_background or not any(framework.serves for framework in frameworks.of(launch)):
        return False
    later_calls = dropwhile(lambda earlier: not earlier.in_background, launch.parsed_command.calls)
    return any(not later.in_background and later.program not in _IDLE_PROGRAMS for later in later_calls)
