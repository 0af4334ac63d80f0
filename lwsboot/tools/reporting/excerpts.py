"""Quotes the line of a file that a finding is about, with secrets masked."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from lwsboot.core.base.masking import mask_command, mask_text, secrets_in
from lwsboot.core.base.secret_values import MASK, looks_secret
from lwsboot.core.base.wording import printable, shorten
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

_WIDTH = 150
_QUOTED_WITH_ESCAPES = re.compile(r'"(?:[^"\\]*\\[^n"\s])+[^"]*"?')
_DATA_FIELDS = ("data", "stringData")


class Excerpts:
    """The lines of the planned files, in a form that is safe to print."""

    def __init__(self, texts: Mapping[str, str], objects: Iterable[KubeObject]) -> None:
        """`objects` is gone through once, and only if a line is asked for."""
        self._texts = texts
        self._objects = objects
        self._lines_by_file: dict[str, list[str]] = {}

    def line(self, file: str, number: int) -> str:
        """Returns one line, masked and shortened. It is empty if there is no such file or line."""
        if file not in self._lines_by_file:
            self._lines_by_file[file] = self._texts.get(file, "").split("\n")
        text = "".join(self._lines_by_file[file][number - 1 : number])
        # Masking comes first, so that no secret is cut in two. The bound limits its work.
        masked = self._mask(text.strip()[: 20 * _WIDTH])
        return printable(shorten(masked, _WIDTH))

    def _mask(self, text: str) -> str:
        if "\\" in text and '"' in text:  # Escapes may spell a secret in a way that isn't found.
            text = _QUOTED_WITH_ESCAPES.sub('"..."', text)
        for secret in self._secrets:
            if secret in text:
                text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", MASK, text)
        return mask_text(text, keep_code=False)

    @cached_property
    def _secrets(self) -> list[str]:
        """The secret words, longest first. They come from all files, since one file may repeat another's."""
        words: set[str] = set()
        for source in self._objects:
            words.update(_secret_words(source.node, is_secret=source.kind == "Secret"))
        return sorted(words, key=len, reverse=True)


def _secret_words(node: Node, is_secret: bool) -> Iterator[str]:
    """Yields the secrets under a node word by word, since a value may be spread over lines.

    `is_secret` says that the node is a Secret, a Secret's data, or a value that is secret as a whole.
    """
    if isinstance(node.value, str):
        secrets = [node.value] if is_secret else secrets_in(node.value)
        for secret in secrets:
            yield from secret.replace("'", " ").split()
    elif isinstance(node.value, list):
        yield from _secret_arguments(node.value)
        for item in node.value:
            yield from _secret_words(item, is_secret=False)
    elif isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from _secret_words(child, _is_secret_field(node, key, is_secret))


def _secret_arguments(items: list[Node]) -> Iterator[str]:
    """Reads a list as a command line, and yields the words of each argument that would be masked as a whole."""
    arguments = [item.value for item in items if isinstance(item.value, str)]
    for argument, masked in zip(arguments, mask_command(arguments, keep_code=False), strict=True):
        if masked == MASK:
            yield from argument.split()


def _is_secret_field(parent: Node, key: str, parent_is_secret: bool) -> bool:
    if parent_is_secret and key in _DATA_FIELDS:
        return True
    if key == "value":
        variable_name = parent["name"].value
        if isinstance(variable_name, str) and looks_secret(variable_name):
            return True
    if parent.key in _DATA_FIELDS or parent.key == "annotations":
        return parent_is_secret or looks_secret(key.rpartition("/")[2])
    return False
