"""A leader's template that has become the same as the workers'."""

import re
from collections.abc import Iterator
from functools import lru_cache

from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands
from lwsboot.tools.inject.simplify.removals import WORD
from lwsboot.tools.manifest import editable
from lwsboot.tools.manifest.kinds.contract.data import Data, data_at
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import invocation

_COMMAND = ("command", "args")
_ONE_CALL = re.compile(rf"\s*{WORD}(?:(?:[ \t]|\\\n)+{WORD})*[;\s]*")


def merge(editor: ManifestEditor, job: JobCommands) -> list[str]:
    """The workers take the leader's command, if it is only lwsboot's call: lwsboot makes theirs of it."""
    workload = job.workload
    if not (spare := workload.editing.removable_template()):
        return []
    last = workload.templates()[-1]
    leader, worker = (editor.template(workload, each) for each in (spare, last))
    labels = [each.node["metadata"]["labels"].text_map() for each in (spare, last)]
    differing = {key for key, _ in labels[0].items() ^ labels[1].items()}
    frames = set(map(_frame, job.runs))
    ours = {each.name for each in job.containers} if len(frames) == 1 and None not in frames else set()
    if _essence(leader, ours) != _essence(worker, ours):
        return []
    if differing & _selected_in(editor) or any("/" in key for key in differing):  # A webhook may act on those.
        return []
    for theirs, own in zip(*(editable.items(each["spec"], "containers") for each in (leader, worker)), strict=True):
        for key in _COMMAND:
            if key in theirs:
                own[key] = theirs[key]
            else:
                own.pop(key, None)
    del data_at(editor.spec(workload), spare.path[:-1])[str(spare.path[-1])]
    changes = [f"loses {key}={value}" for key, value in labels[0].items() if key in differing]
    changes += (f"gains {key}={value}" for key, value in labels[1].items() if key in differing)
    return [spare.title + (f" (so the leader {' and '.join(changes)})" if changes else "")]


def _frame(run: ContainerCommand) -> tuple[str, ...] | None:
    """The words around lwsboot's call, such as a shell's. None if a script holds more than that call."""
    call = run.lwsboot
    if not call or run.parsed_command.calls != (call,) or call.assigned:
        return None
    if not call.place:
        return call.words[: call.start]
    if call.place.path or not _ONE_CALL.fullmatch(call.place.script):
        return None
    words = invocation.expanded(run.container.node, run.env)
    return *(word for word in words if word != call.place.script), *call.words[: call.start]


def _essence(template: Data, ours: set[str]) -> object:
    """Without labels, the containers' names, and the commands of `ours`."""
    metadata = {key: value for key, value in (template.get("metadata") or {}).items() if key != "labels" and value}
    containers = []
    for each in editable.items(template["spec"], "containers"):
        left_out = ("name", *(_COMMAND if each.get("name") in ours else ()))
        containers.append({key: value for key, value in each.items() if key not in left_out})
    return metadata, {**template["spec"], "containers": containers}


@lru_cache(maxsize=1)
def _selected_in(editor: ManifestEditor) -> set[str]:
    return {key for source in editor.objects for key in _selected_by(source.node)}


def _selected_by(node: Node, in_selector: bool = False) -> Iterator[str]:
    """The keys of the labels that a selector names, or a container reads."""
    if isinstance(node.value, str):
        if in_selector or node.key == "fieldPath":
            yield node.value.removeprefix("metadata.labels['").removesuffix("']")
    elif isinstance(node.value, dict):
        yield from node.value if in_selector else ()
        for key, child in node.value.items():
            yield from _selected_by(child, in_selector or key.lower().endswith("selector"))
    else:
        for child in node.value or ():
            yield from _selected_by(child, in_selector)
