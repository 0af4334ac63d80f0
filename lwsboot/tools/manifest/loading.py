"""Reads files as people save them, and returns the Kubernetes objects in them."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import yaml_parser
from lwsboot.tools.manifest.tree import Node

_SUFFIXES = (".yaml", ".yml", ".json")
_GENERATED_SUFFIX = "xxxxx"  # This stands for the five random characters that follow a generateName.


class KubeObject(NamedTuple):
    """One Kubernetes object of a manifest."""

    kind: str
    api_group: str
    name: str
    namespace: str
    node: Node
    stand_ins: tuple[tuple[str, str], ...] = ()  # Each placeholder of its file, with what `plan` has put in its place.

    @property
    def is_for_envsubst(self) -> bool:
        """Whether its file has a placeholder such as $NAME, so that any other may be one too."""
        return any(name.startswith("$") for name, _ in self.stand_ins)

    def has_stand_in(self, text: str) -> bool:
        """Returns whether this text has taken the place of a placeholder."""
        return any(stand_in == text for _, stand_in in self.stand_ins)


def load(paths: Iterable[str], namespace: str = "default") -> list[KubeObject]:
    """Returns the objects in these files and directories. A path that is given twice is read once."""
    loaded: list[KubeObject] = []
    for path in dict.fromkeys(find_files(paths)):
        documents = yaml_parser.parse(read(path), display_name(path))
        loaded.extend(objects(documents, namespace))
    return loaded


def find_files(paths: Iterable[str]) -> Iterator[str]:
    """Yields the paths, with each directory replaced by the YAML and JSON files under it that aren't hidden."""
    for path in paths:
        if os.path.isdir(path):
            yield from _manifests_under(path)
        else:
            yield path


def _manifests_under(directory: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(directory):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield os.path.join(folder, name)


def display_name(path: str) -> str:
    """Returns what messages call the file."""
    if path == "-":
        return "<stdin>"
    return path


def read(path: str) -> str:
    """Returns the text of a file, or of stdin for "-". Raises Error if it is unreadable or too large."""
    name = display_name(path)
    try:
        with _open(path) as file:
            data = file.read(limits.MANIFEST_BYTES + 1)
    except (OSError, AttributeError) as error:  # If stdin is closed, sys.stdin is None.
        reason = getattr(error, "strerror", "it is closed")
        raise Error(f"can't read {name}: {reason}", "Name a file, a directory, or - for stdin.") from None
    if len(data) > limits.MANIFEST_BYTES:
        raise Error(f"{name} is larger than the limit of {limits.MANIFEST_BYTES >> 20} MiB", "Split it.")
    return decode(data, name)


def _open(path: str) -> BinaryIO:
    if path == "-":
        return open(sys.stdin.fileno(), "rb", closefd=False)
    return open(path, "rb")


def decode(data: bytes, name: str) -> str:
    """Returns the text without byte order marks. Raises Error unless it is in UTF-8, UTF-16 or UTF-32."""
    try:
        text = data.decode(json.detect_encoding(data))  # JSON and YAML allow the same encodings.
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(f"{name}:{line}: this is not {error.encoding.upper()} text", "Save the file as UTF-8.") from None
    # Files that were joined with cat keep a byte order mark each.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def objects(documents: Iterable[Node], namespace: str = "default") -> Iterator[KubeObject]:
    """Yields the documents that are objects, with lists unpacked. `namespace` is for those that name none."""
    for node in documents:
        if isinstance(node.value, list):
            yield from objects(node.value, namespace)
        elif is_list_object(node):
            yield from objects(node["items"], namespace)
        elif is_object(node):
            metadata = node["metadata"]
            yield KubeObject(
                kind=_lenient_text(node, "kind"),
                api_group=_lenient_text(node, "apiVersion").rpartition("/")[0],
                name=_name_in(metadata),
                namespace=_lenient_text(metadata, "namespace") or namespace,
                node=node,
            )


def is_list_object(node: Node) -> bool:
    """Returns whether this is of a kind such as List or PodList, whose `items` are the objects."""
    return _lenient_text(node, "kind").endswith("List") and isinstance(node["items"].value, list)


def is_object(node: Node) -> bool:
    """Returns whether this is meant as a Kubernetes object. One that lacks its kind counts, so that it is reported."""
    if _lenient_text(node, "kind"):
        return True
    return bool(_lenient_text(node, "apiVersion") and node["spec"])


def _name_in(metadata: Node) -> str:
    if name := _lenient_text(metadata, "name"):
        return name
    if prefix := _lenient_text(metadata, "generateName"):
        return prefix + _GENERATED_SUFFIX
    return ""


def _lenient_text(node: Node, key: str) -> str:
    """Returns the text under the key, or nothing. It never raises, since the document may be of any kind."""
    if not isinstance(node.value, dict):
        return ""
    value = node[key].value
    if isinstance(value, str):
        return value
    return ""
