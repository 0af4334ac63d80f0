"""Bytes and text, whatever the locale and without loss."""

_KEEP_BAD_BYTES = "surrogateescape"


def decode(data: bytes, encoding: str = "utf-8") -> str:
    return data.decode(encoding, _KEEP_BAD_BYTES)


def encode(text: str) -> bytes:
    return text.encode("utf-8", _KEEP_BAD_BYTES)
