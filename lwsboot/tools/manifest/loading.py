"""Reads files as people save them, and gives the Kubernetes objects in them."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import tree
from lwsboot.tools.manifest.tree import Node

_SUFFIXES = (".yaml", ".yml", ".json")


class KubeObject(NamedTuple):
    kind: str
    api_group: str
    name: str
    namespace: str
    node: Node


def find_files(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if not os.path.isdir(path):
            yield path
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield from (
                os.path.join(folder, name)
                for name in sorted(names)
                if name.lower().endswith(_SUFFIXES) and name[0] != "."
            )


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read(path: str) -> str:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(limits.MANIFEST_BYTES + 1)
    except (OSError, AttributeError) as error:
        reason = getattr(error, "strerror", "it is closed")
        raise Error(f"can't read {display_name(path)}: {reason}", "Name a file, a directory, or - for stdin.") from None
    if len(data) > limits.MANIFEST_BYTES:
        raise Error(f"{display_name(path)} is larger than the limit of {limits.MANIFEST_BYTES >> 20} MiB", "Split it.")
    return decode(data, display_name(path))


def decode(data: bytes, name: str) -> str:
    try:
        text = data.decode(json.detect_encoding(data))  # JSON and YAML allow the same encodings.
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(f"{name}:{line}: this is not {error.encoding.upper()} text", "Save the file as UTF-8.") from None
    # Files that were joined with cat keep a mark each.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def objects(documents: Iterable[Node], namespace: str = "default") -> Iterator[KubeObject]:
    for node in documents:
        if isinstance(node.value, list):
            yield from objects(node.value, namespace)
        elif isinstance(node.value, dict):
            kind, metadata = _text(node, "kind"), node["metadata"]
            if kind.endswith("List") and isinstance(node["items"].value, list):
                yield from objects(node["items"], namespace)
            elif kind:
                name = _text(metadata, "name") or (
                    _text(metadata, "generateName") and _text(metadata, "generateName") + "xxxxx"
                )
                api_group = _text(node, "apiVersion").rpartition("/")[0]
                yield KubeObject(kind, api_group, name, _text(metadata, "namespace") or namespace, node)


def _text(node: Node, key: str) -> str:
    """Lenient, since the document may be of any kind."""
    value = node[key].value if isinstance(node.value, dict) else None
    return value if isinstance(value, str) else ""


def load(paths: Iterable[str], namespace: str = "default") -> list[KubeObject]:
    found: list[KubeObject] = []
    for path in dict.fromkeys(find_files(paths)):
        found += objects(tree.parse(read(path), display_name(path)), namespace)
    return found
