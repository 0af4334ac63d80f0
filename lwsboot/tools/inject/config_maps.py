"""Whether a job's copy of a script in a ConfigMap may be changed."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from lwsboot.tools.inject import copies
from lwsboot.tools.manifest import containers, mounts
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan.container import Container


class ConfigMaps:
    def __init__(self, objects: Sequence[KubeObject], related: RelatedObjects) -> None:
        self._surroundings = related
        self._named = {(each.namespace, each.name): each for each in objects if each.kind == "ConfigMap"}
        self._users: dict[str, list[tuple[KubeObject, Node]]] = defaultdict(list)  # By its name; with their pod's spec.
        for source in objects:
            for spec in _pod_specs(source.node):
                with suppress(FieldError):  # In an object of another kind, `containers` may be anything.
                    for name in _names_in(spec):
                        self._users[name].append((source, spec))

    def holding(self, container: Container, path: str) -> KubeObject:
        keys = ((container.workload.namespace, name) for name in _names_in(container.template.spec))
        candidates = (self._named[key] for key in keys if key in self._named)
        entry = container.files[path]
        return next(each for each in candidates if each.node["data"][entry.key] is entry)

    def why_fixed(self, container: Container, path: str, job: Iterable[Container]) -> str:
        """Returns why not, or an empty text if only the containers of `job` would run the changed file."""
        workload, home, entry = container.workload, self.holding(container, path), container.files[path]
        if workload.spec_source is not workload.source:
            return f"the ConfigMap {home.name} is mounted through a runtime"
        users = [(workload.source, container.template.spec)]
        if copies.is_own(home, workload.source):  # It is changed in place.
            users = [each for each in self._users[home.name] if _may_share_a_namespace(each[0], home)]
        ours = {id(each.node) for each in job}
        for source, spec in users:
            for other in (*spec["initContainers"], *spec["containers"]):
                if source is workload.source and id(other) in ours:
                    continue
                files = mounts.config_files(spec, other, self._surroundings, home.namespace)
                if _may_run(other, entry, files):
                    return f"{source.name}/{other['name'].text()} may run {entry.key} of the ConfigMap {home.name} too"
        return ""


def _may_share_a_namespace(*sources: KubeObject) -> bool:
    """One that names none gets that of `kubectl apply -n`."""
    return len({each.namespace for each in sources if each.node["metadata"]["namespace"]}) < 2


def _may_run(container: Node, entry: Node, files: dict[str, Node]) -> bool:
    names = {posixpath.basename(path) for path, each in files.items() if each is entry}
    texts = [*containers.argv(container), *(each["value"].text() for each in container["env"])]
    texts += (each.text() for each in files.values() if each is not entry)
    folders = {posixpath.dirname(path) for path, each in files.items() if each is entry}
    signs = (*names, *(f"{folder}/{start}" for folder in folders for start in "$*"))
    return bool(names) and (not container["command"] or any(sign in text for sign in signs for text in texts))


def _names_in(spec: Node) -> set[str]:
    sources = (source for volume in spec["volumes"] for source in (volume, *volume["projected"]["sources"]))
    return {source["configMap"]["name"].text() for source in sources}


def _pod_specs(node: Node) -> Iterator[Node]:
    if isinstance(node.value, dict) and isinstance(node["containers"].value, list):
        yield node
    elif isinstance(node.value, dict | list):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _pod_specs(child)
