"""The line of a file that a finding is about, with secrets masked."""

import re
from collections.abc import Iterator, Mapping, Sequence

from lwsboot.core.base.masking import MASK, looks_secret, mask_command, mask_text, secrets_in
from lwsboot.core.base.wording import printable, shorten
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

_WIDTH = 150


class Excerpts:
    def __init__(self, texts: Mapping[str, str], objects: Sequence[KubeObject]) -> None:
        self._texts, self._objects = texts, objects
        self._lines: dict[str, list[str]] = {}
        self._secrets: list[str] | None = None

    def line(self, file: str, number: int) -> str:
        if file not in self._lines:
            self._lines[file] = self._texts.get(file, "").split("\n")
        if self._secrets is None:  # One file may repeat another's.
            found = {each for source in self._objects for each in _secrets(source.node, source.kind == "Secret")}
            self._secrets = sorted(filter(None, found), key=len, reverse=True)
        text = "".join(self._lines[file][number - 1 : number]).strip()[: 20 * _WIDTH]
        if "\\" in text and '"' in text:  # Escapes may spell a secret in a way that isn't found.
            text = re.sub(r'"(?:[^"\\]*\\[^n"\s])+[^"]*"?', '"..."', text)
        for secret in (each for each in self._secrets if each in text):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", MASK, text)
        return printable(shorten(mask_text(text, keep_code=False), _WIDTH))


def _secrets(node: Node, is_secret: bool) -> Iterator[str]:
    """Word by word, since a value may be spread over lines."""
    if isinstance(node.value, str):
        found = [node.value] if is_secret else secrets_in(node.value)
        yield from (word for secret in found for word in secret.replace("'", " ").split())
    elif isinstance(node.value, list):
        words = [each.value for each in node.value if isinstance(each.value, str)]
        for word, masked in zip(words, mask_command(words, keep_code=False), strict=True):
            yield from word.split() if masked == MASK else ()
        for child in node.value:
            yield from _secrets(child, is_secret=False)
    elif isinstance(node.value, dict):
        name = node["name"].value
        for key, child in node.value.items():
            holds_one = (key == "value" and isinstance(name, str) and looks_secret(name)) or (
                node.key in ("data", "stringData", "annotations")
                and (is_secret or looks_secret(key.rpartition("/")[2]))
            )
            yield from _secrets(child, holds_one or (is_secret and key in ("data", "stringData")))
