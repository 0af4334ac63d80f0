"""Whether a job's copy of a script in a ConfigMap may be changed."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from lwsboot.tools.inject import copies
from lwsboot.tools.manifest import containers, mounts
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan.container import Container


class _PodSpec(NamedTuple):
    source: KubeObject
    spec: Node


class ConfigMaps:
    """The ConfigMaps of a file, and the pods that mount them."""

    def __init__(self, objects: Sequence[KubeObject], related: RelatedObjects) -> None:
        self._related = related
        self._by_name = {(source.namespace, source.name): source for source in objects if source.kind == "ConfigMap"}
        self._pods_by_config_map: dict[str, list[_PodSpec]] = defaultdict(list)
        for source in objects:
            for spec in _pod_specs(source.node):
                with suppress(FieldError):  # In an object of another kind, `containers` may be anything.
                    for name in _mounted_names(spec):
                        self._pods_by_config_map[name].append(_PodSpec(source, spec))

    def source_of(self, container: Container, path: str) -> KubeObject:
        """Returns the ConfigMap that gives the container the file at this path."""
        keys = [(container.workload.namespace, name) for name in _mounted_names(container.template.spec)]
        mounted = [self._by_name[key] for key in keys if key in self._by_name]
        entry = container.files[path]
        return next(config_map for config_map in mounted if config_map.node["data"][entry.key] is entry)

    def why_not_editable(self, container: Container, path: str, job_containers: Iterable[Container]) -> str:
        """Returns why the file must stay as it is, or "" if only `job_containers` would run it."""
        workload = container.workload
        config_map = self.source_of(container, path)
        entry = container.files[path]
        if workload.spec_source is not workload.source:
            return f"the ConfigMap {config_map.name} is mounted by a Kubeflow training runtime"
        job_nodes = {id(member.node) for member in job_containers}
        for source, spec in self._affected_pods(container, config_map):
            for other in (*spec["initContainers"], *spec["containers"]):
                if source is workload.source and id(other) in job_nodes:
                    continue
                files = mounts.config_files(spec, other, self._related, config_map.namespace)
                if _may_run(other, entry, files):
                    name = f"{source.name}/{other['name'].text()}"
                    return f"{name} may run {entry.key} of the ConfigMap {config_map.name} too"
        return ""

    def _affected_pods(self, container: Container, config_map: KubeObject) -> list[_PodSpec]:
        """Returns the pods that would see a change that is made for this container."""
        owner = container.workload.source
        if copies.is_made_for(config_map, owner):  # Such a copy is changed in place.
            pods = self._pods_by_config_map[config_map.name]
            return [pod for pod in pods if _may_share_a_namespace(pod.source, config_map)]
        return [_PodSpec(owner, container.template.spec)]


def _may_share_a_namespace(first: KubeObject, second: KubeObject) -> bool:
    # An object that names no namespace gets that of `kubectl apply -n`.
    namespaces = {source.namespace for source in (first, second) if source.node["metadata"]["namespace"]}
    return len(namespaces) < 2


def _may_run(container: Node, entry: Node, files: dict[str, Node]) -> bool:
    """Returns whether the container may run this entry of a ConfigMap. `files` has all that it mounts, by path."""
    paths = [path for path, file in files.items() if file is entry]
    texts = list(containers.argv(container))
    texts += [variable["value"].text() for variable in container["env"]]
    texts += [file.text() for file in files.values() if file is not entry]
    if not paths:
        return False
    if not container["command"]:  # The image's ENTRYPOINT may run it.
        return True
    for path in paths:
        folder, name = posixpath.split(path)
        # A command that names the folder may go through its files.
        if any(name in text or _names_folder(text, folder, files) for text in texts):
            return True
    return False


def _names_folder(text: str, folder: str, known_paths: Iterable[str]) -> bool:
    """Returns whether the text names the folder, other than in the whole path of a known file."""
    for path in known_paths:
        text = text.replace(path, "")
    return folder in text


def _mounted_names(spec: Node) -> set[str]:
    """Returns the names of the ConfigMaps in the pod's volumes."""
    names = set()
    for volume in spec["volumes"]:
        for source in (volume, *volume["projected"]["sources"]):
            names.add(source["configMap"]["name"].text())
    return names


def _pod_specs(node: Node) -> Iterator[Node]:
    """Yields each mapping that has a list of `containers`, at any depth of an object of any kind."""
    if isinstance(node.value, list):
        for item in node.value:
            yield from _pod_specs(item)
    elif isinstance(node.value, dict):
        if isinstance(node["containers"].value, list):
            yield node
        else:
            for child in node.value.values():
                yield from _pod_specs(child)
