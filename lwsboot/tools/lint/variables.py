"""Rules for references to variables that nothing expands or defines."""

import re
from collections.abc import Iterator

from lwsboot.core.base.secret_values import looks_secret
from lwsboot.core.base.wording import did_you_mean
from lwsboot.core.command.calls import calls
from lwsboot.core.controllers.job import INDEX_VARIABLE
from lwsboot.tools.lint import framework_configs, positions, variable_names
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example, lwsboot
from lwsboot.tools.manifest.containers import argv, entrypoint, lwsboot_call
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import FROM_ELSEWHERE, PlannedContainer
from lwsboot.tools.plan.kubelet import ContainerView

_SHELL_STYLE = re.compile(r"(?<!\$)\$\{?([A-Z][A-Z0-9_]{2,})\b")
_KUBELET_STYLE = re.compile(r"(?<!\$)\$\((\w+)\)")
_UNKNOWN_PART = re.compile(r"\$[({](\w+)[)}]")  # This stands for an unknown variable in a value that a script has made.
_EXPORTED_PREFIXES = ("LWSBOOT_", "LWS_", "JOBSET_")  # lwsboot exports variables with these, and expands them itself.

# These two entries of `env:` are for an example.
_DEFINITION = {"name": "DATA", "value": "/data"}
_USE = {"name": "CACHE", "value": "$(DATA)/cache"}


@rule(
    "unexpanded-variable",
    "error",
    Workload,
    "A reference to a variable is never expanded. It is either `$NAME` in text that no shell reads, or "
    "`$(LWSBOOT_...)` in a container that doesn't run lwsboot",
    "Write `$(NAME)`, which Kubernetes expands. For `$(LWSBOOT_...)`, start the command with `lwsboot run --`",
    Example("LeaderWorkerSet", "container.args", ["--rank=$LWS_WORKER_INDEX"], ["--rank=$(LWS_WORKER_INDEX)"]),
)
def unexpanded_variable(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a $NAME that no shell reads, and a $(LWSBOOT_NAME) in a container that doesn't call lwsboot."""
    for container, view in _views(containers):
        defined = set(view.env())
        yield from _unexpanded_in_arguments(container, defined)
        yield from _unexpanded_in_env(container, view, defined)


def _unexpanded_in_arguments(container: PlannedContainer, defined: set[str]) -> Iterator[Problem]:
    has_no_shell = _runs_without_a_shell(container)
    for word in (*container.node["command"], *container.node["args"]):
        if has_no_shell:
            yield from _shell_references(container, word, defined)
        yield from _references_that_need_lwsboot(container, word, defined)


def _runs_without_a_shell(container: PlannedContainer) -> bool:
    """Returns whether it is certain that no shell reads the container's arguments."""
    words = argv(container.node)
    if outer_call := lwsboot_call(words):
        if outer_call.in_script:
            return False
        words = outer_call.arguments
        if "--" in words:
            words = words[words.index("--") + 1 :]
    if entrypoint(container.node) is None or "-c" in words:
        return False
    return not any(call.in_script or call.program.endswith("sh") for call in calls(words))


def _shell_references(container: PlannedContainer, word: Node, defined: set[str]) -> Iterator[Problem]:
    """Reports each $NAME in an argument, if the variable exists or the reference is the argument's whole value."""
    for name in _SHELL_STYLE.findall(word.text()):
        exists = name in defined or _lwsboot_exports(container, name)
        is_whole_value = re.fullmatch(rf"(--[-\w]+=)?\$\{{?{name}\}}?", word.text())
        if exists or (is_whole_value and not _may_be_a_placeholder(container)):
            message = f"no shell reads this argument, so ${name} reaches the program as written"
            yield Problem(word, message, f"Write $({name}).", is_certain=exists and container.meets_peers)


def _unexpanded_in_env(container: PlannedContainer, view: ContainerView, defined: set[str]) -> Iterator[Problem]:
    for entry in view.entries_in_effect():
        variable = entry["name"].text()
        value = entry["value"]
        for name in _SHELL_STYLE.findall(value.text()):
            may_exist = name in defined or name.startswith(_EXPORTED_PREFIXES)
            if may_exist and name != variable and not looks_secret(variable):
                message = f"nothing expands ${name} in the value of {variable}"
                yield Problem(value, message, f"Write $({name}).", is_certain=False)
        yield from _references_that_need_lwsboot(container, value, defined)


def _references_that_need_lwsboot(container: PlannedContainer, node: Node, defined: set[str]) -> Iterator[Problem]:
    for name in _KUBELET_STYLE.findall(node.text()):
        if name.startswith("LWSBOOT_") and name not in defined and not container.mode and container.node["command"]:
            message = f"only `lwsboot run` expands $({name}), and this container doesn't call it"
            yield Problem(node, message, "Start the command with `lwsboot run --`.", is_certain=False)


@rule(
    "variable-order",
    "error",
    Workload,
    "An entry of `env:` uses `$(NAME)` before NAME is defined, so Kubernetes doesn't expand it",
    "Define NAME above the entry that uses it",
    Example("LeaderWorkerSet", "container.env", [_USE, _DEFINITION], [_DEFINITION, _USE]),
)
def variable_order(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a $(NAME) in `env:` that comes before the definition of NAME, so that the kubelet can't expand it."""
    for container, view in _views(containers):
        entries = view.entries_in_effect()
        defined_so_far = set(view.env_from_outside())
        listed = {entry["name"].text() for entry in entries}
        if INDEX_VARIABLE in view.env():  # The Job controller appends it to the list.
            listed.add(INDEX_VARIABLE)
        is_certain = container.meets_peers and not container.node["envFrom"]
        for entry in entries:
            variable = entry["name"].text()
            for name in _KUBELET_STYLE.findall(entry["value"].text()):
                is_defined_later = name in listed and name not in defined_so_far and name != variable
                if is_defined_later and not _lwsboot_exports(container, name):
                    message = f"{variable} refers to $({name}), which is defined only later, so it stays as written"
                    yield Problem(entry["value"], message, _fix_for_order(name, variable), is_certain)
            defined_so_far.add(variable)


def _fix_for_order(name: str, referring_variable: str) -> str:
    if name == INDEX_VARIABLE:
        return f"Define {name} above {referring_variable}, from its annotation by fieldRef."
    return f"Define {name} above {referring_variable}."


@rule(
    "undefined-variable",
    "error",
    Workload,
    "The container uses `$(NAME)`, but nothing defines NAME. There is also a warning for an undefined `$NAME` that "
    "starts with `LWS_`, or that gives the job's size, rank or leader",
    "Define the variable in `env:`, or correct its name",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("-- torchrun --master-addr $(HEAD_HOST) train.py"),
        lwsboot("-- torchrun --master-addr $(LWS_LEADER_ADDRESS) train.py"),
    ),
)
def undefined_variable(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a $(NAME) that nothing defines, and a $NAME that nothing defines and a framework's setting needs."""
    for container, view in _views(containers):
        defined = set(view.env())
        if container.mode:
            for launch in container.launches:
                defined.update(launch.env)
        problems: dict[str, Problem] = {}
        if container.meets_peers and not container.unseen_env:
            problems.update(_undefined_references(container, view, defined))
        if not container.failure and not _may_be_a_placeholder(container):
            for name, problem in variable_names.unset_lws_references(container, defined):
                problems.setdefault(name, problem)
        yield from problems.values()


def _undefined_references(
    container: PlannedContainer, view: ContainerView, defined: set[str]
) -> Iterator[tuple[str, Problem]]:
    """Yields each variable's name with its Problem."""
    setting_that_needs = _variables_in_settings(container)
    text_that_has = _kubelet_references(container, view)

    for name in dict.fromkeys([*text_that_has, *setting_that_needs]):
        is_a_stand_in = container.workload.source.has_stand_in(f"$({name})")
        if name in defined or is_a_stand_in or not _must_be_in_the_manifest(name):
            continue
        fix = f"Define {name} in `env:`{did_you_mean(name, defined)}."
        if name in text_that_has and (node := _effective_reference(container, name, text_that_has[name])):
            message = f"nothing defines $({name}), so it stays as written, and a shell runs it as a command"
            yield name, Problem(node, message, fix, is_certain=name in setting_that_needs)
        elif (
            name in setting_that_needs and not _script_may_set(container, name) and not _may_be_a_placeholder(container)
        ):
            setting = setting_that_needs[name]
            message = f"{setting} needs ${name}, which nothing {container.related.where} sets"
            yield name, Problem(positions.of(container, setting), message, fix, is_certain=False)


def _variables_in_settings(container: PlannedContainer) -> dict[str, str]:
    """Returns each unknown variable in the checked settings, with the last flag or variable whose value needs it."""
    setting_by_variable = {}
    for setting in framework_configs.checked_settings(container):
        for name in _UNKNOWN_PART.findall(setting.fact.value):
            setting_by_variable[name] = setting.fact.source
    return setting_by_variable


def _kubelet_references(container: PlannedContainer, view: ContainerView) -> dict[str, Node]:
    """Returns the NAME of each $(NAME) in `command`, `args` and `env`, with the first text that has it."""
    texts = [*container.node["command"], *container.node["args"]]
    texts.extend(entry["value"] for entry in view.entries_in_effect())
    text_by_name = {}
    for text in reversed(texts):
        for name in _KUBELET_STYLE.findall(text.text()):
            text_by_name[name] = text
    return text_by_name


def _must_be_in_the_manifest(name: str) -> bool:
    """Returns whether the name looks like that of a variable, and not of one that an image or lwsboot may set."""
    return name.isupper() and not FROM_ELSEWHERE.fullmatch(name) and not name.startswith("LWSBOOT_")


def _effective_reference(container: PlannedContainer, name: str, text: Node) -> Node | None:
    """Returns the place of $(NAME) in the text, or None if it has no effect there.

    In a script it may stand in a comment or in quotes, or call a function.
    """
    node = text.find_word(f"$({name})")
    if not node:
        return None
    all_calls = list(container.parsed_command.calls)
    for launch in container.launches:
        all_calls.extend(launch.parsed_command.calls)
    script_calls = [call for call in all_calls if call.in_script]
    is_a_script = script_calls and text.key != "value" and re.search(r"\s", text.text())
    if is_a_script and not any(call.is_captured and call.program == name for call in script_calls):
        return None
    return node


def _script_may_set(container: PlannedContainer, name: str) -> bool:
    return any(name in launch.parsed_command.reasons for launch in container.launches)


def _may_be_a_placeholder(container: PlannedContainer) -> bool:
    """Returns whether a tool such as envsubst goes through the file, and may replace any reference in it."""
    return container.workload.source.is_for_envsubst or container.workload.spec_source.is_for_envsubst


def _lwsboot_exports(container: PlannedContainer, name: str) -> bool:
    return bool(container.mode) and name.startswith(_EXPORTED_PREFIXES)


def _views(containers: Containers) -> Iterator[tuple[PlannedContainer, ContainerView]]:
    """Yields each container with the kubelet's view of it in one of its pods."""
    for container in containers:
        if container.failure:
            yield container, container.view(container.failure.pod)
        elif container.samples:
            pod, _ = container.samples[0]
            yield container, container.view(pod)
