"""Removes a leader's template that has become the same as the workers'."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands
from lwsboot.tools.inject.simplify.removals import WORD
from lwsboot.tools.manifest import editable
from lwsboot.tools.manifest.kinds.contract.data import Data, data_at
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import invocation

_COMMAND_FIELDS = ("command", "args")
_ONE_CALL = re.compile(rf"\s*{WORD}(?:(?:[ \t]|\\\n)+{WORD})*[;\s]*")


def merge(editor: ManifestEditor, job: JobCommands) -> list[str]:
    """Removes the leader's template, and says so.

    The workers take the leader's command if that is only the call of lwsboot, which derives theirs from it.
    """
    workload = job.workload
    leader = workload.editing.removable_template()
    if not leader:
        return []
    worker = workload.templates()[-1]
    leader_data = editor.template(workload, leader)
    worker_data = editor.template(workload, worker)
    leader_labels = leader.node["metadata"]["labels"].text_map()
    worker_labels = worker.node["metadata"]["labels"].text_map()

    exempt = _containers_whose_commands_may_differ(job)
    if _comparable(leader_data, exempt) != _comparable(worker_data, exempt):
        return []
    differing_keys = {key for key, _ in leader_labels.items() ^ worker_labels.items()}
    if differing_keys & _label_keys_in_use(editor):
        return []
    if any("/" in key for key in differing_keys):  # A webhook may act on a label that has a prefix.
        return []

    _copy_commands(leader_data, worker_data)
    parent = data_at(editor.spec(workload), leader.path[:-1])
    del parent[str(leader.path[-1])]
    if not differing_keys:
        return [leader.title]
    return [f"{leader.title} (so the leader {_describe_label_changes(leader_labels, worker_labels, differing_keys)})"]


def _containers_whose_commands_may_differ(job: JobCommands) -> set[str]:
    """Returns the names of the containers with lwsboot, if all of them only call it, and do so in the same way."""
    surrounding_words = {_words_around_lwsboot(command) for command in job.commands}
    if len(surrounding_words) != 1 or None in surrounding_words:
        return set()
    return {container.name for container in job.by_container}


def _words_around_lwsboot(command: ContainerCommand) -> tuple[str, ...] | None:
    """Returns the words around lwsboot's call, such as a shell's. Returns None if a script has more than that call."""
    call = command.lwsboot_call
    if not call or command.parsed_command.calls != (call,) or call.assigned:
        return None
    wrappers = call.words[: call.start]
    if not call.place:
        return wrappers
    if call.place.path or not _ONE_CALL.fullmatch(call.place.script):
        return None
    words = invocation.expanded(command.container.node, command.env)
    shell_words = [word for word in words if word != call.place.script]
    return (*shell_words, *wrappers)


def _comparable(template: Data, exempt: set[str]) -> object:
    """Returns the template without its labels, its containers' names, and the commands of the `exempt` containers."""
    metadata = template.get("metadata") or {}
    other_metadata = {key: value for key, value in metadata.items() if key != "labels" and value}
    containers = []
    for container in editable.items(template["spec"], "containers"):
        left_out = ["name"]
        if container.get("name") in exempt:
            left_out += _COMMAND_FIELDS
        containers.append({key: value for key, value in container.items() if key not in left_out})
    return other_metadata, {**template["spec"], "containers": containers}


def _copy_commands(leader_data: Data, worker_data: Data) -> None:
    leader_containers = editable.items(leader_data["spec"], "containers")
    worker_containers = editable.items(worker_data["spec"], "containers")
    for source, target in zip(leader_containers, worker_containers, strict=True):
        for field in _COMMAND_FIELDS:
            if field in source:
                target[field] = source[field]
            else:
                target.pop(field, None)


def _describe_label_changes(old: Mapping[str, str], new: Mapping[str, str], differing_keys: set[str]) -> str:
    changes = [f"loses {key}={value}" for key, value in old.items() if key in differing_keys]
    changes += [f"gains {key}={value}" for key, value in new.items() if key in differing_keys]
    return " and ".join(changes)


@lru_cache(maxsize=1)
def _label_keys_in_use(editor: ManifestEditor) -> set[str]:
    keys: set[str] = set()
    for source in editor.objects:
        keys.update(_label_keys_in(source.node))
    return keys


def _label_keys_in(node: Node, in_selector: bool = False) -> Iterator[str]:
    """Yields the keys of the labels that a selector names, or that a container reads."""
    if isinstance(node.value, str):
        if in_selector or node.key == "fieldPath":
            yield node.value.removeprefix("metadata.labels['").removesuffix("']")
    elif isinstance(node.value, dict):
        if in_selector:
            yield from node.value
        for key, child in node.value.items():
            yield from _label_keys_in(child, in_selector or key.lower().endswith("selector"))
    else:
        for child in node.value or ():
            yield from _label_keys_in(child, in_selector)
