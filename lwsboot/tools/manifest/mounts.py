"""The files that a container's volumes provide."""

import posixpath
from collections.abc import Iterator

from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import Node


def config_files(spec: Node, container: Node, related: RelatedObjects, namespace: str) -> dict[str, Node]:
    """Returns the text of each file that the container mounts from a known ConfigMap, by its path."""
    volumes = {volume["name"].text(): volume for volume in spec["volumes"]}
    files = {}
    for mount in container["volumeMounts"]:
        volume = volumes.get(mount["name"].text())
        sub_path = mount["subPath"].text().strip("/")
        if not volume or mount["subPathExpr"]:
            continue
        for path_in_volume, text in _files_in_volume(volume, related, namespace):
            if not sub_path or f"{path_in_volume}/".startswith(f"{sub_path}/"):
                path = f"{mount['mountPath'].text()}/{path_in_volume.removeprefix(sub_path)}"
                files[posixpath.normpath(path)] = text
    return files


def _files_in_volume(volume: Node, related: RelatedObjects, namespace: str) -> Iterator[tuple[str, Node]]:
    """Yields the relative path and the text of each file that a ConfigMap puts into the volume."""
    for source in (volume, *volume["projected"]["sources"]):
        reference = source["configMap"]
        entries = related.config_entries(namespace, reference["name"].text())
        chosen = [(item["path"].text(), item["key"].text()) for item in reference["items"]]
        if not chosen:
            yield from entries.items()
        for path, key in chosen:
            if key in entries:
                yield path, entries[key]


def mounts_at(container: Node, *paths: str) -> bool:
    """Returns whether the container mounts a volume at one of these paths."""
    return any(posixpath.normpath(mount["mountPath"].text()) in paths for mount in container["volumeMounts"])


def scripts_in_command(spec: Node, container: Node, related: RelatedObjects, namespace: str) -> list[Node]:
    """Returns each file from a ConfigMap whose name is in the container's command, or in such a file."""
    files = config_files(spec, container, related, namespace)
    texts = [*container["command"].texts(), *container["args"].texts()]
    scripts = []
    for text in texts:  # The list grows.
        for path in [path for path in files if posixpath.basename(path) in text]:
            scripts.append(files.pop(path))
            texts.append(scripts[-1].text())
    return scripts
