"""The format of the Downward API's `labels` and `annotations` files: key="value", quoted as by Go's %q."""

import re
from collections.abc import Mapping

from lwsboot.core.base.encoding import decode, encode
from lwsboot.core.base.errors import Error

_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\", '"': '"'}
_ESCAPED = {char: "\\" + letter for letter, char in _ESCAPES.items()}


def parse(text: str, path: str) -> dict[str, str]:
    """Returns the labels or annotations in a file. Raises Error if it has another format."""
    pairs = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.rstrip("\r"):
            key, _, value = line.partition("=")
            try:
                pairs[key] = _unquote(value)
            except ValueError:
                raise Error(
                    f'{path}, line {number}: not in the form key="value"',
                    "The volume must hold the whole map, not one key:\n"
                    "  - {path: labels, fieldRef: {fieldPath: metadata.labels}}\n"
                    "  - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}",
                ) from None
    return pairs


def _unquote(value: str) -> str:
    if len(value) < 2 or value[0] != '"' or value[-1] != '"':
        raise ValueError
    body = value[1:-1]
    if "\\" not in body and '"' not in body:
        return body
    body = re.sub(r'\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00[0-9a-fA-F]{6}|.?)|"', _unescape, body)
    # Bytes from \x escapes may together spell a character.
    return decode(encode(body))


def _unescape(match: re.Match[str]) -> str:
    escape = match[1] or ""
    if escape in _ESCAPES:
        return _ESCAPES[escape]
    code = int(escape[1:], 16)
    if escape[0] == "x":
        return decode(bytes([code]))
    return chr(code)


def render(pairs: Mapping[str, str]) -> str:
    """Returns the file that the kubelet would write for these labels or annotations."""
    return "\n".join(f'{key}="{"".join(map(_escape, pairs[key]))}"' for key in sorted(pairs))


def _escape(char: str) -> str:
    if char in _ESCAPED or char.isprintable():
        return _ESCAPED.get(char, char)
    code = ord(char)
    if code < 0x80:
        return f"\\x{code:02x}"
    if code < 0x10000:
        return f"\\u{code:04x}"
    return f"\\U{code:08x}"
