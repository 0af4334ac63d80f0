"""Whether what a pod does before lwsboot starts may wait for a peer's workload.

The roll call blocks every workload until all pods are there, so such a step would never end. Only programs that are
known to need no peer count as safe.
"""

import re
from collections.abc import Sequence

from lwsboot.core.command import calls
from lwsboot.core.model.command import Call
from lwsboot.core.model.group import Group
from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.plan import invocation
from lwsboot.tools.plan.container import Container

_LOOK_UPS = {"getent", "nslookup", "host", "dig"}
_ONLY_PRINT = {":", "true", "echo", "printf", "date", "awk", "cut", "grep", "head", "sed", "tr", "seq", "hostname"}
_SHELL_BASICS = {"[", "test", "false", "cd", "pushd", "popd", "set", "shopt", "shift", "let", "trap", "unset", "sleep"}
_LOCAL_TOOLS = {
    *("basename", "cat", "chmod", "chown", "cp", "df", "dirname", "expr", "find", "id", "install", "ldconfig", "ln"),
    *("ls", "mkdir", "mktemp", "mv", "nproc", "nvidia-smi", "printenv", "pwd", "readlink", "rev", "rm", "sort"),
    *("sysctl", "tar", "tee", "touch", "ulimit", "umask", "uname", "unzip", "wc", "which", "whoami"),
}
_DOWNLOADERS = {
    *("apt", "apt-get", "apk", "dnf", "yum", "pip", "pip3", "git", "curl", "wget"),
    *("hf", "huggingface-cli", "aws", "gcloud", "gsutil", "s5cmd"),
}
_NEED_NO_PEER = _LOOK_UPS | _ONLY_PRINT | _SHELL_BASICS | _LOCAL_TOOLS | _DOWNLOADERS
# The shell does these itself, so they don't show among the script's calls.
_CONNECTS_OR_POLLS = re.compile(r"/dev/tcp/|\b(?:until|while)\b[^;\n]{0,200}\[\[")
_TESTS_A_FILE = re.compile(r"(?:\[|\btest)\s+(?:!\s+)?-[defrs]\s")


def before_call(all_calls: Sequence[Call], job_call: Call, group: Group) -> str:
    """Returns the first step of a script that comes before `job_call` and may wait, or an empty string."""
    if job_call.unread:
        return job_call.unread
    if _script_connects_or_polls(job_call):
        return "a test of a port or a file"
    locations = [call.location for call in all_calls]
    earlier_calls = all_calls[: locations.index(job_call.location)]
    return _first_that_may_wait(earlier_calls, group)


def before_container(container: Container, pod: FakePod, group: Group) -> str:
    """Returns the first init container or hook that may keep the container from starting, or an empty string."""
    spec = container.template.spec
    for node in (*spec["initContainers"], *spec["containers"]):
        if node is not container.node and node["lifecycle"]["postStart"]:
            return f"the postStart hook of {node['name'].text()}"
    for node in spec["initContainers"]:
        init_container = Container(container.workload, container.template, node, container.related)
        if _may_wait(init_container, pod, group):
            return f"the init container {init_container.name}"
    return ""


def _may_wait(init_container: Container, pod: FakePod, group: Group) -> bool:
    node = init_container.node
    if node["restartPolicy"].text() == "Always":  # A sidecar delays nothing once it has started.
        return bool(node["startupProbe"])
    if containers.entrypoint(node) is None:
        return True
    if containers.argv(node)[:2] == ("lwsboot", "install"):
        return False
    env = init_container.view(pod).env()
    command = calls.read(invocation.expanded(node, env), init_container.script_context(pod, env))
    if not command.calls or command.problem:
        return True
    # The kubelet runs it again if it fails, so any test may be a wait.
    texts = {_text_around(call) for call in command.calls}
    if any(_TESTS_A_FILE.search(text) or _CONNECTS_OR_POLLS.search(text) for text in texts):
        return True
    return bool(_first_that_may_wait(command.calls, group))


def _text_around(call: Call) -> str:
    """Returns the script that makes the call, or else the call's own words."""
    if call.place:
        return call.place.script
    return " ".join(call.words)


def _script_connects_or_polls(call: Call) -> bool:
    return bool(call.place and _CONNECTS_OR_POLLS.search(call.place.script))


def _first_that_may_wait(steps: Sequence[Call], group: Group) -> str:
    blocking = [call for call in steps if not call.in_background]
    for call in blocking:
        if call.unread:
            return call.unread
        if not _needs_no_peer(call):
            return call.program
    loop_numbers = {call.loop for call in blocking if call.loop}
    for number in loop_numbers:
        loop = [call for call in blocking if call.loop == number]
        if not _only_waits_for_a_name(loop, group):
            return "a loop"
    return ""


def _needs_no_peer(call: Call) -> bool:
    if call.program in (".", "source"):  # A file that may do more than set paths makes later calls `unread`.
        return True
    if call.program in _DOWNLOADERS and any(word.startswith("--retry") or word == "wait" for word in call.arguments):
        return False
    if call.program in ("curl", "wget"):  # Peers speak plain HTTP.
        return any(word.startswith("https://") for word in call.arguments)
    return call.program in _NEED_NO_PEER


def _only_waits_for_a_name(loop: Sequence[Call], group: Group) -> bool:
    """Returns whether the loop only waits for a peer's DNS name, which a pod in the roll call has too."""
    if not any(call.program in _LOOK_UPS for call in loop) or any(map(_script_connects_or_polls, loop)):
        return False
    hosts = {member.host for member in group.members}
    for call in loop:
        if call.program in _LOOK_UPS:
            if not any(word.partition(".")[0] in hosts for word in call.arguments):
                return False
        elif call.program != "sleep" and call.program not in _ONLY_PRINT:
            return False
    return True
