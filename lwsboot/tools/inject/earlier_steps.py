"""Whether what a pod does before lwsboot starts may wait for a peer's workload.

The roll call holds every workload until all pods are there, so such a step would never end. Only programs that are
known to need no peer pass.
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
_OF_THE_SHELL = {"[", "test", "false", "cd", "pushd", "popd", "set", "shopt", "shift", "let", "trap", "unset", "sleep"}
_LOCAL = {
    *("basename", "cat", "chmod", "chown", "cp", "df", "dirname", "expr", "find", "id", "install", "ldconfig", "ln"),
    *("ls", "mkdir", "mktemp", "mv", "nproc", "nvidia-smi", "printenv", "pwd", "readlink", "rev", "rm", "sort"),
    *("sysctl", "tar", "tee", "touch", "ulimit", "umask", "uname", "unzip", "wc", "which", "whoami"),
}
_DOWNLOADERS = {
    *("apt", "apt-get", "apk", "dnf", "yum", "pip", "pip3", "git", "curl", "wget"),
    *("hf", "huggingface-cli", "aws", "gcloud", "gsutil", "s5cmd"),
}
_NEED_NO_PEER = _LOOK_UPS | _ONLY_PRINT | _OF_THE_SHELL | _LOCAL | _DOWNLOADERS
# The shell does these itself, so they are among no calls.
_DIALS_OR_POLLS = re.compile(r"/dev/tcp/|\b(?:until|while)\b[^;\n]{0,200}\[\[")
_TESTS_A_FILE = re.compile(r"(?:\[|\btest)\s+(?:!\s+)?-[defrs]\s")


def before_call(every: Sequence[Call], job_call: Call, group: Group) -> str:
    """Returns the first step of a script that comes before `job_call` and may wait, or an empty text."""
    if job_call.unread:
        return job_call.unread
    if _script_has(job_call, _DIALS_OR_POLLS):
        return "a test of a port or a file"
    end = next(at for at, call in enumerate(every) if call.location == job_call.location)
    return _first_that_may_wait(every[:end], group)


def before_container(container: Container, pod: FakePod, group: Group) -> str:
    """Returns the first init container or hook that may keep the container from starting, or an empty text."""
    spec = container.template.spec
    for node in (*spec["initContainers"], *spec["containers"]):
        if node is not container.node and node["lifecycle"]["postStart"]:
            return f"the postStart hook of {node['name'].text()}"
    for node in spec["initContainers"]:
        first = Container(container.workload, container.template, node, container.related)
        if _may_wait(first, pod, group):
            return f"the init container {first.name}"
    return ""


def _may_wait(init_container: Container, pod: FakePod, group: Group) -> bool:
    node = init_container.node
    if node["restartPolicy"].text() == "Always":  # A sidecar holds nothing up once it has started.
        return bool(node["startupProbe"])
    if containers.entrypoint(node) is None:
        return True
    if containers.argv(node)[:2] == ("lwsboot", "install"):
        return False
    env = init_container.view(pod).env()
    reading = calls.read(invocation.expanded(node, env), init_container.script_context(pod, env))
    if not reading.calls or reading.problem:
        return True
    # The kubelet runs it again if it fails, so any test may be a wait.
    if any(_TESTS_A_FILE.search(word) or _DIALS_OR_POLLS.search(word) for word in _texts_of(reading.calls)):
        return True
    return bool(_first_that_may_wait(reading.calls, group))


def _texts_of(steps: Sequence[Call]) -> set[str]:
    return {call.place.script if call.place else " ".join(call.words) for call in steps}


def _script_has(call: Call, pattern: re.Pattern[str]) -> bool:
    return bool(call.place and pattern.search(call.place.script))


def _first_that_may_wait(steps: Sequence[Call], group: Group) -> str:
    blocking = [call for call in steps if not call.in_background]
    for call in blocking:
        if call.unread:
            return call.unread
        if not _needs_no_peer(call):
            return call.program
    for number in {call.loop for call in blocking} - {0}:
        if not _only_waits_for_a_name([call for call in blocking if call.loop == number], group):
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
    """Whether the loop only waits for a peer's DNS name, which a pod in the roll call has too."""
    look_ups = [call for call in loop if call.program in _LOOK_UPS]
    if not look_ups or any(_script_has(call, _DIALS_OR_POLLS) for call in loop):
        return False
    hosts = {member.host for member in group.members}
    names_peers = all(any(word.partition(".")[0] in hosts for word in call.arguments) for call in look_ups)
    others = (call for call in loop if call.program not in _LOOK_UPS)
    return names_peers and all(call.program == "sleep" or call.program in _ONLY_PRINT for call in others)
