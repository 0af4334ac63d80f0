"""Variables without which every program still has the same env.

A program may read any variable, though the manifest doesn't show it. So an entry of `env:` goes only if the controller
or lwsboot gives it the same value, and a script's variable only if it isn't exported.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

from lwsboot.core import frameworks
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import removals
from lwsboot.tools.inject.simplify.job_commands import JobCommands
from lwsboot.tools.inject.source_positions import SourceText
from lwsboot.tools.manifest import editable
from lwsboot.tools.manifest.editable import TextChange
from lwsboot.tools.plan.container import Container

_RUNS_NOTHING = r"(?:[^`(]|\(\(|\((?:[A-Z_][A-Z0-9_]*|hostname)\))*"


def steps() -> Iterator[Callable[[ManifestEditor, JobCommands], list[str]]]:
    """One of lwsboot's variables at a time, so that one which must stay doesn't keep the others."""
    yield _remove_the_controllers
    supplied = (each.variable for framework in frameworks.every() for each in framework.inject.supplied_flags)
    for name in dict.fromkeys(filter(None, supplied)):
        yield partial(_remove_lwsboots, name)
    yield _remove_the_scripts


def _remove_the_controllers(editor: ManifestEditor, job: JobCommands) -> list[str]:
    removed = []
    for container, runs in job.containers.items():
        for name in _names_in_env(container):
            if all(name in run.pod.env_before for run in runs):
                removed.append(_remove_entry(editor, container, name))
    return removed


def _remove_lwsboots(name: str, editor: ManifestEditor, job: JobCommands) -> list[str]:
    """A probe or a hook has only the container's own env, so the name must stand nowhere else."""
    removed = []
    for container in job.containers:
        if name in _names_in_env(container) and _count(name, _whole_text(container)) == 1:
            removed.append(_remove_entry(editor, container, name))
    return removed


def _names_in_env(container: Container) -> list[str]:
    if container.workload.spec_source is not container.workload.source:  # Its env is several objects' work.
        return []
    return list(dict.fromkeys(each["name"].text() for each in container.node["env"]))


def _remove_entry(editor: ManifestEditor, container: Container, name: str) -> str:
    data = editor.container(container)
    data["env"] = [each for each in editable.items(data, "env") if each.get("name") != name]
    if not data["env"]:
        del data["env"]
    return f"${name}"


def _remove_the_scripts(editor: ManifestEditor, job: JobCommands) -> list[str]:
    """Removes the assignments that only the removed flags used, and then those that only these used."""
    cuts, removed = removals.PendingRemovals(), []
    for container in job.containers:
        whole, gone, waiting = _whole_text(container), "", sorted(job.freed)
        while waiting:
            name = waiting.pop()
            if _count(name, whole) - _count(name, gone) == 1 and (found := _assignment(container, name)):
                text, change, statement = found
                cuts.add(container, [(text, change)])
                removed.append(f"${name}")
                gone += f" {statement} "
                waiting += re.findall(r"[A-Za-z_]\w*", statement.partition("=")[2])
    return removed if cuts.apply(editor, job) else []


def _assignment(container: Container, name: str) -> tuple[SourceText, TextChange, str] | None:
    """Returns where a script of the command sets the variable, the change that removes it, and the statement."""
    for field in ("command", "args"):
        for at, script in enumerate(container.node[field].texts()):
            found = re.search(rf"(?m)(?:^|(?<=;))[ \t]*({name}=({removals.WORD}))", script)
            is_plain = found and "<<" not in script and re.fullmatch(_RUNS_NOTHING, found[2])
            if found and is_plain and (change := removals.statement(script, *found.span(1))):
                return SourceText(field, at), change, found[1]
    return None


def _whole_text(container: Container) -> str:
    return editable.flow(editable.from_node(container.node)) + "".join(each.text() for each in container.files.values())


def _count(name: str, text: str) -> int:
    return len(re.findall(rf"(?:(?<!\w)|(?<=\\[nt])){name}(?!\w)", text))
