"""Removes the variables without which every program still has the same env.

A program may read any variable, though the manifest doesn't show it. So an entry of `env:` goes only if the controller
or lwsboot gives it the same value, and a script's variable only if it isn't exported.
"""

import re
from collections.abc import Iterator
from functools import partial

from lwsboot.core import frameworks
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import removals
from lwsboot.tools.inject.simplify.job_commands import JobCommands, Step
from lwsboot.tools.inject.simplify.removals import PendingRemovals, SourceEdit
from lwsboot.tools.inject.source_positions import SourceText
from lwsboot.tools.manifest import editable
from lwsboot.tools.plan.container import Container

# Such a value may have arithmetic, the kubelet's $(NAME) and $(hostname), but no other command substitution.
_RUNS_NOTHING = r"(?:[^`(]|\(\(|\((?:[A-Z_][A-Z0-9_]*|hostname)\))*"


def steps() -> Iterator[Step]:
    """Yields the steps. Those for lwsboot's variables take one each, so one that must stay doesn't keep the others."""
    yield _remove_controller_variables
    names: list[str] = []
    for framework in frameworks.every():
        names += [supplied.variable for supplied in framework.inject.supplied_flags if supplied.variable]
    for name in dict.fromkeys(names):
        yield partial(_remove_supplied_variable, name=name)
    yield _remove_script_variables


def _remove_controller_variables(editor: ManifestEditor, job: JobCommands) -> list[str]:
    """Removes the entries of `env:` that the controller sets in every pod anyway."""
    removed = []
    for container, commands in job.by_container.items():
        for name in _names_in_env(container):
            if all(name in command.pod.env_before for command in commands):
                _remove_entry(editor, container, name)
                removed.append(f"${name}")
    return removed


def _remove_supplied_variable(editor: ManifestEditor, job: JobCommands, *, name: str) -> list[str]:
    """Removes an entry of `env:` that lwsboot sets too.

    A probe or a hook has only the container's own env, so the name must stand nowhere else.
    """
    removed = []
    for container in job.by_container:
        if name in _names_in_env(container) and _count_mentions(name, _whole_text(container)) == 1:
            _remove_entry(editor, container, name)
            removed.append(f"${name}")
    return removed


def _names_in_env(container: Container) -> list[str]:
    if container.workload.spec_source is not container.workload.source:  # Several objects make up its env.
        return []
    return list(dict.fromkeys(entry["name"].text() for entry in container.node["env"]))


def _remove_entry(editor: ManifestEditor, container: Container, name: str) -> None:
    data = editor.container(container)
    data["env"] = [entry for entry in editable.items(data, "env") if entry.get("name") != name]
    if not data["env"]:
        del data["env"]


def _remove_script_variables(editor: ManifestEditor, job: JobCommands) -> list[str]:
    """Removes the assignments that only the removed flags used, and then those that only these used."""
    pending = PendingRemovals()
    removed = []
    for container in job.by_container:
        whole_text = _whole_text(container)
        removed_text = ""
        names_to_try = sorted(job.freed)
        while names_to_try:
            name = names_to_try.pop()
            mentions_left = _count_mentions(name, whole_text) - _count_mentions(name, removed_text)
            if mentions_left != 1:
                continue
            if assignment := _find_assignment(container, name):
                removal, statement = assignment
                pending.add(container, [removal])
                removed.append(f"${name}")
                removed_text += f" {statement} "
                names_to_try += removals.VARIABLE_NAME.findall(statement.partition("=")[2])
    if not pending.apply(editor, job):
        return []
    return removed


def _find_assignment(container: Container, name: str) -> tuple[SourceEdit, str] | None:
    """Returns the removal of the statement that sets the variable in a script of the command, and that statement."""
    pattern = rf"(?m)(?:^|(?<=;))[ \t]*(?P<statement>{name}=(?P<value>{removals.WORD}))"
    for field in ("command", "args"):
        for index, script in enumerate(container.node[field].texts()):
            match = re.search(pattern, script)
            if not match or "<<" in script or not re.fullmatch(_RUNS_NOTHING, match["value"]):
                continue
            if change := removals.of_statement(script, *match.span("statement")):
                return SourceEdit(SourceText(field, index), change), match["statement"]
    return None


def _whole_text(container: Container) -> str:
    """Returns all of the container's fields as JSON, followed by its files."""
    fields = editable.flow(editable.from_node(container.node))
    return fields + "".join(file.text() for file in container.files.values())


def _count_mentions(name: str, text: str) -> int:
    # In JSON, a name at the start of a line follows the letter of an escaped newline or tab.
    return len(re.findall(rf"(?:(?<!\w)|(?<=\\[nt])){name}(?!\w)", text))
