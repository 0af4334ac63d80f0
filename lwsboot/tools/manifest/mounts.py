"""The files that a container's volumes bring."""

import posixpath
from collections.abc import Iterator

from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import Node


def config_files(spec: Node, container: Node, related: RelatedObjects, namespace: str) -> dict[str, Node]:
    """The text of each file, by its path, that a ConfigMap in these files gives."""
    volumes = {volume["name"].text(): volume for volume in spec["volumes"]}
    files = {}
    for mount in container["volumeMounts"]:
        volume, part = volumes.get(mount["name"].text()), mount["subPath"].text().strip("/")
        for name, text in _in_volume(volume, related, namespace) if volume and not mount["subPathExpr"] else ():
            if not part or f"{name}/".startswith(f"{part}/"):
                files[posixpath.normpath(f"{mount['mountPath'].text()}/{name[len(part) :]}")] = text
    return files


def _in_volume(volume: Node, related: RelatedObjects, namespace: str) -> Iterator[tuple[str, Node]]:
    for source in (volume, *volume["projected"]["sources"]):
        reference = source["configMap"]
        entries = related.config_entries(namespace, reference["name"].text())
        paths = [(item["path"].text(), item["key"].text()) for item in reference["items"]]
        yield from ((path, entries[key]) for path, key in paths or zip(entries, entries, strict=True) if key in entries)


def mounts_at(container: Node, *paths: str) -> bool:
    return any(posixpath.normpath(mount["mountPath"].text()) in paths for mount in container["volumeMounts"])
