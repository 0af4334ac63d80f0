"""References to variables that nothing expands."""

import re
from collections.abc import Iterator

from lwsboot.core.base.secret_values import looks_secret
from lwsboot.core.base.wording import did_you_mean
from lwsboot.core.command.calls import calls
from lwsboot.core.controllers.job import INDEX_VARIABLE
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example, lwsboot
from lwsboot.tools.manifest.containers import argv, entrypoint, lwsboot_call
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import FROM_ELSEWHERE, PlannedContainer
from lwsboot.tools.plan.kubelet import ContainerView

_SHELL_STYLE = re.compile(r"(?<!\$)\$\{?([A-Z][A-Z0-9_]{2,})\b")
_KUBELET_STYLE = re.compile(r"(?<!\$)\$\((\w+)\)")
_UNKNOWN = re.compile(r"\$[({](\w+)[)}]")  # In what a script has made.
_EXPORTED = ("LWSBOOT_", "LWS_", "JOBSET_")
_DEFINITION, _USE = {"name": "DATA", "value": "/data"}, {"name": "CACHE", "value": "$(DATA)/cache"}  # An example.


@rule(
    "unexpanded-variable",
    "error",
    Workload,
    "`$NAME` where no shell reads it, or `$(LWSBOOT_...)` without lwsboot",
    "`$(NAME)`",
    Example("LeaderWorkerSet", "container.args", ["--rank=$LWS_WORKER_INDEX"], ["--rank=$(LWS_WORKER_INDEX)"]),
)
def unexpanded_variable(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container, view in _views(containers):
        defined = set(view.env())
        yield from _in_arguments(container, defined)
        yield from _in_env(container, defined)


@rule(
    "variable-order",
    "error",
    Workload,
    "`$(NAME)` comes before the definition of NAME",
    "Define it first",
    Example("LeaderWorkerSet", "container.env", [_USE, _DEFINITION], [_DEFINITION, _USE]),
)
def variable_order(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container, view in _views(containers):
        entries, earlier = list(container.node["env"]), set(view.env_from_outside())
        listed = {entry["name"].text() for entry in entries} | ({INDEX_VARIABLE} & view.env().keys())
        is_certain = container.meets_peers and not container.node["envFrom"]
        for entry in entries:
            own = entry["name"].text()
            for name in _KUBELET_STYLE.findall(entry["value"].text()):
                lwsboot_expands = container.mode and name.startswith(_EXPORTED)
                if name in listed and name not in earlier and name != own and not lwsboot_expands:
                    how = ", from its annotation by fieldRef" if name == INDEX_VARIABLE else ""
                    message = f"{own} refers to $({name}), which is defined only later, so it stays as written"
                    yield Problem(entry["value"], message, f"Define {name} above {own}{how}.", is_certain)
            earlier.add(own)


@rule(
    "undefined-variable",
    "error",
    Workload,
    "Nothing defines a `$(NAME)`; a warning for a `$NAME` that the job's wiring rests on, which the image may set",
    "Define it in `env:`",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("-- torchrun --master-addr $(HEAD_HOST) train.py"),
        lwsboot("-- torchrun --master-addr $(LWS_LEADER_ADDRESS) train.py"),
    ),
)
def undefined_variable(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container, view in _views(containers):
        if not container.meets_peers or container.unseen_env:
            continue
        defined = {*view.env(), *(name for launch in container.launches for name in launch.env if container.mode)}
        claims = [
            claim
            for launch in container.launches
            for each in launch.framework_configs
            for claim in each.checked_settings
        ]
        needed = {name: each.fact.source for each in claims for name in _UNKNOWN.findall(each.fact.value)}
        texts = [
            *container.node["command"],
            *container.node["args"],
            *(each["value"] for each in container.node["env"]),
        ]
        written = {name: node for node in reversed(texts) for name in _KUBELET_STYLE.findall(node.text())}
        for name in dict.fromkeys([*written, *needed]):
            if name in defined or not name.isupper() or FROM_ELSEWHERE.fullmatch(name) or name.startswith("LWSBOOT_"):
                continue
            fix = f"Define {name} in `env:`{did_you_mean(name, defined)}."
            if (
                name in written
                and (node := written[name].find_word(f"$({name})"))
                and _is_used(name, written[name], container)
            ):
                message = f"nothing defines $({name}), so it stays as written, and a shell runs it as a command"
                yield Problem(node, message, fix, is_certain=name in needed)
            elif name in needed and not any(name in launch.parsed_command.reasons for launch in container.launches):
                message = f"{needed[name]} needs ${name}, which nothing {container.related.where} sets"
                yield Problem(positions.of(container, needed[name]), message, fix, is_certain=False)


def _is_used(name: str, node: Node, container: PlannedContainer) -> bool:
    """In a script, it may stand in a comment or in quotes, or call a function."""
    readings = (container.parsed_command, *(launch.parsed_command for launch in container.launches))
    calls = [call for reading in readings for call in reading.calls if call.in_script]
    is_a_script = calls and node.key != "value" and re.search(r"\s", node.text())
    return not is_a_script or any(call.is_captured and call.program == name for call in calls)


def _views(containers: Containers) -> Iterator[tuple[PlannedContainer, ContainerView]]:
    """Each in one of its pods."""
    for container in containers:
        if pod := container.failure.pod if container.failure else next((pod for pod, _ in container.samples), None):
            yield container, container.view(pod)


def _no_shell_reads(container: PlannedContainer) -> bool:
    words = argv(container.node)
    if call := lwsboot_call(words):
        if call.in_script:
            return False
        words = call.arguments[call.arguments.index("--") + 1 :] if "--" in call.arguments else call.arguments
    if entrypoint(container.node) is None or "-c" in words:
        return False
    return not any(call.in_script or call.program.endswith("sh") for call in calls(words))


def _in_arguments(container: PlannedContainer, defined: set[str]) -> Iterator[Problem]:
    direct = _no_shell_reads(container)
    for word in (*container.node["command"], *container.node["args"]):
        for name in _SHELL_STYLE.findall(word.text()) if direct else ():
            exists = name in defined or bool(container.mode and name.startswith(_EXPORTED))
            if exists or re.fullmatch(rf"(--[-\w]+=)?\$\{{?{name}\}}?", word.text()):
                message = f"no shell reads this argument, so ${name} reaches the program as written"
                yield Problem(word, message, f"Write $({name}).", is_certain=exists and container.meets_peers)
        yield from _needs_lwsboot(container, word, defined)


def _in_env(container: PlannedContainer, defined: set[str]) -> Iterator[Problem]:
    for entry in container.node["env"]:
        own, value = entry["name"].text(), entry["value"]
        for name in _SHELL_STYLE.findall(value.text()):
            if name != own and not looks_secret(own) and (name in defined or name.startswith(_EXPORTED)):
                yield Problem(
                    value, f"nothing expands ${name} in the value of {own}", f"Write $({name}).", is_certain=False
                )
        yield from _needs_lwsboot(container, value, defined)


def _needs_lwsboot(container: PlannedContainer, node: Node, defined: set[str]) -> Iterator[Problem]:
    for name in _KUBELET_STYLE.findall(node.text()):
        if name.startswith("LWSBOOT_") and name not in defined and not container.mode and container.node["command"]:
            message = f"only `lwsboot run` expands $({name}), and this container doesn't call it"
            yield Problem(node, message, "Start the command with `lwsboot run --`.", is_certain=False)
